"""A codec made ready for one shape, dtype, bound and device. Its calls are what the benchmark times."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from compressors.arrays import Array, Device, address_of, array_module, device_of
from compressors.errors import CodecError, StreamError
from compressors.region import parse_region

PAYLOAD_ALIGNMENT = 16


@dataclass(frozen=True)
class Job:
    """What a plan is made for. `abs_bound` is None unless the codec is error-bounded."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    abs_bound: float | None
    device: Device

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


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

    def __init__(self, job: Job, max_payload_bytes: int) -> None:
        self.job = job
        self.max_payload_bytes = max_payload_bytes
        self.effective_bound = job.abs_bound
        """The bound that the codec really works to, if it tightens the one asked for."""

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
        return whole[(*(slice(each.start, each.stop, each.step) for each in ranges), ...)].copy()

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

    def close(self) -> None:  # noqa: B027
        """Frees what garbage collection would not."""

    def new_buffer(self) -> Array:
        """Room for any payload of this plan."""
        return array_module(self.job.device).empty(self.max_payload_bytes, np.uint8)

    def new_array(self) -> Array:
        """Room for the decoded array."""
        return array_module(self.job.device).empty(self.job.shape, self.job.dtype)

    def compress(self, data: Array, buffer: Array) -> None:
        self._check(data, buffer)
        if buffer.size < self.max_payload_bytes:
            raise CodecError(f"the buffer has {buffer.size} bytes but needs {self.max_payload_bytes}")
        self.encode(data, buffer)

    def decompress(self, payload: Array, out: Array) -> None:
        self._check(out, payload)
        self.check_length(payload)
        self.decode(payload, out)

    def decompress_region(self, payload: Array, region: Any) -> Array:
        """A new array equal to `decoded[region]`, for an index of integers and slices."""
        self._check_payload(payload)
        self.check_length(payload)
        ranges, finish = parse_region(region, self.job.shape)
        if not all(ranges):
            return array_module(self.job.device).empty(tuple(map(len, ranges)), self.job.dtype)[finish]
        return self.decode_region(payload, ranges)[finish]

    def check_length(self, payload: Array) -> None:
        if payload.size < self.min_payload_bytes:
            raise StreamError(f"a payload of {payload.size} bytes cannot hold an array of {self.job.shape}")

    def _check(self, array: Array, payload: Array) -> None:
        job = self.job
        if array.shape != job.shape or array.dtype != job.dtype:
            raise CodecError(f"the plan is for {job.dtype} {job.shape}, not {array.dtype} {array.shape}")
        self._check_place(array, self.alignment)
        self._check_payload(payload)

    def _check_payload(self, payload: Array) -> None:
        if payload.ndim != 1 or payload.dtype.char != "B":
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
