"""Between the array and the batches of sheets that the coders work on."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszp.geometry import LANES, SLOTS, Geometry
from compressors.native.cuszp.reference.words import Counts, Mask
from compressors.native.cuszp.window import Window

_Values = TypeVar("_Values", bound=np.generic)


class Sheets:
    """The sheets of some tiles. A grid is indexed by sheet, row and column; patches by sheet, lane
    and slot."""

    def __init__(self, geometry: Geometry, tiles: Counts) -> None:
        self.geometry = geometry
        places = geometry.locate(tiles)
        self.follows = places.follows
        self.exists = places.exists
        self.plane = places.plane[:, None, None]
        self.row = places.top[:, None, None] + np.arange(geometry.sheet_height)[:, None]
        self.column = places.left[:, None, None] + np.arange(geometry.sheet_width)
        self.inside: Mask = (
            places.exists[:, None, None] & (self.row < geometry.height) & (self.column < geometry.width)
        )

    def gather(self, array: NDArray[_Values]) -> NDArray[_Values]:
        """The grid of the array's values, with zeros outside it."""
        grid = np.zeros(self.inside.shape, array.dtype)
        stored, indices = self._places_in(Window.whole(self.geometry))
        grid[stored] = array.reshape(-1)[indices]
        return grid

    def scatter(self, grid: NDArray[Any], window: Window, array: NDArray[Any]) -> None:
        stored, indices = self._places_in(window)
        array.reshape(-1)[indices] = grid[stored]

    def to_patches(self, grid: NDArray[_Values]) -> NDArray[_Values]:
        geometry = self.geometry
        split = grid.reshape(
            len(grid), -1, geometry.patch_height, geometry.lanes_across, geometry.patch_width
        )
        used = split.swapaxes(2, 3).reshape(len(grid), LANES, -1)
        return np.pad(used, ((0, 0), (0, 0), (0, SLOTS - used.shape[2])))

    def to_grid(self, patches: NDArray[_Values]) -> NDArray[_Values]:
        geometry = self.geometry
        used = patches[:, :, : geometry.patch_height * geometry.patch_width]
        split = used.reshape(
            len(used), -1, geometry.lanes_across, geometry.patch_height, geometry.patch_width
        )
        return split.swapaxes(2, 3).reshape(self.inside.shape)

    def by_tile(self, per_sheet: NDArray[_Values]) -> NDArray[_Values]:
        """One row per tile."""
        return per_sheet.reshape(len(per_sheet) // self.geometry.tile_sheets, -1)

    def by_sheet(self, per_tile: NDArray[_Values]) -> NDArray[_Values]:
        return np.repeat(per_tile, self.geometry.tile_sheets)

    def _places_in(self, window: Window) -> tuple[Mask, Counts]:
        """Which values of the grid lie in the window, and their flat indices there."""
        stored, indices = self.exists[:, None, None], np.zeros((), np.int64)
        for position, span in zip((self.plane, self.row, self.column), window, strict=True):
            stored = stored & ((position >= span.start) & (position < span.stop))
            indices = indices * len(span) + (position - span.start)
        return stored, indices[stored]
