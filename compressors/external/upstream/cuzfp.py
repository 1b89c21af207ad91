"""cuZFP: zfp's C interface with its CUDA execution policy, at a fixed rate."""

import ctypes
from typing import Any

import numpy as np

from compressors.arrays import Array, pointer, without_unit_axes
from compressors.codec import Job, Kind, Plan
from compressors.errors import CodecError
from compressors.external.upstream.library import DefaultStreamPlan, LibraryCodec, LibraryOptions
from compressors.external.zfp_blocks import (
    DEFAULT_RATE,
    Rate,
    block_bits,
    block_count,
    block_size,
    rate_problem,
)

_CUDA_POLICY = 2
_TYPES = {"float32": 3, "float64": 4}
_WORD_BYTES = 8


class CuzfpOptions(LibraryOptions):
    rate: Rate = DEFAULT_RATE


class UpstreamCuzfp(LibraryCodec):
    Options = CuzfpOptions
    stored_options = ("rate",)
    kind = Kind.FIXED_RATE
    dimensions = range(1, 4)
    file_name, variable, release = "libzfp.so", "GPRESS_CUZFP", "zfp 1"
    telling_symbol = "zfp_field_blocks"
    most_values = 2**31 - 1

    @property
    def label(self) -> str:
        return "cuZFP"

    def load(self) -> ctypes.CDLL:
        zfp = super().load()
        stream = _new(zfp.zfp_stream_open, None)
        has_cuda = zfp.zfp_stream_set_execution(stream, _CUDA_POLICY)
        zfp.zfp_stream_close(stream)
        if not has_cuda:
            raise CodecError(f"{self.path} was built without CUDA; build zfp with ZFP_WITH_CUDA")
        return zfp

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if block_count(shape) * block_size(shape) >= 2**32:
            return "padded to whole blocks, it has more values than 32-bit indices reach"
        return super().unsupported(shape, dtype) or rate_problem(shape, dtype, self.options.rate)

    def make_plan(self, job: Job) -> Plan:
        return _CuzfpPlan(job, self.load(), self.options.rate)


class _CuzfpPlan(DefaultStreamPlan):
    """The payload has no zfp header: the host would have to write it, into device memory."""

    def __init__(self, job: Job, zfp: ctypes.CDLL, rate: float) -> None:
        words = block_count(job.shape) * block_bits(job.shape, rate) // (8 * _WORD_BYTES)
        # The decoder loads the next word as soon as it has finished one, even the last.
        super().__init__(job, _WORD_BYTES * (words + 1))
        self.min_payload_bytes, self._whole_words = self.max_payload_bytes, words
        lengths = [ctypes.c_size_t(length) for length in reversed(without_unit_axes(job.shape))]
        self._zfp, self._codec = zfp, _new(zfp.zfp_stream_open, None)
        self._field = _new(getattr(zfp, f"zfp_field_{len(lengths)}d"), None, _TYPES[job.dtype.name], *lengths)
        zfp.zfp_stream_set_rate(self._codec, ctypes.c_double(rate), _TYPES[job.dtype.name], len(lengths), 0)
        zfp.zfp_stream_set_execution(self._codec, _CUDA_POLICY)

    def encode(self, data: Array, buffer: Array) -> None:
        # In 3D it neither clears nor counts a last, partial word, yet adds bits to it.
        self.clear(buffer[self.max_payload_bytes - _WORD_BYTES : self.max_payload_bytes])
        self._run("zfp_compress", data, buffer)

    def payload_size(self) -> int:
        self.wait()
        return self.max_payload_bytes

    def decode(self, payload: Array, out: Array) -> None:
        self._run("zfp_decompress", out, payload)

    def close(self) -> None:
        if self._codec:
            self._zfp.zfp_stream_close(self._codec)
            self._zfp.zfp_field_free(self._field)
            self._codec = ctypes.c_void_p()

    def _run(self, name: str, values: Array, payload: Array) -> None:
        zfp, function = self._zfp, getattr(self._zfp, name)
        bits = _new(zfp.stream_open, pointer(payload), ctypes.c_size_t(payload.size))
        zfp.zfp_stream_set_bit_stream(self._codec, bits)
        zfp.zfp_field_set_pointer(self._field, pointer(values))
        function.restype = ctypes.c_size_t
        size = function(self._codec, self._field)
        zfp.stream_close(bits)
        if not _WORD_BYTES * self._whole_words <= size <= self.max_payload_bytes:
            raise RuntimeError(f"{name} reports {size} bytes where the rate makes {self.max_payload_bytes}")


def _new(function: Any, *arguments: Any) -> ctypes.c_void_p:
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))
