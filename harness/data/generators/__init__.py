"""Generated data sets, whose fields are always marked `generated`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from compressors.arrays import Array, Device, divide_up, dtype_named
from compressors.cuda import gpu_problem
from harness.data.catalogue import CatalogueEntry
from harness.data.field import Field, Source, select
from harness.data.generators import rtm, volumes
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry

VERSION = 1

_CYCLING_PERCENT = 70
_UNITS = {"GB": 10**9, "GiB": 2**30, "MB": 10**6, "MiB": 2**20, "kB": 10**3, "KiB": 2**10, "B": 1}


@dataclass(frozen=True)
class BytePattern:
    """Bytes for lossless studies: the easiest input, the hardest, and a mixture."""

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


def _name(size: int) -> str:
    return next(f"{size // factor}{unit}" for unit, factor in _UNITS.items() if size % factor == 0)


def default_shape(known: CatalogueEntry) -> tuple[int, ...]:
    return (known.cpu_shape if gpu_problem() else None) or known.shape or ()


def generated_fields(entry: DatasetEntry, known: CatalogueEntry) -> list[Field]:
    generator, name = str(known.generator), str(entry.name)
    seed = known.seed if entry.seed is None else entry.seed
    if known.size:
        entry.allow_only(("size",) if generator == "zeros" else ("size", "seed"), name)
        patterns = {_name(size): BytePattern(generator, int(size), seed) for size in entry.size or known.size}
        return [
            Field(entry.title, each, (patterns[each].size,), np.dtype(np.uint8), "generated", patterns[each])
            for each in select(entry.fields or list(patterns), patterns)
        ]

    entry.allow_only(("shape", "dtype", "steps" if known.steps else "seed"), name)
    shape = entry.shape or default_shape(known)
    dtype = dtype_named(entry.dtype or known.dtype)
    if dtype.name not in ("float32", "float64"):
        raise UsageError(f"dtype: {name} is generated as float32 or float64, not {dtype}")
    sources: Mapping[str, Source]
    if known.steps:
        steps = entry.steps or rtm.scaled_steps(known.steps, known.shape or shape, shape)
        sources = rtm.sources(shape, dtype.name, steps, entry.fields)
    else:
        sources = volumes.sources(generator, shape, dtype.name, seed, entry.fields or known.fields or [])
    return [Field(entry.title, each, shape, dtype, "generated", source) for each, source in sources.items()]
