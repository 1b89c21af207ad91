"""How far a reconstruction is from its original, in float64, computed where the arrays live."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from compressors import Kind
from compressors.arrays import Array, device_of
from compressors.cuda.reduction import reduce_by_warps
from compressors.value_range import ValueRange

_CPU_BATCH = 2**18


@dataclass(frozen=True)
class Quality:
    max_error: float
    """Infinite if a NaN or an infinity appeared, vanished or changed sign."""
    nrmse: float
    identical: bool
    """Bit for bit."""

    @property
    def psnr(self) -> float:
        return -20 * math.log10(self.nrmse) if self.nrmse else math.inf

    def violation(self, kind: Kind, bound: float | None) -> str:
        """How this breaks what a codec of that kind promises; empty if it does not."""
        if kind is Kind.LOSSLESS:
            return "" if self.identical else "the data did not come back bit for bit"
        if self.max_error == math.inf:
            return "a NaN or an infinity appeared, vanished or changed"
        if bound is not None and self.max_error > bound:
            return f"the largest error is {self.max_error:.9g}, above the bound of {bound:.9g}"
        return ""


def compare(original: Array, decoded: Array, value_range: ValueRange) -> Quality:
    # Errors are summed in units of half the range, which can neither overflow nor be infinite.
    half_range = value_range.scaled(0.5)
    scale = max(half_range, sys.float_info.min)
    if device_of(original) == "gpu":
        # CuPy's own kernels would flush float32 subnormals to zero, and so miss errors among them.
        rows = reduce_by_warps(Path(__file__).with_suffix(".cu"), 4, original, decoded, np.float64(scale))
    else:
        rows = np.array(list(_compare_on_cpu(original.reshape(-1), decoded.reshape(-1), scale)))
    max_error = float(rows[:, 0].max())
    with np.errstate(over="ignore"):
        _, squares, finite, changed = rows.sum(axis=0)
    if not half_range:
        return Quality(max_error, math.inf if max_error else 0.0, not changed)
    return Quality(max_error, math.sqrt(squares / finite) / 2, not changed)


def _compare_on_cpu(original: Array, decoded: Array, scale: float) -> Iterator[tuple[Any, ...]]:
    """Per batch: the largest error, the sum of squared scaled errors, finite values, changed values."""
    bits = f"u{original.itemsize}"
    for start in range(0, original.size, _CPU_BATCH):
        before, after = original[start : start + _CPU_BATCH], decoded[start : start + _CPU_BATCH]
        with np.errstate(all="ignore"):
            x, y = before.astype(np.float64), after.astype(np.float64)
            error = np.where(np.isfinite(x) & np.isfinite(y), np.abs(x - y), np.inf)
            error[(x == y) | np.isnan(x) & np.isnan(y)] = 0
            squares = np.square(error / scale).sum()
        yield (
            error.max(),
            squares,
            np.isfinite(x).sum(),
            np.count_nonzero(before.view(bits) != after.view(bits)),
        )
