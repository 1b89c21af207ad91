"""The codec under test, as plain data, so that the process that supervises never has to load it."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

import compressors
from compressors import Codec, CodecError, Kind, Plan
from compressors.arrays import FLOATS, Device
from compressors.external.command import Command
from harness.check.samples import ORDINARY_SIZE, Sample, folded
from harness.sweep.options import parse_options


@dataclass(frozen=True)
class Subject:
    name: str
    options: dict[str, Any]
    device: Device
    label: str
    kind: Kind
    dtypes: tuple[str, ...]
    """Those that it takes with these options, float32 and float64 first."""
    dimensions: tuple[int, ...]
    """Likewise, of 1 to 4."""
    in_process: bool = True
    decodes: bool = True
    """False for a program that only compresses, or does both in one run."""

    def create(self) -> Codec:
        return compressors.create(self.name, **self.options)

    def bound(self, sample: Sample) -> float | None:
        return sample.bound if self.kind is Kind.ERROR_BOUNDED else None

    def prepare(self, sample: Sample) -> Plan:
        return self.create().prepare(sample.shape, sample.values.dtype, self.bound(sample), self.device)


def find_subject(name: str, options: list[str], device: str | None) -> Subject | str:
    """`options` are KEY=VALUE, as typed. A mistake comes back as its message."""
    try:
        values = parse_options(name, options)
        codec = compressors.create(name, **values)
        chosen = codec.choose_device(cast(Device | None, device))
    except CodecError as error:
        return str(error)
    # Options can narrow what the class declares, and only `unsupported` knows.
    declared = [
        (dtype, dimensions)
        for dtype in sorted(codec.dtypes, key=lambda dtype: dtype not in FLOATS)
        for dimensions in [count for count in range(1, 5) if count in codec.dimensions] or [1]
    ]
    taken = [
        (dtype, dimensions)
        for dtype, dimensions in declared
        if not codec.unsupported(folded(ORDINARY_SIZE, dimensions), np.dtype(dtype))
    ]
    dtypes, dimensions = (tuple(dict.fromkeys(column)) for column in zip(*taken or declared, strict=True))
    decodes = not isinstance(codec, Command) or bool(codec.recipe.decompress)
    return Subject(
        name, values, chosen, codec.label, codec.kind, dtypes, dimensions, codec.in_process, decodes
    )
