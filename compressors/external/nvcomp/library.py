"""Loads libnvcomp, and declares what all its codecs have in common."""

import ctypes
import math
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pydantic

from compressors.arrays import DTYPES, Device, dtype_named
from compressors.codec import Codec, source_hash
from compressors.cuda.availability import cupy_cuda_version, driver_major_version, install_hint, installed
from compressors.options import CodecOptions, DtypeName

_RELEASE = 6  # whose option structures we lay out


@cache
def load_library() -> ctypes.CDLL | None:
    try:
        from nvidia import libnvcomp

        library: ctypes.CDLL | None = libnvcomp.load_library()
    except (ImportError, OSError, AttributeError):  # the last, if an uninstall left its folder behind
        return None
    return library


def call(name: str, *arguments: Any) -> None:
    """Calls a function that returns a status, which is zero for success."""
    if status := getattr(load_library(), name)(*arguments):
        raise RuntimeError(f"nvCOMP's {name} failed with status {status}")


def _versions() -> tuple[int, int]:
    """Its own and its CUDA's, each as 1000 × major + the rest."""
    properties = (ctypes.c_uint32 * 2)()
    call("nvcompGetProperties", properties)
    return properties[0], properties[1]


@cache
def library_problem() -> str | None:
    """One line on why nvCOMP cannot be used on a GPU that works; None if it can."""
    extra = f"cuda{cupy_cuda_version()}"
    if load_library() is None:
        if not installed("nvidia-libnvcomp"):
            return f"nvCOMP is not installed; {install_hint(extra)}"
        problem = "nvCOMP does not load"
    else:
        release, built_for = (each // 1000 for each in _versions())
        if release != _RELEASE:
            problem = f"nvCOMP {release} is installed, but gpress needs {_RELEASE}"
        elif built_for > (driver := driver_major_version()):
            problem = f"nvCOMP is built for CUDA {built_for} but the driver has {driver}"
        else:
            return None
    return f"{problem}; another package may need that one, so install 'gpress[{extra}]' in a new environment"


class TypedOptions(CodecOptions):
    data_type: DtypeName | None = None
    """By default, the one that suits the data best."""
    known_types: ClassVar[tuple[str, ...]]

    @pydantic.field_validator("data_type")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name not in (None, *cls.known_types):
            raise ValueError(f"choose from {', '.join(cls.known_types)}")
        return name


class NvcompCodec(Codec):
    devices: ClassVar[tuple[Device, ...]] = ("gpu",)
    dtypes: ClassVar[tuple[str, ...]] = DTYPES
    best_types: ClassVar[dict[str, str]] = {}
    """For types that nvCOMP lacks, by the start of their names. From benchmarks/nvcomp_types.py."""

    @property
    def version(self) -> str:
        if load_library() is None:
            return "not installed"
        major, rest = divmod(_versions()[0], 1000)
        return f"{major}.{rest // 100}.{rest % 100}+{source_hash(Path(__file__).parent)}"

    def unavailable(self, device: Device) -> str | None:
        return super().unavailable(device) or library_problem()

    def element_type(self, dtype: np.dtype[Any], nbytes: int) -> np.dtype[Any]:
        """What nvCOMP is told that such data consists of. A stream does not hold a default, so a released
        choice cannot change."""
        best = [name for start, name in self.best_types.items() if dtype.name.startswith(start)]
        fitting = (name for name in best if nbytes % dtype_named(name).itemsize == 0)
        return dtype_named(
            getattr(self.options, "data_type", None) or next(fitting, self.natural_type(dtype))
        )

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        """The nearest that the algorithm knows."""
        return "uint8"

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if problem := super().unsupported(shape, dtype):
            return problem
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes % (element := self.element_type(dtype, nbytes)).itemsize:
            return f"{nbytes} bytes are not a whole number of {element}; choose another data_type"
        return None
