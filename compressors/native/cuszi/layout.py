"""The levels, passes and grids of an array, and the parts of its payload.

A stream does not store its layout, so all of this is part of the format.
"""

import itertools
import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, Self, TypeAlias

from compressors.arrays import Array, divide_up, without_unit_axes
from compressors.codec import Job, Plan
from compressors.errors import StreamError
from compressors.native.quantiser import choose_steps

Triple: TypeAlias = tuple[int, int, int]

ROW_SLOTS = 4
BRICK_ROWS = 16
BRICK_SLOTS = BRICK_ROWS * ROW_SLOTS
CHUNK_BRICKS = 16
BUNDLE_CHUNKS = 32


@dataclass(frozen=True)
class Grid:
    """The points that one pass of a predictor codes. kernels/grid.cuh is the GPU's side of this.

    The point (z, y, x) is value `origin + z·strides[0] + y·strides[1] + x·strides[2]` of the array.
    A grid is cut into bricks of 16 rows of 4 points. A chunk is up to 16 bricks of one column, or of several
    if they are shorter than that, and a bundle is 32 chunks.
    """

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


DAMAGED = "the stream is damaged: its codes do not fit their index, its length or the array"
_FOOTER_BYTES = 8


class CusziPlan(Plan):
    """An array that coding would not shrink is stored verbatim, and the payload's length says so.

    A CUDA graph cannot cut a buffer to its payload. So a buffer is longer than any payload, and ends with a
    footer that gives the length. See `Footer` in kernels/grid.cuh.
    """

    def __init__(self, job: Job, predictor: Predictor, second_pass: bool) -> None:
        assert job.abs_bound is not None
        self.layout = layout = choose_layout(job.shape, job.dtype.itemsize, predictor)
        self.second_pass = second_pass
        self.steps = choose_steps(job.abs_bound, job.dtype)
        self.level_steps = [choose_steps(level.bound(job.abs_bound), job.dtype) for level in layout.levels]
        self.min_payload_bytes = min(layout.body_start, job.nbytes)
        self.alignment = job.dtype.itemsize
        self.footer_start = max(layout.body_start, job.nbytes)
        super().__init__(job, self.footer_start + _FOOTER_BYTES)

    @abstractmethod
    def count_outliers(self) -> int:
        """The values that the predictor marked as exact in the last `compress`."""

    def counters(self) -> dict[str, float]:
        layout, size = self.layout, self.payload_size()
        is_coded = size < self.job.nbytes
        return {
            "outlier_share": self.count_outliers() / self.job.size,
            "anchor_bytes": is_coded * layout.choices_start,
            "choice_bytes": is_coded * (layout.index_start - layout.choices_start),
            "index_bytes": is_coded * (layout.body_start - layout.index_start),
            "code_bytes": is_coded * (size - layout.body_start),
            "raw_bytes": 0 if is_coded else size,
        }

    def is_whole_buffer(self, payload: Array) -> bool:
        return bool(payload.size >= self.max_payload_bytes)

    def is_verbatim(self, payload: Array) -> bool:
        """Whether its length alone shows that. A whole buffer's does only for an array too small to code."""
        if self.is_whole_buffer(payload):
            return self.layout.body_start >= self.job.nbytes
        if payload.size % 4 or payload.size > self.job.nbytes:
            raise StreamError(f"the stream is damaged: no payload of this array has {payload.size} bytes")
        return bool(payload.size == self.job.nbytes)
