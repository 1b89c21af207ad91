"""A compressor that the user has built: where it is, and a hash that tells it from other builds."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from compressors.arrays import Device
from compressors.codec import Codec
from compressors.errors import CodecError
from compressors.options import locate

_SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/usr/local/cuda", "/usr/local/nvidia", "/opt/rocm")


def build_hash(files: Iterable[Path]) -> str:
    """Of these files and the libraries that they load, in which a program often keeps its kernels."""
    digest = hashlib.sha256()
    for path in dict.fromkeys(each for file in files for each in (file, *linked_libraries(file))):
        with path.open("rb") as contents:
            digest.update(hashlib.file_digest(contents, "sha256").digest())
    return digest.hexdigest()[:12]


def linked_libraries(file: Path) -> list[Path]:
    """Those that a fresh process would load with it, apart from the system's."""
    if not shutil.which("ldd"):
        return []
    listing = subprocess.run(["ldd", file], capture_output=True, text=True, errors="replace").stdout
    found = re.findall(r"=> (/.*) \(0x", listing)
    return [Path(path) for path in found if not path.startswith(_SYSTEM_FOLDERS)]


_DEEPEST = 4  # PFPL builds into bin/f32/gpu/


class UsersBuild(Codec):
    """Found from the `path` option, or else from an environment variable."""

    devices: ClassVar[tuple[Device, ...]] = ("gpu",)

    file_name: ClassVar[str]
    variable: ClassVar[str]

    @property
    def path(self) -> Path:
        """The user names the file itself, or a folder with `file_name` in it or not far below."""
        typed, variable = self.options.path, f"${self.variable}"
        if not (typed or os.environ.get(self.variable)):
            raise CodecError(
                f"give the path of your build of {self.file_name}, in the option path or in {variable}"
            )
        place = locate(typed, self.folder) if typed else locate(variable, Path())
        if os.path.isfile(place):
            return place
        if not os.path.isdir(place):
            raise CodecError(f"there is no {place}; correct {'the option path' if typed else variable}")
        return _nearest(place, self.file_name)


def _nearest(folder: Path, file_name: str) -> Path:
    for depth in range(_DEEPEST):
        found = sorted({each.resolve() for each in folder.glob("*/" * depth + file_name) if each.is_file()})
        if len(found) > 1:
            raise CodecError(f"both {found[0]} and {found[1]} exist; give the path of one")
        if found:
            return found[0]
    raise CodecError(f"there is no {file_name} in {folder}; build it, or give its path")
