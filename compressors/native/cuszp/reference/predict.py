"""The `tiled` mode's predictors, on grids of codes. See kernels/predict.cuh and choose_predictor.cuh."""

from typing import Any

import numpy as np

from compressors.native.cuszp.reference.sheets import Sheets
from compressors.native.cuszp.reference.words import Counts, Words

ALONG_X, ALONG_Y, IN_PLANE, ALONG_Z = 1, 2, 3, 4
_SAMPLES_PER_PATCH = 4


def choose_axes(codes: Words, sheets: Sheets) -> Counts:
    """For each sheet, the set of axes that leaves the smallest residuals at the sample slots."""
    geometry = sheets.geometry
    width, samples = geometry.patch_width, np.arange(_SAMPLES_PER_PATCH)
    rows = 1 + samples * (geometry.patch_height - 2) // (_SAMPLES_PER_PATCH - 1)
    slots = rows * width + (1 + samples % (width - 1) if width > 1 else 0)
    left = int(width > 1)
    patches, inside = sheets.to_patches(codes), sheets.to_patches(sheets.inside)[:, :, slots]
    here = np.stack([patches[:, :, slots - back] for back in (0, left, width, width + left)])

    costs = []
    for stencil, base in (
        (here, codes[:, :1, :1]),
        (here - np.roll(here, 1, axis=1), np.zeros(1, np.uint32)),
    ):
        value, beside, above, diagonal = stencil
        for a, b in ((value, base), (value, beside), (value, above), (value - beside, above - diagonal)):
            distance = np.abs(a.view(np.int32).astype(np.int64) - b.view(np.int32))
            costs.append((distance * inside).sum(axis=(1, 2)))

    axes = np.arange(8)
    keys = (np.stack(costs, axis=1) * 8 + (axes + 7) % 8) % 2**32
    barred = (axes & ALONG_Z > 0) & ~sheets.follows[:, None] | (axes & ALONG_X > 0) & (width == 1)
    return np.asarray(np.where(barred, 2**32, keys).argmin(axis=1))


def to_residuals(codes: Words, axes: Counts) -> Words:
    """Differences from the sheet behind, or else from the corner, then within the plane."""
    grid = codes - np.where(axes[:, None, None] & ALONG_Z, np.roll(codes, 1, axis=0), codes[:, :1, :1])
    for lines, axis in _passes(axes):
        grid[lines] = np.diff(grid[lines], axis=axis, prepend=np.uint32(0))
    return grid


def to_codes(residuals: Words, axes: Counts, corner: Words, tile_sheets: int) -> Words:
    grid = residuals.copy()
    for lines, axis in reversed(_passes(axes)):
        grid[lines] = np.cumsum(grid[lines], axis=axis, dtype=np.uint32)
    grid += corner[:, None, None]
    for position in range(1, tile_sheets):
        adds = axes[position::tile_sheets, None, None] & ALONG_Z > 0
        grid[position::tile_sheets] += grid[position - 1 :: tile_sheets] * adds
    return grid


def _passes(axes: Counts) -> list[tuple[Any, int]]:
    """Which lines of which sheets are differenced along which axis of the grid, in order."""
    return [
        (np.s_[axes & ALONG_X > 0], 2),
        (np.s_[axes & ALONG_Y > 0], 1),
        (np.s_[axes & IN_PLANE == ALONG_X, :, :1], 1),
        (np.s_[axes & IN_PLANE == ALONG_Y, :1, :], 2),
    ]
