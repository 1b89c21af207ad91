"""The native error-bounded codec: CUDA kernels, and a NumPy twin that writes the same bytes."""

from compressors.native.cuszp.codec import Cuszp

__all__ = ["Cuszp"]
