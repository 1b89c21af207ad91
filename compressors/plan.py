"""A codec made ready for one array's shape, type and bound. Its calls are what the benchmark times."""

import contextlib
import math
import weakref
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from compressors.arrays import (
    Array,
    Device,
    address_of,
    array_module,
    as_bits,
    as_bytes,
    device_of,
    empty,
    parse_region,
)
from compressors.bounds import Bound
from compressors.errors import CodecError, StreamError
from compressors.frameworks import own_types

PAYLOAD_ALIGNMENT = 16


@dataclass(frozen=True)
class Job:
    """What a plan is made for. It has one of the two bounds if the codec is error-bounded, or else none."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    abs_bound: float | None
    device: Device
    pw_rel_bound: float | None = None
    """Between 0 and 1. Only a codec with "pw_rel" in its `bound_modes` is ever given one."""

    @property
    def bound(self) -> Bound | None:
        return Bound("pw_rel", self.pw_rel_bound) if self.pw_rel_bound else Bound.absolute(self.abs_bound)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Threads(NamedTuple):
    """How many CPU threads had work."""

    compress: int
    decompress: int


class Plan(ABC):
    """A codec made ready for one job. It serves one call at a time.

    On the GPU, `compress` and `decompress` allocate nothing and only queue work on `stream`.
    A codec implements `encode`, `payload_size` and `decode`.
    """

    alignment: int = 16
    """Of the data on the GPU, in bytes."""

    min_payload_bytes: int = 0
    """A shorter payload is refused as damaged, before any output is allocated."""

    leaves_gaps: bool = False
    """Whether `encode` may skip bytes of the payload, in which a stream would carry whatever was there."""

    _last_arrays: tuple["weakref.ref[Array]", ...] = ()

    def __init__(self, job: Job, max_payload_bytes: int) -> None:
        self.job = job
        self.max_payload_bytes = max_payload_bytes
        self.effective_bound = job.pw_rel_bound or job.abs_bound
        """The bound that the codec really works to, in the job's mode, if it tightens the one asked for."""

    @abstractmethod
    def encode(self, data: Array, buffer: Array) -> None:
        """Writes the payload to the start of `buffer`."""

    @abstractmethod
    def payload_size(self) -> int:
        """The bytes that the last `compress` wrote. Waits for it to end."""

    @abstractmethod
    def decode(self, payload: Array, out: Array) -> None:
        """Writes every value of `out`, from the payload alone."""

    def decode_region(self, payload: Array, ranges: tuple[range, ...]) -> Array:
        """A new array of the values at these ascending, non-empty ranges. This decodes everything;
        a codec with random access overrides it."""
        whole = self.new_array()
        self.decode(payload, whole)
        part = whole[(*(slice(each.start, each.stop, each.step) for each in ranges), ...)]
        return as_bits(part).copy().view(part.dtype)

    @property
    def stream(self) -> Any:
        """The CUDA stream that the work goes to: the caller's, unless a codec insists on its own."""
        return array_module("gpu").cuda.get_current_stream()

    def settle(self) -> None:
        """Waits for the caller's own stream, which a codec with a stream of its own does not."""
        if self.job.device == "gpu":
            array_module("gpu").cuda.get_current_stream().synchronize()

    def wait(self) -> None:
        """Waits for the last `decompress`, and raises if the decoder reported a fault."""
        if self.job.device == "gpu":
            self.stream.synchronize()

    def counters(self) -> dict[str, float]:
        """Named numbers on the last payload, for the record. It is called after `payload_size`, untimed.

        Names that end in `_bytes` are the payload's sections.
        """
        return {}

    def threads(self) -> Threads | None:
        """Of the last `compress` and of decoding its payload, for the record. None if it is not known."""
        return None

    def last_compressed(self) -> tuple[Array, Array]:
        """The array and the payload of the last `compress`, for `counters`. A plan keeps neither alive."""
        data, buffer = [each() for each in self._last_arrays] or (None, None)
        if data is None or buffer is None:
            raise CodecError("compress first, and keep its array and its buffer")
        return data, buffer[: self.payload_size()]

    def forget(self) -> None:  # noqa: B027
        """Clears any scratch from which bytes of an earlier array could reach the next payload. It is not
        timed, and is called before each `compress` whose payload goes into a stream."""

    def close(self) -> None:  # noqa: B027
        """Frees what garbage collection would not."""

    def new_buffer(self) -> Array:
        """Room for any payload of this plan."""
        return array_module(self.job.device).empty(self.max_payload_bytes, np.uint8)

    def new_array(self) -> Array:
        """Room for the decoded array."""
        return empty(self.job.shape, self.job.dtype, self.job.device)

    def compress(self, data: Array, buffer: Array) -> None:
        self._check_array(data)
        self.check_buffer(buffer, self.max_payload_bytes)
        self._last_arrays = weakref.ref(data), weakref.ref(buffer)
        self.encode(data, buffer)

    def decompress(self, payload: Array, out: Array) -> None:
        self._check_array(out)
        if self._is_read_only(out):
            raise CodecError("the array to decode into is read-only")
        self.check_payload(payload)
        self.check_length(payload)
        self.decode(payload, out)

    def decompress_region(self, payload: Array, region: Any) -> Array:
        """A new array equal to `decoded[region]`, for an index of integers and slices."""
        self.check_payload(payload)
        self.check_length(payload)
        ranges, finish = parse_region(region, self.job.shape)
        if not all(ranges):
            return empty(tuple(map(len, ranges)), self.job.dtype, self.job.device)[finish]
        return self.decode_region(payload, ranges)[finish]

    def check_length(self, payload: Array) -> None:
        if payload.size < self.min_payload_bytes:
            raise StreamError(f"a payload of {payload.size} bytes cannot hold an array of {self.job.shape}")

    def _check_array(self, array: Array) -> None:
        job = self.job
        if array.shape != job.shape or array.dtype != job.dtype:
            raise CodecError(f"the plan is for {job.dtype} {job.shape}, not {array.dtype} {array.shape}")
        self._check_place(array, self.alignment)

    def check_buffer(self, buffer: Array, nbytes: int) -> None:
        self.check_payload(buffer)
        if buffer.size < nbytes:
            raise CodecError(f"the buffer has {buffer.size} bytes but needs {nbytes}")
        if self._is_read_only(buffer):
            raise CodecError("the buffer is read-only")

    def _is_read_only(self, array: Array) -> bool:
        """Compiled code would write to it all the same. A GPU's arrays never are."""
        return self.job.device == "cpu" and not array.flags.writeable

    def check_payload(self, payload: Array) -> None:
        is_array = isinstance(payload, own_types())
        if not is_array or payload.ndim != 1 or payload.dtype.char != "B":
            raise CodecError("a payload or its buffer must be a flat array of uint8")
        self._check_place(payload, PAYLOAD_ALIGNMENT)

    def _check_place(self, array: Array, alignment: int) -> None:
        device = self.job.device
        if device_of(array) != device or not array.flags.c_contiguous:
            raise CodecError(f"the plan needs C-contiguous arrays on the {device.upper()}")
        if device == "gpu" and address_of(array) % alignment:
            raise CodecError(f"the plan needs an array aligned to {alignment} bytes; pass a copy")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class EmptyPlan(Plan):
    """An array with no values has no payload, so no codec has to handle it."""

    def encode(self, data: Array, buffer: Array) -> None:
        pass

    def payload_size(self) -> int:
        return 0

    def decode(self, payload: Array, out: Array) -> None:
        pass


