"""Many arrays of one shape, type and bound in one call."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import (
    Array,
    Device,
    address_of,
    array_module,
    device_of,
    divide_up,
    is_narrow,
    round_up,
)
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import Source
from compressors.errors import CodecError, PayloadOverflowError, StreamError
from compressors.frameworks import own_types
from compressors.plan import PAYLOAD_ALIGNMENT, Plan

Counts: TypeAlias = NDArray[np.int64]

GATHER_KERNEL = Source(Path(__file__).with_name("cuda") / "gather.cu")
_GATHER_THREADS, _GATHER_BYTES_PER_BLOCK = 256, 2**14
_BYTE = np.dtype(np.uint8)


class ArrayList:
    """C-contiguous arrays of one type on one device, which may lie anywhere.

    A batch takes any sequence of arrays, but then checks each and sends the addresses to the GPU at every
    call. This does both once. It keeps the arrays alive, and their values may change between calls.
    """

    device: Device
    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None
    """None for flat arrays of different lengths."""
    addresses: Counts
    sizes: Counts
    """In bytes."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        if isinstance(arrays, Iterator):  # it may refill one buffer
            raise CodecError(f"a batch needs a list of arrays, not a {type(arrays).__name__}")
        if not (arrays := list(arrays)):
            raise CodecError("a batch needs at least one array")
        self._make: Callable[[], list[Array]] = arrays.copy
        self.device, shapes = device_of(arrays[0]), _checked_shapes(arrays)
        self.dtype, self.shape = arrays[0].dtype, arrays[0].shape if len(shapes) == 1 else None
        address = attrgetter("ctypes.data" if self.device == "cpu" else "data.ptr")
        self.addresses, self.sizes = (
            np.fromiter(map(each, arrays), np.int64, len(arrays)) for each in (address, attrgetter("nbytes"))
        )

    @classmethod
    def within(cls, block: Array, starts: Counts, sizes: Counts) -> Self:
        """Runs of bytes in a flat uint8 array. No view is made until one is asked for."""
        own = cls.__new__(cls)
        own.device, own.dtype, own.shape = device_of(block), _BYTE, None
        own.addresses, own.sizes = address_of(block) + starts, sizes
        own._make = lambda: _views(block, starts, zip(sizes.tolist()), _BYTE)
        return own

    @classmethod
    def rows(cls, block: Array, count: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Self:
        """Arrays at equal steps through a flat uint8 array."""
        step, nbytes = block.size // count, math.prod(shape) * dtype.itemsize
        own = cls.within(block, starts := np.arange(count) * step, np.full(count, nbytes))
        own.dtype, own.shape = dtype, shape
        own._make = lambda: _views(block, starts, [shape] * count, dtype)
        return own

    @cached_property
    def arrays(self) -> list[Array]:
        return self._make()

    @cached_property
    def table(self) -> Array:
        """The addresses and then the sizes, on the GPU."""
        cupy = array_module("gpu")
        table = cupy.asarray(np.stack([self.addresses, self.sizes]))
        cupy.cuda.get_current_stream().synchronize()  # the caller may go on to use another stream
        return table

    def is_aligned(self, alignment: int) -> bool:
        return self.device == "cpu" or not (self.addresses % alignment).any()

    def __len__(self) -> int:
        return len(self.addresses)

    def __getitem__(self, position: int) -> Array:
        return self.arrays[position]

    def __iter__(self) -> Iterator[Array]:
        return iter(self.arrays)


def _views(
    block: Array, starts: Counts, shapes: Iterable[tuple[int, ...]], dtype: np.dtype[Any]
) -> list[Array]:
    """Constructing them is much quicker than indexing."""
    if is_narrow(dtype):
        return [each.view(dtype) for each in _views(block, starts, shapes, np.dtype(f"u{dtype.itemsize}"))]
    places = zip(shapes, starts.tolist(), strict=True)
    if device_of(block) == "cpu":
        return [np.ndarray(shape, dtype, block, start) for shape, start in places]
    ndarray, memory = type(block), block.data
    return [ndarray(shape, dtype, memory + start) for shape, start in places]


def _checked_shapes(arrays: list[Array]) -> set[tuple[int, ...]]:
    """Each test is one pass in C, since there may be many thousands."""
    types = set(map(type, arrays))
    if not any(all(issubclass(each, own) for each in types) for own in own_types()):
        given = " and ".join(
            sorted(f"{each.__module__}.{each.__name__}".removeprefix("builtins.") for each in types)
        )
        raise CodecError(f"a batch needs NumPy arrays alone, or CuPy arrays alone, not {given}")
    if device_of(arrays[0]) == "gpu" and len(set(map(attrgetter("data.device_id"), arrays))) > 1:
        raise CodecError("a batch needs its arrays on one GPU")
    if not all(map(attrgetter("flags.c_contiguous"), arrays)):
        raise CodecError("a batch needs C-contiguous arrays")
    shapes: set[tuple[int, ...]] = set(map(attrgetter("shape"), arrays))
    are_alike = len(shapes) == 1 or set(map(len, shapes)) == {1}
    if not are_alike or len(set(map(attrgetter("dtype"), arrays))) > 1:
        raise CodecError("a batch needs arrays of one shape and type")
    return shapes


class Batch:
    """A plan made ready for `count` arrays at a time. Each gets the payload that the plan would give it.

    This class calls the plan for each in turn. A codec that can do better overrides `encode`,
    `payload_sizes`, `decode` and `wait`, whose work on the GPU is then only queued, as a plan's is.
    """

    def __init__(self, plan: Plan, count: int) -> None:
        self.plan, self.job, self.count = plan, plan.job, count
        self.slot_bytes = round_up(plan.max_payload_bytes, PAYLOAD_ALIGNMENT)
        """The payloads start so far apart in a buffer."""
        self._sizes = np.zeros(count, np.int64)

    def encode(self, arrays: ArrayList, buffer: Array) -> None:
        for number, array in enumerate(arrays):
            slot = buffer[number * self.slot_bytes :][: self.plan.max_payload_bytes]
            if number:  # the caller has seen to the first
                self.plan.forget()
            self.plan.compress(array, slot)
            self._sizes[number] = self.plan.payload_size()

    def payload_sizes(self) -> Counts:
        """The bytes that the last `compress` wrote for each array. Waits for it to end."""
        return self._sizes.copy()

    def decode(self, payloads: ArrayList, outs: ArrayList) -> None:
        for payload, out in zip(payloads, outs, strict=True):
            self.plan.decompress(payload, out)
            self.plan.wait()  # the next call would overwrite its report of a fault

    def wait(self) -> None:
        """Waits for the last `decompress`, and raises if the decoder reported a fault."""

    def forget(self) -> None:
        """As `Plan.forget`."""
        self.plan.forget()

    def new_buffer(self) -> Array:
        """Room for any payloads of this batch."""
        return array_module(self.job.device).empty(self.count * self.slot_bytes, np.uint8)

    def new_arrays(self) -> ArrayList:
        """Room for the decoded arrays, in one allocation."""
        return ArrayList.rows(self.new_block(), self.count, self.job.shape, self.job.dtype)

    def new_block(self) -> Array:
        """The bytes of `new_arrays`."""
        step = round_up(self.job.nbytes, self.plan.alignment if self.job.device == "gpu" else 1)
        return array_module(self.job.device).empty(self.count * step, np.uint8)

    def compress(self, arrays: ArrayList | Sequence[Array], buffer: Array) -> None:
        self.plan.check_buffer(buffer, self.count * self.slot_bytes)
        self.encode(self._arrays(arrays), buffer)

    def payloads(self, buffer: Array) -> ArrayList:
        """Those that the last `compress` wrote to `buffer`, where they lie. Waits for it to end."""
        sizes, most = self.payload_sizes(), self.plan.max_payload_bytes
        if (wrong := sizes[(sizes < 0) | (sizes > most)]).size:
            raise PayloadOverflowError(f"it reports {wrong[0]} bytes, but max_payload_bytes is {most}")
        return ArrayList.within(buffer, np.arange(self.count) * self.slot_bytes, sizes)

    def decompress(self, payloads: ArrayList | Sequence[Array], outs: ArrayList | Sequence[Array]) -> None:
        payloads = self._listed(payloads, PAYLOAD_ALIGNMENT)
        if payloads.dtype != _BYTE or (payloads.shape is not None and len(payloads.shape) != 1):
            raise CodecError("a payload must be a flat array of uint8")
        self.check_lengths(payloads.sizes)
        self.decode(payloads, self._arrays(outs))

    def check_lengths(self, sizes: Counts) -> None:
        if (least := sizes.min()) < self.plan.min_payload_bytes:
            raise StreamError(f"a payload of {least} bytes cannot hold an array of {self.job.shape}")

    def _arrays(self, arrays: ArrayList | Sequence[Array]) -> ArrayList:
        job, listed = self.job, self._listed(arrays, self.plan.alignment)
        if listed.shape != job.shape or listed.dtype != job.dtype:
            found = "of several lengths" if listed.shape is None else listed.shape
            raise CodecError(f"the batch is for {job.dtype} {job.shape}, not {listed.dtype} {found}")
        return listed

    def _listed(self, arrays: ArrayList | Sequence[Array], alignment: int) -> ArrayList:
        listed = arrays if isinstance(arrays, ArrayList) else ArrayList(arrays)
        if len(listed) != self.count:
            raise CodecError(f"the batch is for {self.count} arrays, not {len(listed)}")
        if listed.device != self.job.device:
            raise CodecError(f"the batch needs arrays on the {self.job.device.upper()}")
        if not listed.is_aligned(alignment):
            raise CodecError(f"the batch needs arrays aligned to {alignment} bytes; pass copies")
        return listed

    def close(self) -> None:
        self.plan.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def packed_starts(sizes: Counts) -> tuple[Counts, int]:
    """Of payloads that follow each other as closely as they may, and the bytes that they take."""
    ends = np.cumsum(padded := divide_up(sizes, PAYLOAD_ALIGNMENT) * PAYLOAD_ALIGNMENT)
    return ends - padded, int(ends[-1])


def gather(payloads: ArrayList) -> tuple[Array, Counts]:
    """Queues a copy of aligned payloads on the GPU to one new array. Gives that, and their starts in it."""
    cupy, (starts, total) = array_module("gpu"), packed_starts(payloads.sizes)
    block = cupy.empty(total, np.uint8)
    if total:
        table = cupy.asarray(np.stack([payloads.addresses, payloads.sizes, starts // PAYLOAD_ALIGNMENT]))
        queue_gather(table[0], table[1], table[2], total // len(payloads), block)
    return block, starts


def queue_gather(addresses: Array, sizes: Array, units: Array, usual_bytes: int, block: Array) -> None:
    """Copies runs of bytes to `block`, at so many units of 16 bytes, and pads each with zeros."""
    each = max(divide_up(usual_bytes, _GATHER_BYTES_PER_BLOCK), 1)
    arguments = addresses, sizes, units, np.uint32(each), block
    load_kernel(GATHER_KERNEL).launch(sizes.size * each, _GATHER_THREADS, *arguments)
