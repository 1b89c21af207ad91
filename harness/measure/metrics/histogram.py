"""The distribution of the signed error."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, device_of
from compressors.cuda.reduction import reduce_by_warps
from harness.measure.metrics.pairs import batches

BINS = 33  # odd, so that an error of 0 lies in the middle of a bin


def error_histogram(original: Array, decoded: Array, limit: float) -> list[int]:
    """Equal bins from -limit to +limit. No finite error may lie beyond them."""
    limit = limit or 1.0  # all errors are 0, and land in the middle bin under any limit
    if device_of(original) == "gpu":
        rows = reduce_by_warps(Path(__file__).with_suffix(".cu"), BINS, original, decoded, np.float64(limit))
    else:
        rows = np.array([_count_on_cpu(errors, limit) for _, _, errors in batches(original, decoded)])
    return [int(count) for count in rows.sum(axis=0)]


def _count_on_cpu(errors: NDArray[np.float64], limit: float) -> NDArray[np.intp]:
    bins = ((errors[np.isfinite(errors)] / limit + 1) * (BINS / 2)).astype(np.intp)
    return np.bincount(np.minimum(bins, BINS - 1), minlength=BINS)
