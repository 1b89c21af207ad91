"""Calls nvCOMP's batched interface once for all the chunks of one array, or of many."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, address_of, array_module, divide_up, pointer, round_up
from compressors.batch import GATHER_KERNEL, ArrayList, Counts, queue_gather
from compressors.cuda.kernel import c_struct, compile_together, load_kernel
from compressors.cuda.nvrtc import Source
from compressors.errors import StreamError
from compressors.external.nvcomp.library import call

ALIGNMENT = 16  # enough for every algorithm

_KERNELS = Source(Path(__file__).with_name("chunks.cu"))
_TABLE_THREADS, _THREADS = 1024, 256
_Size = ctypes.c_size_t


class _OptionBlock(ctypes.Structure):
    """Every algorithm's options are a 64-byte structure, passed by value, with its unused end zero."""

    _fields_ = (("words", ctypes.c_uint64 * 8),)

    @classmethod
    def starting_with(cls, fields: bytes) -> "_OptionBlock":
        return cls.from_buffer_copy(fields.ljust(ctypes.sizeof(cls), b"\0"))


class Chunks:
    """For `count` arrays of `nbytes`, whose payloads lie `max_payload_bytes` apart. `encoding` and `decoding`
    are the leading fields of the algorithm's options."""

    def __init__(
        self, symbol: str, count: int, nbytes: int, chunk_bytes: int, encoding: bytes, decoding: bytes
    ) -> None:
        cupy = array_module("gpu")
        self._prefix, self._count = f"nvcompBatched{symbol}", count
        self._encoding, self._decoding = map(_OptionBlock.starting_with, (encoding, decoding))
        self._chunk_bytes, self._per_array = min(chunk_bytes, nbytes), divide_up(nbytes, chunk_bytes)
        self._total = total = count * self._per_array
        longest = self._ask("CompressGetMaxOutputChunkSize", (_Size(self._chunk_bytes), self._encoding))
        slot_bytes = round_up(longest, ALIGNMENT)
        self.table_bytes = round_up(4 * self._per_array, ALIGNMENT)
        self.max_payload_bytes = self.table_bytes + self._per_array * slot_bytes

        batch, rest = (_Size(total), _Size(self._chunk_bytes)), (_Size(count * nbytes), _stream_handle())
        scratch_bytes = max(
            self._ask("CompressGetTempSize", (*batch, self._encoding), rest),
            self._ask("DecompressGetTempSize", (*batch, self._decoding), rest),
        )
        self._scratch = cupy.empty(scratch_bytes, np.uint8)
        self._slots = cupy.zeros(total * slot_bytes, np.uint8)
        numbers = np.arange(total, dtype=np.uint64)
        self._slot_addresses = cupy.asarray(self._slots.data.ptr + numbers * slot_bytes)
        self._expected_sizes = np.minimum(nbytes - numbers % self._per_array * chunk_bytes, chunk_bytes)
        self._raw_sizes = cupy.asarray(self._expected_sizes)
        self._raw_addresses, self._packed_places, self._packed_sizes = cupy.zeros((3, total), np.uint64)
        self._decoded_sizes = self._raw_sizes.copy()
        self._statuses, self._outcomes = cupy.zeros(total, np.int32), cupy.zeros((count, 2), np.int64)
        compile_together([_KERNELS, GATHER_KERNEL])
        load_kernel(GATHER_KERNEL)
        self._kernels = {
            name: load_kernel(_KERNELS, name) for name in ("address_chunks", "write_table", "read_table")
        }
        cupy.cuda.get_current_stream().synchronize()  # the caller may go on to use another stream

    def encode(self, arrays: Array | ArrayList, buffer: Array) -> None:
        self._address(arrays)
        call(
            f"{self._prefix}CompressAsync",
            *map(pointer, (self._raw_addresses, self._raw_sizes)),
            *map(_Size, (self._chunk_bytes, self._total)),
            pointer(self._scratch),
            _Size(self._scratch.size),
            *map(pointer, (self._slot_addresses, self._packed_sizes)),
            self._encoding,
            pointer(self._statuses),
            _stream_handle(),
        )
        sizes, starts = self._packed_sizes, self._packed_places
        layout = np.uint32(self._per_array), buffer, np.uint64(self.max_payload_bytes // ALIGNMENT)
        self._kernels["write_table"].launch(
            self._count, _TABLE_THREADS, sizes, self._statuses, *layout, starts, self._outcomes
        )
        queue_gather(self._slot_addresses, sizes, starts, self._chunk_bytes, buffer)

    def payload_sizes(self) -> Counts:
        sizes, statuses = self._outcomes.get().T
        if status := statuses.max():
            raise RuntimeError(f"nvCOMP failed to compress a chunk, with status {status}")
        return np.array(sizes)

    def decode(self, payloads: Array | ArrayList, outs: Array | ArrayList) -> None:
        self._address(outs)
        places = self._packed_places, self._packed_sizes
        self._kernels["read_table"].launch(
            self._count, _TABLE_THREADS, _arrays_argument(payloads), np.uint32(self._per_array), *places
        )
        call(
            f"{self._prefix}DecompressAsync",
            *map(pointer, (*places, self._raw_sizes, self._decoded_sizes)),
            _Size(self._total),
            pointer(self._scratch),
            _Size(self._scratch.size),
            pointer(self._raw_addresses),
            self._decoding,
            pointer(self._statuses),
            _stream_handle(),
        )

    def wait(self) -> None:
        status = self._statuses.get().max()
        if status or not np.array_equal(self._decoded_sizes.get(), self._expected_sizes):
            raise StreamError(f"nvCOMP could not decode a chunk (status {status}): the stream is damaged")

    def forget(self) -> None:
        """ANS and GDeflate leave gaps in a chunk."""
        self._slots.fill(0)

    def _address(self, arrays: Array | ArrayList) -> None:
        layout = _arrays_argument(arrays), np.uint64(self._chunk_bytes), np.uint32(self._per_array)
        self._kernels["address_chunks"].launch(
            divide_up(self._total, _THREADS), _THREADS, *layout, self._raw_addresses
        )

    def _ask(self, function: str, before: tuple[Any, ...], after: tuple[Any, ...] = ()) -> int:
        answer = _Size()
        call(self._prefix + function, *before, ctypes.byref(answer), *after)
        return answer.value


def _arrays_argument(arrays: Array | ArrayList) -> NDArray[np.void]:
    """`Arrays` in chunks.cu."""
    if isinstance(arrays, ArrayList):
        return c_struct("QQQQ", 0, 0, len(arrays), address_of(arrays.table))
    return c_struct("QQQQ", address_of(arrays), arrays.nbytes, 1, 0)


def _stream_handle() -> ctypes.c_void_p:
    return ctypes.c_void_p(array_module("gpu").cuda.get_current_stream().ptr)
