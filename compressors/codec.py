"""The one interface that every codec implements.

A `Codec` holds options and declares what it can do. `Codec.prepare` does all the compiling and
allocating for one `Job` and returns a `Plan`, whose calls only do the work itself.
"""

import enum
import hashlib
import inspect
import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import (
    CARRIED,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Array,
    Device,
    carriers,
    dtype_named,
)
from compressors.batch import Batch
from compressors.bounds import Bound
from compressors.cuda import gpu_problem
from compressors.errors import BoundError, CodecError, PayloadOverflowError, StreamError, UnavailableError
from compressors.options import CodecOptions
from compressors.plan import CarriedPlan, EmptyPlan, Job, Plan, Threads


@dataclass
class ProgramReport:
    """What a program wrote and printed. The times are its own, by direction, beside those of its process."""

    payload_bytes: int = 0
    seconds: dict[str, list[float]] = field(default_factory=dict)
    process_seconds: dict[str, list[float]] = field(default_factory=dict)
    decoded: NDArray[Any] | None = None
    verified: bool = True
    """Whether it wrote both a stream and a reconstruction."""
    claimed_violation: str | None = None
    effective_bound: float | None = None
    """If it is known to tighten the one asked for."""


class Kind(enum.StrEnum):
    LOSSLESS = "lossless"
    ERROR_BOUNDED = "error-bounded"
    FIXED_RATE = "fixed-rate"


