"""nvCOMP's low-level batched interface, which takes any stream and never waits or allocates."""

import ctypes
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from compressors.arrays import Array, array_module, divide_up, pointer, round_up
from compressors.codec import Job, Kind, Plan
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import Source
from compressors.errors import StreamError
from compressors.external.nvcomp.library import NvcompCodec, call
from compressors.options import ByteCount, CodecOptions

CHUNK_KERNELS = Source(Path(__file__).with_name("chunks.cu"))
_ALIGNMENT = 16  # enough for every algorithm
_TABLE_THREADS, _THREADS, _GATHER_BYTES_PER_BLOCK = 1024, 256, 2**14
_Size = ctypes.c_size_t


class ChunkOptions(CodecOptions):
    chunk_size: Annotated[ByteCount, pydantic.Field(ge=256, le=2**24, multiple_of=_ALIGNMENT)] = (
        pydantic.ByteSize(2**16)
    )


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

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        """The leading fields of the C options for compressing, and of those for decompressing."""
        return b"", b""

    def make_plan(self, job: Job) -> Plan:
        fields = self.option_fields(self.element_type(job.dtype))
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

    def _address(self, array: Array) -> None:
        arguments = array, np.uint64(self._chunk_bytes), np.uint32(self._chunks), self._raw_addresses
        self._kernels["address_chunks"].launch(divide_up(self._chunks, _THREADS), _THREADS, *arguments)

    def _stream_handle(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.stream.ptr)

    def _ask(self, function: str, before: tuple[Any, ...], after: tuple[Any, ...] = ()) -> int:
        answer = _Size()
        call(self._prefix + function, *before, ctypes.byref(answer), *after)
        return answer.value
