"""The GPU's scratch memory for one plan. See `Workspace` and `Grid` in kernels/grid.cuh."""

import itertools

import numpy as np

from compressors.arrays import address_of, array_module, round_up
from compressors.cuda.kernel import c_struct
from compressors.native.cuszi.grid import BUNDLE_CHUNKS, CHUNK_BRICKS, Grid
from compressors.native.cuszi.layout import Layout, Pass

_SECTOR_WORDS = 8


class Workspace:
    def __init__(self, layout: Layout, values: int) -> None:
        cupy = array_module("gpu")
        sizes = (max(map(_words, each.grids)) for each in layout.passes)
        *starts, words = itertools.accumulate(sizes, initial=0)
        candidates = np.array(list(map(_describe, layout.passes, starts)), np.uint32)
        self.symbols = cupy.empty(words, np.uint32)
        self.status = cupy.zeros(2, np.uint64)
        chunks = layout.bundles * BUNDLE_CHUNKS
        self._arrays = {
            "symbols": self.symbols,
            "wide_codes": cupy.empty(values, np.uint32),
            "grids": cupy.asarray(candidates[:, 0].copy()),
            "candidates": cupy.asarray(candidates),
            "bricks": cupy.empty(chunks * CHUNK_BRICKS, np.uint32),
            "chunk_bits": cupy.empty(chunks, np.uint32),
            "bundle_ends": cupy.empty(layout.bundles, np.uint32),
            "status": self.status,
        }
        counts = values, len(layout.passes), layout.bundles, layout.index_start
        self.argument = c_struct("Q" * 8 + "I" * 4, *map(address_of, self._arrays.values()), *counts)


def _pitch(grid: Grid) -> int:
    """Long rows start on a sector, since writing parts of sectors is slow."""
    unit = _SECTOR_WORDS if grid.columns > 3 * _SECTOR_WORDS else 1
    return round_up(grid.columns, unit)


def _words(grid: Grid) -> int:
    return round_up(grid.depth * grid.height * _pitch(grid), _SECTOR_WORDS)


def _describe(each: Pass, first_word: int) -> list[list[int]]:
    """The fields of a `Grid` for each order of axes."""
    described = []
    for axis, grid in zip(each.axes, each.grids, strict=True):
        symbols = first_word % 2**32, first_word >> 32, grid.depth, grid.height, grid.width, _pitch(grid)
        # A stride can pass 32 bits only along an axis of one point, where it is never used.
        in_array = (number % 2**32 for number in (grid.origin, *grid.strides))
        divisors = (max(count, 1) for count in (grid.columns, grid.bricks_down, grid.column_bricks))
        stencil = padding = 0
        described.append(
            [*symbols, *in_array, each.first_chunk, grid.row_shift, *divisors, axis, stencil, padding]
        )
    return described
