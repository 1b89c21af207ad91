"""One plane of a field and of a case's reconstruction. It is field data, so it has a file of its own."""

import io
import re
import zipfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, as_bits, as_real, move
from harness.errors import UsageError
from harness.sweep.report_settings import Plane

SLICES_FOLDER = "slices"
_FILE_NAME = re.compile(r"[0-9a-f]{24}\.\d-(middle|\d+)\.npz")
_LONGEST_SIDE = 1024


@dataclass(frozen=True)
class Slices:
    original: NDArray[Any]
    decoded: NDArray[Any]
    where: str
    """As a NumPy index into the field."""

    @classmethod
    def cut(cls, original: Array, decoded: Array, plane: Plane) -> Self:
        index = plane_index(original.shape, plane)
        assert index is not None
        first, second = (
            as_real(move(as_bits(each)[index].copy(), "cpu").view(each.dtype)) for each in (original, decoded)
        )
        return cls(first, second, index_text(index))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(path) as arrays:
                return cls(arrays["original"], arrays["decoded"], str(arrays["where"]))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise UsageError(
                f"cannot read {path} ({error}); remove it, and `gpress run` cuts it again"
            ) from None

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(file, original=self.original, decoded=self.decoded, where=self.where)
        return file.getvalue()


def plane_index(shape: tuple[int, ...], plane: Plane) -> tuple[int | slice, ...] | None:
    """None if the field has no plane. The last three axes longer than 1 span the volume that is cut."""
    axes = [axis for axis, length in enumerate(shape) if length > 1][-3:]
    if len(axes) < 2:
        return None
    index: list[int | slice] = [length // 2 for length in shape]
    if len(axes) == 3:
        across = axes.pop(plane.axis)
        if plane.index is not None:
            if plane.index >= shape[across]:
                raise UsageError(
                    f"index is {plane.index}, but that axis of {list(shape)} ends at {shape[across] - 1}"
                )
            index[across] = plane.index
    for axis in axes:
        start = max(shape[axis] - _LONGEST_SIDE, 0) // 2
        index[axis] = slice(start, min(start + _LONGEST_SIDE, shape[axis]))
    return tuple(index)


def index_text(index: tuple[int | slice, ...]) -> str:
    parts = (f"{each.start}:{each.stop}" if isinstance(each, slice) else str(each) for each in index)
    return f"[{', '.join(parts)}]"


def slices_name(case_id: str, plane: Plane) -> str:
    """Within a results folder."""
    return f"{SLICES_FOLDER}/{case_id}.{plane.axis}-{'middle' if plane.index is None else plane.index}.npz"


def saved_slices(folders: Iterable[Path]) -> dict[str, str]:
    """Their paths, by case."""
    return {path.name.partition(".")[0]: str(path) for folder in folders for path in _files(folder)}


def keep_only_slices(folder: Path, names: Collection[str]) -> None:
    for path in _files(folder):
        if f"{SLICES_FOLDER}/{path.name}" not in names:
            path.unlink()


def _files(folder: Path) -> list[Path]:
    return [path for path in (folder / SLICES_FOLDER).glob("*") if _FILE_NAME.fullmatch(path.name)]
