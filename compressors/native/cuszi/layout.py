"""The passes and bricks of an array, and the parts of its payload. kernels/grid.cuh is the GPU's side.

A stream stores only its passes, so all of this is part of the format.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, divide_up, round_down, without_unit_axes
from compressors.errors import StreamError
from compressors.native.quantiser import Steps, choose_steps
from compressors.plan import Job, Plan

Triple: TypeAlias = tuple[int, int, int]
Predictor: TypeAlias = Literal["spline", "lorenzo", "auto"]

MAX_BYTES = 15 * 2**30
"""Keeps the index of any value, and of any word of the payload, within 32 bits."""

ROW_SLOTS, BRICK_SLOTS, GROUP_BRICKS, BUNDLE_GROUPS = 4, 64, 32, 16
BUNDLE_BRICKS = BUNDLE_GROUPS * GROUP_BRICKS

# A brick's rows along a grid's three dimensions, and what counts against each shape.
_BOXES = {(1, 4, 4): 8, (1, 1, 16): 11, (1, 16, 1): 11, (16, 1, 1): 12}

STENCILS = ((1 / 2, 0), (1 / 2, 1 / 16), (1 / 2, 3 / 40), (1 / 2, 1 / 10), (0, 0))
"""The weights of slope and curvature: linear, not-a-knot cubic, natural cubic, a sharper one, and a copy."""

TIGHTENINGS = tuple(min(1.25**power, 2) for power in range(5))
"""By which a pass divides the bound, since its errors spread into every later prediction."""

SHORT_AXIS = 3
"""So few points would leave most of a brick empty. They usually list components, too."""

MAX_CODE = {4: 2**22 - 2, 8: 2**30 - 2}
"""By the size of a value. One that would need this many steps is stored exactly."""


def fold(shape: tuple[int, ...]) -> Triple:
    """Leading axes are folded into the depth, and missing ones have length 1."""
    *leading, height, width = 1, *without_unit_axes(shape)
    return math.prod(leading), height, width


def fold_components(shape: tuple[int, ...]) -> Triple:
    """For a predictor that uses every axis: a short first one is folded into the next."""
    lengths = list(without_unit_axes(shape))
    while len(lengths) > 1 and lengths[0] <= SHORT_AXIS:
        lengths[:2] = [lengths[0] * lengths[1]]
    return fold(tuple(lengths))


def lorenzo_tile(shape: tuple[int, ...]) -> Triple:
    """Tiles are predicted apart."""
    return (1, 1, 1024) if shape[:2] == (1, 1) else (16, 32, 32)


def depths(shape: Sequence[int]) -> list[int]:
    """How often each axis can be halved: the number of passes along it."""
    return [(length - 1).bit_length() for length in shape]


def extents(shape: Sequence[int], halvings: Sequence[Any]) -> list[Any]:
    return [divide_up(length, 1 << times) for length, times in zip(shape, halvings, strict=True)]


def may_halve(lengths: Sequence[Any], axis: int) -> Any:
    """A short axis waits until all are short."""
    return (lengths[axis] > SHORT_AXIS) | ((lengths[axis] > 1) & (np.max(lengths, axis=0) <= SHORT_AXIS))


class Pass(NamedTuple):
    """Doubles the known points along one axis. A payload has a byte for each, from coarse to fine."""

    axis: int
    stencil: int
    tightening: int

    @classmethod
    def from_byte(cls, byte: int) -> Self:
        return cls(byte & 3, byte >> 2 & 7, byte >> 5)

    def as_byte(self) -> int:
        return self.axis | self.stencil << 2 | self.tightening << 5


LORENZO = 0xFF
"""In place of the first pass's byte."""


def with_halvings(passes: Sequence[Pass]) -> Iterator[tuple[Pass, list[int]]]:
    """Each pass, and how many later ones there are along each axis."""
    for number, each in enumerate(passes, 1):
        yield each, [sum(later.axis == axis for later in passes[number:]) for axis in range(3)]


