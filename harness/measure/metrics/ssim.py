"""Structural similarity, as QCAT defines it. ssim.cu takes the same steps, and says why."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from compressors.arrays import Array
from harness.measure.metrics.interface import RELEASED, metric
from harness.measure.metrics.pairs import CPU_BATCH, Pairs, Volumes

_WINDOW, _STRIDE = 7, 2
_K1, _K2 = 0.01, 0.03


@metric(takes="pairs", columns={"ssim": RELEASED["ssim"]})
def mean_ssim(pairs: Pairs) -> dict[str, Any]:
    """Over the windows in which every pair is valid."""
    field = Volumes.of(pairs.original.shape)
    if pairs.on_gpu:
        rows = pairs.reduce(Path(__file__).with_suffix(".cu"), "ssim", 2, field.as_struct())
    else:
        rows = np.array(list(_sums_on_cpu(pairs, field)))
    total, windows = rows.sum(axis=0)
    return {"ssim": float(total / windows)} if windows else {}


def _sums_on_cpu(pairs: Pairs, field: Volumes) -> Iterator[tuple[float, int]]:
    original, decoded = (_window_batches(each.reshape(field)) for each in (pairs.original, pairs.decoded))
    for x, y, errors in map(pairs.series, original, decoded):
        valid = np.isfinite(errors).all(axis=1)
        yield _similarity(x[valid], y[valid], float(pairs.origin)).sum(), valid.sum()


def _window_batches(volumes: Array) -> Iterator[Array]:
    """Copies of the windows, one to a row."""
    window = tuple(min(length, _WINDOW) for length in volumes.shape[1:])
    windows = sliding_window_view(volumes, (1, *window))[:, ::_STRIDE, ::_STRIDE, ::_STRIDE]
    grid, size = windows.shape[:4], math.prod(window)
    count, step = math.prod(grid), CPU_BATCH // size
    for start in range(0, count, step):
        yield windows[np.unravel_index(np.arange(start, min(start + step, count)), grid)].reshape(-1, size)


def _similarity(x: Array, y: Array, origin: float) -> Array:
    """Of each row."""
    low, high = x.min(axis=1), x.max(axis=1)
    _, exponent = np.frexp(np.clip(high - low, sys.float_info.min, sys.float_info.max))
    scale = np.where(low == high, 1, np.ldexp(1.0, -exponent))
    span = np.where(low == high, 1, high * scale - low * scale)
    (mean_x, dx), (mean_y, dy) = (_mean_and_deviations(each * scale[:, None]) for each in (x, y))
    luminance = _luminance(mean_x + origin * scale, mean_y + origin * scale, span)
    similarity = luminance * _contrast_and_structure(dx, dy, span)
    return np.where(np.isfinite(similarity), similarity, 0)


def _mean_and_deviations(rows: Array) -> tuple[Array, Array]:
    offsets = rows - rows[:, :1]
    mean = offsets.mean(axis=1)
    return rows[:, 0] + mean, offsets - mean[:, None]


def _luminance(mean_x: Array, mean_y: Array, span: Array) -> Array:
    unit = np.maximum(np.maximum(abs(mean_x), abs(mean_y)), span)
    x, y, k = mean_x / unit, mean_y / unit, _K1 * span / unit
    return (2 * x * y + k * k) / (x * x + y * y + k * k)


def _contrast_and_structure(dx: Array, dy: Array, span: Array) -> Array:
    xx, yy, xy = (np.einsum("wi,wi->w", a, b) / dx.shape[1] for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    c2 = (_K2 * span) ** 2
    return (2 * xy + c2) / (xx + yy + c2)
