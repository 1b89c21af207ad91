"""A codec that transforms the values, and leaves the compressing to another."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from compressors.arrays import Array, Device, as_bytes
from compressors.codec import Codec, Kind
from compressors.errors import CodecError, StreamError
from compressors.options import CodecOptions
from compressors.plan import Job, Plan, WrappingPlan
from compressors.registry import codec_class, create, is_user_code


class WrapperOptions(CodecOptions):
    codec: str = "cuszp"
    options: dict[str, Any] = {}  # noqa: RUF012


class Wrapper(Codec):
    """It runs where its inner codec does, and is of the same kind. The transform is timed with it."""

    Options: ClassVar[type[CodecOptions]] = WrapperOptions
    kinds: ClassVar[tuple[Kind, ...]] = (Kind.ERROR_BOUNDED, Kind.LOSSLESS)
    devices: ClassVar[tuple[Device, ...]] = ("gpu", "cpu")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        if is_user_code(self.options.codec):
            raise CodecError(f"it wraps only installed codecs, not {self.options.codec}")
        self._inner = create(self.options.codec, **self.options.options)
        self.kind = self._inner.kind
        if self.kind not in self.kinds:
            raise CodecError(
                f"it wraps {' or '.join(self.kinds)} codecs, and {self._inner.label} is {self.kind}"
            )
        if not self._inner.in_process:
            raise CodecError(
                f"{self._inner.label} is a program, whose own timer would leave out the transform"
            )

    @abstractmethod
    def transform(self, data: Array, out: Array, job: Job) -> None:
        """Writes what the inner codec is to compress. On the GPU it only queues the work."""

    @abstractmethod
    def restore(self, transformed: Array, out: Array, job: Job) -> None:
        """Undoes `transform`."""

    def inner_job(self, job: Job) -> Job:
        """The shape, dtype and bound of the transformed values."""
        return job

    @property
    def inner(self) -> Codec:
        self._inner.folder = self.folder
        return self._inner

    @property
    def label(self) -> str:
        return f"{super().label} + {self.inner.label}"

    @property
    def version(self) -> str:
        return f"{super().version}/{self.inner.version}"

    def unavailable(self, device: Device) -> str | None:
        return super().unavailable(device) or self.inner.unavailable(device)

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if problem := super().unsupported(shape, dtype):
            return problem
        job = Job(shape, dtype, None if self.kind is Kind.LOSSLESS else 1.0, "cpu")
        job = self.inner_job(self.carrying(job))
        return self.inner.unsupported(job.shape, job.dtype)

    def make_plan(self, job: Job) -> Plan:
        inner = self.inner_job(job)
        return _WrapperPlan(self, job, self.inner.plan_for(inner, inner.bound, inner.device))

    def options_for_stream(self) -> dict[str, Any]:
        inner = {"codec": self.options.codec, "options": self.inner.options_for_stream()}
        return super().options_for_stream() | inner

    @classmethod
    def options_from_stream(cls, stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """The inner codec vets its own, so that a stream cannot name a program by way of a wrapper."""
        own = dict(stored)
        name, inner = own.pop("codec", None), own.pop("options", None)
        if not (isinstance(name, str) and isinstance(inner, dict)) or is_user_code(name):
            raise StreamError("the stream does not name an installed codec to wrap")
        inner = codec_class(name).options_from_stream(inner, given.get("options", {}))
        return super().options_from_stream(own, given) | {"codec": name, "options": inner}


class TransformingPlan(WrappingPlan):
    """Holds the array that its inner plan compresses."""

    def __init__(self, job: Job, inner: Plan) -> None:
        super().__init__(job, inner)
        self.transformed = inner.new_array()
        if inner.job == job:
            self.effective_bound = inner.effective_bound
        # Memory that an earlier plan left could hold the right values, and hide any that a decoder skips.
        as_bytes(self.transformed).fill(0xFF)
        self.settle()

    def counters(self) -> dict[str, float]:
        return self.inner.counters()


class _WrapperPlan(TransformingPlan):
    def __init__(self, codec: Wrapper, job: Job, inner: Plan) -> None:
        super().__init__(job, inner)
        self._codec = codec

    def encode(self, data: Array, buffer: Array) -> None:
        with self.on_stream():
            self._codec.transform(data, self.transformed, self.job)
        self.inner.compress(self.transformed, buffer)

    def decode(self, payload: Array, out: Array) -> None:
        self.inner.decompress(payload, self.transformed)
        with self.on_stream():
            self._codec.restore(self.transformed, out, self.job)
