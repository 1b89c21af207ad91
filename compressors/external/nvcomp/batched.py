"""nvCOMP's chunked lossless algorithms, through its batched interface, which never waits or allocates.

Decoding is given all that is known of the stream, since nvCOMP then picks more specialised kernels.
"""

import struct
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from compressors.arrays import INTEGERS, Array, Device, is_narrow
from compressors.batch import ArrayList, Batch, Counts
from compressors.codec import Kind
from compressors.cuda.availability import device_attribute
from compressors.external.nvcomp.chunks import ALIGNMENT, Chunks
from compressors.external.nvcomp.library import NvcompCodec, TypedOptions
from compressors.options import ByteCount, CodecOptions
from compressors.plan import Job, Plan

# Values of nvcompDecompressBackend_t. Its default, 0, goes only to algorithms that have just one backend.
_ONLY_BACKEND = struct.pack("<i", 0)
_BACKENDS = {"hardware": struct.pack("<i", 1), "cuda": struct.pack("<i", 2)}
_ENGINE_LIMIT_ATTRIBUTE = 137  # CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_MAXIMUM_LENGTH


class ChunkOptions(CodecOptions):
    chunk_size: Annotated[ByteCount, pydantic.Field(ge=256, le=2**24, multiple_of=ALIGNMENT)] = (
        pydantic.ByteSize(2**16)
    )


class BackendOptions(ChunkOptions):
    backend: Literal["cuda", "hardware"] = "cuda"
    """What decompresses. Left to itself, nvCOMP would choose for each call and not say which."""


class BatchedCodec(NvcompCodec):
    Options: ClassVar[type[CodecOptions]] = ChunkOptions
    stored_options: ClassVar[tuple[str, ...]] = ("chunk_size",)
    kind = Kind.LOSSLESS
    symbol: ClassVar[str]
    """The algorithm as it is spelt in the names of its C functions."""

    @property
    def label(self) -> str:
        return f"nvCOMP {self.symbol}"

    @property
    def backend_field(self) -> bytes:
        return _BACKENDS[self.options.backend] if isinstance(self.options, BackendOptions) else _ONLY_BACKEND

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        """The leading fields of the C options for compressing, and of those for decompressing."""
        return b"", self.backend_field

    def unavailable(self, device: Device) -> str | None:
        problem = super().unavailable(device)
        if problem or self.backend_field != _BACKENDS["hardware"]:
            return problem
        # nvCOMP does not check the limit for this backend, and would fail later on the GPU.
        if not (limit := device_attribute(_ENGINE_LIMIT_ATTRIBUTE)):
            return "this GPU has no decompression engine; use the backend cuda"
        if self.options.chunk_size >= limit:
            return f"the decompression engine takes chunks under {limit} bytes; use a smaller chunk_size"
        return None

    def make_plan(self, job: Job) -> Plan:
        return _BatchedPlan(job, self._chunks(job, 1))

    def make_batch(self, plan: Plan, count: int) -> Batch:
        if type(plan) is not _BatchedPlan:
            return Batch(plan, count)
        return _ChunkBatch(plan, count, self._chunks(plan.job, count))

    def _chunks(self, job: Job, count: int) -> Chunks:
        fields = self.option_fields(self.element_type(job.dtype, job.nbytes))
        return Chunks(self.symbol, count, job.nbytes, int(self.options.chunk_size), *fields)


class _BatchedPlan(Plan):
    def __init__(self, job: Job, chunks: Chunks) -> None:
        super().__init__(job, chunks.max_payload_bytes)
        self.min_payload_bytes, self._chunks = chunks.table_bytes, chunks

    def encode(self, data: Array, buffer: Array) -> None:
        self._chunks.encode(data, buffer)

    def payload_size(self) -> int:
        return int(self._chunks.payload_sizes()[0])

    def decode(self, payload: Array, out: Array) -> None:
        self._chunks.decode(payload, out)

    def wait(self) -> None:
        self._chunks.wait()

    def forget(self) -> None:
        self._chunks.forget()


class _ChunkBatch(Batch):
    def __init__(self, plan: Plan, count: int, chunks: Chunks) -> None:
        super().__init__(plan, count)
        self._chunks = chunks

    def encode(self, arrays: ArrayList, buffer: Array) -> None:
        self._chunks.encode(arrays, buffer)

    def payload_sizes(self) -> Counts:
        return self._chunks.payload_sizes()

    def decode(self, payloads: ArrayList, outs: ArrayList) -> None:
        self._chunks.decode(payloads, outs)

    def wait(self) -> None:
        self._chunks.wait()

    def forget(self) -> None:
        self._chunks.forget()


_TYPE_CODES = {name: code for code, name in enumerate(INTEGERS)} | {
    "float8_e4m3fn": 9,
    "float16": 10,
    "float32": 11,
}


