"""Runs the kernels of the logarithmic transform, on the current stream."""

from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import Array, address_of, array_module, divide_up, round_up
from compressors.cuda.kernel import BoundKernel, c_struct, load_kernel
from compressors.cuda.nvrtc import Source
from compressors.errors import StreamError
from compressors.logarithm import layout
from compressors.logarithm.layout import CHUNK, LEVELS, Head
from compressors.plan import Job

_SOURCE = Source(Path(__file__).with_name("logarithm.cu"))
_WARPS, _WHOLE_BLOCK = 4, 1024


def _kernel(name: str, words: int, *constants: Any, threads: int = 32 * _WARPS) -> BoundKernel:
    return load_kernel(_SOURCE, name).bind(threads, words, *constants)


class _Selection:
    """A mask over `count` items, and where each chunk's start among those that it names."""

    def __init__(self, count: int, mask: int, total: int) -> None:
        self._starts = array_module("gpu").empty(divide_up(count, CHUNK), np.uint64)
        self.count, self.mask, self.starts, self._total = count, mask, address_of(self._starts), total
        self.blocks = divide_up(count, _WARPS * CHUNK)
        self._count, self._place = (
            _kernel("count_chunks", 3),
            _kernel("place_chunks", 3, threads=_WHOLE_BLOCK),
        )

    def rank(self) -> None:
        self._count(self.blocks, self.mask, self.count, self.starts)
        self._place(1, self.starts, self.count, self._total)


class GpuTransform:
    """As `CpuTransform`."""

    def __init__(self, job: Job, logs: np.dtype[Any], reach: int) -> None:
        cupy, sizes = array_module("gpu"), layout.level_bytes(job)
        self._job, self._reach = job, reach
        self._expected: Head | None = None
        self._head = cupy.zeros(layout.HEAD_BYTES, np.uint8)
        self._levels = [cupy.zeros(round_up(size, CHUNK), np.uint8) for size in sizes]
        head, (self._marks, *masks) = address_of(self._head), map(address_of, self._levels)
        self._literals = _Selection(job.size, self._marks + 2 * sizes[0] // layout.PLANES, head + 8)
        self._kept = [_Selection(sizes[each], masks[each], head + 16 + 8 * each) for each in range(LEVELS)]

        types, series = f"{job.dtype.itemsize}_{logs.itemsize}", layout.power_series(logs)
        self._find_centre = _kernel(f"find_centre_{types}", 3, threads=_WHOLE_BLOCK)
        self._take_logs = _kernel(f"take_logs_{types}", 6)
        self._take_powers = _kernel(f"take_powers_{types}", 9, c_struct(logs.char * len(series), *series))
        self._keep_literals, self._keep_bytes = _kernel(f"keep_literals_{types}", 5), _kernel("keep_bytes", 5)
        self._mask_nonzero, self._spread_bytes = _kernel("mask_nonzero", 3), _kernel("spread_bytes", 6)

    def split(self, data: Array, logs: Array, buffer: Array) -> Head:
        job, values, centre, literals = self._job, address_of(data), address_of(self._head), self._literals
        self._expected = None
        self._find_centre(1, values, job.size, centre)
        self._take_logs(literals.blocks, values, job.size, centre, self._reach, address_of(logs), self._marks)
        literals.rank()
        for level, kept in zip(self._levels, self._kept, strict=False):
            self._mask_nonzero(kept.blocks, address_of(level), kept.count, kept.mask)
            kept.rank()
        buffer[: layout.HEAD_BYTES] = self._head
        head = Head.read(self._head.get().tobytes(), job, buffer.size)
        *places, last = head.sections(job)
        kernels = self._keep_literals, *[self._keep_bytes] * LEVELS
        sources = values, *map(address_of, self._levels[:LEVELS])
        for keep, source, own, place in zip(kernels, sources, (literals, *self._kept), places, strict=True):
            if place.stop > place.start:
                keep(own.blocks, source, own.count, own.mask, own.starts, address_of(buffer) + place.start)
        if any(head.kept):
            buffer[last] = self._levels[-1][: last.stop - last.start]
        return head

    def join(self, head: Head, payload: Array, logs: Array, out: Array) -> None:
        stored, *places, last = head.sections(self._job)
        start, literals = address_of(payload), self._literals
        self._expected = head if any(head.kept) else None
        if self._expected:
            self._levels[-1][: last.stop - last.start] = payload[last]
            for each in reversed(range(LEVELS)):
                level, kept = self._levels[each], self._kept[each]
                level.fill(0)
                kept.rank()
                source = start + places[each].start, head.kept[each], kept.mask, kept.starts
                self._spread_bytes(kept.blocks, *source, kept.count, address_of(level))
            literals.rank()
        marks = any(head.kept), self._marks, literals.starts, start + stored.start, head.literals
        centre = head.centre % 2**64
        self._take_powers(literals.blocks, address_of(logs), literals.count, centre, *marks, address_of(out))

    def check(self) -> None:
        """Once `join` has ended: whether the masks named as many items as the payload holds."""
        expected, self._expected = self._expected, None
        if expected and self._head.get().tobytes()[8:] != bytes(expected)[8:]:
            raise StreamError(layout.DAMAGED)
