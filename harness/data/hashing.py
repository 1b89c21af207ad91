"""Whether a file has changed, and its SHA-256, which is worked out once."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

from compressors.cuda.nvrtc import cache_folder

_WORTH_A_NOTE = 2**22  # bytes
_COARSEST_CLOCK = 2 * 10**9  # ns. Two writes within one tick of a disk's clock leave the same stamp.

_known: dict[tuple[Path, str], str] = {}


def stamp(path: Path) -> str:
    """Changes when the file is written or replaced. Copying tools can restore an mtime, but not a ctime."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} "


def file_sha256(path: Path) -> str:
    path = path.resolve()
    before, status = stamp(path), path.stat()
    if known := _known.get((path, before)):
        return known
    note = cache_folder() / "hashes" / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]
    with contextlib.suppress(OSError):
        noted = note.read_text()
        if noted.startswith(before) and len(noted) == len(before) + 64:
            return noted.removeprefix(before)
    settled = abs(time.time_ns() - status.st_ctime_ns) > _COARSEST_CLOCK
    digest = _hash(path)
    if settled and stamp(path) == before:
        _known[path, before] = digest
        if status.st_size >= _WORTH_A_NOTE:
            with contextlib.suppress(OSError):  # a read-only home folder only costs time
                note.parent.mkdir(parents=True, exist_ok=True)
                note.write_text(before + digest)
    return digest


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
