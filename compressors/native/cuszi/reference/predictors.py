"""The spline and Lorenzo predictors, with the roundings of kernels/refine.cuh, spline.cu and lorenzo.cu."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszi.layout import ORDERS, STENCILS, Level, lorenzo_tile
from compressors.native.quantiser import Steps, dequantise, quantise

Counts: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Reals: TypeAlias = NDArray[Any]

MAX_CODE = {4: 2**22 - 2, 8: 2**30 - 2}
"""By the size of a value. One that would need this many steps is stored exactly."""


class Symbols(NamedTuple):
    """What passes between a predictor and the entropy coder: in the array's shape, or views of part of it."""

    values: Reals
    """The encoder's input. For the decoder, only the exact values are set."""
    codes: NDArray[np.uint32]
    exact: Mask

    @classmethod
    def of(cls, values: Reals) -> Self:
        return cls(values, np.zeros(values.shape, np.uint32), np.zeros(values.shape, bool))

    def part(self, index: tuple[slice, ...]) -> Self:
        return type(self)(self.values[index], self.codes[index], self.exact[index])


def bits_of(values: Reals) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")


def zigzag(signed: NDArray[Any]) -> NDArray[np.uint32]:
    """0, -1, 1, -2, ... become 0, 1, 2, 3, ..."""
    narrow = signed.astype(np.int32)
    return (narrow << 1 ^ narrow >> 31).view(np.uint32)


def unzigzag(codes: NDArray[Any]) -> NDArray[np.int32]:
    return np.asarray((codes >> 1).astype(np.int32) ^ -(codes & 1).astype(np.int32))


def neighbours(known: Reals, axis: int, count: int) -> list[Reals]:
    """The four known points around each of the first `count` new ones. A line continues straight on
    beyond its ends."""
    line = np.moveaxis(known, axis, 0)
    before = line[:1] + (line[:1] - line[1:2]) if len(line) > 1 else line
    last, second_last = line[-1:], line[-2:-1] if len(line) > 1 else before
    after = last + (last - second_last)
    extended = np.concatenate([before, line, after, after + (after - last)])
    return [np.moveaxis(extended[first : first + count], 0, axis) for first in range(4)]


def interpolate(around: list[Reals], weight: Any, steps: Steps) -> Reals:
    """Beside NaN, infinities and fill values, the tamer of the two nearest points stands in."""
    far_left, left, right, far_right = around
    real = left.dtype.type
    slope, curvature = right - left, (left - far_left) + (right - far_right)
    smooth = left + (real(0.5) * slope + real(weight) * curvature)
    tame = np.abs(slope) + np.abs(curvature) < steps.step * real(MAX_CODE[left.itemsize])
    takes_right = (np.abs(right) < np.abs(left)) | (np.isnan(left) & ~np.isnan(right))
    return np.where(tame, smooth, np.where(takes_right, right, left))


# Fractions of 2^32 whose multiples fill a cube evenly.
_SAMPLE_STEPS = np.array([[0xD1B54A33], [0xABC98389], [0x8CB92BA7]])
_MAX_ERROR = np.float32(2**30)
_NO_POINTS = 2**32 - 1


def tune(level: Level, values: Reals, coarse: Reals, steps: Steps) -> list[int]:
    """The order and the three stencils. The roughest axis goes first, where it has the fewest points."""
    costs = [_costs(level, values, coarse, axis, steps) for axis in range(3)]
    order = sorted(range(3), key=lambda axis: -min(costs[axis]))
    return [ORDERS.index(tuple(order)), *(each.index(min(each)) for each in costs)]


def _costs(level: Level, values: Reals, coarse: Reals, axis: int, steps: Steps) -> list[int]:
    new = values[tuple(slice(each == axis, None, 2) for each in range(3))]
    if not new.size:
        return [_NO_POINTS]
    fractions = np.arange(1, level.samples + 1) * _SAMPLE_STEPS % 2**32
    sample = tuple(fractions * np.array(new.shape)[:, None] >> 32)
    around = [each[sample] for each in neighbours(coarse, axis, new.shape[axis])]
    errors = (np.abs(new[sample] - interpolate(around, weight, steps)) for weight in STENCILS)
    return [_sum_of_logarithms(each * steps.inverse_step) for each in errors]


