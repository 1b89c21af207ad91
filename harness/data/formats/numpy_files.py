"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import contextlib
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from harness.data.formats.raw import RawArray
from harness.data.formats.variable import Variable


@dataclass(frozen=True, kw_only=True)
class _Member(RawArray):
    @contextlib.contextmanager
    def open_file(self) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(self.path) as archive, archive.open(f"{self.name}.npy") as file:
            yield file

    def parts(self) -> list[tuple[Path, str]]:
        return [(self.path, f"npz {self.name}.npy")]


def is_npy(path: Path) -> bool:
    with path.open("rb") as file, contextlib.suppress(ValueError):
        return bool(np.lib.format.read_magic(file))
    return False


def npy_variables(path: Path) -> list[Variable]:
    with path.open("rb") as file:
        array = RawArray(path=path, **_read_header(file))
    if not array.dtype.hasobject and (size := path.stat().st_size) < array.end:
        raise ValueError(f"it is cut short, with {size} of {array.end} bytes")
    return [array]


def npz_variables(path: Path) -> list[Variable]:
    variables: list[Variable] = []
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    variables.append(_Member(path=path, name=member[:-4], **_read_header(file)))
    return variables


def _read_header(file: IO[bytes]) -> dict[str, Any]:
    if np.lib.format.read_magic(file) == (1, 0):
        length = file.read(2)
        # NumPy saves float8_e5m2 under a name that it cannot read.
        header = file.read(int.from_bytes(length, "little")).replace(b"'<f1'", b"'|V1'")
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(io.BytesIO(length + header))
    else:  # version 3 differs only in the names of records
        shape, fortran, dtype = np.lib.format.read_array_header_2_0(file)
    return {"shape": shape, "dtype": dtype, "order": "F" if fortran else "C", "offset": file.tell()}
