"""What the peers that are called through ctypes have in common."""

import ctypes
import math
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from compressors.arrays import FLOATS, Array, Device, array_module, round_down
from compressors.codec import Job, Plan, source_hash
from compressors.errors import BoundError, CodecError
from compressors.external.builds import build_hash
from compressors.external.upstream.finding import UsersBuild
from compressors.options import CodecOptions


class LibraryOptions(CodecOptions):
    path: str | None = None


class LibraryCodec(UsersBuild):
    Options: ClassVar[type[CodecOptions]] = LibraryOptions
    dtypes: ClassVar[tuple[str, ...]] = FLOATS

    telling_symbol: ClassVar[str]
    """Only a release with the interface that we call has it. Calling another would corrupt memory."""
    release: ClassVar[str]
    most_values: ClassVar[float] = math.inf

    @property
    def version(self) -> str:
        return f"{build_hash([self.path])}+{source_hash(Path(__file__).parent)}"

    def load(self) -> ctypes.CDLL:
        try:
            library = _load(self.path)
        except OSError as error:
            raise CodecError(
                f"{self.path} cannot be loaded ({error}); it must be a shared library, "
                "and those that it needs must be on LD_LIBRARY_PATH"
            ) from None
        if not hasattr(library, self.telling_symbol):
            raise CodecError(f"{self.path} is not {self.release}; give the path of its {self.file_name}")
        return library

    def unavailable(self, device: Device) -> str | None:
        try:
            self.load()
        except CodecError as error:
            return str(error)
        return super().unavailable(device)

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if math.prod(shape) > self.most_values:
            return f"its indices reach {self.most_values} values, not {math.prod(shape)}"
        return super().unsupported(shape, dtype)


class DefaultStreamPlan(Plan):
    """For a library that does some of its work on CUDA's default stream, whatever it is told."""

    @property
    def stream(self) -> Any:
        return array_module("gpu").cuda.Stream.null

    def clear(self, array: Array) -> None:
        array.data.memset_async(0, array.nbytes, self.stream)


@cache
def _load(path: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(path))


def bound_as(dtype: Any, job: Job, label: str) -> float:
    """Rounded down, so that an excess over the bound is never of our making."""
    assert job.abs_bound is not None
    limits = np.finfo(dtype)
    if job.abs_bound < float(limits.smallest_normal):
        raise BoundError(
            f"{label}: it needs a bound of at least {limits.smallest_normal:.3g}, not {job.abs_bound:g}"
        )
    largest = float(limits.max) / 4  # their step is twice the bound
    return float(round_down(min(job.abs_bound, largest), limits.dtype.type))
