"""The range of an array's finite values, which turns a relative bound into an absolute one."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compressors.arrays import Array, device_of
from compressors.cuda.reduction import reduce_by_warps


class ValueRange(NamedTuple):
    low: float
    high: float

    def scaled(self, factor: float) -> float:
        """factor × (high − low), also where that difference overflows."""
        span = self.high - self.low
        if span == np.inf:
            return min(factor * self.high - factor * self.low, sys.float_info.max)
        return min(factor * span, sys.float_info.max)


def value_range(data: Array) -> ValueRange:
    """Of a contiguous array, computed where it lives. (0, 0) if no value is finite."""
    if data.size == 0:
        return ValueRange(0.0, 0.0)
    if device_of(data) == "gpu":
        # CuPy's own reductions flush float32 subnormals to zero.
        lows, highs = reduce_by_warps(Path(__file__).with_name("cuda") / "value_range.cu", 2, data).T
        low, high = lows.min(), highs.max()
    else:
        low, high = data.min(), data.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            finite = np.isfinite(data)
            low, high = data.min(where=finite, initial=np.inf), data.max(where=finite, initial=-np.inf)
    return ValueRange(float(low), float(high)) if low <= high else ValueRange(0.0, 0.0)
