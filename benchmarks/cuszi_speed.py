"""`cuszi` at the sizes that people have, with the time of each kernel. Needs a GPU and $GPRESS_SAMPLES.

python benchmarks/cuszi_speed.py
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np

import compressors
from compressors.arrays import Array
from compressors.bounds import Bound, value_range
from compressors.verify import Verifier
from harness.data.field import reflect_to
from harness.measure.breakdown import time_kernels
from harness.measure.machine import device_name
from harness.measure.round_trips import time_round_trip
from harness.report.table import Table, digits
from harness.sweep.schema import TimingSettings

SAMPLES = Path(os.environ["GPRESS_SAMPLES"])
REL_BOUND = 1e-3
TIMING = TimingSettings(max_seconds=0.05)


def isabel(*shape: int) -> Array:
    sample = np.fromfile(SAMPLES / "isabel_pressure.raw", "f4").reshape(100, 100, 100)
    return reflect_to(cupy.asarray(sample), shape)


def cases() -> Iterator[tuple[Array, dict[str, Any]]]:
    yield isabel(100, 100, 100), {}
    yield isabel(1, 1800, 3600)[0], {}
    yield isabel(256, 256, 256), {}
    yield isabel(100, 500, 500), {}
    cube = isabel(512, 512, 512)
    yield cupy.ascontiguousarray(cube.ravel()[: cube.size // 3 * 3].reshape(3, -1).T), {}
    yield cube, {}
    yield cube, {"keep_sign": True}
    yield cube, {"predictor": "lorenzo"}
    yield cube, {"predictor": "auto"}


def kernel_microseconds(plan: compressors.Plan, data: Array) -> list[str]:
    """For each direction."""
    buffer, out = plan.new_buffer(), plan.new_array()
    plan.compress(data, buffer)
    payload = buffer[: plan.payload_size()]
    calls = {"forth": lambda: plan.compress(data, buffer), "back": lambda: plan.decompress(payload, out)}
    return [
        ", ".join(f"{kernel.name} {1e6 * kernel.seconds:.0f}" for kernel in kernels)
        for kernels in time_kernels(plan, calls, TIMING).values()
    ]


def measure(data: Array, options: dict[str, Any]) -> list[str]:
    bound = value_range(data).scaled(REL_BOUND)

    def prepare() -> compressors.Plan:
        return compressors.create("cuszi", **options).prepare(data.shape, data.dtype, bound, "gpu")

    trip = time_round_trip(prepare, verifier := Verifier(data), TIMING)
    if problem := verifier.compare(trip.decoded).violation(
        compressors.Kind.ERROR_BOUNDED, Bound.absolute(bound)
    ):
        raise SystemExit(f"{data.shape}: {problem}")
    return [
        "×".join(map(str, data.shape)),
        ", ".join(f"{name}={value}" for name, value in options.items()),
        digits(data.nbytes / trip.payload_bytes),
        " / ".join(f"{data.nbytes / each.seconds / 1e9:.0f}" for each in trip.timings.values()),
        *kernel_microseconds(prepare(), data),
    ]


if __name__ == "__main__":
    header = ["Shape", "Options", "Ratio", "GB/s", "Compressing, µs", "Decompressing, µs"]
    rows = [measure(*case) for case in cases()]
    print(
        Table(f"Mirrored Isabel at {REL_BOUND:g} on {device_name('gpu')}", header, rows, 2, []).to_markdown()
    )
