"""The native codec for ratio first: CUDA kernels, and a NumPy twin that writes the same bytes."""

from compressors.native.cuszi.codec import Cuszi

__all__ = ["Cuszi"]
