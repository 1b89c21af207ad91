"""Loads libnvcomp, and declares what all its codecs have in common."""

import ctypes
import math
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from compressors.arrays import Array, Device
from compressors.codec import Codec, source_hash
from compressors.cuda.availability import install_hint


@cache
def load_library() -> ctypes.CDLL | None:
    try:
        from nvidia import libnvcomp
    except ImportError:
        return None
    library: ctypes.CDLL | None = libnvcomp.load_library()
    return library


def call(name: str, *arguments: Any) -> None:
    """Calls a function that returns a status, which is zero for success."""
    if status := getattr(load_library(), name)(*arguments):
        raise RuntimeError(f"nvCOMP's {name} failed with status {status}")


def pointer(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.data.ptr)


class NvcompCodec(Codec):
    devices: ClassVar[tuple[Device, ...]] = ("gpu",)

    @property
    def version(self) -> str:
        if load_library() is None:
            return "not installed"
        properties = (ctypes.c_uint32 * 2)()
        call("nvcompGetProperties", properties)
        major, rest = divmod(properties[0], 1000)
        return f"{major}.{rest // 100}.{rest % 100}+{source_hash(Path(__file__).parent)}"

    def unavailable(self, device: Device) -> str | None:
        if problem := super().unavailable(device):
            return problem
        return None if load_library() else f"nvCOMP 6 is not installed; {install_hint()}"

    def element_type(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """What nvCOMP is told that data of this dtype consists of."""
        return np.dtype(getattr(self.options, "data_type", None) or self.natural_type(dtype))

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        """The nearest type that the algorithm knows."""
        return "uint8"

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if problem := super().unsupported(shape, dtype):
            return problem
        nbytes, element = math.prod(shape) * dtype.itemsize, self.element_type(dtype)
        if nbytes % element.itemsize:
            return f"{nbytes} bytes are not a whole number of {element}; choose another data_type"
        return None
