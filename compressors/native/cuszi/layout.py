"""The levels and passes of an array, and the parts of its payload.

A stream does not store its layout, so all of this is part of the format.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

from compressors.arrays import divide_up, without_unit_axes
from compressors.native.cuszi.grid import BUNDLE_CHUNKS, Grid, Triple

Predictor: TypeAlias = Literal["spline", "lorenzo"]

MAX_BYTES = 15 * 2**30
"""Keeps the index of any value, and of any word of the payload, within 32 bits."""

ORDERS = tuple(itertools.permutations(range(3)))
"""In which a level can refine the axes. The first 1 or 2 are those of a 1D or 2D array."""

STENCILS = (0, 1 / 16, 3 / 40, 1 / 10)
"""The weight of the curvature: linear, not-a-knot cubic, natural cubic, and a sharper one."""

CHOICE_BYTES = 4  # per level: its order, and a stencil for each axis

_MAX_ANCHORS = 16
_MAX_COMPONENTS = 3  # a first axis this short usually lists components, which do not predict one another
_TIGHTENING_PER_LEVEL, _MAX_TIGHTENING = 1.25, 2


@dataclass(frozen=True)
class Level:
    """The points whose coordinates are all multiples of 2^number."""

    shape: Triple
    number: int

    @property
    def extents(self) -> Triple:
        depth, height, width = (divide_up(length, 1 << self.number) for length in self.shape)
        return depth, height, width

    @property
    def strides(self) -> Triple:
        _, height, width = self.shape
        return height * width << self.number, width << self.number, 1 << self.number

    @property
    def coarser(self) -> "Level":
        return Level(self.shape, self.number + 1)

    @property
    def samples(self) -> int:
        """On which the encoder tries each stencil. The two finest levels hold nearly all the points."""
        return 1024 if self.number < 2 else 256

    def bound(self, abs_bound: float) -> float:
        """Tighter on coarse levels, since their errors spread into every later prediction."""
        return abs_bound / min(_TIGHTENING_PER_LEVEL**self.number, _MAX_TIGHTENING)

    def grid(self, axis: int, refined: tuple[int, ...]) -> Grid:
        """The new points of the pass along `axis` that follows those along the `refined` axes."""
        depth, height, width = (
            length if each in refined else (length + (each != axis)) // 2
            for each, length in enumerate(self.extents)
        )
        z, y, x = (stride * (1 if each in refined else 2) for each, stride in enumerate(self.strides))
        if self.shape[:2] == (1, 1):
            return Grid.of_line(width, self.strides[axis], x)
        return Grid(depth, height, width, self.strides[axis], (z, y, x))


@dataclass(frozen=True)
class Pass:
    """Its axis, and so its grid, depends on the order that is chosen for its level."""

    axes: tuple[int, ...]
    grids: tuple[Grid, ...]
    first_chunk: int

    @property
    def end_chunk(self) -> int:
        return self.first_chunk + max(grid.chunks for grid in self.grids)


@dataclass(frozen=True)
class Layout:
    shape: Triple
    """Leading axes are folded into the depth, and missing ones have length 1."""
    itemsize: int
    predictor: Predictor

    @cached_property
    def rank(self) -> int:
        return len(without_unit_axes(self.shape))

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        """From coarse to fine. The Lorenzo predictor has none."""
        levels = [Level(self.shape, 0)]
        while math.prod(levels[0].coarser.extents) > _MAX_ANCHORS:
            levels.insert(0, levels[0].coarser)
        return tuple(levels) if self.predictor == "spline" else ()

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        """`rank` for each level, or one in all."""
        if not self.levels:
            whole = Grid(*self.shape, 0, Level(self.shape, 0).strides)
            return (Pass((0,), (Grid.of_line(self.shape[2], 0, 1) if self.rank == 1 else whole,), 0),)
        orders = ORDERS[: math.factorial(self.rank)]
        passes: list[Pass] = []
        for level, step in itertools.product(self.levels, range(3 - self.rank, 3)):
            axes = tuple(order[step] for order in orders)
            grids = tuple(level.grid(order[step], order[:step]) for order in orders)
            passes.append(Pass(axes, grids, passes[-1].end_chunk if passes else 0))
        return tuple(passes)

    @cached_property
    def bundles(self) -> int:
        return max(divide_up(self.passes[-1].end_chunk, BUNDLE_CHUNKS), 1)

    # A payload is the anchors, the choices, the index and the body.
    @cached_property
    def choices_start(self) -> int:
        return math.prod(self.levels[0].coarser.extents) * self.itemsize if self.levels else 0

    @cached_property
    def index_start(self) -> int:
        return self.choices_start + CHOICE_BYTES * len(self.levels)

    @cached_property
    def body_start(self) -> int:
        return self.index_start + 4 * self.bundles


def lorenzo_tile(shape: tuple[int, ...]) -> Triple:
    """Tiles are predicted apart."""
    return (1, 1, 1024) if shape[:2] == (1, 1) else (16, 32, 32)


@lru_cache(maxsize=64)
def choose_layout(shape: tuple[int, ...], itemsize: int, predictor: Predictor) -> Layout:
    lengths = list(without_unit_axes(shape))
    while len(lengths) > 1 and lengths[0] <= _MAX_COMPONENTS:
        lengths[:2] = [lengths[0] * lengths[1]]
    *leading, height, width = 1, *lengths
    return Layout((math.prod(leading), height, width), itemsize, predictor)
