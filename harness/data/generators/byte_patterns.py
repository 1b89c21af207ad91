"""Bytes for lossless studies: the easiest input, the hardest, and a mixture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compressors.arrays import Array, Device, divide_up

VERSION = 1

_CYCLING_PERCENT = 70
_UNITS = {"GB": 10**9, "GiB": 2**30, "MB": 10**6, "MiB": 2**20, "kB": 10**3, "KiB": 2**10, "B": 1}


@dataclass(frozen=True)
class BytePattern:
    pattern: str
    size: int
    seed: int

    def read(self, device: Device) -> Array:
        if self.pattern == "zeros":
            return np.zeros(self.size, np.uint8)
        # NumPy keeps a bit generator's raw stream the same across its releases, unlike Generator's methods.
        values = np.random.PCG64(self.seed).random_raw(divide_up(self.size, 8)).view(np.uint8)[: self.size]
        if self.pattern == "mixed":
            cycles, rest = divmod(self.size * _CYCLING_PERCENT // 100, 256)
            values[: 256 * cycles].reshape(cycles, 256)[...] = np.arange(256, dtype=np.uint8)
            values[256 * cycles :][:rest] = np.arange(rest)
        return values

    def fingerprint(self) -> str:
        return f"{self.pattern} {VERSION} {self.size} seed {self.seed}"


def sources(pattern: str, sizes: Sequence[int], seed: int) -> dict[str, BytePattern]:
    return {_name(size): BytePattern(pattern, int(size), seed) for size in sizes}


def _name(size: int) -> str:
    return next(f"{size // factor}{unit}" for unit, factor in _UNITS.items() if size % factor == 0)
