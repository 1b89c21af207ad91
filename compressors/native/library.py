"""Calls the C++ form of the native codecs, through cpp/gpress_native.h. ctypes releases the GIL."""

import ctypes
import os
import warnings
from ctypes import POINTER, c_char_p, c_double, c_int32, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.bounds import Bound
from compressors.errors import CodecError, StreamError
from compressors.options import ThreadCount, usable_threads
from compressors.plan import Job, Threads

LIBRARY = Path(__file__).with_name("libgpress_native.so")
# After NumPy, in the order of the header's instruction sets.
IMPLEMENTATIONS = {"numpy": "NumPy", "portable": "C++", "avx2": "C++ with AVX2", "avx512": "C++ with AVX-512"}
_CHOICE = "GPRESS_CPU"

# The header's enumerations.
METHODS = "tiled", "fixed", "plain", "outlier", "spline", "lorenzo", "auto"
_BOUND_KINDS = None, "abs", "pw_rel"
_ERRORS = None, CodecError, StreamError, MemoryError


class _Job(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("method", "switches", "value_bytes", "rank")),
        ("shape", POINTER(c_uint64)),
        ("bound", c_double),
        *((name, c_uint32) for name in ("bound_kind", "threads", "instruction_set")),
    )


class _Outcome(ctypes.Structure):
    _fields_ = (
        ("status", c_int32),
        ("threads", c_uint32),
        ("message", c_char_p),
        ("payload_bytes", c_uint64),
        ("summary", c_uint64 * 3),
    )


class _Window(ctypes.Structure):
    _fields_ = ("start", c_uint64 * 3), ("length", c_uint64 * 3), ("tiles", c_void_p), ("count", c_uint64)


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    for function, arguments in (
        (library.gpress_native_encode, [c_void_p, c_void_p]),
        (library.gpress_native_decode, [c_void_p, c_uint64, POINTER(_Window), c_void_p]),
    ):
        function.argtypes, function.restype = [POINTER(_Job), *arguments], _Outcome
    return library


@cache
def implementations() -> tuple[str, ...]:
    """Those that can run here, the fastest last. Without a compiler, the package has no library."""
    try:
        instruction_set = LIBRARY.exists() and _library().gpress_native_instruction_set()
    except OSError as error:  # as on a node whose C++ runtime is older than the compiler's
        problem = f"the native codecs' C++ cannot be loaded ({error}), so their far slower NumPy code runs"
        warnings.warn(f"{problem}; install gpress again on this machine", stacklevel=1)
        instruction_set = 0
    return tuple(IMPLEMENTATIONS)[: 1 + instruction_set]


def implementation() -> str:
    """The fastest, unless the environment names another."""
    chosen = os.environ.get(_CHOICE) or implementations()[-1]
    if chosen not in implementations():
        raise CodecError(f"{_CHOICE} is {chosen!r}, but here it can be only {', '.join(implementations())}")
    return chosen


def bound_fields(bound: Bound | None) -> tuple[int, float]:
    return (_BOUND_KINDS.index(bound.mode), bound.value) if bound else (0, 0.0)


def switches(second_pass: bool, keep_sign: bool) -> int:
    return second_pass | keep_sign << 1


class Library:
    """The library's functions, for one job."""

    def __init__(self, job: Job, method: str, threads: ThreadCount, switches: int = 0) -> None:
        kind, bound = bound_fields(job.bound)
        self._job = _Job(
            method=METHODS.index(method),
            switches=switches,
            value_bytes=job.dtype.itemsize,
            rank=len(job.shape),
            shape=(c_uint64 * len(job.shape))(*job.shape),
            bound=bound,
            bound_kind=kind,
            threads=usable_threads(threads),
            instruction_set=implementations().index(implementation()),
        )
        self.encoded = self._decoded = _Outcome(threads=1)

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        self.encoded = _checked(_library().gpress_native_encode(self._job, _values(data), buffer.ctypes.data))

    def decode(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        self._decoded = self._decode(payload, None, out)

    def decode_window(
        self, payload: NDArray[np.uint8], box: tuple[range, ...], tiles: NDArray[np.int64], out: NDArray[Any]
    ) -> None:
        starts, lengths = tuple(each.start for each in box), tuple(map(len, box))
        self._decode(payload, _Window(starts, lengths, tiles.ctypes.data, tiles.size), out)

    def threads(self) -> Threads:
        return Threads(self.encoded.threads, self._decoded.threads)

    def _decode(self, payload: NDArray[np.uint8], window: _Window | None, out: NDArray[Any]) -> _Outcome:
        if not out.flags.writeable:
            raise CodecError("the array to decode into is read-only")
        start = payload.ctypes.data
        return _checked(_library().gpress_native_decode(self._job, start, payload.size, window, _values(out)))


def _values(array: NDArray[Any]) -> int:
    if not array.flags.aligned:
        raise CodecError(f"the plan needs an array aligned to {array.itemsize} bytes; pass a copy")
    return array.ctypes.data


def _checked(outcome: _Outcome) -> _Outcome:
    if error := _ERRORS[outcome.status]:
        raise error(("the stream is damaged: " if error is StreamError else "") + outcome.message.decode())
    return outcome