def are_sound(shape: Triple, passes: Sequence[Pass]) -> bool:
    return [sum(each.axis == axis for each in passes) for axis in range(3)] == depths(shape) and all(
        each.stencil < len(STENCILS)
        and each.tightening < len(TIGHTENINGS)
        and may_halve(extents(shape, halvings), each.axis)
        for each, halvings in with_halvings(passes)
    )


class Grid(NamedTuple):
    """The points that one pass codes. Its first dimension is the pass's axis, along which they form rows.

    The point (i, j, k) is value `origin + i·strides[0] + j·strides[1] + k·strides[2]` of the array.
    """

    points: list[Any]
    origin: int
    strides: list[int]

    @classmethod
    def of_pass(cls, shape: Triple, axis: int, halvings: Sequence[Any]) -> Self:
        points = extents(shape, halvings)
        strides = [math.prod(shape[each + 1 :]) << halvings[each] for each in range(3)]
        along, origin = points.pop(axis), strides.pop(axis)
        return cls([along // 2, *points], origin, [2 * origin, *strides])

    @classmethod
    def of_array(cls, shape: Triple) -> Self:
        depth, height, width = shape
        return cls([width, depth, height], 0, [1, height * width, width])

    def bricks(self, box: Triple) -> list[Any]:
        """Along each dimension."""
        return list(map(divide_up, self.points, (ROW_SLOTS * box[0], *box[1:])))

    def weighed_bricks(self) -> list[Any]:
        return [weight * math.prod(self.bricks(box)) for box, weight in _BOXES.items()]

    @property
    def box(self) -> Triple:
        """The shape of its bricks: the one that needs fewest, or a compact one that needs little more."""
        return list(_BOXES)[np.argmin(self.weighed_bricks())]


def count_bricks(grids: Sequence[Grid]) -> int:
    return sum(math.prod(grid.bricks(grid.box)) for grid in grids)


@lru_cache(maxsize=64)
def most_bricks(shape: Triple) -> int:
    """No sound list of passes needs more: this takes the largest grid that each pass could have."""
    halvings = np.indices([depth + 1 for depth in depths(shape)], np.int64).reshape(3, -1)
    most = np.zeros(sum(depths(shape)) + 1, np.int64)
    for axis in range(3):
        grid = Grid.of_pass(shape, axis, list(halvings))
        bricks = np.array([math.prod(grid.bricks(box)) for box in _BOXES])
        chosen = np.choose(np.argmin(grid.weighed_bricks(), axis=0), bricks)
        np.maximum.at(most, halvings.sum(axis=0), chosen * may_halve(extents(shape, list(halvings)), axis))
    return int(most.sum())


class SplineSteps(NamedTuple):
    """Scalars of the data's type, in the order of `Steps` in kernels/spline.cuh."""

    step: Any
    inverse_step: Any  # of step × scale
    limit: Any  # an error passes if it is strictly below this
    coarse_from: Any  # from this magnitude on, the spacing of the type's values can narrow the step
    scale: Any  # keeps the inverse finite
    tame_below: Any  # a steeper line is not interpolated

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, abs_bound: float, dtype: np.dtype[Any]) -> Self:
        real, limits = dtype.type, np.finfo(dtype)
        limit = round_down(min(abs_bound, float(limits.max) / 4), real)
        step = round_down(float(limit) * 2 * (1 - 2**-8), real)  # leaves room for rounding
        step = min(step, np.nextafter(2 * limit, real(0)))  # a subnormal product may have rounded up
        scale = real(2.0**64 if step < 4 * limits.smallest_normal else 1)
        inverse = 1 / (step * scale) if step else real(0)
        tame_below = min(step * real(MAX_CODE[dtype.itemsize]), limits.max)
        return cls(step, inverse, limit, limit * real(2.0 ** (limits.nmant - 7)), scale, tame_below)


DAMAGED = "the stream is damaged: its codes do not fit their index, its length or the array"
FORMAT = 2
"""The last byte of a payload. Those of the first format lack it, so their length is whole words."""

_FOOTER_BYTES = 8
LORENZO_HEAD_WORDS = 2


class CusziPlan(Plan):
    """An array that coding would not shrink is stored verbatim, and the payload's length says so.

    A CUDA graph cannot cut a buffer to its payload. So a buffer is longer than any payload, and ends with a
    footer that gives the length. See `Footer` in kernels/grid.cuh.
    """

    def __init__(self, job: Job, predictor: Predictor, second_pass: bool, keep_sign: bool) -> None:
        assert job.abs_bound is not None
        self.shape, self.lorenzo_shape = fold(job.shape), fold_components(job.shape)
        self.predictor, self.second_pass, self.keep_sign = predictor, second_pass, keep_sign
        self.tries_spline, self.tries_lorenzo = predictor != "lorenzo", predictor != "spline"
        self.abs_bound = job.abs_bound
        # A spline's payload starts with its length in words, its passes and its first value.
        self.anchor_word = 1 + divide_up(sum(depths(self.shape)), 4)
        self.spline_head_words = self.anchor_word + job.dtype.itemsize // 4
        self.is_tiny = job.nbytes <= 16
        """Then it is always stored verbatim."""
        self.min_payload_bytes = min(4 * divide_up(job.size, BUNDLE_BRICKS * BRICK_SLOTS), job.nbytes)
        self.alignment = job.dtype.itemsize
        super().__init__(job, job.nbytes + _FOOTER_BYTES)

    @cached_property
    def steps(self) -> Steps:
        return choose_steps(self.abs_bound, self.job.dtype)

    @cached_property
    def spline_steps(self) -> list[SplineSteps]:
        return [SplineSteps.of(self.abs_bound / each, self.job.dtype) for each in TIGHTENINGS]

    @abstractmethod
    def summary(self) -> tuple[int, int, bool]:
        """Of the last `compress`: its exact values, its bundles, and whether it used the spline predictor."""

    def counters(self) -> dict[str, float]:
        size, (outliers, bundles, is_spline) = self.payload_size(), self.summary()
        sections = {
            "anchor_bytes": is_spline * self.job.dtype.itemsize,
            "choice_bytes": 4 * (self.anchor_word - 1 if is_spline else 1) + 1,
            "index_bytes": 4 * (bundles + 1),
        }
        sections["code_bytes"] = size - sum(sections.values())
        is_coded = size < self.job.nbytes
        return {
            "outlier_share": outliers / self.job.size,
            **{name: is_coded * each for name, each in sections.items()},
            "raw_bytes": 0 if is_coded else size,
        }

    def is_whole_buffer(self, payload: Array) -> bool:
        return bool(payload.size >= self.max_payload_bytes)

    def kind_of(self, payload: Array) -> Literal["verbatim", "first format", "coded"]:
        """By its length alone. Only its footer shows whether a whole buffer holds the array verbatim."""
        if self.is_whole_buffer(payload):
            return "verbatim" if self.is_tiny else "coded"
        if payload.size == self.job.nbytes:
            return "verbatim"
        if payload.size % 4 > 1 or payload.size > self.job.nbytes or (self.is_tiny and payload.size % 4):
            raise StreamError(f"the stream is damaged: no payload of this array has {payload.size} bytes")
        return "coded" if payload.size % 4 else "first format"


class HostPlan(CusziPlan):
    """Writes and reads the footer, so that the CPU and the GPU can decode each other's whole buffers."""

    @abstractmethod
    def encode_payload(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def decode_payload(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None: ...

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        self.encode_payload(data, buffer)
        self._footer(buffer)[:] = self.payload_size() // 4, ~buffer[:4].view(np.uint32)[0]

    def decode(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        self.decode_payload(self._payload_in(payload) if self.is_whole_buffer(payload) else payload, out)

    def _payload_in(self, buffer: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if self.is_tiny:
            return buffer[: self.job.nbytes]
        words, check = self._footer(buffer)
        if check != ~buffer[:4].view(np.uint32)[0] or 4 * int(words) > self.job.nbytes:
            raise StreamError(DAMAGED)
        return buffer[: min(4 * int(words) + 1, self.job.nbytes)]

    def _footer(self, buffer: NDArray[np.uint8]) -> NDArray[np.uint32]:
        return buffer[self.job.nbytes : self.max_payload_bytes].view(np.uint32)
