"""Bitcomp through its native interface, which is much faster than nvCOMP's chunked one."""

import ctypes
import math
from typing import Any, ClassVar, Literal

import numpy as np

from compressors.arrays import FLOATS, Array, array_module, pointer
from compressors.codec import Kind
from compressors.external.nvcomp.library import NvcompCodec, TypedOptions, call, load_library
from compressors.options import CodecOptions
from compressors.plan import Job, Plan

_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float16", *FLOATS)
_MODES = ("lossless", "signed", "unsigned")
_ALGORITHMS = ("default", "sparse")


class _AlgorithmOptions(CodecOptions):
    algorithm: Literal["default", "sparse"] = "default"


class BitcompOptions(TypedOptions, _AlgorithmOptions):
    known_types = _TYPES


class LossyBitcompOptions(_AlgorithmOptions):
    integers: Literal["signed", "unsigned"] = "signed"


class Bitcomp(NvcompCodec):
    Options: ClassVar[type[CodecOptions]] = BitcompOptions
    stored_options: ClassVar[tuple[str, ...]] = ("algorithm", "data_type")
    kind: Kind = Kind.LOSSLESS
    label = "nvCOMP Bitcomp"
    best_types: ClassVar[dict[str, str]] = {"float8": "uint32"}

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        # It codes each element against the one before, so a complex64 is best taken whole.
        return str(dtype.name) if dtype.name in _TYPES else f"uint{8 * min(dtype.itemsize, 8)}"

    def make_plan(self, job: Job) -> Plan:
        return _BitcompPlan(job, self.element_type(job.dtype, job.nbytes), self.options.algorithm)


class LossyBitcomp(Bitcomp):
    Options = LossyBitcompOptions
    stored_options = ("algorithm", "integers")
    kind = Kind.ERROR_BOUNDED
    dtypes = ("float16", *FLOATS)
    label = "nvCOMP Bitcomp lossy"

    def make_plan(self, job: Job) -> Plan:
        assert job.abs_bound is not None
        delta = bitcomp_delta(job.abs_bound, job.dtype)
        mode = self.options.integers if delta else "lossless"
        plan = _BitcompPlan(job, job.dtype, self.options.algorithm, mode, delta)
        plan.effective_bound = delta / 2
        return plan


def bitcomp_delta(abs_bound: float, dtype: np.dtype[Any]) -> float:
    """Bitcomp's step, twice its real bound: a power of two, and normal in the data's type.

    Zero if there is no such step, which leaves only lossless coding.
    """
    limits, exponent = np.finfo(dtype), math.frexp(abs_bound)[1]
    if abs_bound == 0 or exponent < limits.minexp:
        return 0.0
    # With a step coarser than the largest values' own, Bitcomp would round them up to infinity.
    return math.ldexp(1.0, min(exponent, limits.maxexp - 1 - limits.nmant))


class _BitcompPlan(Plan):
    leaves_gaps = True

    def __init__(
        self, job: Job, element: np.dtype[Any], algorithm: str, mode: str = "lossless", delta: float = 0.0
    ) -> None:
        max_length = load_library().bitcompMaxBuflen  # type: ignore[union-attr]
        max_length.restype = ctypes.c_size_t
        super().__init__(job, max_length(ctypes.c_size_t(job.nbytes)))
        self._size = array_module("gpu").empty((), np.uint64)
        self._buffer = ctypes.c_void_p()
        self._function = (
            f"bitcompCompressLossy_fp{8 * element.itemsize}" if delta else "bitcompCompressLossless"
        )
        self._delta = [_by_value(delta, element)] if delta else []
        self._handle = ctypes.c_void_p()
        kinds = _TYPES.index(element.name), _MODES.index(mode), _ALGORITHMS.index(algorithm)
        call("bitcompCreatePlan", ctypes.byref(self._handle), ctypes.c_size_t(job.nbytes), *kinds)

    def encode(self, data: Array, buffer: Array) -> None:
        self._buffer = pointer(buffer)
        call("bitcompSetStream", self._handle, ctypes.c_void_p(self.stream.ptr))
        call(self._function, self._handle, pointer(data), self._buffer, *self._delta)

    def payload_size(self) -> int:
        call(
            "bitcompGetCompressedSizeAsync",
            self._buffer,
            pointer(self._size),
            ctypes.c_void_p(self.stream.ptr),
        )
        return int(self._size)

    def decode(self, payload: Array, out: Array) -> None:
        call("bitcompSetStream", self._handle, ctypes.c_void_p(self.stream.ptr))
        call("bitcompUncompress", self._handle, pointer(payload), pointer(out))

    def close(self) -> None:
        if self._handle:
            handle, self._handle = self._handle, ctypes.c_void_p()
            call("bitcompDestroyPlan", handle)


def _by_value(delta: float, dtype: np.dtype[Any]) -> Any:
    if dtype == np.float16:  # CUDA's half is a structure around 16 bits, passed like an integer
        return ctypes.c_uint16(int(np.float16(delta).view(np.uint16)))
    return ctypes.c_float(delta) if dtype == np.float32 else ctypes.c_double(delta)