class Lz4Options(TypedOptions, BackendOptions):
    known_types = INTEGERS[:6]
    bitshuffle: Literal["none", "msb-first", "lsb-first"] = "none"


class Lz4(BatchedCodec):
    symbol = "LZ4"
    Options = Lz4Options
    stored_options = ("chunk_size", "data_type", "bitshuffle")
    best_types: ClassVar[dict[str, str]] = {"bfloat16": "uint32", "float8": "uint32", "complex128": "uint16"}

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        return f"uint{8 * min(dtype.itemsize, 4)}"

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        shuffle = ("none", "msb-first", "lsb-first").index(self.options.bitshuffle)
        common = struct.pack("<ii", _TYPE_CODES[element.name], shuffle)
        return common, self.backend_field + struct.pack("<i", 0) + common


class Snappy(BatchedCodec):
    symbol = "Snappy"
    Options = BackendOptions


class Zstd(BatchedCodec):
    symbol = "Zstd"


class GdeflateOptions(ChunkOptions):
    level: Annotated[int, pydantic.Field(ge=0, le=5)] = 1
    """nvCOMP's `algorithm`: 0 codes entropy only, and higher levels are slower and denser."""


class DeflateOptions(GdeflateOptions, BackendOptions):
    pass


class Deflate(BatchedCodec):
    symbol = "Deflate"
    Options: ClassVar[type[CodecOptions]] = DeflateOptions

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        return struct.pack("<i", self.options.level), self.backend_field


class Gdeflate(Deflate):
    symbol = "Gdeflate"
    Options = GdeflateOptions
    label = "nvCOMP GDeflate"


class Gzip(Deflate):
    symbol = "Gzip"


class AnsOptions(TypedOptions, ChunkOptions):
    known_types = ("uint8", "int8", "float8_e4m3fn", "float16", "float32")
    max_sub_chunk_count: Literal[4, 8, 16, 32, 64] = 8
    states_per_lane: Literal[1, 2] = 2
    histogram_reduction_log2: Annotated[int, pydantic.Field(ge=0, le=8)] = 0
    skip_validate: bool = False


class Ans(BatchedCodec):
    symbol = "ANS"
    Options = AnsOptions
    stored_options = ("chunk_size", "data_type", "max_sub_chunk_count", "states_per_lane")
    best_types: ClassVar[dict[str, str]] = {
        "bfloat16": "float16",
        "float8_e4m3": "float8_e4m3fn",
        "complex": "float32",
    }

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        return str(dtype.name) if dtype.name in AnsOptions.known_types else "uint8"

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        options, rans = self.options, struct.pack("<i", 0)
        common = struct.pack(
            "<iBB", _TYPE_CODES[element.name], options.max_sub_chunk_count, options.states_per_lane
        )
        return (
            rans + common + bytes([options.histogram_reduction_log2]),
            self.backend_field + common + bytes([options.skip_validate]),
        )


_ENCODINGS = ("delta", "rle", "for")


class CascadedOptions(TypedOptions, ChunkOptions):
    known_types = INTEGERS
    mode: Literal["asymmetric", "symmetric"] = "asymmetric"
    level: Annotated[int, pydantic.Field(ge=0, le=7)] = 3
    encodings: tuple[Literal["delta", "rle", "for"], ...] = ("delta", "rle", "for")

    @pydantic.model_validator(mode="after")
    def _suits_the_mode(self) -> Self:
        if self.mode == "asymmetric" and "for" not in self.encodings:
            raise ValueError("asymmetric mode needs 'for' among its encodings")
        if self.mode == "symmetric" and self.data_type and np.dtype(self.data_type).itemsize < 4:
            raise ValueError("symmetric mode needs a data_type of 32 or 64 bits")
        return self


class Cascaded(BatchedCodec):
    symbol = "Cascaded"
    Options = CascadedOptions
    stored_options = ("chunk_size", "data_type", "mode")
    best_types: ClassVar[dict[str, str]] = {"bfloat16": "uint64", "float8": "uint64", "complex": "int64"}

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        smallest = 4 if self.options.mode == "symmetric" else 1
        return (
            f"{'uint' if dtype.kind == 'u' or is_narrow(dtype) else 'int'}{8 * max(dtype.itemsize, smallest)}"
        )

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        mode, bitpack, no_coarse_encoding = 1 if self.options.mode == "asymmetric" else 2, 1, 0
        common = struct.pack("<iiQQ", _TYPE_CODES[element.name], mode, bitpack, no_coarse_encoding)
        encodings = sum(1 << _ENCODINGS.index(name) for name in set(self.options.encodings))
        encoding = common + struct.pack("<QB", encodings, self.options.level)
        return encoding, self.backend_field + bytes(4) + common
