"""The peers that are shared libraries, called through ctypes."""

import ctypes
import math
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from compressors.arrays import (
    FLOATS,
    Array,
    Device,
    array_module,
    divide_up,
    move,
    pointer,
    round_down,
    round_up,
    without_unit_axes,
    xyz,
)
from compressors.codec import Kind, source_hash
from compressors.errors import BoundError, CodecError
from compressors.external.builds import UsersBuild, build_hash
from compressors.external.cpu import (
    DEFAULT_RATE,
    Rate,
    block_bits,
    block_count,
    block_size,
    rate_problem,
)
from compressors.options import CodecOptions
from compressors.plan import Job, Plan


class LibraryOptions(CodecOptions):
    path: str | None = None


class LibraryCodec(UsersBuild):
    Options: ClassVar[type[CodecOptions]] = LibraryOptions
    dtypes: ClassVar[tuple[str, ...]] = FLOATS

    required_symbol: ClassVar[str]
    """Only a release with the interface that we call has it. Calling another would corrupt memory."""
    release: ClassVar[str]
    max_values: ClassVar[float] = math.inf

    @property
    def version(self) -> str:
        return f"{build_hash([self.path])}+{source_hash(Path(__file__).parent)}"

    def load(self) -> ctypes.CDLL:
        try:
            library = ctypes.CDLL(str(self.path))
        except OSError as error:
            raise CodecError(
                f"{self.path} cannot be loaded ({error}); it must be a shared library, "
                "and those that it needs must be on LD_LIBRARY_PATH"
            ) from None
        if not hasattr(library, self.required_symbol):
            raise CodecError(f"{self.path} is not {self.release}; give the path of its {self.file_name}")
        return library

    def unavailable(self, device: Device) -> str | None:
        try:
            self.load()
        except CodecError as error:
            return str(error)
        return super().unavailable(device)

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if math.prod(shape) > self.max_values:
            return f"its indices reach {self.max_values} values, not {math.prod(shape)}"
        return super().unsupported(shape, dtype)


class DefaultStreamPlan(Plan):
    """For a library that does some of its work on CUDA's default stream, whatever it is told."""

    @property
    def stream(self) -> Any:
        return array_module("gpu").cuda.Stream.null

    def clear(self, array: Array) -> None:
        array.data.memset_async(0, array.nbytes, self.stream)


def bound_as(dtype: Any, job: Job, label: str) -> float:
    """Rounded down, so that we never cause an excess over the bound."""
    assert job.abs_bound is not None
    limits = np.finfo(dtype)
    if job.abs_bound < float(limits.smallest_normal):
        raise BoundError(
            f"{label}: it needs a bound of at least {limits.smallest_normal:.3g}, not {job.abs_bound:g}"
        )
    largest = float(limits.max) / 4  # their step is twice the bound
    return float(round_down(min(job.abs_bound, largest), limits.dtype.type))


_CUSZP_MODES = ("fixed", "plain", "outlier")
_WARP_VALUES_1D = 32768


class _Uint3(ctypes.Structure):
    _fields_ = tuple((axis, ctypes.c_uint) for axis in "xyz")


class CuszpOptions(LibraryOptions):
    mode: Literal["fixed", "plain", "outlier"] = "outlier"
    layout: Literal["1d", "2d", "3d"] = "1d"
    workarounds: bool = True


class UpstreamCuszp(LibraryCodec):
    """cuSZp 3, through `cuSZp_compress` and `cuSZp_decompress`."""

    Options = CuszpOptions
    stored_options = ("mode", "layout")
    kind = Kind.ERROR_BOUNDED
    file_name, variable, release = "libcuSZp.so", "GPRESS_CUSZP", "cuSZp 3"
    # cuSZp 2 has a cuSZp_compress too, with other arguments.
    required_symbol = "_Z27cuSZp_compress_3D_plain_f32PfPhmPm5uint3fP11CUstream_st"
    max_values = 2**31 - _WARP_VALUES_1D - 1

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
        x, y, z = xyz(job.shape)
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
        kinds = FLOATS.index(job.dtype.name), _CUSZP_MODES.index(options.mode)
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


class _FszResult(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("size", "tiles", "header_bytes"))


class UpstreamFsz(LibraryCodec):
    """FSZ, through its C interface and a reusable workspace."""

    kind = Kind.ERROR_BOUNDED
    file_name, variable, release = "libfsz.so", "GPRESS_FSZ", "FSZ 1"
    required_symbol = "fsz_compress_f64"
    label = "FSZ"

    def make_plan(self, job: Job) -> Plan:
        return _FszPlan(job, self.load(), bound_as(job.dtype, job, self.label))


class _FszPlan(Plan):
    leaves_gaps = True

    def __init__(self, job: Job, library: ctypes.CDLL, bound: float) -> None:
        library.fsz_max_compressed_bytes.restype = ctypes.c_size_t
        library.fsz_make_result.restype = _FszResult
        library.fsz_status_string.restype = ctypes.c_char_p
        self._library, self._count = library, ctypes.c_size_t(job.size)
        super().__init__(job, library.fsz_max_compressed_bytes(self._count))
        self._result = library.fsz_make_result(self._count, ctypes.c_size_t())
        self.min_payload_bytes = self._result.header_bytes
        single = job.dtype == np.float32
        self._suffix = "" if single else "_f64"
        self._bound = ctypes.c_float(bound) if single else ctypes.c_double(bound)
        self._workspace = ctypes.c_void_p()
        self._call("fsz_workspace_create", ctypes.byref(self._workspace), self._count)

    def encode(self, data: Array, buffer: Array) -> None:
        work = pointer(data), pointer(buffer), self._count, self._bound
        where = self._workspace, ctypes.c_void_p(self.stream.ptr)
        self._call(f"fsz_compress{self._suffix}", *work, *where, ctypes.byref(self._result))

    def payload_size(self) -> int:
        return int(self._result.size)  # compressing has waited for it

    def decode(self, payload: Array, out: Array) -> None:
        result = self._library.fsz_make_result(self._count, ctypes.c_size_t(payload.size))
        work = pointer(out), pointer(payload), self._count, self._bound, ctypes.byref(result)
        self._call(f"fsz_decompress{self._suffix}", *work, self._workspace, ctypes.c_void_p(self.stream.ptr))

    def close(self) -> None:
        workspace, self._workspace = self._workspace, ctypes.c_void_p()
        self._library.fsz_workspace_destroy(workspace)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise RuntimeError(f"{name} failed: {self._library.fsz_status_string(status).decode()}")


_CUDA_POLICY = 2
_ZFP_TYPES = {"float32": 3, "float64": 4}
_WORD_BYTES = 8


class CuzfpOptions(LibraryOptions):
    rate: Rate = DEFAULT_RATE


class UpstreamCuzfp(LibraryCodec):
    """zfp's C interface with its CUDA execution policy, at a fixed rate."""

    Options = CuzfpOptions
    stored_options = ("rate",)
    kind = Kind.FIXED_RATE
    dimensions = range(1, 4)
    file_name, variable, release = "libzfp.so", "GPRESS_CUZFP", "zfp 1"
    required_symbol = "zfp_field_blocks"
    max_values = 2**31 - 1
    label = "cuZFP"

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
        value_type = _ZFP_TYPES[job.dtype.name]
        self._zfp, self._codec = zfp, _new(zfp.zfp_stream_open, None)
        self._field = _new(getattr(zfp, f"zfp_field_{len(lengths)}d"), None, value_type, *lengths)
        zfp.zfp_stream_set_rate(self._codec, ctypes.c_double(rate), value_type, len(lengths), 0)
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
