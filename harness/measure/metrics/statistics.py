"""Pearson's correlation, and the error's autocorrelation, histogram, mean and gradient."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from compressors.arrays import Array
from harness.measure.metrics.interface import RELEASED, Column, metric
from harness.measure.metrics.pairs import CPU_BATCH, Centring, Pairs

_KERNELS = Path(__file__).with_suffix(".cu")
_MAX_LAG = 16
# The sums of x², y² and xy; of the errors' products at each lag from 0; and how many those are.
_COLUMNS = 3 + 2 * (_MAX_LAG + 1)
_BINS = 33  # odd, so that an error of 0 lies in the middle of a bin


@metric(takes="pairs", columns={"pearson": RELEASED["pearson"]})
def correlations(pairs: Pairs) -> dict[str, Any]:
    if pairs.on_gpu:
        rows = pairs.reduce(_KERNELS, "correlation", _COLUMNS, *map(Centring.as_struct, pairs.centrings))
    else:
        rows = np.array([_sums_on_cpu(batch, pairs.centrings) for batch in pairs.batches(_MAX_LAG)])
    sums = rows.sum(axis=0)
    return {
        "pearson": _pearson(*sums[:3].tolist()),
        "autocorrelation": _autocorrelation(*sums[3:].reshape(2, -1)),
    }


def _pearson(xx: float, yy: float, xy: float) -> float | None:
    norm = math.sqrt(xx * yy)
    return max(-1.0, min(xy / norm, 1.0)) if norm else None


def _autocorrelation(products: NDArray[np.float64], terms: NDArray[np.float64]) -> list[float] | None:
    """Ends before the first lag that joins no two valid pairs."""
    lags = np.logical_and.accumulate(terms > 0)
    variance, *covariances = (products[lags] / terms[lags]).tolist()
    return [each / variance for each in covariances] if variance and covariances else None


def _sums_on_cpu(batch: NDArray[np.float64], centrings: list[Centring]) -> list[float]:
    x, y, errors = map(Centring.apply, centrings, batch)
    x, y = x[:CPU_BATCH], y[:CPU_BATCH]
    valid = np.isfinite(batch[0])
    return [(x * x).sum(), (y * y).sum(), (x * y).sum(), *_lag_products(errors), *_lag_products(valid)]


def _lag_products(series: Array) -> Array:
    """Of the batch's own values with later ones, which may lie in the overlap."""
    length = min(series.size, CPU_BATCH)
    padded = np.zeros(length + _MAX_LAG)
    padded[: series.size] = series
    # Not matmul, whose BLAS threads would disturb the timings of other workers.
    return np.einsum("li,i->l", sliding_window_view(padded, length), padded[:length])


@metric(takes="pairs")
def error_histogram(pairs: Pairs) -> dict[str, Any]:
    limit = pairs.error_limit or 1.0  # all errors are 0, and land in the middle bin under any limit
    if pairs.on_gpu:
        rows = pairs.reduce(_KERNELS, "histogram", _BINS, np.float64(limit))
    else:
        rows = np.array([_count_on_cpu(errors, limit) for _, _, errors in pairs.batches()])
    return {"histogram": [int(count) for count in rows.sum(axis=0)], "histogram_limit": pairs.error_limit}


def _count_on_cpu(errors: NDArray[np.float64], limit: float) -> NDArray[np.intp]:
    bins = ((errors[np.isfinite(errors)] / limit + 1) * (_BINS / 2)).astype(np.intp)
    return np.bincount(np.minimum(bins, _BINS - 1), minlength=_BINS)


@metric(takes="pairs", columns={"bias": Column(label="Bias", better="zero")})
def mean_error(pairs: Pairs) -> dict[str, Any]:
    errors = pairs.centrings[2]
    return {"bias": errors.middle + errors.mean / errors.scale}


@metric(takes="pairs", columns={"gradient_error": Column(label="Relative gradient error", better="lower")})
def gradient_error(pairs: Pairs) -> dict[str, Any]:
    """From the differences of valid neighbours along every axis."""
    shape, xp, squares = pairs.original.shape, pairs.xp, np.zeros(2)
    originals, _, errors = pairs.centrings
    for axis, length in enumerate(shape):
        for _, series in pairs.tiles((math.prod(shape[:axis]), length, math.prod(shape[axis + 1 :])), (1, 0)):
            scaled = (
                (series[0] - originals.middle) * originals.scale,
                (series[2] - errors.middle) * errors.scale,
            )
            squares += [float(xp.nansum((each[:, 1:] - each[:, :-1]) ** 2)) for each in scaled]
    if not squares[0]:
        return {}
    return {"gradient_error": math.sqrt(squares[1] / squares[0]) * originals.scale / errors.scale}
