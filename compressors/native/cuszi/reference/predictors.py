"""The spline and Lorenzo predictors, with the roundings of kernels/spline.cuh, schedule.cu and lorenzo.cu."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszi.layout import (
    MAX_CODE,
    STENCILS,
    TIGHTENINGS,
    Pass,
    SplineSteps,
    depths,
    extents,
    lorenzo_tile,
    may_halve,
    with_halvings,
)
from compressors.native.quantiser import Steps, dequantise, quantise

Counts: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Reals: TypeAlias = NDArray[Any]


class Symbols(NamedTuple):
    """What passes between a predictor and the entropy coder: in the array's shape, or views of part of it."""

    values: Reals
    """The encoder's input. For the decoder, only the exact values are set."""
    codes: NDArray[np.uint32]
    exact: Mask

    @classmethod
    def of(cls, values: Reals) -> Self:
        return cls(values, np.zeros(values.shape, np.uint32), np.zeros(values.shape, bool))

    def of_pass(self, axis: int, halvings: Sequence[int]) -> Self:
        """Its new points, with its axis first."""
        index = [slice(None, None, 1 << times) for times in halvings]
        index[axis] = slice(1 << halvings[axis], None, 2 << halvings[axis])
        views: list[Any] = [each[tuple(index)].swapaxes(0, axis) for each in self]
        return type(self)(*views)


def bits_of(values: Reals) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")


def zigzag(signed: NDArray[Any]) -> NDArray[np.uint32]:
    """0, -1, 1, -2, ... become 0, 1, 2, 3, ..."""
    narrow = signed.astype(np.int32)
    return (narrow << 1 ^ narrow >> 31).view(np.uint32)


def unzigzag(codes: NDArray[Any]) -> NDArray[np.int32]:
    return np.asarray((codes >> 1).astype(np.int32) ^ -(codes & 1).astype(np.int32))


# --- The spline predictor.


def neighbours(line: Reals, count: int) -> list[Reals]:
    """The four known points around each of the first `count` new ones. A line continues straight on
    beyond its ends."""
    before = line[:1] + (line[:1] - line[1:2]) if len(line) > 1 else line
    last, second_last = line[-1:], line[-2:-1] if len(line) > 1 else before
    after = last + (last - second_last)
    extended = np.concatenate([before, line, after, after + (after - last)])
    return [extended[first : first + count] for first in range(4)]


def interpolate(around: Sequence[Reals], stencil: int, steps: SplineSteps) -> Reals:
    """Beside NaN, infinities and fill values, the smaller of the two nearest points stands in."""
    far_left, left, right, far_right = around
    real = left.dtype.type
    of_slope, of_curvature = map(real, STENCILS[stencil])
    slope, curvature = right - left, (left - far_left) - (far_right - right)
    smooth = left + (of_slope * slope + of_curvature * curvature)
    tame = np.abs(slope) + np.abs(curvature) < steps.tame_below
    takes_right = (np.abs(right) < np.abs(left)) | (np.isnan(left) & ~np.isnan(right))
    return np.where(tame, smooth, np.where(takes_right, right, left))


_STRETCH = 8


def narrowed(steps: SplineSteps, known: Reals, count: int) -> SplineSteps:
    """For each stretch of new points, by the known point at its start. Where the type's values lie nearly as
    far apart as the bound, rounding to them would break it, unless a step is an odd number of them."""
    limits, magnitudes = np.finfo(known.dtype), np.abs(known[:count:_STRETCH])
    if not (coarse := magnitudes >= steps.coarse_from).any():
        return steps
    spacing = (bits_of(magnitudes) >> limits.nmant << limits.nmant).view(known.dtype) * limits.eps
    widest = (2 * np.maximum(np.ceil(steps.limit / spacing), 1) - 1) * spacing
    step = np.where(coarse & (widest < steps.step), widest, steps.step)
    inverse = np.where(step < steps.step, 1 / (step * steps.scale), steps.inverse_step)
    step, inverse = (each.repeat(_STRETCH, axis=0)[:count] for each in (step, inverse))
    return steps._replace(step=step, inverse_step=inverse)


def in_steps(differences: Reals, steps: SplineSteps) -> Reals:
    return np.asarray(differences * steps.scale * steps.inverse_step)


_SLACK = 2**-9


def correct(predicted: Reals, codes: Reals, steps: SplineSteps, keep_sign: bool) -> Reals:
    """With `keep_sign`, the values beyond zero are whole steps from it, and the first is zero itself."""
    decoded = predicted - codes * steps.step
    if keep_sign:
        side = np.sign(predicted)
        short_of_zero = in_steps(decoded * side, steps) - _SLACK
        beyond = (side != 0) & (short_of_zero < 0)
        decoded = np.where(beyond, np.ceil(short_of_zero) * side * steps.step + 0, decoded)
    return np.where(codes == 0, predicted, decoded)  # leaves every bit as it is, even of a NaN


def encode_points(new: Symbols, predicted: Reals, steps: SplineSteps, keep_sign: bool) -> Reals:
    target, side = new.values, np.sign(predicted)
    if keep_sign:  # aims at the middle of what `correct` moves to the wanted value
        whole = np.rint(in_steps(target, steps))
        beyond = (side != 0) & (target * side <= 0)
        target = np.where(beyond, (whole - side * (0.5 - _SLACK)) * steps.step, target)
    codes = np.rint(in_steps(predicted - target, steps))
    decoded = correct(predicted, codes, steps, keep_sign)
    kept = (np.abs(new.values - decoded) < steps.limit) & (np.abs(codes) < MAX_CODE[predicted.itemsize])
    if keep_sign:
        kept &= (decoded == 0) | (np.sign(decoded) == np.sign(new.values))
    new.codes[...] = zigzag(np.where(kept, codes, 0))
    new.exact[...] = ~kept & (bits_of(new.values) != bits_of(predicted))
    return np.where(kept, decoded, new.values)


