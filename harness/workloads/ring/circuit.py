"""One pass: every rank's block goes round its ring, and is added to each rank's slice on the way."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np

from compressors import Plan
from compressors.arrays import Array, Device, array_module, as_bytes, device_of, divide_up, move
from compressors.verify import checked_payload_size
from harness.errors import SkipError
from harness.workloads.accuracy import result_error
from harness.workloads.interface import decompress_in_order
from harness.workloads.ranks import Ranks, pieces, synchronise

_CPU_BATCH = 2**15  # the products stay in the cache until they are added


def weight(row: int, source: int) -> float:
    """Exact in any type and at most 1. It differs between neighbours, so that a misrouted block shows."""
    return (4 + (row + source) % 5) / 8


def block_of(field: Array, source: int, ranks: int) -> Array:
    """The field, rolled along its first axis: each rank has other values at a place, and as much to do."""
    device = device_of(field)
    return move(array_module(device).roll(field, source * len(field) // ranks, axis=0), device)


class Slice:
    """Part `position` of `parts` of the accumulator, whose row j is the sum of weight(j, r) × rank r's block.

    It is cut from the flattened accumulator, so any depth divides evenly.
    """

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


Buffers: TypeAlias = Literal["host", "device", "pinned"]

_SUM_PIECE_BYTES = 2**25


def choose_buffers(wanted: str, device: Device, awareness: list[bool | None]) -> Buffers:
    """`awareness` has every rank's answer."""
    if device == "cpu":
        return "host"
    if wanted == "device" and False in awareness:
        raise SkipError("this MPI says that it is not CUDA-aware; use buffers: auto or pinned")
    return "device" if wanted == "device" or (wanted == "auto" and all(awareness)) else "pinned"


class Transport:
    """Which memory MPI is given: the device's own, or a copy in pinned host memory."""

    def __init__(self, buffers: Buffers) -> None:
        self.staged = buffers == "pinned"
        self.device: Device = "cpu" if buffers == "host" else "gpu"

    def new_buffer(self, size: int) -> Array:
        """Bytes that MPI can send and receive."""
        if not self.staged:
            return array_module(self.device).empty(size, np.uint8)
        import cupyx

        return cupyx.empty_pinned(size, np.uint8)

    def sum_across(self, ranks: Ranks, comm: Any, values: Array, staging: Array | None) -> None:
        """In place and uncompressed, over the ranks of `comm`."""
        from mpi4py import MPI

        for piece in pieces(values.size, _SUM_PIECE_BYTES // values.itemsize):
            part = values[piece]
            message = part if staging is None else staging[: part.nbytes].view(part.dtype)
            with ranks.deferring():
                if self.staged:
                    part.get(out=message)
                synchronise(self.device)
            comm.Allreduce(MPI.IN_PLACE, message)
            if self.staged:
                with ranks.deferring():
                    part.set(message)

    def new_sum_staging(self) -> Array | None:
        return self.new_buffer(_SUM_PIECE_BYTES) if self.staged else None


_NO_PAYLOAD = -1  # the size that a rank announces if its codec has raised


class Circuit:
    """One rank's part, with all its buffers. Without a plan, the blocks travel as they are."""

    def __init__(
        self, ranks: Ranks, ring: Any, transport: Transport, block: Array, part: Slice, plan: Plan | None
    ) -> None:
        self._ranks, self._ring, self._transport = ranks, ring, transport
        self._block, self._part, self._plan = block, part, plan
        self._sizes = np.full(ring.size, block.nbytes, np.int64)
        self.sent_bytes = 0

        room = plan.max_payload_bytes if plan else block.nbytes
        # A block that MPI can read where it lies needs no buffer for its first step.
        in_place = not plan and not transport.staged
        count = min(ring.size - in_place, 2) if ring.size > 1 else 0
        self._buffers = [transport.new_buffer(room) for _ in range(count)]
        self._on_device = array_module("gpu").empty(room, np.uint8) if transport.staged and count else None
        self._decoded = plan.new_array() if plan else None

    @property
    def staging_bytes(self) -> int:
        return sum(each.nbytes for each in self._buffers) if self._transport.staged else 0

    @property
    def device_bytes(self) -> int:
        arrays = self._block, self._part.values, self._on_device, self._decoded, *self._buffers
        return sum(each.nbytes for each in arrays if each is not None) - self.staging_bytes

    def run(self) -> None:
        """Collective. A rank whose codec raises goes on forwarding, and reports it at the next `agree`."""
        from mpi4py import MPI

        ring, sizes = self._ring, self._sizes
        self.sent_bytes = 0
        message, size = np.empty(0, np.uint8), _NO_PAYLOAD
        if ring.size > 1:
            with self._ranks.deferring():
                message = self._own_message()
                size = message.size
        if self._plan:
            ring.Allgather(np.array([size], sizes.dtype), sizes)
            self.sent_bytes += sizes.itemsize * (ring.size - 1)
            if _NO_PAYLOAD in sizes:
                return

        for step in range(ring.size):
            source = (ring.rank - step) % ring.size
            requests, arriving = [], message
            if step < ring.size - 1:
                arriving = self._buffers[step % 2][: sizes[source - 1]]
                left, right = (ring.rank - 1) % ring.size, (ring.rank + 1) % ring.size
                requests += [ring.Irecv(arriving[piece], left) for piece in pieces(arriving.size)]
                requests += [ring.Isend(message[piece], right) for piece in pieces(int(sizes[source]))]
                self.sent_bytes += message.size
            with self._ranks.deferring():
                block = self._block if step == 0 else self._unpack(message)
                self._part.fold(block, self._ranks.rank - ring.rank + source)
            MPI.Request.Waitall(requests)
            with self._ranks.deferring():
                synchronise(self._transport.device)  # the next step receives into what this one folded
            message = arriving

    def _own_message(self) -> Array:
        """In the buffer that the first step does not receive into."""
        message = as_bytes(self._block)
        if plan := self._plan:
            buffer = self._buffers[1] if self._on_device is None else self._on_device
            plan.settle()
            plan.compress(self._block, buffer)
            message = buffer[: checked_payload_size(plan)]
        if self._transport.staged:
            message = message.get(out=self._buffers[1][: message.size])
        synchronise(self._transport.device)
        return message

    def _unpack(self, message: Array) -> Array:
        """A staged message is forwarded from the host, so it crosses to the GPU once and never back."""
        if self._on_device is not None:
            staged, message = message, self._on_device[: message.size]
            message.set(staged)
        if not self._plan:
            return message.view(self._block.dtype)
        decompress_in_order(self._plan, message, self._decoded)
        return self._decoded
