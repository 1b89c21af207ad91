"""How far a reconstruction is from its original, in float64, computed where the arrays live."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import Array, device_of
from compressors.bounds import ValueRange
from compressors.codec import Kind
from compressors.cuda.reduction import reduce_by_warps

_CPU_BATCH = 2**18
_SAFE_TO_SQUARE = 1e100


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
    half_range = value_range.scaled(0.5)  # the whole might overflow
    scale = half_range or 1.0
    max_error, squares, finite, changed = _sums(original, decoded, scale)
    if not half_range or max_error in (0, math.inf):
        return Quality(max_error, math.inf if max_error else 0.0, not changed)
    if not 1 / _SAFE_TO_SQUARE < max_error / scale < _SAFE_TO_SQUARE:
        scale = max_error
        squares = _sums(original, decoded, scale)[1]
    return Quality(max_error, math.sqrt(squares / finite) * (scale / half_range) / 2, not changed)


def _sums(original: Array, decoded: Array, scale: float) -> tuple[float, float, float, float]:
    """The largest error, the sum of (error / scale)², the finite values, and the changed values."""
    if device_of(original) == "gpu":
        # CuPy's own kernels would flush float32 subnormals to zero, and so miss errors among them.
        rows = reduce_by_warps(
            Path(__file__).with_name("cuda") / "quality.cu", 4, original, decoded, np.float64(scale)
        )
    else:
        rows = np.array(list(_compare_on_cpu(original.reshape(-1), decoded.reshape(-1), scale)))
    with np.errstate(over="ignore"):
        squares, finite, changed = map(float, rows[:, 1:].sum(axis=0))
    return float(rows[:, 0].max()), squares, finite, changed


def _compare_on_cpu(original: Array, decoded: Array, scale: float) -> Iterator[tuple[Any, ...]]:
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
