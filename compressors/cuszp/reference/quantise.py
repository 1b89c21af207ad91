"""Values to 32-bit codes and back, with the roundings of kernels/quantise.cuh."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.cuszp.reference.words import Mask, Words
from compressors.cuszp.steps import Steps

_FLOAT32_CODES = 2**22
_FLOAT64_ROUNDER = 1.5 * 2**52


def quantise(values: NDArray[Any], steps: Steps) -> tuple[Words, Mask]:
    """The codes, and which of them decode to within the bound."""
    with np.errstate(all="ignore"):
        # For float32 the product is exact in float64, as it is inside the GPU's fused multiply-add.
        scaled = values.astype(np.float64) * np.float64(steps.inverse_step)
        codes = (scaled + _FLOAT64_ROUNDER).view(np.uint64).astype(np.uint32)
        kept = np.abs(values - dequantise(codes, steps)) < steps.limit
        if values.dtype == np.float32:
            kept &= (scaled >= -_FLOAT32_CODES - 0.25) & (scaled < _FLOAT32_CODES - 0.5)
    return codes, kept


def dequantise(codes: Words, steps: Steps) -> NDArray[Any]:
    return np.asarray(codes.view(np.int32).astype(steps.step.dtype) * steps.step)
