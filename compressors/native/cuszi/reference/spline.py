"""The spline predictor: from the anchors, each level doubles the known points along one axis at a time."""

from collections.abc import Callable

import numpy as np

from compressors.native.cuszi.layout import ORDERS, STENCILS, Level
from compressors.native.cuszi.reference.interpolate import interpolate, neighbours
from compressors.native.cuszi.reference.symbols import MAX_CODE, Reals, Symbols, bits_of, unzigzag, zigzag
from compressors.native.quantiser import Steps

Coder = Callable[[Symbols, Reals, Steps], Reals]
"""Returns the points as the decoder gets them, given their predictions."""


def points_of(level: Level) -> tuple[slice, ...]:
    return (slice(None, None, 1 << level.number),) * 3


def refine_level(symbols: Symbols, known: Reals, choice: list[int], steps: Steps, coder: Coder) -> Reals:
    """All the points of a level, from those of the coarser one."""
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
