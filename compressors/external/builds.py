"""Hashes that tell one build of a codec from another."""

import hashlib
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

_SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/usr/local/cuda", "/usr/local/nvidia", "/opt/rocm")


def build_hash(files: Iterable[Path]) -> str:
    """Of these files and the libraries that they load, in which a program often keeps its kernels."""
    digest = hashlib.sha256()
    for path in dict.fromkeys(each for file in files for each in (file, *_own_libraries(file))):
        with path.open("rb") as contents:
            digest.update(hashlib.file_digest(contents, "sha256").digest())
    return digest.hexdigest()[:12]


def _own_libraries(file: Path) -> list[Path]:
    if not shutil.which("ldd"):
        return []
    listing = subprocess.run(["ldd", file], capture_output=True, text=True, errors="replace").stdout
    found = re.findall(r"=> (/.*) \(0x", listing)
    return [Path(path) for path in found if not path.startswith(_SYSTEM_FOLDERS)]
