"""FSZ, through its C interface and a reusable workspace."""

import ctypes
from typing import Any

import numpy as np

from compressors.arrays import Array, pointer
from compressors.codec import Job, Kind, Plan
from compressors.external.upstream.library import LibraryCodec, bound_as


class _Result(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("size", "tiles", "header_bytes"))


class UpstreamFsz(LibraryCodec):
    kind = Kind.ERROR_BOUNDED
    file_name, variable, release = "libfsz.so", "GPRESS_FSZ", "FSZ 1"
    telling_symbol = "fsz_compress_f64"

    @property
    def label(self) -> str:
        return "FSZ"

    def make_plan(self, job: Job) -> Plan:
        return _FszPlan(job, self.load(), bound_as(job.dtype, job, self.label))


class _FszPlan(Plan):
    leaves_gaps = True

    def __init__(self, job: Job, library: ctypes.CDLL, bound: float) -> None:
        library.fsz_max_compressed_bytes.restype = ctypes.c_size_t
        library.fsz_make_result.restype = _Result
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
