"""Random access: the box of sheets around some values, and the tiles that hold it."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import divide_up
from compressors.native.cuszp.geometry import Geometry


class Window(NamedTuple):
    """A box of the folded array whose edges never cut a sheet."""

    planes: range
    rows: range
    columns: range

    @classmethod
    def whole(cls, geometry: Geometry) -> Self:
        return cls(range(geometry.depth), range(geometry.height), range(geometry.width))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self))

    def tiles(self, geometry: Geometry) -> NDArray[np.int64]:
        """In ascending order."""
        per_tile, whole_slabs = geometry.tile_sheets, geometry.whole_slabs
        (first_slab, end_slab), down, across = self._units(geometry)
        piles = (np.arange(*down)[:, None] * geometry.piles_across + np.arange(*across)).ravel()
        tiles = (np.arange(first_slab, min(end_slab, whole_slabs))[:, None] * geometry.piles + piles).ravel()
        if end_slab <= whole_slabs:
            return tiles
        # In the shallow last slab, piles share tiles and can straddle two.
        levels = [max(plane - whole_slabs * per_tile, 0) for plane in (self.planes[0], self.planes[-1])]
        last = ((piles[:, None] * geometry.last_slab_depth + levels) // per_tile).ravel()
        return np.concatenate([tiles, whole_slabs * geometry.piles + last[np.diff(last, prepend=-1) > 0]])

    def work(self, geometry: Geometry) -> int:
        """About how many tiles it takes."""
        slabs, down, across = (stop - start for start, stop in self._units(geometry))
        sheets_across = across * min(geometry.depth, geometry.tile_sheets)
        return slabs * down * divide_up(sheets_across, geometry.tile_sheets)

    def _units(self, geometry: Geometry) -> list[tuple[int, int]]:
        """The start and stop of its slabs, of its sheets down, and of its sheets across."""
        sizes = geometry.tile_sheets, geometry.sheet_height, geometry.sheet_width
        return [(span[0] // size, span[-1] // size + 1) for span, size in zip(self, sizes, strict=True)]


class Selection(NamedTuple):
    """Where the values at some ranges lie in the window around them, counted in values."""

    window: Window
    offset: int
    strides: tuple[int, ...]


def select(geometry: Geometry, shape: tuple[int, ...], ranges: tuple[range, ...]) -> Selection:
    folded_axis_of = (axis for axis, count in enumerate(geometry.axes) for _ in range(count))
    folded_axes = [next(folded_axis_of) if length > 1 else 0 for length in shape]
    weights = [
        math.prod(
            length
            for length, other in zip(shape[axis + 1 :], folded_axes[axis + 1 :], strict=True)
            if other == folded
        )
        for axis, folded in enumerate(folded_axes)
    ]
    first, last = [0, 0, 0], [0, 0, 0]
    for chosen, folded, weight in zip(ranges, folded_axes, weights, strict=True):
        first[folded] += chosen[0] * weight
        last[folded] += chosen[-1] * weight

    limits, units = Window.whole(geometry).shape, (1, geometry.sheet_height, geometry.sheet_width)
    window = Window(*map(_widened, first, last, units, limits))
    pitches = len(window.rows) * len(window.columns), len(window.columns), 1
    offset = sum((at - span.start) * pitch for at, span, pitch in zip(first, window, pitches, strict=True))
    strides = (
        chosen.step * weight * pitches[folded] if len(chosen) > 1 else 0
        for chosen, folded, weight in zip(ranges, folded_axes, weights, strict=True)
    )
    return Selection(window, offset, tuple(strides))


def _widened(first: int, last: int, unit: int, limit: int) -> range:
    return range(first // unit * unit, min((last // unit + 1) * unit, limit))
