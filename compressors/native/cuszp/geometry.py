"""How an array is cut into patches, sheets and tiles.

A stream does not store its geometry, so `choose_geometry` is part of the format: changing what it
returns for any shape makes old streams unreadable. kernels/layout.cuh is the GPU's side of this.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import divide_up

LANES = 32
SLOTS = 32
SHEET_CAPACITY = LANES * SLOTS

_USUAL_PATCH_WIDTH = 4
_MAX_PATCH_WIDTH = 15  # a patch needs two rows for the choice of predictor
_MAX_WIDTH = 2**24  # offsets within a sheet stay below 2^32
_MIN_OCCUPANCY = Fraction(1, 2)
_BORDER_COST = 2  # what a value with no neighbour on one axis adds, in values
# Unless rows are whole 32-byte sectors, a side border splits one between two sheets. That is slow, and
# slowest in 3D, where the two belong to different blocks.
_UNALIGNED_SIDE_WEIGHT_2D, _UNALIGNED_SIDE_WEIGHT_3D = 4, 16


class SheetPlaces(NamedTuple):
    """Where sheets lie in the folded array, one entry per sheet."""

    plane: NDArray[np.int64]
    top: NDArray[np.int64]
    left: NDArray[np.int64]
    exists: NDArray[np.bool_]  # the last tile may end early
    follows: NDArray[np.bool_]  # the tile's previous sheet is the one behind


@dataclass(frozen=True)
class Geometry:
    axes: tuple[int, int, int]
    """How many of the array's axes of more than one value fold into depth, height and width."""
    depth: int
    height: int
    width: int
    patch_width: int
    lanes_across: int
    tile_sheets: int

    @cached_property
    def patch_height(self) -> int:
        return SLOTS // self.patch_width

    @cached_property
    def sheet_width(self) -> int:
        return self.patch_width * self.lanes_across

    @cached_property
    def sheet_height(self) -> int:
        return self.patch_height * (LANES // self.lanes_across)

    @cached_property
    def piles_across(self) -> int:
        return divide_up(self.width, self.sheet_width)

    @cached_property
    def piles(self) -> int:
        return self.piles_across * divide_up(self.height, self.sheet_height)

    @cached_property
    def sheets(self) -> int:
        return self.piles * self.depth

    @cached_property
    def tiles(self) -> int:
        return divide_up(self.sheets, self.tile_sheets)

    @cached_property
    def whole_layers(self) -> int:
        return self.depth // self.tile_sheets

    @cached_property
    def last_layer_depth(self) -> int:
        return self.depth % self.tile_sheets or self.tile_sheets

    @cached_property
    def occupancy(self) -> Fraction:
        """The share of slots that hold a value."""
        return Fraction(self.height * self.width, self.piles * SHEET_CAPACITY)

    def layer_depth(self, layer: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.where(layer < self.whole_layers, self.tile_sheets, self.last_layer_depth)

    def locate(self, tiles: NDArray[np.int64]) -> SheetPlaces:
        """The sheets of these tiles, in order. Sheets are numbered by layer, then pile, then plane."""
        number = (tiles[:, None] * self.tile_sheets + np.arange(self.tile_sheets)).ravel()
        layer = np.minimum(number // (self.piles * self.tile_sheets), self.whole_layers)
        pile, level = np.divmod(number - layer * self.piles * self.tile_sheets, self.layer_depth(layer))
        down, across = np.divmod(pile, self.piles_across)
        return SheetPlaces(
            plane=layer * self.tile_sheets + level,
            top=down * self.sheet_height,
            left=across * self.sheet_width,
            exists=number < self.sheets,
            follows=(number % self.tile_sheets > 0) & (level > 0),
        )

    def values_in(self, tiles: NDArray[np.int64]) -> int:
        places = self.locate(tiles)
        rows = np.minimum(self.height - places.top, self.sheet_height)
        return int((rows * np.minimum(self.width - places.left, self.sheet_width))[places.exists].sum())


@lru_cache(maxsize=64)
def choose_geometry(shape: tuple[int, ...], itemsize: int, mode: str) -> Geometry:
    """The view of most dimensions that keeps at least half of the slots busy, or else the fullest."""
    lengths = [length for length in shape if length > 1]
    tile_sheets = 32 // itemsize
    line = Geometry((0, len(lengths), 0), 1, math.prod(lengths), 1, 1, 1, tile_sheets)
    if mode != "tiled":
        return line
    views = [max(_layouts(lengths, axes, tile_sheets), key=_merit) for axes in _foldings(len(lengths))]
    views = [view for view in views if view.width < _MAX_WIDTH] + [line]
    return max(views, key=lambda view: min(view.occupancy, _MIN_OCCUPANCY))


def _foldings(rank: int) -> Iterator[tuple[int, int, int]]:
    if rank >= 3:
        yield rank - 2, 1, 1
    if rank >= 2:
        yield 0, rank - 1, 1
    if rank >= 3:
        yield 0, rank - 2, 2


def _layouts(lengths: list[int], axes: tuple[int, int, int], tile_sheets: int) -> Iterator[Geometry]:
    parts = lengths[: axes[0]], lengths[axes[0] : -axes[2]], lengths[-axes[2] :]
    depth, height, width = map(math.prod, parts)
    for lanes in (32, 16, 8, 4, 2, 1):
        yield Geometry(axes, depth, height, width, _USUAL_PATCH_WIDTH, lanes, tile_sheets)
    if depth == 1 and width <= _MAX_PATCH_WIDTH:  # patches as wide as the array
        yield Geometry(axes, depth, height, width, width, 1, tile_sheets)


def _merit(geometry: Geometry) -> Fraction:
    """Idle slots cost time and sheet borders cost ratio."""
    side_weight, sector_values = 1, geometry.tile_sheets  # both are 32 bytes over the value's size
    if geometry.width % sector_values and geometry.piles_across > 1:
        side_weight = _UNALIGNED_SIDE_WEIGHT_3D if geometry.depth > 1 else _UNALIGNED_SIDE_WEIGHT_2D
    borders = Fraction(side_weight, min(geometry.sheet_width, geometry.width))
    borders += Fraction(1, min(geometry.sheet_height, geometry.height))
    return geometry.occupancy / (1 + _BORDER_COST * borders)
