"""Chooses a level's stencils and order of axes from a sample, as kernels/tune.cu does."""

import numpy as np

from compressors.native.cuszi.layout import ORDERS, STENCILS, Level
from compressors.native.cuszi.reference.interpolate import interpolate, neighbours
from compressors.native.cuszi.reference.symbols import Reals
from compressors.native.quantiser import Steps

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
