"""Quality metrics beyond the largest error and PSNR, computed where the arrays live.

A metric is a function from `Pairs` to some fields of `Metrics`, with its kernels in a .cu file beside it.
To add one, give it its fields here and list it in `_ALWAYS` or `_ON_REQUEST`. docs/metrics.md defines each.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pydantic

from compressors.arrays import Array
from compressors.bounds import ValueRange
from harness.measure.metrics.pairs import Pairs
from harness.measure.metrics.spectrum import spectrum_change
from harness.measure.metrics.ssim import mean_ssim
from harness.measure.metrics.statistics import correlations, error_histogram

__all__ = ["Metrics", "compute_metrics"]

_ALWAYS = (correlations, error_histogram)
_ON_REQUEST = {"ssim": mean_ssim, "spectrum": spectrum_change}


class Metrics(pydantic.BaseModel):
    """None stands for not computed, or undefined for this field."""

    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    pearson: float | None = None
    autocorrelation: list[float] | None = None
    """Of the signed error, at lags 1, 2, ..."""
    histogram: list[int] | None = None
    """Of the signed error, in equal bins from -histogram_limit to +histogram_limit."""
    histogram_limit: float | None = None
    ssim: float | None = None
    spectrum_error: float | None = None
    """The largest relative error of the power in any band of wavenumbers."""
    spectrum_wavenumbers: list[float] | None = None
    """The centre of each band, in cycles per sample."""
    spectrum_deviations: list[float] | None = None
    """The decoded field's power over the original's, less 1, in each band."""


def compute_metrics(
    original: Array, decoded: Array, value_range: ValueRange, error_limit: float, costly: Collection[str]
) -> Metrics:
    """Of two C-contiguous arrays of one shape and dtype, on one device.

    `value_range` is the original's. The histogram spans ±`error_limit`, or the largest finite error
    if that limit is smaller or infinite. `costly` adds "ssim" and "spectrum".
    """
    fields: dict[str, Any] = {}
    with np.errstate(all="ignore"):  # NaN and infinity are valid data
        if original.size and (pairs := Pairs(original, decoded, value_range, error_limit)).count:
            for metric in (*_ALWAYS, *(each for name, each in _ON_REQUEST.items() if name in costly)):
                fields |= metric(pairs)
    return Metrics(**fields)
