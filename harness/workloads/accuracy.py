"""Judges a workload's result against the exact answer, allowing for the rounding of its own sums."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from compressors import Kind
from compressors.arrays import Array, array_module, device_of
from compressors.bounds import ValueRange, value_range
from compressors.verify import compare
from harness.errors import SkipError
from harness.results.record import Record
from harness.workloads.interface import Outcome, Packed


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


def verdict(
    outcomes: Sequence[Outcome], packed: Sequence[Packed], round_trip: Record | None
) -> dict[str, Any]:
    """The fields of a case's record, from what each rank measured. `round_trip` is None for a baseline."""
    error, gain, rounding = (
        max(getattr(each, name) for each in outcomes) for name in ("result_error", "gain", "rounding")
    )
    worst = max(packed, key=lambda each: (bool(each.violation), each.max_error), default=None)
    # The data's measured error is within any bound that was kept, and exists for a fixed rate too.
    explained = (gain * worst.max_error if worst and gain else 0.0) + rounding
    reason = worst.violation if worst else ""
    if not reason and not error <= explained:
        reason = f"the result is off by {error:.9g}, but at most {explained:.9g} is accounted for"
    guarantee: float | None = 0.0
    if round_trip:
        has_none = round_trip.kind is Kind.FIXED_RATE or round_trip.pointwise_bound
        guarantee = None if has_none else gain * (round_trip.abs_bound or 0.0)
    measured = {
        "status": "violated" if reason else "ok",
        "reason": reason,
        "time": outcomes[0].time,
        "time_doubt": getattr(outcomes[0].time, "doubt", "") or (round_trip.time_doubt if round_trip else ""),
        "memory_bytes": max(each.memory_bytes for each in outcomes),
        "result_error": error,
        "guarantee": guarantee,
        "rounding": rounding,
        "figures": dict(outcomes[0].figures),
    }
    if worst:
        measured |= {
            "original_bytes": sum(each.original_bytes for each in packed),
            "compressed_bytes": sum(each.compressed_bytes for each in packed),
            "max_error": worst.max_error,
        }
    return measured
