"""Every `data_type` of nvCOMP's typed algorithms on bfloat16, float8 and complex data, beside our default.

python benchmarks/nvcomp_types.py [MODEL.safetensors]

It fails if another type is clearly better than the default: denser at the same speed, or faster at the same
ratio. Without a model, the weights are drawn from a normal distribution.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import compressors
from compressors.arrays import dtype_named, move
from compressors.external.nvcomp.library import NvcompCodec
from compressors.verify import Verifier
from harness.data import resolve_fields
from harness.data.generators.rtm import Solver
from harness.measure.round_trips import time_round_trip
from harness.report.table import Table
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.schema import TimingSettings

CODECS = ("nvcomp-ans", "nvcomp-bitcomp", "nvcomp-cascaded", "nvcomp-lz4")
NBYTES = 2**27
RATIO_NOISE, SPEED_NOISE = 1.01, 1.1


class Result(NamedTuple):
    ratio: float
    compress_gb_s: float
    decompress_gb_s: float

    def beats(self, other: "Result") -> bool:
        gains = np.divide(self, other)
        noise = np.array([RATIO_NOISE, SPEED_NOISE, SPEED_NOISE])
        return bool((gains > noise).any() and (gains > 1 / noise).all())


def weights(model: str | None) -> NDArray[np.float32]:
    if not model:
        return np.random.default_rng(0).standard_normal(2**24, np.float32) * np.float32(0.02)
    fields = resolve_fields(DatasetEntry(path=model), Path())
    return np.concatenate([each.load("cpu").ravel().astype("f4") for each in fields if len(each.shape) == 2])


def arrays(model: str | None) -> Iterator[NDArray[Any]]:
    values = weights(model)
    yield values.astype(dtype_named("bfloat16"))
    for name, largest in (("float8_e4m3fn", 448), ("float8_e5m2", 57344)):  # scaled to fill the type's range
        yield (values * (largest / np.abs(values).max())).astype(dtype_named(name))
    pressure = move(Solver((192, 192, 128), "gpu").pressure_at(600), "cpu")
    for name in ("complex64", "complex128"):
        yield np.fft.fft(pressure.astype(name), axis=0)


def measure(codec: NvcompCodec, verifier: Verifier) -> Result:
    data = verifier.data
    prepare = partial(codec.prepare, data.shape, data.dtype)
    trip = time_round_trip(prepare, verifier, TimingSettings(max_seconds=0.03))
    if not verifier.compare(trip.decoded).identical:
        raise SystemExit(f"{codec.label} with {codec.options} changed the {data.dtype} values")
    speeds = (data.nbytes / trip.timings[each].seconds / 1e9 for each in ("compress", "decompress"))
    return Result(data.nbytes / trip.payload_bytes, *speeds)


def compare_types(name: str, verifier: Verifier) -> Iterator[list[str]]:
    create: Any = partial(compressors.create, name)
    dtype, default = verifier.data.dtype, create()
    chosen = default.element_type(dtype, verifier.data.nbytes).name
    results = {each: measure(create(data_type=each), verifier) for each in default.Options.known_types}
    for each, result in results.items():
        verdict = "default" if each == chosen else "better" if result.beats(results[chosen]) else ""
        speeds = f"{result.compress_gb_s:.0f} / {result.decompress_gb_s:.0f}"
        yield [dtype.name, default.label, each, f"{result.ratio:.3f}", speeds, verdict]


if __name__ == "__main__":
    rows = []
    for array in arrays(sys.argv[1] if sys.argv[1:] else None):
        watching = Verifier(move(np.resize(array, NBYTES // array.itemsize), "gpu"))
        rows += [row for name in CODECS for row in compare_types(name, watching)]
    header = ["Data", "Codec", "data_type", "Ratio", "GB/s", "Verdict"]
    print(Table("128 MiB, compress / decompress", header, rows, 3, []).to_markdown())
    sys.exit(any(row[-1] == "better" for row in rows))
