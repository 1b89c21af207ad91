"""The native codecs' quantiser, with the roundings of quantiser.cuh.

Its constants are part of the format: a stream stores only the bound.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import round_down
from compressors.cuda.kernel import c_struct

# A step just under twice the bound leaves room for rounding, so that few values become outliers.
_STEP_PER_BOUND = 2 * (1 - 2**-8)
_FLOAT32_CODES = 2**22
_FLOAT64_ROUNDER = 1.5 * 2**52


class Steps(NamedTuple):
    """Scalars of the data's type, in the order of `Quantiser` in quantiser.cuh."""

    step: Any
    inverse_step: Any
    limit: Any  # an error passes if it is strictly below this

    def as_struct(self) -> NDArray[np.void]:
        return c_struct(3 * self.step.dtype.char, *self)


def choose_steps(abs_bound: float, dtype: np.dtype[Any]) -> Steps:
    real, limits = dtype.type, np.finfo(dtype)
    largest_step = 2.0 ** (limits.maxexp - 34)  # every code still decodes to a finite value
    step = round_down(min(abs_bound * _STEP_PER_BOUND, largest_step), real)
    if step < limits.smallest_normal:  # its inverse might overflow, so only zero gets a code
        return Steps(real(0), real(0), round_down(abs_bound, real))
    # Two clear low bits make the step's product with the float32 rounding constant exact.
    step = (step.view(f"u{dtype.itemsize}") >> 2 << 2).view(dtype)
    return Steps(step, real(1) / step, round_down(min(abs_bound, float(step)), real))


def quantise(values: NDArray[Any], steps: Steps) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]:
    """The codes, and which of them decode to within the bound."""
    with np.errstate(all="ignore"):
        # For float32 the product is exact in float64, as it is inside the GPU's fused multiply-add.
        scaled = values.astype(np.float64) * np.float64(steps.inverse_step)
        codes = (scaled + _FLOAT64_ROUNDER).view(np.uint64).astype(np.uint32)
        kept = np.abs(values - dequantise(codes, steps)) < steps.limit
        if values.dtype == np.float32:
            kept &= (scaled >= -_FLOAT32_CODES - 0.25) & (scaled < _FLOAT32_CODES - 0.5)
    return codes, kept


def dequantise(codes: NDArray[np.uint32], steps: Steps) -> NDArray[Any]:
    return np.asarray(codes.view(np.int32).astype(steps.step.dtype) * steps.step)
