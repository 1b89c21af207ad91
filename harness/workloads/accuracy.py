"""Comparing a workload's result with the exact answer, allowing for the rounding of its own sums."""

from typing import Any

import numpy as np

from compressors.arrays import Array, array_module, device_of
from compressors.bounds import ValueRange, value_range
from compressors.verify import compare
from harness.errors import SkipError


def result_error(exact: Array, result: Array) -> float:
    """Where `exact`, which is float64, is finite. Elsewhere libraries differ in giving NaN or infinity."""
    xp = array_module(device_of(exact))
    counted = xp.where(xp.isfinite(exact), result, exact)
    return compare(exact, counted, ValueRange(0.0, 0.0)).max_error


def largest_magnitude(data: Array) -> float:
    return max(map(abs, value_range(data)))


def refuse_overflow(dtype: np.dtype[Any], reach: float) -> None:
    if reach > float(np.finfo(dtype).max):
        raise SkipError(
            f"its sums could overflow {dtype.name}; if the field has fill values, give fill_value"
        )


def rounding_allowance(dtype: np.dtype[Any], terms: int, total_weight: float, magnitude: float) -> float:
    """For a weighted sum of so many values of at most this magnitude, added in any order.

    Each term is rounded at most `terms` times, by a factor within 1 ± u. The float64 answer that stands
    for the exact one has the same kind of error, which matters when the data is float64 too.
    """
    growth = sum(np.expm1(terms * float(np.finfo(each).eps) / 2) for each in (dtype, np.float64))
    # A GPU may flush subnormal values, products and sums to zero.
    flushed = (total_weight + 2 * terms) * float(np.finfo(dtype).smallest_normal)
    return float(growth * total_weight * magnitude + flushed)
