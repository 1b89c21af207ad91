"""Original and decoded values side by side. pairs.cuh is the GPU's side."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array

CPU_BATCH = 2**16


def pair_up(original: Array, decoded: Array) -> NDArray[np.float64]:
    """Originals, decoded values and errors, stacked. All three are NaN where the error is not finite."""
    stack = np.empty((3, *original.shape))
    stack[0], stack[1] = original, decoded
    np.subtract(stack[1], stack[0], out=stack[2])
    np.copyto(stack, np.nan, where=~np.isfinite(stack[2]))
    return stack


def batches(original: Array, decoded: Array, overlap: int = 0) -> Iterator[NDArray[np.float64]]:
    """`pair_up` of the flattened arrays, piece by piece. Each runs `overlap` values into the next."""
    original, decoded = original.reshape(-1), decoded.reshape(-1)
    for start in range(0, original.size, CPU_BATCH):
        piece = slice(start, start + CPU_BATCH + overlap)
        yield pair_up(original[piece], decoded[piece])