class WrappingPlan(Plan):
    """Leaves the compressing to an inner plan."""

    def __init__(self, job: Job, inner: Plan) -> None:
        super().__init__(job, inner.max_payload_bytes)
        self.inner = inner
        self.min_payload_bytes, self.leaves_gaps = inner.min_payload_bytes, inner.leaves_gaps

    @property
    def stream(self) -> Any:
        return self.inner.stream

    def payload_size(self) -> int:
        return self.inner.payload_size()

    def threads(self) -> Threads | None:
        return self.inner.threads()

    def wait(self) -> None:
        self.inner.wait()
        super().wait()

    def forget(self) -> None:
        self.inner.forget()

    def close(self) -> None:
        self.inner.close()

    def on_stream(self) -> Any:
        return self.stream if self.job.device == "gpu" else contextlib.nullcontext()

    def inner_counters(self, data: Array, payload: Array) -> dict[str, float]:
        """For an inner plan that was given views, which are gone by now."""
        self.inner._last_arrays = weakref.ref(data), weakref.ref(payload)
        return self.inner.counters()


class CarriedPlan(WrappingPlan):
    """Gives a lossless plan the array's bytes, as a type that it takes. Only padding makes it copy them."""

    def __init__(self, job: Job, inner: Plan) -> None:
        super().__init__(job, inner)
        self.alignment = max(inner.alignment, inner.job.dtype.itemsize)
        self._padded = None
        if inner.job.nbytes > job.nbytes:
            self._padded = array_module(job.device).zeros(inner.job.nbytes, np.uint8)
            self.settle()

    def encode(self, data: Array, buffer: Array) -> None:
        if self._padded is not None:
            with self.on_stream():
                self._padded[: data.nbytes] = as_bytes(data)
        self.inner.compress(self._carried(data), buffer)

    def decode(self, payload: Array, out: Array) -> None:
        self.inner.decompress(payload, self._carried(out))
        if self._padded is not None:
            with self.on_stream():
                as_bytes(out)[...] = self._padded[: out.nbytes]

    def decode_region(self, payload: Array, ranges: tuple[range, ...]) -> Array:
        if (self.inner.job.shape, self.inner.job.nbytes) != (self.job.shape, self.job.nbytes):
            return super().decode_region(payload, ranges)
        return self.inner.decode_region(payload, ranges).view(self.job.dtype)

    def counters(self) -> dict[str, float]:
        data, payload = self.last_compressed()
        return self.inner_counters(self._carried(data), payload)

    def _carried(self, array: Array) -> Array:
        raw = as_bytes(array) if self._padded is None else self._padded
        return raw.view(self.inner.job.dtype).reshape(self.inner.job.shape)
