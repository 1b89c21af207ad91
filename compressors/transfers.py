"""Copies between the host and a GPU at the speed of the link.

The GPU reaches only pinned memory. Left to itself, the driver stages any other through one thread, which is
several times slower than the link. Here a few threads each stage pieces through two pinned buffers, and
fill or empty one while the other is on its way.
"""

import contextlib
import itertools
import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.parallel import MOST_THREADS, cut, one_ahead, share

Bytes: TypeAlias = NDArray[np.uint8]

PIECE_BYTES = 2**22

_PORTABLE, _PINNED = 1, 1  # cudaHostAllocPortable, cudaMemoryTypeHost


def _cuda() -> Any:
    import cupy

    return cupy.cuda


class _Stage:
    """A pinned buffer, and the stream on the current GPU that fills or empties it."""

    def __init__(self) -> None:
        cuda = _cuda()
        # Not from CuPy's pool, which would keep it after `release`.
        memory = cuda.PinnedMemory(PIECE_BYTES, _PORTABLE)
        self.address: int = memory.ptr
        self.bytes = np.frombuffer(cuda.PinnedMemoryPointer(memory, 0), np.uint8, PIECE_BYTES)
        self._streams: dict[int, Any] = {}

    def use_gpu(self, gpu: int) -> None:
        if gpu not in self._streams:
            self._streams[gpu] = _cuda().Stream(non_blocking=True)
        self.stream = self._streams[gpu]


_idle: list[tuple[_Stage, _Stage]] = []
_turns = threading.Semaphore(MOST_THREADS)  # so that no more pairs than that ever exist
_inherited: list[object] = []


def _after_fork() -> None:
    """CUDA does not survive a fork, so the child must not even free them."""
    global _turns
    _inherited.extend(_idle)
    _idle.clear()
    _turns = threading.Semaphore(MOST_THREADS)


os.register_at_fork(after_in_child=_after_fork)


def pinned_bytes() -> int:
    return 2 * PIECE_BYTES * len(_idle)


def release() -> None:
    _idle.clear()


@contextlib.contextmanager
def _stages(gpu: int) -> Iterator[Iterator[_Stage]]:
    """Two, in turn. All their copies have ended once the block has."""
    with _turns, _cuda().Device(gpu):
        try:
            pair = _idle.pop()
        except IndexError:
            pair = _Stage(), _Stage()
        for stage in pair:
            stage.use_gpu(gpu)
        try:
            yield itertools.cycle(pair)
        finally:
            for stage in pair:
                stage.stream.synchronize()
            _idle.append(pair)


class Transfer:
    """Between a flat uint8 array on the GPU and flat uint8 arrays on the host, which lie in it at `starts`,
    in ascending order. It follows the current stream's work, and has ended when its call returns."""

    def __init__(self, block: Any, parts: Sequence[Bytes], starts: Sequence[int] = (0,)) -> None:
        self._block, self._parts, self._starts = block, parts, starts

    def upload(self) -> None:
        """It may overwrite the bytes between the parts."""
        self._run(is_upload=True)

    def download(self) -> None:
        self._run(is_upload=False)

    def _run(self, is_upload: bool) -> None:
        memory, gpu = self._block.data, self._block.data.device_id
        with _cuda().Device(gpu):
            stream = _cuda().get_current_stream()
            if len(self._parts) == 1 and _needs_no_staging(part := self._parts[0]):
                own = memory + self._starts[0]
                copy = own.copy_from_host_async if is_upload else own.copy_to_host_async
                copy(part.ctypes.data, part.size, stream)
                stream.synchronize()
                return
            stream.synchronize()
        # A thread with only one piece would overlap nothing.
        piece_bytes = min(max(self._block.size // (2 * MOST_THREADS) & -4096, PIECE_BYTES // 4), PIECE_BYTES)
        share(partial(self._stage, is_upload, gpu), cut(self._block.size, piece_bytes))

    def _stage(self, is_upload: bool, gpu: int, pieces: Iterator[slice]) -> None:
        if first := next(pieces, None):
            with _stages(gpu) as stages:
                (self._send if is_upload else self._fetch)(itertools.chain([first], pieces), stages)

    def _send(self, pieces: Iterator[slice], stages: Iterator[_Stage]) -> None:
        for piece, stage in zip(pieces, stages, strict=False):
            stage.stream.synchronize()
            for own, staged in self._overlaps(piece, stage):
                staged[:] = own
            target = self._block.data + piece.start
            target.copy_from_host_async(stage.address, piece.stop - piece.start, stage.stream)

    def _fetch(self, pieces: Iterator[slice], stages: Iterator[_Stage]) -> None:
        def ask(piece: slice, stage: _Stage) -> tuple[slice, _Stage]:
            source = self._block.data + piece.start
            source.copy_to_host_async(stage.address, piece.stop - piece.start, stage.stream)
            return piece, stage

        for piece, stage in one_ahead(map(ask, pieces, stages)):
            stage.stream.synchronize()
            for own, staged in self._overlaps(piece, stage):
                own[:] = staged

    def _overlaps(self, piece: slice, stage: _Stage) -> Iterator[tuple[Bytes, Bytes]]:
        """What each part has of the piece, and its place in the buffer."""
        first = max(bisect_right(self._starts, piece.start) - 1, 0)
        for number in range(first, bisect_left(self._starts, piece.stop)):
            start = self._starts[number]
            own = self._parts[number][max(piece.start - start, 0) : piece.stop - start]
            yield own, stage.bytes[max(start - piece.start, 0) :][: own.size]


def _needs_no_staging(part: Bytes) -> bool:
    if part.size <= PIECE_BYTES:
        return True
    ends = part.ctypes.data, part.ctypes.data + part.size - 1
    return all(_cuda().runtime.pointerGetAttributes(each).type == _PINNED for each in ends)
