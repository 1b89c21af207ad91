"""Raw binary and .npy files."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import Array, Device
from compressors.codec import NUMBERS
from harness.data.field import Field
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry


@dataclass(frozen=True)
class _MappedFile:
    path: Path
    raw: tuple[tuple[int, ...], str] | None  # shape and dtype, for a file that does not state them

    def read(self, device: Device) -> Array:
        if self.raw is None:
            return np.load(self.path, mmap_mode="r")
        return np.memmap(self.path, self.raw[1], "r", shape=self.raw[0])

    def fingerprint(self, device: Device) -> str:
        with self.path.open("rb") as file:
            return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {self.raw}"


def file_fields(entry: DatasetEntry, path: Path) -> list[Field]:
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    source = _MappedFile(path, None if path.suffix.lower() == ".npy" else _raw_layout(entry, path))
    try:
        array = source.read("cpu")
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(f"cannot read {path}: {error}") from None
    if array.dtype.name not in NUMBERS or array.size == 0:
        raise UsageError(f"{path} holds {array.size} values of {array.dtype}; it must hold real numbers")
    dtype: np.dtype[Any] = array.dtype.newbyteorder("=")
    return [Field(entry.title, path.stem, array.shape, dtype, "real", source)]


def _raw_layout(entry: DatasetEntry, path: Path) -> tuple[tuple[int, ...], str]:
    size = path.stat().st_size
    if entry.shape is None or entry.dtype is None:
        raise UsageError(f"{path} ({size} bytes) is read as raw binary, so give its shape and dtype")
    expected = math.prod(entry.shape) * np.dtype(entry.dtype).itemsize
    if size != expected:
        raise UsageError(f"{path} has {size} bytes, but {entry.dtype} {list(entry.shape)} needs {expected}")
    return entry.shape, entry.dtype
