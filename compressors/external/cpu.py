"""The CPU compressors that papers compare with, through their Python packages."""

import contextlib
import importlib
import math
from abc import abstractmethod
from collections.abc import Iterator
from importlib.metadata import version
from types import ModuleType
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from compressors.arrays import FLOATS, Device, as_bytes, divide_up, without_unit_axes
from compressors.codec import HostCodec, Kind
from compressors.cuda.availability import install_hint
from compressors.errors import StreamError
from compressors.options import CodecOptions, ThreadCount, usable_threads
from compressors.parallel import cut
from compressors.plan import Job, Threads

_SHUFFLE_BATCH = 2**16  # values, which stay in the cache for all their bytes


class PackageCodec(HostCodec):
    module_name: ClassVar[str]
    """Its first part is also the name under which the package is installed."""

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(self.module_name)

    @property
    def version(self) -> str:
        if self.unavailable("cpu"):
            return "not installed"
        return f"{version(self.module_name.partition('.')[0])}+{super().version}"

    def unavailable(self, device: Device) -> str | None:
        try:
            importlib.import_module(self.module_name)
        except ImportError as error:
            return f"{error}; {install_hint('cpu')}"
        return super().unavailable(device)

    def threads(self, job: Job) -> Threads:
        return Threads(1, 1)


