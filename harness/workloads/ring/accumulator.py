"""One rank's slice of the accumulator, whose row j is the sum over all ranks r of weight(j, r) × block r."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from compressors.arrays import Array, array_module, device_of, divide_up, move
from harness.workloads.accuracy import result_error
from harness.workloads.ranks import pieces

_CPU_BATCH = 2**15  # the products stay in the cache until they are added


def weight(row: int, source: int) -> float:
    """Exact in any type and at most 1. It differs between neighbours, so that a misrouted block shows."""
    return (4 + (row + source) % 5) / 8


def block_of(field: Array, source: int, ranks: int) -> Array:
    """The field, rolled along its first axis: each rank has other values at a place, and as much to do."""
    device = device_of(field)
    return move(array_module(device).roll(field, source * len(field) // ranks, axis=0), device)


class Slice:
    """Part `position` of `parts`, cut from the flattened accumulator, so any depth divides evenly."""

    def __init__(self, field: Array, depth: int, position: int, parts: int) -> None:
        start, stop = (each * depth * field.size // parts for each in (position, position + 1))
        self._xp = array_module(device_of(field))
        self.values = self._xp.zeros(stop - start, field.dtype)
        self._segments = list(_segments(start, stop, field.size))

    def fold(self, block: Array, source: int) -> None:
        for row, in_block, in_slice in self._segments:
            _add_scaled(self.values[in_slice], weight(row, source), block.reshape(-1)[in_block])

    def total_weight(self, sources: Iterable[int]) -> float:
        """The largest over its rows."""
        sources = list(sources)
        return max((sum(weight(row, each) for each in sources) for row, _, _ in self._segments), default=0.0)

    def error(self, field: Array, ranks: int) -> float:
        """Against the sum of all the ranks' blocks in float64, worked out here without any messages."""
        errors = [0.0]
        for row, in_block, in_slice in self._segments:
            exact = self._xp.zeros(in_block.stop - in_block.start, np.float64)
            for source in range(ranks):
                block = block_of(field, source, ranks).reshape(-1)
                exact += weight(row, source) * block[in_block].astype(np.float64)
            errors.append(result_error(exact, self.values[in_slice]))
        return max(errors)


def _segments(start: int, stop: int, row_size: int) -> Iterator[tuple[int, slice, slice]]:
    """Each row that the range touches, with the part of a block and the part of the range that meet."""
    for row in range(start // row_size, divide_up(stop, row_size)):
        origin = row * row_size
        low, high = max(start, origin), min(stop, origin + row_size)
        if low < high:
            yield row, slice(low - origin, high - origin), slice(low - start, high - start)


def _add_scaled(total: Array, factor: float, values: Array) -> None:
    if device_of(total) == "gpu":
        _gpu_add_scaled()(total.dtype.type(factor), values, total)
    else:
        for batch in pieces(total.size, _CPU_BATCH):
            total[batch] += factor * values[batch]


@cache
def _gpu_add_scaled() -> Any:
    return array_module("gpu").ElementwiseKernel("T factor, T x", "T y", "y += factor * x", "add_scaled")
