"""nvCOMP's chunked lossless algorithms, through its batched interface, which never waits or allocates.

Decoding is given all that is known of the stream, since nvCOMP then picks more specialised kernels.
"""

import ctypes
import struct
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from compressors.arrays import INTEGERS, Array, Device, array_module, divide_up, is_narrow, pointer, round_up
from compressors.codec import Kind
from compressors.cuda.availability import device_attribute
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import Source
from compressors.errors import StreamError
from compressors.external.nvcomp.library import NvcompCodec, TypedOptions, call
from compressors.options import ByteCount, CodecOptions
from compressors.plan import Job, Plan

CHUNK_KERNELS = Source(Path(__file__).with_name("chunks.cu"))
_ALIGNMENT = 16  # enough for every algorithm
_TABLE_THREADS, _THREADS, _GATHER_BYTES_PER_BLOCK = 1024, 256, 2**14
_Size = ctypes.c_size_t
# Values of nvcompDecompressBackend_t. Its default, 0, goes only to algorithms that have just one backend.
_ONLY_BACKEND = struct.pack("<i", 0)
_BACKENDS = {"hardware": struct.pack("<i", 1), "cuda": struct.pack("<i", 2)}
_ENGINE_LIMIT_ATTRIBUTE = 137  # CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_MAXIMUM_LENGTH


class ChunkOptions(CodecOptions):
    chunk_size: Annotated[ByteCount, pydantic.Field(ge=256, le=2**24, multiple_of=_ALIGNMENT)] = (
        pydantic.ByteSize(2**16)
    )


class BackendOptions(ChunkOptions):
    backend: Literal["cuda", "hardware"] = "cuda"
    """What decompresses. Left to itself, nvCOMP would choose for each call and not say which."""


class _OptionBlock(ctypes.Structure):
    """Every algorithm's options are a 64-byte structure, passed by value, with its unused end zero."""

    _fields_ = (("words", ctypes.c_uint64 * 8),)

    @classmethod
    def starting_with(cls, fields: bytes) -> "_OptionBlock":
        return cls.from_buffer_copy(fields.ljust(ctypes.sizeof(cls), b"\0"))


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
        fields = self.option_fields(self.element_type(job.dtype, job.nbytes))
        return _BatchedPlan(
            job, self.symbol, int(self.options.chunk_size), *map(_OptionBlock.starting_with, fields)
        )


class _BatchedPlan(Plan):
    def __init__(
        self, job: Job, symbol: str, chunk_bytes: int, encoding: _OptionBlock, decoding: _OptionBlock
    ) -> None:
        cupy = array_module("gpu")
        self._prefix, self._encoding, self._decoding = f"nvcompBatched{symbol}", encoding, decoding
        self._chunk_bytes = min(chunk_bytes, job.nbytes)
        self._chunks = chunks = divide_up(job.nbytes, chunk_bytes)
        longest_chunk = self._ask("CompressGetMaxOutputChunkSize", (_Size(self._chunk_bytes), encoding))
        slot_bytes = round_up(longest_chunk, _ALIGNMENT)
        self.min_payload_bytes = round_up(4 * chunks, _ALIGNMENT)  # the table of sizes
        super().__init__(job, self.min_payload_bytes + chunks * slot_bytes)

        batch, total = (_Size(chunks), _Size(self._chunk_bytes)), (_Size(job.nbytes), self._stream_handle())
        scratch_bytes = max(
            self._ask("CompressGetTempSize", (*batch, encoding), total),
            self._ask("DecompressGetTempSize", (*batch, decoding), total),
        )
        self._scratch = cupy.empty(scratch_bytes, np.uint8)
        self._slots = cupy.zeros(chunks * slot_bytes, np.uint8)  # ANS and GDeflate leave gaps in a chunk
        starts = np.arange(chunks, dtype=np.uint64)
        self._slot_addresses = cupy.asarray(self._slots.data.ptr + starts * slot_bytes)
        self._raw_sizes = cupy.asarray(np.minimum(job.nbytes - starts * chunk_bytes, chunk_bytes))
        self._raw_addresses, self._packed_places, self._packed_sizes = cupy.zeros((3, chunks), np.uint64)
        self._decoded_sizes = self._raw_sizes.copy()
        self._statuses, self._outcome = cupy.zeros(chunks, np.int32), cupy.zeros(2, np.uint64)
        self._kernels = {
            name: load_kernel(CHUNK_KERNELS, name)
            for name in ("address_chunks", "write_table", "gather_chunks", "read_table")
        }
        self.stream.synchronize()  # the caller may go on to use another stream

    def encode(self, data: Array, buffer: Array) -> None:
        self._address(data)
        call(
            f"{self._prefix}CompressAsync",
            *map(pointer, (self._raw_addresses, self._raw_sizes)),
            *map(_Size, (self._chunk_bytes, self._chunks)),
            pointer(self._scratch),
            _Size(self._scratch.size),
            *map(pointer, (self._slot_addresses, self._packed_sizes)),
            self._encoding,
            pointer(self._statuses),
            self._stream_handle(),
        )
        sizes, starts = self._packed_sizes, self._packed_places
        self._kernels["write_table"].launch(
            1, _TABLE_THREADS, sizes, self._statuses, np.uint32(self._chunks), buffer, starts, self._outcome
        )
        blocks = divide_up(self._chunk_bytes, _GATHER_BYTES_PER_BLOCK)
        self._kernels["gather_chunks"].launch(
            self._chunks * blocks, _THREADS, self._slot_addresses, sizes, starts, np.uint32(blocks), buffer
        )

    def payload_size(self) -> int:
        size, status = self._outcome.get()
        if status:
            raise RuntimeError(f"nvCOMP failed to compress a chunk, with status {status}")
        return int(size)

    def decode(self, payload: Array, out: Array) -> None:
        self._address(out)
        units, chunks = np.uint64(payload.size // _ALIGNMENT), np.uint32(self._chunks)
        self._kernels["read_table"].launch(
            1, _TABLE_THREADS, payload, units, chunks, self._packed_places, self._packed_sizes
        )
        call(
            f"{self._prefix}DecompressAsync",
            *map(pointer, (self._packed_places, self._packed_sizes, self._raw_sizes, self._decoded_sizes)),
            _Size(self._chunks),
            pointer(self._scratch),
            _Size(self._scratch.size),
            pointer(self._raw_addresses),
            self._decoding,
            pointer(self._statuses),
            self._stream_handle(),
        )

    def wait(self) -> None:
        status = self._statuses.get().max()
        if status or not np.array_equal(self._decoded_sizes.get(), self._raw_sizes.get()):
            raise StreamError(f"nvCOMP could not decode a chunk (status {status}): the stream is damaged")

    def forget(self) -> None:
        self._slots.fill(0)

    def _address(self, array: Array) -> None:
        arguments = array, np.uint64(self._chunk_bytes), np.uint32(self._chunks), self._raw_addresses
        self._kernels["address_chunks"].launch(divide_up(self._chunks, _THREADS), _THREADS, *arguments)

    def _stream_handle(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.stream.ptr)

    def _ask(self, function: str, before: tuple[Any, ...], after: tuple[Any, ...] = ()) -> int:
        answer = _Size()
        call(self._prefix + function, *before, ctypes.byref(answer), *after)
        return answer.value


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
