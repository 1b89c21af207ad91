"""The `numcodecs` codec, which runs any chain from that registry, and its presets."""

import contextlib
import itertools
import math
import struct
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

from compressors.arrays import FLOATS, NUMBERS, Device
from compressors.bounds import value_range
from compressors.codec import Codec, Kind, source_hash
from compressors.errors import BoundError, CodecError, PayloadOverflowError, StreamError
from compressors.external.chain.stages import (
    Config,
    Stage,
    check_option_names,
    flat_bytes,
    stage_class,
    unlisted,
)
from compressors.options import CodecOptions, ThreadCount, usable_threads
from compressors.plan import Job, Plan, Threads

MOST_STAGES = 8
# A payload starts with one of these for each array between two stages: its dtype, as in b"f4", and its size.
_BETWEEN = struct.Struct("<2sQ")
_DTYPES = {np.dtype(name).str[1:].encode(): np.dtype(name) for name in NUMBERS}


class Chain(Codec):
    devices: ClassVar[tuple[Device, ...]] = ("cpu",)

    @abstractmethod
    def chain_for(self, job: Job) -> list[Config]:
        """As numcodecs and Zarr take it, in the order of compressing."""

    @property
    def thread_count(self) -> int:
        return usable_threads(getattr(self.options, "threads", 1))

    @property
    def version(self) -> str:
        if self.unavailable("cpu"):
            return "not installed"
        import numcodecs

        versions = {"numcodecs": numcodecs.__version__}
        for config in self._any_chain():
            with contextlib.suppress(CodecError):  # its plan will say so
                versions |= stage_class(config)(config, 1).versions()
        libraries = ",".join(f"{name}-{number}" for name, number in versions.items())
        return f"{libraries}+{source_hash(Path(__file__).parent)}"

    def unavailable(self, device: Device) -> str | None:
        for config in self._any_chain():
            if problem := stage_class(config).unavailable(config["id"], self.thread_count):
                return problem
        return super().unavailable(device)

    def make_plan(self, job: Job) -> Plan:
        return ChainPlan(self, job)

    def options_for_stream(self) -> dict[str, Any]:
        stored: dict[str, Any] = self.options.model_dump(
            mode="json", include=set(self.stored_options), exclude_defaults=True
        )
        return stored

    def as_numcodecs(self, job: Job) -> list[Config] | None:
        return self.chain_for(job)

    def _any_chain(self) -> list[Config]:
        return self.chain_for(Job((1,), np.dtype("f4"), 0.5, "cpu", 0.5))


