"""Chooses the metrics for one case and gathers them."""

from collections.abc import Collection

import numpy as np

from compressors.arrays import Array
from compressors.bounds import ValueRange
from harness.measure.metrics.centring import survey_pairs
from harness.measure.metrics.correlation import correlate
from harness.measure.metrics.histogram import error_histogram
from harness.measure.metrics.model import Metrics
from harness.measure.metrics.spectrum import spectrum_change
from harness.measure.metrics.ssim import mean_ssim


def compute_metrics(
    original: Array, decoded: Array, value_range: ValueRange, error_limit: float, costly: Collection[str]
) -> Metrics:
    """Of two C-contiguous arrays of one shape and dtype, on one device.

    `value_range` is the original's. The histogram spans ±`error_limit`, or the largest finite error
    if that limit is smaller or infinite. `costly` adds "ssim" and "spectrum".
    """
    with np.errstate(all="ignore"):  # NaN and infinity are valid data
        survey = survey_pairs(original, decoded, value_range) if original.size else None
        if survey is None:
            return Metrics()
        limit = error_limit if survey.largest_error <= error_limit < np.inf else survey.largest_error
        correlations = correlate(original, decoded, survey)
        spectrum = spectrum_change(original, decoded, survey) if "spectrum" in costly else None
        return Metrics(
            pearson=correlations.pearson,
            autocorrelation=correlations.autocorrelation,
            histogram=error_histogram(original, decoded, limit),
            histogram_limit=limit,
            ssim=mean_ssim(original, decoded) if "ssim" in costly else None,
            spectrum_error=spectrum.largest if spectrum else None,
            spectrum_wavenumbers=spectrum.wavenumbers if spectrum else None,
            spectrum_deviations=spectrum.deviations if spectrum else None,
        )
