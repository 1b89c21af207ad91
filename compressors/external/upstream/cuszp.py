"""cuSZp 3, through `cuSZp_compress` and `cuSZp_decompress`."""

import ctypes
import math
from typing import Any, Literal

import numpy as np

from compressors.arrays import FLOATS, Array, divide_up, move, pointer, round_up
from compressors.codec import Job, Kind, Plan
from compressors.external.upstream.library import DefaultStreamPlan, LibraryCodec, LibraryOptions, bound_as

_MODES = ("fixed", "plain", "outlier")
_WARP_VALUES_1D = 32768


class _Uint3(ctypes.Structure):
    _fields_ = tuple((axis, ctypes.c_uint) for axis in "xyz")


class CuszpOptions(LibraryOptions):
    mode: Literal["fixed", "plain", "outlier"] = "outlier"
    layout: Literal["1d", "2d", "3d"] = "1d"
    workarounds: bool = True


class UpstreamCuszp(LibraryCodec):
    Options = CuszpOptions
    stored_options = ("mode", "layout")
    kind = Kind.ERROR_BOUNDED
    file_name, variable, release = "libcuSZp.so", "GPRESS_CUSZP", "cuSZp 3"
    # cuSZp 2 has a cuSZp_compress too, with other arguments.
    telling_symbol = "_Z27cuSZp_compress_3D_plain_f32PfPhmPm5uint3fP11CUstream_st"
    most_values = 2**31 - _WARP_VALUES_1D - 1

    @property
    def label(self) -> str:
        return f"cuSZp {self.options.layout.upper()} {self.options.mode}"

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if 1 < (axes := int(self.options.layout[0])) > len(shape):
            return f"layout {self.options.layout} takes {axes} or more dimensions, not {len(shape)}"
        return super().unsupported(shape, dtype)

    def make_plan(self, job: Job) -> Plan:
        # The bound is a C float, even for float64.
        return _CuszpPlan(job, self.load(), self.options, bound_as(np.float32, job, self.label))


class _CuszpPlan(DefaultStreamPlan):
    leaves_gaps = True

    def __init__(self, job: Job, library: ctypes.CDLL, options: CuszpOptions, bound: float) -> None:
        axes = int(options.layout[0])
        x, y, z = *[*reversed(job.shape), 1, 1][:2], math.prod(job.shape[:-2])
        if axes == 1:
            self._blocks, self._plane_bytes = divide_up(job.size, 32), 4
            header_bytes = self._reported_header = round_up(job.size, _WARP_VALUES_1D) // 32
        else:
            block = (8, 8, 1) if axes == 2 else (4, 4, 4)
            self._blocks, self._plane_bytes = math.prod(map(divide_up, (x, y, z), block)), 8
            header_bytes, self._reported_header = round_up(self._blocks, 4), self._blocks
        super().__init__(job, header_bytes + self._blocks * (33 * self._plane_bytes + 4))
        self.min_payload_bytes = header_bytes if options.workarounds else self._reported_header
        self._library, self._options = library, options
        self._size, self._headers = ctypes.c_size_t(), None
        kinds = FLOATS.index(job.dtype.name), _MODES.index(options.mode)
        self._settings = ctypes.c_float(bound), axes, _Uint3(x, y, z), *kinds, ctypes.c_void_p()

    def encode(self, data: Array, buffer: Array) -> None:
        count, size = ctypes.c_size_t(self.job.size), ctypes.byref(self._size)
        self._library.cuSZp_compress(pointer(data), pointer(buffer), count, size, *self._settings)
        self._headers = buffer[: self._blocks]

    def payload_size(self) -> int:
        if not self._options.workarounds:
            return self._size.value
        # It leaves out the padding after the headers, and all the rest if one warp did the work.
        return self.min_payload_bytes + (self._size.value - self._reported_header or self._bytes_of_blocks())

    def decode(self, payload: Array, out: Array) -> None:
        if self._options.workarounds:
            self.clear(out)  # it skips the blocks that are all zero
        sizes = ctypes.c_size_t(self.job.size), ctypes.c_size_t(payload.size)
        self._library.cuSZp_decompress(pointer(out), pointer(payload), *sizes, *self._settings)

    def _bytes_of_blocks(self) -> int:
        """A header counts its block's planes, less that of signs. Bit 7 marks 1 to 4 bytes of outlier."""
        headers = move(self._headers, "cpu").astype(np.int64)
        plain = np.where(headers, (headers + 1) * self._plane_bytes, 0)
        with_outlier = (headers >> 5 & 3) + 1 + ((headers & 31) + 1) * self._plane_bytes
        return int(np.where(headers & 128, with_outlier, plain).sum())
