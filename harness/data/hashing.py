"""The SHA-256 of a file, worked out once if the file is large."""

import contextlib
import hashlib
import os
from pathlib import Path

from compressors.cuda.nvrtc import cache_folder

_WORTH_REMEMBERING = 2**22  # bytes


def file_sha256(path: Path) -> str:
    status = path.stat()
    if status.st_size < _WORTH_REMEMBERING:
        return _hash(path)
    note = cache_folder() / "hashes" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    # Copying tools can restore a file's mtime, but not its ctime.
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
    with contextlib.suppress(OSError):
        remembered = note.read_text()
        if remembered.startswith(stamp) and len(remembered) == len(stamp) + 64:
            return remembered.removeprefix(stamp)
    digest = _hash(path)
    with contextlib.suppress(OSError):  # a read-only home folder only costs time
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(stamp + digest)
    return digest


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
