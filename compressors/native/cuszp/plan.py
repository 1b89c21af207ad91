"""What the GPU's and the CPU's plans have in common."""

import math
from abc import abstractmethod
from typing import ClassVar

from compressors.arrays import Array, array_module
from compressors.codec import Job, Plan
from compressors.errors import StreamError
from compressors.native.cuszp.geometry import choose_geometry
from compressors.native.cuszp.window import Window, select
from compressors.native.quantiser import choose_steps

INDEX_ENTRY_BYTES = 8


class CuszpPlan(Plan):
    tiles_per_call: ClassVar[int]
    """How many tiles could be decoded in the time that one more call of `decode_window` takes."""

    def __init__(self, job: Job, mode: str) -> None:
        assert job.abs_bound is not None
        self.geometry = choose_geometry(job.shape, job.dtype.itemsize, mode)
        self.steps = choose_steps(job.abs_bound, job.dtype)
        self.index_bytes = self.geometry.tiles * INDEX_ENTRY_BYTES
        self.min_payload_bytes = self.index_bytes
        self.alignment = job.dtype.itemsize
        # No tile is ever longer than its values.
        super().__init__(job, self.index_bytes + job.nbytes)

    @abstractmethod
    def decode_window(self, payload: Array, window: Window, out: Array) -> None:
        """Reads only the tiles that hold the window, and writes `out`, which has its shape."""

    def decode_region(self, payload: Array, ranges: tuple[range, ...]) -> Array:
        xp, itemsize = array_module(self.job.device), self.job.dtype.itemsize
        window, offset, strides = select(self.geometry, self.job.shape, ranges)
        if split := self._cheaper_split(ranges, window):
            axis, parts = split
            return xp.concatenate([self.decode_region(payload, part) for part in parts], axis=axis)
        box, shape = xp.empty(window.shape, self.job.dtype), tuple(map(len, ranges))
        self.decode_window(payload, window, box)
        if box.size == math.prod(shape):
            return box.reshape(shape)
        in_bytes = tuple(stride * itemsize for stride in strides)
        return xp.lib.stride_tricks.as_strided(box.ravel()[offset:], shape, in_bytes).copy()

    def _cheaper_split(
        self, ranges: tuple[range, ...], window: Window
    ) -> tuple[int, list[tuple[range, ...]]] | None:
        """With long steps or folded axes, one window per outer index can be far less to decode."""
        axis = next((axis for axis, chosen in enumerate(ranges) if len(chosen) > 1), None)
        if axis is None:
            return None

        def part(position: int) -> tuple[range, ...]:
            return (*ranges[:axis], ranges[axis][position : position + 1], *ranges[axis + 1 :])

        count, work = len(ranges[axis]), window.work(self.geometry)
        if count * self.tiles_per_call >= work:
            return None
        each = select(self.geometry, self.job.shape, part(0)).window.work(self.geometry)
        return (axis, list(map(part, range(count)))) if count * (each + self.tiles_per_call) < work else None

    def body_words(self, payload: Array) -> int:
        """The length of what follows the index."""
        if payload.size % 4:
            raise StreamError(
                f"the stream is damaged: its payload of {payload.size} bytes ends within a word"
            )
        return int(payload.size - self.index_bytes) // 4