@contextlib.contextmanager
def _as_damage(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise StreamError(f"the payload is damaged: {error}") from None


class ByteOptions(CodecOptions):
    shuffle: bool = False


class ZstdOptions(ByteOptions):
    level: Annotated[int, pydantic.Field(ge=-(2**17), le=22)] = 3
    threads: ThreadCount = 1


class Lz4Options(ByteOptions):
    level: Annotated[int, pydantic.Field(ge=1, le=12)] = 1


class ByteCodec(PackageCodec):
    """A payload is a frame that the library's own program reads. `shuffle` is HDF5's filter of that name."""

    stored_options = ("shuffle",)
    kind = Kind.LOSSLESS
    name: ClassVar[str]

    @abstractmethod
    def pack(self, raw: NDArray[np.uint8], job: Job) -> bytes: ...

    @abstractmethod
    def unpack(self, payload: bytes, job: Job) -> bytes: ...

    @property
    def label(self) -> str:
        return f"Shuffle + {self.name}" if self.options.shuffle else self.name

    def options_for_stream(self) -> dict[str, Any]:
        return super().options_for_stream() if self.options.shuffle else {}

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        raw = as_bytes(data)
        return self.pack(_transposed(raw.reshape(job.size, -1)) if self.options.shuffle else raw, job)

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        raw = np.frombuffer(self.unpack(payload, job), np.uint8)
        _check_size(raw.size, job)
        return (_transposed(raw.reshape(-1, job.size)) if self.options.shuffle else raw).view(job.dtype)


def _transposed(matrix: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Flat. One axis is short, and NumPy's own copy is several times slower if that one comes last."""
    out = np.empty(matrix.shape[::-1], np.uint8)
    source, target = (matrix, out.T) if len(matrix) < len(out) else (matrix.T, out)
    for columns in cut(source.shape[1], _SHUFFLE_BATCH):
        for row in range(len(source)):
            target[row, columns] = source[row, columns]
    return out.reshape(-1)


class Zstd(ByteCodec):
    Options = ZstdOptions
    module_name, name = "zstandard", "Zstd"

    def threads(self, job: Job) -> Threads:
        """Each thread takes a piece of four windows, and of at least 1 MiB. Decoding has no threads."""
        parameters = self.module.ZstdCompressionParameters.from_level(
            self.options.level, source_size=job.nbytes
        )
        pieces = divide_up(job.nbytes, max(4 << parameters.window_log, 2**20))
        return Threads(min(usable_threads(self.options.threads), pieces), 1)

    def pack(self, raw: NDArray[np.uint8], job: Job) -> bytes:
        count = self.threads(job).compress
        compressor = self.module.ZstdCompressor(self.options.level, threads=count if count > 1 else 0)
        payload: bytes = compressor.compress(raw)
        return payload

    def unpack(self, payload: bytes, job: Job) -> bytes:
        with _as_damage(self.module.ZstdError):
            _check_size(self.module.frame_content_size(payload), job)
            raw: bytes = self.module.decompress(payload)
        return raw


class Lz4(ByteCodec):
    Options = Lz4Options
    module_name, name = "lz4.frame", "LZ4"

    def pack(self, raw: NDArray[np.uint8], job: Job) -> bytes:
        payload: bytes = self.module.compress(raw, compression_level=self.options.level)
        return payload

    def unpack(self, payload: bytes, job: Job) -> bytes:
        with _as_damage(RuntimeError):
            _check_size(self.module.get_frame_info(payload)["content_size"], job)
            # A frame can hold more than it states.
            raw: bytes = self.module.LZ4FrameDecompressor().decompress(payload, max_length=job.nbytes + 1)
        return raw


def _check_size(nbytes: int, job: Job) -> None:
    if nbytes != job.nbytes:
        raise StreamError(f"the payload holds {nbytes} bytes, not the array's {job.nbytes}")


class Sz3(PackageCodec):
    """With its default tuning."""

    kind = Kind.ERROR_BOUNDED
    module_name = "pysz"
    dtypes = FLOATS
    dimensions = range(1, 5)
    label = "SZ3"

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        pysz = self.module
        config = pysz.szConfig()
        config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, job.abs_bound
        payload: NDArray[np.uint8] = pysz.sz.compress(data.reshape(without_unit_axes(job.shape)), config)[0]
        return payload.tobytes()

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        with _as_damage(ValueError, IndexError, RuntimeError):
            values: NDArray[Any] = self.module.sz.decompress(
                np.frombuffer(payload, np.uint8), job.dtype, without_unit_axes(job.shape)
            )[0]
        return values


# zfp codes blocks of 4 values along each axis. What follows from that holds for cuZFP too.
Rate = Annotated[float, pydantic.Field(gt=0, le=64)]
DEFAULT_RATE = 8.0


def block_count(shape: tuple[int, ...]) -> int:
    return math.prod(divide_up(length, 4) for length in without_unit_axes(shape))


def block_size(shape: tuple[int, ...]) -> int:
    return int(4 ** len(without_unit_axes(shape)))


def block_bits(shape: tuple[int, ...], rate: float) -> int:
    return math.floor(block_size(shape) * rate + 0.5)


def rate_problem(shape: tuple[int, ...], dtype: np.dtype[Any], rate: float) -> str | None:
    """A block starts with a flag and an exponent. Given fewer bits than those, zfp overruns its buffer."""
    fewest = 1 + int(np.finfo(dtype).nexp)
    if block_bits(shape, rate) < fewest:
        axes = len(without_unit_axes(shape))
        return (
            f"{dtype.name} in {axes}D needs a rate of at least {fewest / block_size(shape):g}, not {rate:g}"
        )
    return None


_SHAPE_BITS = 48  # in zfp's header, shared equally by the axes
_HEADER_BYTES = 32
_MOST_BITS_PER_VALUE = 72  # 64 planes, their run lengths, and a share of the block's exponent


class ZfpOptions(CodecOptions):
    mode: Literal["accuracy", "rate"] = "accuracy"
    rate: Rate | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _rate_and_mode_imply_each_other(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("rate") is None:
            return values | {"rate": DEFAULT_RATE} if values.get("mode") == "rate" else values
        if values.get("mode") == "accuracy":
            raise ValueError("mode accuracy takes a bound and no rate; give the rates an entry of their own")
        return {"mode": "rate"} | values


class Zfp(PackageCodec):
    Options = ZfpOptions
    stored_options = ("mode",)
    kinds = (Kind.ERROR_BOUNDED, Kind.FIXED_RATE)
    module_name = "zfpy"
    label = "zfp"
    dtypes = FLOATS
    dimensions = range(1, 5)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.kind = Kind.FIXED_RATE if self.options.mode == "rate" else Kind.ERROR_BOUNDED

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if problem := super().unsupported(shape, dtype):
            return problem
        axes = without_unit_axes(shape)
        if max(axes) > (longest := 2 ** (_SHAPE_BITS // len(axes))):
            return f"in {len(axes)}D its header holds axes of up to {longest} values, not {max(axes)}"
        return rate_problem(shape, dtype, self.options.rate) if self.options.rate else None

    def max_payload_bytes(self, job: Job) -> int:
        return _HEADER_BYTES + block_count(job.shape) * block_size(job.shape) * _MOST_BITS_PER_VALUE // 8

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        # With neither setting zfp is reversible. At a tolerance of 0 it would only come close.
        setting = {"tolerance": job.abs_bound} if job.abs_bound else {}
        if self.options.rate:
            setting = {"rate": self.options.rate}
        payload: bytes = self.module.compress_numpy(data.reshape(without_unit_axes(job.shape)), **setting)
        return payload

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        with _as_damage(ValueError, IndexError, RuntimeError):
            stated = self.module.header(payload)  # zfpy would allocate whatever this says
            shape = tuple(filter(None, (stated[axis] for axis in ("nw", "nz", "ny", "nx"))))
            if (shape, stated["type"]) == (without_unit_axes(job.shape), job.dtype):
                values: NDArray[Any] = self.module.decompress_numpy(payload)
                return values
        raise StreamError(
            f"the payload holds {np.dtype(stated['type'])} {shape}, not {job.dtype} {job.shape}"
        )