class Codec(ABC):
    """A compressor with its options. Subclasses set the declarations and implement `make_plan`."""

    Options: ClassVar[type[CodecOptions]] = CodecOptions
    stored_options: ClassVar[tuple[str, ...]] = ()
    """The options that decoding needs. Only these are kept in a stream or taken from one, so never
    list a path to a program or library."""
    build_options: ClassVar[tuple[str, ...]] = ()
    """Those that decide what code runs. A stream never holds them, so its reader gives them again."""
    kind: Kind
    kinds: ClassVar[tuple[Kind, ...]] = ()
    """For a codec whose options decide its kind: all that it can be. Its constructor sets `kind`."""
    bound_modes: tuple[str, ...] = ("abs",)
    """What an error-bounded codec works to by itself: "abs", "pw_rel" or both. With "abs" alone, it gets
    pointwise bounds through the logarithmic wrapper."""
    devices: ClassVar[tuple[Device, ...]]
    """Where it runs, the preferred device first."""
    rate_option: ClassVar[str] = "rate"
    """For a fixed-rate codec, the option that sets the bits per value. It must have a default."""
    dtypes: ClassVar[tuple[str, ...]] = NUMBERS
    """Those that its plans are given. A lossless codec also takes `carried`, as the bytes of one of these."""
    carried: ClassVar[tuple[str, ...]] = CARRIED
    dimensions: ClassVar[range] = range(65)
    in_process: ClassVar[bool] = True
    """False if its plans start a program. Timing them says nothing, so `run_program` measures it."""
    decodes: bool = True
    """False for a program that cannot decode a stream by itself, and so has no plans."""
    writes_output: bool = True
    """False for a program whose reconstruction cannot be had at all."""
    foreign_gpu: str | None = None
    """The name of the GPU that it really runs on, if gpress cannot drive that one."""
    folder: Path = Path()
    """Where relative paths in its options start. A sweep sets its own, once the codec is constructed."""

    def __init__(self, **options: Any) -> None:
        self.options: Any = self.Options.parse(options)

    @abstractmethod
    def make_plan(self, job: Job) -> Plan:
        """Called for a job that is not empty and has passed `unsupported` and `unavailable`."""

    def make_batch(self, plan: Plan, count: int) -> Batch:
        """By default it calls the plan for each array. That may be a plan around the codec's own."""
        return Batch(plan, count)

    @property
    def own_name(self) -> str:
        """What the stream of an unregistered codec calls it."""
        return type(self).__name__

    @property
    def label(self) -> str:
        """The name in tables and figures."""
        return self.own_name

    @property
    def version(self) -> str:
        """Changes whenever the code that compresses does, so that old results are not reused for it.

        By default a hash of the codec's source file. A wrapper gives its library's version or hash.
        """
        return source_hash(Path(inspect.getfile(type(self))))

    def implementation(self, device: Device) -> str | None:
        """Which code runs there, if that depends on the machine. It goes into the record."""
        return None

    def unavailable(self, device: Device) -> str | None:
        """Why the codec cannot run there on this machine, and the fix; None if it can."""
        if device not in self.devices:
            return f"it does not run on the {device.upper()}"
        return gpu_problem() if device == "gpu" else None

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        """Why the codec does not take such an array; None if it does."""
        if dtype.kind == "c" and self.kind is not Kind.LOSSLESS:
            fix = "use a lossless codec, or compress the real and the imaginary part as two arrays"
            return f"it is {self.kind}, and errors are defined for real values, not {dtype.name}; {fix}"
        if dtype.name not in self.own_dtypes and not self._is_carried(dtype):
            return f"it takes {', '.join(self.own_dtypes)}, not {dtype.name}"
        if self._is_carried(dtype):
            job = self.carrying(Job(shape, dtype, None, "cpu"))
            return self.unsupported(job.shape, job.dtype)
        if len(shape) not in self.dimensions:
            return f"it takes {self.dimensions[0]} to {self.dimensions[-1]} dimensions, not {len(shape)}"
        return None

    @property
    def own_dtypes(self) -> tuple[str, ...]:
        """`dtypes`, unless its options decide them."""
        return self.dtypes

    def carrying(self, job: Job) -> Job:
        """The job as the codec itself sees it: the same, or the same bytes as a type of its own."""
        if not self._is_carried(job.dtype):
            return job
        own = [each for each in carriers(job.shape, job.dtype) if each[1].name in self.own_dtypes]
        shape, dtype = next((each for each in own if not self.unsupported(*each)), own[0])
        return replace(job, shape=shape, dtype=dtype)

    def _is_carried(self, dtype: np.dtype[Any]) -> bool:
        if self.kind is not Kind.LOSSLESS or (name := dtype.name) in self.own_dtypes:
            return False
        return name in self.carried and any(each in self.own_dtypes for each in (*INTEGERS, *FLOATS))

    def choose_device(self, wanted: Device | None = None) -> Device:
        """`wanted`, or else the first of the codec's devices that works here."""
        if wanted not in (None, "cpu", "gpu"):
            raise CodecError(f"device must be 'cpu' or 'gpu', not {wanted!r}")
        for device in (wanted,) if wanted else self.devices:
            if not (problem := self.unavailable(device)):
                return device
        raise UnavailableError(self.label, str(problem))

    def prepare(
        self,
        shape: tuple[int, ...],
        dtype: Any,
        abs_bound: float | None = None,
        device: Device | None = None,
        *,
        pw_rel_bound: float | None = None,
    ) -> Plan:
        """Compiles and allocates all that compressing and decompressing such arrays needs."""
        bound = _as_bound(abs_bound, pw_rel_bound)
        if bound and self.wrapper_for(bound):
            from compressors.logarithm import Logarithm  # which is built on this module

            return Logarithm(self, shape, dtype, bound.value, device).plan()
        job = self.job_for(shape, dtype, bound, device)
        if not job.size:
            return EmptyPlan(job, 0)
        own = self.carrying(job)
        return self.make_plan(job) if own is job else CarriedPlan(job, self.make_plan(own))

    def prepare_batch(
        self,
        count: int,
        shape: tuple[int, ...],
        dtype: Any,
        abs_bound: float | None = None,
        device: Device | None = None,
        *,
        pw_rel_bound: float | None = None,
    ) -> Batch:
        """As `prepare`, for `count` such arrays at a time."""
        if not (isinstance(count, numbers.Integral) and count > 0):
            raise CodecError(f"a batch's count must be a positive integer, not {count!r}")
        bound = _as_bound(abs_bound, pw_rel_bound)
        return self.make_batch(self.plan_for(Job(shape, dtype, None, "cpu"), bound, device), int(count))

    def plan_for(self, like: Array, bound: Bound | None, device: Device | None = None) -> Plan:
        """`prepare`, for anything with a shape and a dtype. The bound must be `abs` or `pw_rel` by now."""
        abs_bound, pw_rel_bound = _by_mode(bound)
        if pw_rel_bound:  # not by way of an override of `prepare`, which may know of no such bound
            return Codec.prepare(self, like.shape, like.dtype, None, device, pw_rel_bound=pw_rel_bound)
        return self.prepare(like.shape, like.dtype, abs_bound, device)

    def wrapper_for(self, bound: Bound | None) -> Literal["log"] | None:
        """The name of the wrapper through which it works to such a bound, if it needs one."""
        is_foreign = bound and bound.mode == "pw_rel" and bound.mode not in self.bound_modes
        return "log" if is_foreign and self.kind is Kind.ERROR_BOUNDED else None

    def is_stable(self, bound: Bound | None) -> bool:
        """Whether each value decodes to the same, whatever its neighbours are, and that in turn to itself;
        and zero, NaN and infinities are kept. Only then may a store write a chunk in parts."""
        return self.kind is Kind.LOSSLESS

    def as_numcodecs(self, job: Job) -> Sequence[Mapping[str, Any]] | None:
        """The configurations of the numcodecs that do the same without gpress, if there are such."""
        return None

    def job_for(self, shape: tuple[int, ...], dtype: Any, bound: Bound | None, device: Device | None) -> Job:
        """Raises CodecError unless the codec itself can do it here."""
        native, (abs_bound, pw_rel_bound) = dtype_named(dtype).newbyteorder("="), _by_mode(bound)
        job = Job(tuple(map(int, shape)), native, abs_bound, self.choose_device(device), pw_rel_bound)
        if problem := self.unsupported(job.shape, job.dtype):
            raise CodecError(f"{self.label}: {problem}")
        if (bound is None) == (self.kind is Kind.ERROR_BOUNDED):
            needs = "needs a bound" if bound is None else "takes no bound"
            raise CodecError(f"{self.label} is {self.kind} and {needs}")
        if bound and bound.mode not in self.bound_modes:
            raise BoundError(f"{self.label} takes only {' and '.join(self.bound_modes)} bounds")
        return job

    def run_program(self, job: Job, data: Array, timed: bool) -> ProgramReport:
        """One round trip of a codec that is not `in_process`; if `timed`, as many as it wants samples."""
        raise NotImplementedError

    def options_for_stream(self) -> dict[str, Any]:
        stored: dict[str, Any] = self.options.model_dump(mode="json", include=set(self.stored_options))
        return stored

    @classmethod
    def options_from_stream(cls, stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """`given` are the caller's, for what a stream never holds."""
        if foreign := stored.keys() - set(cls.stored_options):
            raise StreamError(f"the stream sets {min(foreign)!r}, which its codec never takes from a stream")
        return {**given, **stored}


def _as_bound(abs_bound: float | None, pw_rel_bound: float | None) -> Bound | None:
    """Unlike `compress`, a plan takes an absolute bound of 0."""
    if pw_rel_bound is None:
        return Bound.absolute(abs_bound)
    return Bound.given(abs=abs_bound, pw_rel=pw_rel_bound)


def _by_mode(bound: Bound | None) -> tuple[float | None, float | None]:
    """A job's `abs_bound` and `pw_rel_bound`."""
    if bound and not bound.is_workable:
        rule = "between 0 and 1" if bound.mode == "pw_rel" else "absolute, finite and not negative"
        raise CodecError(f"the bound must be {rule}, not {bound.mode} {bound.value}")
    return (bound.value_if("abs"), bound.value_if("pw_rel")) if bound else (None, None)


_SOURCE_SUFFIXES = ".py", ".cu", ".cuh", ".cpp", ".hpp"


@cache
def source_hash(*places: Path) -> str:
    """Of these files, and of the source files in these folders."""
    digest = hashlib.sha256()
    for place in places:
        in_folder = (path for path in place.rglob("*") if path.suffix in _SOURCE_SUFFIXES)
        for path in sorted(in_folder) if place.is_dir() else [place]:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class HostCodec(Codec):
    devices: ClassVar[tuple[Device, ...]] = ("cpu",)

    @abstractmethod
    def encode(self, data: NDArray[Any], job: Job) -> bytes: ...

    @abstractmethod
    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        """The values in C order; any shape of the right size will do."""

    def max_payload_bytes(self, job: Job) -> int:
        return 2 * job.nbytes + 4096

    def counters(self, payload: bytes, job: Job) -> dict[str, float]:
        """As `Plan.counters`. `payload` is what the last `encode` returned."""
        return {}

    def threads(self, job: Job) -> Threads | None:
        """As `Plan.threads`."""
        return None

    def make_plan(self, job: Job) -> Plan:
        return _HostPlan(self, job)


class _HostPlan(Plan):
    def __init__(self, codec: HostCodec, job: Job) -> None:
        super().__init__(job, codec.max_payload_bytes(job))
        self._codec = codec
        self._size = 0

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        payload = np.frombuffer(self._codec.encode(data, self.job), np.uint8)
        if payload.size > self.max_payload_bytes:
            raise PayloadOverflowError(
                f"{self._codec.label} wrote {payload.size} bytes, "
                f"more than its max_payload_bytes of {self.max_payload_bytes}"
            )
        self._size = payload.size
        buffer[: self._size] = payload

    def payload_size(self) -> int:
        return self._size

    def counters(self) -> dict[str, float]:
        return self._codec.counters(self.last_compressed()[1].tobytes(), self.job)

    def threads(self) -> Threads | None:
        return self._codec.threads(self.job)

    def decode(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        out[...] = self._codec.decode(payload.tobytes(), self.job).reshape(out.shape)
