"""CUDA plumbing that the codecs share: is there a GPU, and compiling and launching kernels on it."""

from compressors.cuda.availability import gpu_problem

__all__ = ["gpu_problem"]