def decode_points(new: Symbols, predicted: Reals, steps: SplineSteps, keep_sign: bool) -> Reals:
    decoded = correct(predicted, unzigzag(new.codes).astype(predicted.dtype), steps, keep_sign)
    return np.where(new.exact, new.values, decoded)


def refine(
    symbols: Symbols,
    known: Reals,
    passes: Sequence[Pass],
    all_steps: Sequence[SplineSteps],
    keep_sign: bool,
    coder: Callable[[Symbols, Reals, SplineSteps, bool], Reals],
) -> Reals:
    """All the points from the known ones. `coder` returns a pass's points as the decoder gets them."""
    for each, halvings in with_halvings(passes):
        new, steps = symbols.of_pass(each.axis, halvings), all_steps[each.tightening]
        lines, count = known.swapaxes(0, each.axis), len(new.values)
        predicted = interpolate(neighbours(lines, count), each.stencil, steps)
        if keep_sign:
            predicted = np.where(np.abs(predicted) < steps.limit / 2, 0, predicted)
        known = np.empty(extents(symbols.values.shape, halvings), known.dtype)
        both = known.swapaxes(0, each.axis)
        both[0::2], both[1::2] = lines, coder(new, predicted, narrowed(steps, lines, count), keep_sign)
    return known


# --- Choosing the passes.

# Fractions of 2^32 whose multiples fill a cube evenly, and one whose multiples' bytes serve as noise.
_SAMPLE_STEPS, _NOISE_STEP = np.array([[0xD1B54A33], [0xABC98389], [0x8CB92BA7]]), 0x9E3779B1
_LEAST_ERROR, _MAX_ERROR = np.float32(1 / 8), np.float32(2**30)  # in steps. Smaller ones cost nothing
SAMPLERS, _COST_PER_BIT = 128, 1024
_LARGE_ARRAY = 2**22


def count_samples(size: int) -> int:
    return SAMPLERS * min(max(size // 4096, 1), 8)


def _costs(values: Reals, axis: int, steps: SplineSteps) -> Counts:
    """Of each stencil, for each number of later passes along the axis: about the bits of a sample."""
    real, shape, numbers = values.dtype.type, values.shape, np.arange(1, count_samples(values.size) + 1)
    halvings = np.arange(depths(shape)[axis])[:, None]
    points = (shape[axis] - 1 >> halvings) + 1
    fractions = numbers * _SAMPLE_STEPS % 2**32
    index, cell = list(fractions * np.array(shape)[:, None] >> 32), fractions[axis] * (points // 2) >> 32

    def at(offset: int) -> Reals:
        index[axis] = np.clip(2 * cell + offset, 0, points - 1) << halvings
        return np.asarray(values[tuple(index)])

    original, left = at(1), at(0)
    right = np.where(2 * cell + 2 < points, at(2), np.where(cell > 0, left + (left - at(-2)), left))
    far_left = np.where(cell > 0, at(-2), left + (left - right))
    far_right = np.where(2 * cell + 4 < points, at(4), right + (right - left))
    # The real neighbours will be decoded values, and sharper stencils amplify their errors. Few of those come
    # near the bound in a smooth field, and noise of that size would have every pass of one be linear.
    noise = (numbers * numbers * _NOISE_STEP % 2**32).astype("<u4").view(np.int8).reshape(-1, 4).T
    noise = noise.astype(real) / 1024
    costs = []
    for stencil, (_, of_curvature) in enumerate(STENCILS):
        predicted = interpolate([far_left, left, right, far_right], stencil, steps)
        near, far = noise[0] + noise[1], noise[2] + noise[3]
        errors = in_steps(predicted - original, steps) + (
            real(0.5) * near + real(of_curvature) * (near - far)
        )
        errors = np.where(bits_of(predicted) == bits_of(original), 0, np.abs(errors)).astype(np.float32)
        # A float's bits are nearly its logarithm, and integers sum alike in any order.
        logarithms = np.fmax(np.fmin(errors, _MAX_ERROR), _LEAST_ERROR).view(np.int32)
        costs.append((logarithms - _LEAST_ERROR.view(np.int32) >> 13).sum(axis=1))
    return np.stack(costs, axis=1)


def tune(values: Reals, steps: SplineSteps) -> list[Pass]:
    """From fine to coarse, a level at a time. The smoothest axis predicts the most points. A rougher one
    sits a level out if the smoother ones would do clearly better even at twice the spacing."""
    shape, bit = values.shape, _COST_PER_BIT * count_samples(values.size)
    costs = [_costs(values, axis, steps) for axis in range(3)]
    least = [[*each.min(axis=1).tolist(), 32 * bit] for each in costs]
    # A level of fewer axes moves more memory for each point, and adds stages. A large array feels that.
    margins = (0, 2 * bit, bit // 4) if values.size > _LARGE_ARRAY else (0, 0, 0)
    halvings, passes = [0, 0, 0], list[Pass]()
    while math.prod(lengths := extents(shape, halvings)) > 1:
        ranked = sorted((least[axis][halvings[axis]], axis) for axis in range(3) if may_halve(lengths, axis))
        tightening, rival = min(len(passes) // 3, len(TIGHTENINGS) - 1), ranked[0][0]
        for (cost, axis), margin in zip(ranked, margins, strict=False):
            if cost > rival + margin:
                break
            passes.append(Pass(axis, int(costs[axis][halvings[axis]].argmin()), tightening))
            halvings[axis] += 1
            rival = max(rival, least[axis][halvings[axis]])
    return passes[::-1]


# --- The Lorenzo predictor.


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
