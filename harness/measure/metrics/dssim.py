"""The data SSIM (DSSIM), as NCAR's ldcpy computes it."""

import importlib
from typing import Any

import numpy as np

from compressors.arrays import Array
from harness.measure.metrics.interface import Column, metric
from harness.measure.metrics.pairs import Pairs, Volumes

_RADIUS, _SIGMA = 5, 1.5
_WEIGHTS = np.exp(-(np.arange(-_RADIUS, _RADIUS + 1.0) ** 2) / (2 * _SIGMA**2))
_STEPS = 255
_STABILISER = 1e-8


@metric(takes="pairs", columns={"dssim": Column(label="DSSIM", better="higher", nines=True)})
def least_dssim(pairs: Pairs) -> dict[str, Any]:
    """Of the worst plane. A plane's is the mean over its whole windows that have a valid centre."""
    field, xp = Volumes.of(pairs.original.shape), pairs.xp
    shape = field.stack * field.depth, field.height, field.width
    if min(shape[1:]) <= 2 * _RADIUS:
        return {}
    low, high = xp.full(shape[0], np.inf), xp.full(shape[0], -np.inf)
    for planes, (x, y, errors) in pairs.tiles(shape):
        invalid = xp.isnan(errors)
        low[planes] = xp.minimum(low[planes], xp.where(invalid, np.inf, xp.minimum(x, y)).min(axis=(1, 2)))
        high[planes] = xp.maximum(high[planes], xp.where(invalid, -np.inf, xp.maximum(x, y)).max(axis=(1, 2)))

    totals, counts = xp.zeros(shape[0]), xp.zeros(shape[0])
    for planes, series in pairs.tiles(shape, overlap=(2 * _RADIUS, 2 * _RADIUS)):
        valid = ~xp.isnan(series[2])
        x, y = xp.where(valid, _quantised(xp, series[:2], low[planes], high[planes]), 0)
        centres = valid[:, _RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
        totals[planes] += xp.where(centres, _similarity(pairs, x, y, valid), 0).sum(axis=(1, 2))
        counts[planes] += centres.sum(axis=(1, 2))
    means = (totals / counts)[counts > 0]
    return {"dssim": float(means.min())} if means.size else {}


def _quantised(xp: Any, values: Array, low: Array, high: Array) -> Array:
    """To 256 levels from 0 to 1, over the range of both fields in each plane."""
    low, high = low[:, None, None], high[:, None, None]
    shrink = xp.where(xp.isinf(high - low), 0.5, 1.0)
    span = xp.where(high > low, high * shrink - low * shrink, 1.0)
    return xp.rint((values * shrink - low * shrink) / span * _STEPS) / _STEPS


def _similarity(pairs: Pairs, x: Array, y: Array, valid: Array) -> Array:
    """Of each whole window. Its weights are shared out among its valid pairs."""
    xp = pairs.xp
    ndimage = importlib.import_module("cupyx.scipy.ndimage" if pairs.on_gpu else "scipy.ndimage")
    sums, weights = xp.stack([valid.astype(np.float64), x, y, x * x + y * y, x * y]), xp.asarray(_WEIGHTS)
    sums = ndimage.correlate1d(sums, weights, axis=3)[..., _RADIUS:-_RADIUS]
    sums = ndimage.correlate1d(sums, weights, axis=2)[:, :, _RADIUS:-_RADIUS]
    mean_x, mean_y, squares, product = sums[1:] / sums[0]
    squared_means, product_of_means = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
    luminance = (2 * product_of_means + _STABILISER) / (squared_means + _STABILISER)
    return (
        luminance * (2 * (product - product_of_means) + _STABILISER) / (squares - squared_means + _STABILISER)
    )
