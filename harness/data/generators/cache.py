"""Keeps fields that were slow to generate, up to a limit."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from compressors.arrays import Array, Device, move
from compressors.atomic import writing_atomically
from compressors.cuda import gpu_problem
from compressors.cuda.nvrtc import cache_folder

LIMIT_BYTES = 10 * 10**9
SLOW_SECONDS = 2.0


def generating_device() -> Device:
    """The same for every codec of a run, so that all of them see the same values."""
    return "cpu" if gpu_problem() else "gpu"


def cached(fingerprint: str, generate: Callable[[], Array]) -> Array:
    path = cache_folder() / "fields" / f"{hashlib.sha256(fingerprint.encode()).hexdigest()[:32]}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):  # absent or damaged
        values = np.load(path)
        with contextlib.suppress(OSError):
            path.touch()
        return values
    start = time.perf_counter()
    values = generate()
    values[(0,) * values.ndim].item()  # waits for the GPU
    if time.perf_counter() - start >= SLOW_SECONDS and values.nbytes <= LIMIT_BYTES:
        with contextlib.suppress(OSError):  # a full or read-only disk only costs time
            _store(path, values)
    return values


def _store(path: Path, values: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    room = LIMIT_BYTES - values.nbytes
    for older in sorted(path.parent.iterdir(), key=os.path.getmtime, reverse=True):
        room -= older.stat().st_size
        if room < 0:
            older.unlink()
    with writing_atomically(path) as file:
        np.save(file, move(values, "cpu"))
