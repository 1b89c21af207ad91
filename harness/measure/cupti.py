"""Traces the GPU's kernels, copies and fills with CUPTI's activity API, and gives them short names.

CUPTI listens in the driver, so it sees every library in this process, whichever CUDA runtime that has.
NVIDIA's own binding, cupti-python, would pin cuda-bindings or CUPTI to one release.
"""

import contextlib
import ctypes
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

from compressors.arrays import array_module
from compressors.cuda.availability import cupy_cuda_version, install_hint
from harness.errors import SkipError

_COPY, _FILL, _KERNEL = 1, 2, 10  # of CUpti_ActivityKind. This kind of kernel record leaves them concurrent
_COPY_NAMES = {1: "memcpy to device", 2: "memcpy to host"}  # by CUpti_ActivityMemcpyKind
_FORCED_FLUSH = 1
_BUFFER_BYTES = 2**22
_LONGEST_NAME = 48

_Request = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
_Complete = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class _Record(ctypes.Structure):
    """What CUpti_ActivityKernel9 to 13, Memcpy5 to 7, and Memset4 and 5 agree on: CUDA 12.3 to 13.5."""

    _fields_ = (
        ("kind", c_uint32),
        ("copy_kind", c_uint8),
        ("_before_start", c_uint8 * 11),
        ("start", c_uint64),
        ("end", c_uint64),
        ("_before_name", c_uint8 * 72),
        ("kernel_name", c_char_p),  # beyond the end of the other records
    )


class Activity(NamedTuple):
    start_ns: int
    end_ns: int
    symbol: str


class _Cupti:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._buffers: dict[int, Any] = {}
        self._activities: list[Activity] = []
        self.callbacks = _Request(self._lend_buffer), _Complete(self._read_buffer)

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            text = c_char_p()
            self._library.cuptiGetResultString(status, byref(text))
            raise SkipError(f"{function} failed with {(text.value or b'?').decode()}")

    def take(self) -> list[Activity]:
        """What the GPU has done since this was last called, in order. It waits for all streams."""
        array_module("gpu").cuda.Device().synchronize()
        self.call("cuptiActivityFlushAll", _FORCED_FLUSH)
        self.call("cuptiActivityGetNumDroppedRecords", None, 0, byref(dropped := c_size_t()))
        taken, self._activities = sorted(self._activities), []
        if dropped.value or not all(each.start_ns for each in taken):
            raise SkipError("CUPTI lost some launches, or their times, for lack of memory")
        return taken

    def _lend_buffer(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = (c_uint64 * (_BUFFER_BYTES // 8))()
        self._buffers[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0

    def _read_buffer(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        buffer, cursor = self._buffers.pop(address), POINTER(_Record)()
        while not self._library.cuptiActivityGetNextRecord(buffer, c_size_t(used), byref(cursor)):
            record = cursor.contents
            if record.kind == _KERNEL:
                symbol = (record.kernel_name or b"unnamed").decode(errors="replace")
            elif record.kind == _COPY:
                symbol = _COPY_NAMES.get(record.copy_kind, "memcpy on device")
            elif record.kind == _FILL:
                symbol = "memset"
            else:
                continue
            self._activities.append(Activity(record.start, record.end, symbol))


@cache
def _cupti() -> _Cupti:
    """One for the life of the process, since the library keeps the addresses of its callbacks."""
    from cuda import pathfinder

    try:
        return _Cupti(ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cupti").abs_path))
    except pathfinder.DynamicLibNotFoundError:
        hint = install_hint(f"cuda{cupy_cuda_version()}-base")
        raise SkipError(f"CUPTI is not installed; {hint}") from None


@contextlib.contextmanager
def tracing() -> Iterator[Callable[[], list[Activity]]]:
    """Gives a function that takes the activities so far. Raises SkipError if CUPTI is missing or refuses."""
    cupti = _cupti()
    cupti.call("cuptiActivityRegisterCallbacks", *cupti.callbacks)
    try:
        for kind in (_KERNEL, _COPY, _FILL):
            cupti.call("cuptiActivityEnable", kind)
        yield cupti.take
    finally:
        # Disabling the kinds would leave CUPTI attached, and later launches slower. Detaching is safe only
        # once the GPU is idle and the buffers are flushed.
        with contextlib.suppress(SkipError):
            cupti.take()
        cupti.call("cuptiFinalize")


def short_names(symbols: Iterable[str]) -> dict[str, str]:
    """Without namespaces and parameters. Template arguments, or else numbers, tell namesakes apart."""
    namesakes: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for symbol in symbols:
        name, arguments = _name_and_arguments(symbol)
        namesakes[name][symbol] = name + arguments
    names = {}
    for name, longer in namesakes.items():
        telling = len(set(longer.values())) == len(longer) and max(map(len, longer.values())) <= _LONGEST_NAME
        for number, symbol in enumerate(longer, 1):
            names[symbol] = name if len(longer) == 1 else longer[symbol] if telling else f"{name} #{number}"
    return names


def _name_and_arguments(symbol: str) -> tuple[str, str]:
    if not symbol.startswith("_Z"):
        return symbol, ""
    text = outline = _demangled(symbol)
    # Brackets are blanked from the inside out, which keeps every position.
    while bracket := re.search(r"<[^<>()]*>|\([^<>()]*\)", outline):
        blank = "\1" if bracket[0][0] == "<" else "\2"
        outline = outline.replace(bracket[0], blank * len(bracket[0]))
    found = re.search(r"(\w+)(\x01*)\x02+$", outline) or re.search(r"(\w+)()[<(\x01]", outline)
    return (found[1], text[found.start(2) : found.end(2)]) if found else (text, "")


def _demangled(symbol: str) -> str:
    runtime = ctypes.CDLL("libstdc++.so.6")
    runtime.__cxa_demangle.restype = c_void_p
    text = c_char_p(runtime.__cxa_demangle(symbol.encode(), None, None, None))
    name = text.value.decode() if text.value else symbol
    runtime.free(text)
    return name