class ChainPlan(Plan):
    """It decodes straight into the output: a further copy would cost Blosc much of its speed."""

    def __init__(self, codec: Chain, job: Job) -> None:
        super().__init__(job, 2 * job.nbytes + 4096)
        self.stages = [stage_class(each)(each, codec.thread_count) for each in codec.chain_for(job)]
        self._table_bytes = _BETWEEN.size * (len(self.stages) - 1)
        self.min_payload_bytes = self._table_bytes + 1
        self._size, self._threads = 0, list[Threads | None]()

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        values, room, self._threads = data.reshape(data.shape or 1), buffer[self._table_bytes :], []
        for position, stage in enumerate(self.stages):
            if position:
                _BETWEEN.pack_into(buffer.data, _BETWEEN.size * (position - 1), _code(values), values.size)
            values = _encoded(stage, values)
            if values.nbytes > self.max_payload_bytes - self._table_bytes:
                raise PayloadOverflowError(
                    f"{stage.name} made {values.nbytes} bytes, over twice the array's {data.nbytes}"
                )
            self._threads.append(stage.threads(values))
        room[: values.nbytes] = flat_bytes(values)
        self._size = self._table_bytes + values.nbytes

    def payload_size(self) -> int:
        return self._size

    def decode(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        between = list(_BETWEEN.iter_unpack(payload[: self._table_bytes].data))
        for code, size in between:
            if code not in _DTYPES or not 0 < size * _DTYPES[code].itemsize <= self.max_payload_bytes:
                raise StreamError("the payload is damaged: it does not describe this chain and array")
        arrays = (np.empty(size, _DTYPES[code]) for code, size in reversed(between))
        encoded: NDArray[Any] = payload[self._table_bytes :]
        for stage, decoded in zip(self.stages[::-1], itertools.chain(arrays, [out.reshape(-1)]), strict=True):
            try:
                stage.decode(encoded, decoded)
            except Exception as error:  # each library has errors of its own
                raise StreamError(f"the payload is damaged: {stage.name}: {error}") from None
            encoded = decoded

    def threads(self) -> Threads | None:
        known = list(filter(None, self._threads))
        return Threads(*map(max, zip(*known, strict=True))) if len(known) == len(self.stages) else None

    def close(self) -> None:
        for stage in self.stages:
            stage.close()


def _code(values: NDArray[Any]) -> bytes:
    return values.dtype.str[1:].encode()


def _encoded(stage: Stage, values: NDArray[Any]) -> NDArray[Any]:
    try:
        result = stage.encode(values)
    except (CodecError, MemoryError):
        raise
    except Exception as error:
        raise CodecError(f"{stage.name} cannot encode {values.dtype} {values.shape}: {error}") from None
    if isinstance(result, np.ndarray) and _code(result) in _DTYPES:
        return np.ascontiguousarray(result)
    return flat_bytes(result)


# The types are spelt out, since they tell a sweep that 4 is a number.
_Stage = dict[str, bool | int | float | str | list[Any] | dict[str, Any] | None]


def _as_configs(chain: Any) -> list[Any]:
    """A codec may also be an id alone, or an object of numcodecs. One codec needs no list."""

    def config(stage: Any) -> Any:
        if isinstance(stage, str):
            return {"id": stage}
        return stage.get_config() if hasattr(stage, "get_config") else stage

    return list(map(config, chain if isinstance(chain, list | tuple) else [chain]))


class NumcodecsOptions(CodecOptions):
    chain: Annotated[
        list[_Stage],
        pydantic.Field(min_length=1, max_length=MOST_STAGES),
        pydantic.BeforeValidator(_as_configs),
    ]
    bound_option: str | None = None
    bound_mode: Literal["abs", "pw_rel"] = "abs"
    kind: Kind | None = None
    rate: Annotated[int | float, pydantic.Field(gt=0)] | None = None
    threads: ThreadCount = 1

    @property
    def target(self) -> tuple[int, str]:
        """The position in the chain of the codec that takes the bound, and its option."""
        name, _, option = str(self.bound_option).rpartition(".")
        positions = [at for at, each in enumerate(self.chain) if name in ("", each["id"])]
        if len(positions) != 1:
            choices = " or ".join(f"{each['id']}.{option}" for each in self.chain)
            raise ValueError(f"bound_option must name one codec of the chain, as in {choices}")
        return positions[0], option

    def chain_with(self, setting: float | None) -> list[Config]:
        """`setting` is the bound or the rate, for `bound_option`."""
        chain: list[Config] = list(self.chain)
        if self.bound_option:
            position, option = self.target
            chain[position] = {**chain[position], option: setting}
        return chain

    @pydantic.model_validator(mode="after")
    def _fit_together(self) -> Self:
        if not all(isinstance(each.get("id"), str) for each in self.chain):
            raise ValueError("each codec of the chain needs an id, as in [{id: zlib, level: 4}]")
        if self.kind is Kind.ERROR_BOUNDED and not self.bound_option:
            raise ValueError("name the option that takes the bound, as in bound_option: zfpy.tolerance")
        if self.kind is Kind.LOSSLESS and self.bound_option:
            raise ValueError("a lossless chain takes no bound_option")
        if self.rate and self.kind is not Kind.FIXED_RATE:
            raise ValueError("rate needs kind: fixed-rate")
        if self.bound_option and self.target[1] in self.chain[self.target[0]]:
            raise ValueError(f"{self.bound_option} takes the bound, so leave it out of the chain")
        if self.threads != 1 and not any(each["id"] == "blosc" for each in self.chain):
            raise ValueError("threads is for a chain with blosc; give another codec its own option for that")
        return self


class Numcodecs(Chain):
    Options = NumcodecsOptions
    stored_options = ("chain", "bound_option", "bound_mode", "kind", "rate")
    kinds = tuple(Kind)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.kind = self.options.kind or (Kind.ERROR_BOUNDED if self.options.bound_option else Kind.LOSSLESS)
        self.bound_modes = (self.options.bound_mode,)
        for config in self.options.chain_with(None):
            check_option_names(config["id"], *config.keys() - {"id"})

    @property
    def label(self) -> str:
        return " + ".join(each["id"] for each in self.options.chain)

    def chain_for(self, job: Job) -> list[Config]:
        options: NumcodecsOptions = self.options
        return options.chain_with(job.bound.value if job.bound else options.rate)

    def make_plan(self, job: Job) -> Plan:
        if self.kind is Kind.FIXED_RATE and bool(self.options.rate) != bool(self.options.bound_option):
            raise BoundError(f"{self.label}: give both rate and the bound_option that takes it, or neither")
        return super().make_plan(job)

    def options_for_stream(self) -> dict[str, Any]:
        """A chain that is not on the list stays out, so its reader has to give it again."""
        return {} if any(map(unlisted, self._any_chain())) else super().options_for_stream()

    @classmethod
    def options_from_stream(cls, stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        merged = super().options_from_stream(stored, given)
        if not stored and "chain" not in given:
            raise CodecError(
                "the stream does not hold its chain, which is not on the list of those that are safe to run; "
                "if you trust it, give the options that it was written with, as in chain=[...]"
            )
        if stored:  # vetted before the codec is made, which imports the packages of its chain
            try:
                chain = NumcodecsOptions.parse(stored).chain_with(None)
            except CodecError as error:
                raise StreamError(f"the stream's options do not suit numcodecs: {error}") from None
            if problem := next(filter(None, map(unlisted, chain)), None):
                raise StreamError(f"the stream names {problem}, which gpress never runs from a stream")
        return merged


class Sperr(Chain):
    kind = Kind.ERROR_BOUNDED
    label = "SPERR"
    dtypes = FLOATS
    dimensions = range(2, 65)

    def chain_for(self, job: Job) -> list[Config]:
        return [{"id": "imagecodecs_sperr", "mode": "pwe", "level": job.abs_bound}]

    def make_plan(self, job: Job) -> Plan:
        if not job.abs_bound:
            raise BoundError("SPERR: it needs a bound above 0")
        return super().make_plan(job)


class PcodecOptions(CodecOptions):
    level: Annotated[int, pydantic.Field(ge=0, le=12)] = 8


class Pcodec(Chain):
    Options = PcodecOptions
    kind = Kind.LOSSLESS
    label = "pcodec"

    def chain_for(self, job: Job) -> list[Config]:
        return [{"id": "pcodec", "level": self.options.level}]


class BloscOptions(CodecOptions):
    compressor: Literal["zstd", "lz4", "lz4hc", "zlib", "blosclz"] = "zstd"
    level: Annotated[int, pydantic.Field(ge=0, le=9)] = 5
    shuffle: Literal["byte", "bit", "none", "bytedelta"] = "byte"
    threads: ThreadCount = 1


class Blosc(Chain):
    Options = BloscOptions
    stored_options = ("shuffle",)
    kind = Kind.LOSSLESS
    label = "Blosc"
    _MOST_BYTES = 2**31 - 17

    def chain_for(self, job: Job) -> list[Config]:
        options = self.options
        blosc = {"id": "blosc", "cname": options.compressor, "clevel": options.level}
        blosc["shuffle"] = {"byte": 1, "bit": 2}.get(options.shuffle, 0)
        if options.shuffle != "bytedelta":
            return [blosc]
        # Blosc 2 has this filter built in. numcodecs has Blosc 1, but these two do the same.
        return [{"id": "shuffle", "elementsize": job.dtype.itemsize}, {"id": "delta", "dtype": "u1"}, blosc]

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if (nbytes := math.prod(shape) * dtype.itemsize) > self._MOST_BYTES:
            return f"it takes up to {self._MOST_BYTES} bytes, not {nbytes}"
        return super().unsupported(shape, dtype)


class BitRoundOptions(PcodecOptions):
    keepbits: Annotated[int, pydantic.Field(ge=0, le=52)] | None = None


class BitRound(Chain):
    """With pcodec. It keeps the fewest bits of the mantissa that meet the bound, or else `keepbits`."""

    Options = BitRoundOptions
    stored_options = ("keepbits",)
    kinds = (Kind.ERROR_BOUNDED, Kind.FIXED_RATE)
    bound_modes = ("pw_rel", "abs")
    rate_option = "keepbits"
    label = "BitRound + pcodec"
    dtypes = ("float16", *FLOATS)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.kind = Kind.ERROR_BOUNDED if self.options.keepbits is None else Kind.FIXED_RATE

    def chain_for(self, job: Job, largest: float | None = None) -> list[Config]:
        """An absolute bound needs the largest magnitude in the data. Without that, all bits are kept."""
        limits, keepbits = np.finfo(job.dtype), self.options.keepbits
        # With k bits kept, the error is at most 2^-(k+1) times the power of two below the value.
        if job.pw_rel_bound:
            keepbits = -math.frexp(job.pw_rel_bound)[1]
        elif job.abs_bound and largest is not None:
            keepbits = math.frexp(max(largest, float(limits.tiny)))[1] - 1 - math.frexp(job.abs_bound)[1]
        keepbits = limits.nmant if keepbits is None else min(max(keepbits, 0), limits.nmant)
        if job.bound and largest:  # which must not round up to infinity
            share = math.ldexp(largest, -limits.maxexp)
            while keepbits < limits.nmant and share >= 1 - 2.0 ** -(keepbits + 2):
                keepbits += 1
        return [{"id": "bitround", "keepbits": keepbits}, {"id": "pcodec", "level": self.options.level}]

    def as_numcodecs(self, job: Job) -> list[Config] | None:
        return None if job.abs_bound else self.chain_for(job)  # there, the bits kept follow the values

    def make_plan(self, job: Job) -> Plan:
        return _BitRoundPlan(self, job)


class _BitRoundPlan(ChainPlan):
    def __init__(self, codec: BitRound, job: Job) -> None:
        super().__init__(codec, job)
        self._codec, self._rounding = codec, self.stages[0].codec
        if job.pw_rel_bound:
            self.effective_bound = min(2.0 ** -(self._rounding.keepbits + 1), job.pw_rel_bound)

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        if self.job.bound:
            largest = float(max(-data.min(), data.max()))
            fewest = int(math.isnan(largest))  # the first bit tells a NaN from an infinity
            if not math.isfinite(largest):
                largest = max(map(abs, value_range(data)))
            keepbits = max(self._codec.chain_for(self.job, largest)[0]["keepbits"], fewest)
            if self.job.pw_rel_bound:
                keepbits = min(keepbits + _leading_zeros(data), np.finfo(data.dtype).nmant)
            self._rounding.keepbits = keepbits
        super().encode(data, buffer)

    def counters(self) -> dict[str, float]:
        return {"keepbits": self._rounding.keepbits}


def _leading_zeros(data: NDArray[Any]) -> int:
    """Of the smallest subnormal's mantissa. Kept bits that fall on them give it no precision."""
    tiny = np.finfo(data.dtype).tiny
    small = np.abs(data[(data > -tiny) & (data < tiny) & (data != 0)])
    return math.frexp(tiny)[1] - math.frexp(small.min(initial=tiny))[1]
