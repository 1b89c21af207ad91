"""The points that one pass of a predictor codes, and how the entropy coder walks them.

A grid is cut into bricks of 16 rows of 4 points. A chunk is up to 16 bricks of one column, or of several if
they are shorter than that, and a bundle is 32 chunks. kernels/grid.cuh is the GPU's side of this.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

from compressors.arrays import divide_up

Triple: TypeAlias = tuple[int, int, int]

ROW_SLOTS = 4
BRICK_ROWS = 16
BRICK_SLOTS = BRICK_ROWS * ROW_SLOTS
CHUNK_BRICKS = 16
BUNDLE_CHUNKS = 32


@dataclass(frozen=True)
class Grid:
    """The point (z, y, x) is value `origin + z·strides[0] + y·strides[1] + x·strides[2]` of the array."""

    depth: int
    height: int
    width: int
    origin: int
    strides: Triple

    @classmethod
    def of_line(cls, length: int, origin: int, stride: int) -> Self:
        """Wrapped into rows. The last row is filled up with zeros that lie beyond the array."""
        return cls(1, divide_up(length, ROW_SLOTS), ROW_SLOTS, origin, (0, ROW_SLOTS * stride, stride))

    @cached_property
    def row_shift(self) -> int:
        """A brick is 2 to this power rows high: a cube, unless the grid is too thin for one."""
        if self.depth <= 2:
            return 4 if self.depth <= 1 else 3
        return 2 if self.height > 2 else max(self.height - 1, 0)

    @cached_property
    def columns(self) -> int:
        return divide_up(self.width, ROW_SLOTS)

    @cached_property
    def bricks_down(self) -> int:
        return divide_up(self.height, 1 << self.row_shift)

    @cached_property
    def column_bricks(self) -> int:
        return self.bricks_down * divide_up(self.depth, BRICK_ROWS >> self.row_shift) if self.width else 0

    @cached_property
    def chunks(self) -> int:
        if self.column_bricks < CHUNK_BRICKS:
            return divide_up(self.columns * self.column_bricks, CHUNK_BRICKS)
        return self.columns * divide_up(self.column_bricks, CHUNK_BRICKS)
