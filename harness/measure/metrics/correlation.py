"""Pearson's correlation of the two fields, and the autocorrelation of the error, from one pass."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from compressors.arrays import Array, device_of
from compressors.cuda.reduction import reduce_by_warps
from harness.measure.metrics.centring import Centring, Survey
from harness.measure.metrics.pairs import CPU_BATCH, batches

MAX_LAG = 16
# The sums of x², y² and xy; of the errors' products at each lag from 0; and how many those are.
_COLUMNS = 3 + 2 * (MAX_LAG + 1)


class Correlations(NamedTuple):
    pearson: float | None
    autocorrelation: list[float] | None


def correlate(original: Array, decoded: Array, survey: Survey) -> Correlations:
    if device_of(original) == "gpu":
        structs = (each.as_struct() for each in survey.centrings)
        rows = reduce_by_warps(Path(__file__).with_suffix(".cu"), _COLUMNS, original, decoded, *structs)
    else:
        rows = np.array([_sums_on_cpu(batch, survey) for batch in batches(original, decoded, MAX_LAG)])
    sums = rows.sum(axis=0)
    return Correlations(_pearson(*sums[:3].tolist()), _autocorrelation(*sums[3:].reshape(2, -1)))


def _pearson(xx: float, yy: float, xy: float) -> float | None:
    norm = math.sqrt(xx * yy)
    return max(-1.0, min(xy / norm, 1.0)) if norm else None


def _autocorrelation(products: NDArray[np.float64], terms: NDArray[np.float64]) -> list[float] | None:
    """Ends before the first lag at which no two errors count."""
    lags = np.logical_and.accumulate(terms > 0)
    variance, *covariances = (products[lags] / terms[lags]).tolist()
    return [each / variance for each in covariances] if variance and covariances else None


def _sums_on_cpu(batch: NDArray[np.float64], survey: Survey) -> list[float]:
    x, y, errors = map(Centring.apply, survey.centrings, batch)
    x, y = x[:CPU_BATCH], y[:CPU_BATCH]
    counts = np.isfinite(batch[0])
    return [(x * x).sum(), (y * y).sum(), (x * y).sum(), *_lag_products(errors), *_lag_products(counts)]


def _lag_products(series: Array) -> Array:
    """Of the batch's own values with later ones, which may lie in the overlap."""
    length = min(series.size, CPU_BATCH)
    padded = np.zeros(length + MAX_LAG)
    padded[: series.size] = series
    # Not matmul, whose BLAS threads would disturb the timings of other workers.
    return np.einsum("li,i->l", sliding_window_view(padded, length), padded[:length])
