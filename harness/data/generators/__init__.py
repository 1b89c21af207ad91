"""Generated data sets. Their fields are always marked `generated`."""

import numpy as np

from compressors.cuda import gpu_problem
from harness.data.catalogue import CatalogueEntry
from harness.data.field import Field, Source
from harness.data.generators import byte_patterns, rtm, volumes
from harness.data.selection import select
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry


def generated_fields(entry: DatasetEntry, known: CatalogueEntry) -> list[Field]:
    generator, name = str(known.generator), str(entry.name)
    seed = known.seed if entry.seed is None else entry.seed
    if known.size:
        entry.allow_only(("size",) if generator == "zeros" else ("size", "seed"), name)
        patterns = byte_patterns.sources(generator, entry.size or known.size, seed)
        return [
            Field(entry.title, each, (patterns[each].size,), np.dtype(np.uint8), "generated", patterns[each])
            for each in select(entry.fields or list(patterns), patterns)
        ]

    entry.allow_only(("shape", "dtype", "steps" if known.steps else "seed"), name)
    shape = entry.shape or (known.cpu_shape if gpu_problem() else None) or known.shape or ()
    dtype = np.dtype(entry.dtype or known.dtype)
    if dtype.name not in ("float32", "float64"):
        raise UsageError(f"dtype: {name} is generated as float32 or float64, not {dtype}")
    sources: dict[str, Source]
    if known.steps:
        steps = entry.steps or rtm.scaled_steps(known.steps, known.shape or shape, shape)
        sources = rtm.sources(shape, dtype.name, steps, entry.fields)
    else:
        sources = volumes.sources(generator, shape, dtype.name, seed, entry.fields or known.fields or [])
    return [Field(entry.title, each, shape, dtype, "generated", source) for each, source in sources.items()]
