"""Whole streams through the C interface, as a C program would decode them."""

import ctypes
from pathlib import Path

import numpy as np

import compressors
from compressors.native import library

TESTS = Path(__file__).parents[2]
MOST_BYTES = 2**24


class Info(ctypes.Structure):
    _fields_ = (
        ("value_bytes", ctypes.c_uint32),
        ("rank", ctypes.c_uint32),
        ("shape", ctypes.c_uint64 * 64),
        ("is_fortran_order", ctypes.c_uint32),
        ("bytes", ctypes.c_uint64),
    )


def frozen_streams():
    return sorted(TESTS.rglob("*.gprs"))


def call(name, *arguments):
    function = library._library()[f"gpress_stream_{name}"]
    function.restype = library._Outcome
    library._checked(function(*arguments))


def decode(stream):
    own, info = np.frombuffer(stream, np.uint8).copy(), Info()  # so that the sanitizer sees its end
    call("describe", own.ctypes, size := ctypes.c_uint64(own.size), ctypes.byref(info))
    if max(info.bytes, *info.shape) > MOST_BYTES or not np.all(info.shape[: info.rank]):
        raise compressors.CodecError("the array is too large for a test, or empty")
    out = np.empty(info.shape[: info.rank], f"f{info.value_bytes}")
    call("decode", own.ctypes, size, 2, out.ctypes, ctypes.c_uint64(out.nbytes))
    return out.T if info.is_fortran_order else out
