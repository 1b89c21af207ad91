"""Where the slots of chunks lie in the array, and the modes in which a brick can be coded."""

from typing import NamedTuple

import numpy as np

from compressors.native.cuszi.grid import BRICK_ROWS, BRICK_SLOTS, CHUNK_BRICKS, ROW_SLOTS, Grid
from compressors.native.cuszi.reference.symbols import Counts, Mask

EMPTY = 0
DENSE = 5
"""Below it, runs of zeros are coded with DENSE − mode low bits. From it on, every code with mode − DENSE."""
LAST_MODE = DENSE + 31
EXACT_MARK = 5
"""In place of a change of mode, this announces exact values. Larger changes are stored one higher."""
WIDTH_BITS = 5
"""Of the field that says how many bits each length in a bundle's header has."""


class Slots(NamedTuple):
    """Both have the shape (chunks, bricks, slots)."""

    valid: Mask
    places: Counts
    """In the flattened array. It lies beyond its end where a line's last row is filled up."""


def locate(grids: list[tuple[int, Grid]], chunks: range) -> Slots:
    """`grids` come with their first chunks."""
    shape = len(chunks), CHUNK_BRICKS, BRICK_SLOTS
    slots = Slots(np.zeros(shape, bool), np.zeros(shape, np.int64))
    for first, grid in grids:
        numbers = np.arange(max(first, chunks.start), min(first + grid.chunks, chunks.stop))
        if numbers.size:
            slots.valid[numbers - chunks.start], slots.places[numbers - chunks.start] = _in_grid(
                grid, numbers - first
            )
    return slots


def _in_grid(grid: Grid, chunks: Counts) -> Slots:
    chunks, positions = chunks[:, None, None], np.arange(CHUNK_BRICKS)[:, None]
    if grid.column_bricks < CHUNK_BRICKS:
        column, in_column = np.divmod(chunks * CHUNK_BRICKS + positions, grid.column_bricks)
    else:
        column, in_column = chunks % grid.columns, chunks // grid.columns * CHUNK_BRICKS + positions
    layer, down = np.divmod(in_column, grid.bricks_down)
    row, across = np.divmod(np.arange(BRICK_SLOTS), ROW_SLOTS)
    brick_height = 1 << grid.row_shift
    z = layer * (BRICK_ROWS // brick_height) + row // brick_height
    y = down * brick_height + row % brick_height
    x = column * ROW_SLOTS + across
    valid = (z < grid.depth) & (y < grid.height) & (x < grid.width)
    return Slots(valid, grid.origin + z * grid.strides[0] + y * grid.strides[1] + x * grid.strides[2])