def _sum_of_logarithms(errors: Reals) -> int:
    """A float's bits are nearly its logarithm, and integers sum alike in any order."""
    above_one = np.fmin(errors.astype(np.float32), _MAX_ERROR) + np.float32(1)
    return int((above_one.view(np.uint32) >> 10).sum(dtype=np.int64))


Coder = Callable[[Symbols, Reals, Steps], Reals]
"""Returns the points as the decoder gets them, given their predictions."""


def points_of(level: Level) -> tuple[slice, ...]:
    return (slice(None, None, 1 << level.number),) * 3


def refine_level(symbols: Symbols, known: Reals, choice: list[int], steps: Steps, coder: Coder) -> Reals:
    """All the points of a level, from those of the coarser one, which it doubles along each axis in turn."""
    order, *stencils = choice
    spacing = [2, 2, 2]
    for axis in ORDERS[order]:
        new = symbols.part(tuple(slice(each == axis, None, spacing[each]) for each in range(3)))
        spacing[axis], count = 1, new.values.shape[axis]
        predicted = interpolate(neighbours(known, axis, count), STENCILS[stencils[axis]], steps)
        known = _interleave(known, coder(new, predicted, steps), axis)
    return known


def encode_points(new: Symbols, predicted: Reals, steps: Steps) -> Reals:
    codes = np.rint((new.values - predicted) * steps.inverse_step)
    decoded = _correct(predicted, codes, steps)
    kept = (np.abs(new.values - decoded) < steps.limit) & (np.abs(codes) < MAX_CODE[predicted.itemsize])
    new.codes[...] = zigzag(np.where(kept, codes, 0))
    new.exact[...] = ~kept & (bits_of(new.values) != bits_of(predicted))
    return np.where(kept, decoded, new.values)


def decode_points(new: Symbols, predicted: Reals, steps: Steps) -> Reals:
    decoded = _correct(predicted, unzigzag(new.codes).astype(predicted.dtype), steps)
    return np.where(new.exact, new.values, decoded)


def _correct(predicted: Reals, codes: Reals, steps: Steps) -> Reals:
    """A code of zero leaves every bit as it is, even of a NaN."""
    return np.where(codes == 0, predicted, predicted + codes * steps.step)


def _interleave(even: Reals, odd: Reals, axis: int) -> Reals:
    shape = list(even.shape)
    shape[axis] += odd.shape[axis]
    both = np.empty(shape, even.dtype)
    both.swapaxes(0, axis)[0::2], both.swapaxes(0, axis)[1::2] = even.swapaxes(0, axis), odd.swapaxes(0, axis)
    return both


def encode_lorenzo(symbols: Symbols, steps: Steps) -> None:
    """Dual quantisation: values become integers first, and those are differenced along each axis."""
    values = symbols.values
    in_range = np.abs(values) < steps.step * values.dtype.type(MAX_CODE[values.itemsize])
    integers, kept = quantise(np.where(in_range, values, 0), steps)
    symbols.exact[...] = ~(in_range & kept) & (bits_of(values) != 0)
    symbols.codes[...] = zigzag(
        _along_tiles(integers, lambda lines: np.diff(lines, axis=1, prepend=np.uint32(0)))
    )


def decode_lorenzo(symbols: Symbols, steps: Steps) -> Reals:
    integers = _along_tiles(unzigzag(symbols.codes), lambda lines: np.cumsum(lines, 1, np.int32))
    return np.where(symbols.exact, symbols.values, dequantise(integers.view(np.uint32), steps))


def _along_tiles(integers: NDArray[Any], transform: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """Transforms each tile's lines along each axis in turn. Sums and differences wrap round."""
    for axis, side in enumerate(lorenzo_tile(integers.shape)):
        lines, length = integers.swapaxes(0, axis), integers.shape[axis]
        side = min(side, length)
        padded = np.pad(lines, ((0, -length % side), (0, 0), (0, 0)))
        tiled = transform(padded.reshape(-1, side, *lines.shape[1:]))
        integers = tiled.reshape(padded.shape)[:length].swapaxes(0, axis)
    return integers
