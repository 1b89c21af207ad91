"""The native codecs on awkward shapes and data, and `cuszp` on small arrays and regions.

    python benchmarks/off_the_easy_path.py

It needs a GPU and $GPRESS_SAMPLES. Most arrays are cut from the mirrored Isabel sample, so that only their
shape or type differs.
"""

import os
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np

import compressors
from compressors.arrays import Array
from compressors.bounds import Bound, value_range
from compressors.verify import Verifier
from harness.data import resolve_fields
from harness.data.field import reflect_to
from harness.measure.machine import device_name
from harness.measure.round_trips import time_round_trip
from harness.measure.timer import device_seconds, host_seconds
from harness.report.table import Table, digits
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.schema import TimingSettings

SAMPLES = Path(os.environ["GPRESS_SAMPLES"])
REL_BOUND = 1e-3
CUBE = (512, 512, 512)


def isabel(shape: tuple[int, ...]) -> Array:
    sample = np.fromfile(SAMPLES / "isabel_pressure.raw", "f4").reshape(100, 100, 100)
    return reflect_to(cupy.asarray(sample), shape)


def prepare(data: Array, bound: float | None = None, codec: str = "cuszp") -> compressors.Plan:
    bound = value_range(data).scaled(REL_BOUND) if bound is None else bound
    return compressors.create(codec).prepare(data.shape, data.dtype, bound, "gpu")


def measure(codec: str, data: Array, bound: float | None) -> list[float]:
    """The ratio, and GB/s in both directions."""
    timing = TimingSettings(max_seconds=0.1)
    trip = time_round_trip(lambda: prepare(data, bound, codec), verifier := Verifier(data), timing)
    kept = Bound.absolute(trip.details["effective_bound"])
    if problem := verifier.compare(trip.decoded).violation(compressors.Kind.ERROR_BOUNDED, kept):
        raise SystemExit(f"{codec} on {data.shape}: {problem}")
    speeds = (data.nbytes / each.seconds / 1e9 for each in trip.timings.values())
    return [data.nbytes / trip.payload_bytes, *speeds]


def large_arrays() -> Iterator[tuple[str, Array, float | None]]:
    """About 512 MiB each, unless the name says otherwise."""
    cube = isabel(CUBE)
    yield "3D, aligned", cube, None
    yield "4D", cube.reshape(8, 64, 512, 512), None
    yield "2D", isabel((1, 16384, 8192))[0], None
    yield "1D", cube.ravel(), None
    yield "rows of 235", isabel((756, 756, 235)), None
    yield "rows of 449", isabel((547, 547, 449)), None
    yield "rows of 500", isabel((512, 512, 500)), None
    yield "rows of 999", isabel((367, 367, 999)), None
    yield "2D, rows of 999", isabel((1, 134352, 999))[0], None
    yield "ten planes", isabel((10, 3072, 4320)), None
    yield "N×3", cupy.ascontiguousarray(cube.ravel()[: cube.size // 3 * 3].reshape(3, -1).T), None
    yield "float64", cube[:256].astype("f8"), None
    yield "zeros, abs 1e-3", cupy.zeros_like(cube), 1e-3
    yield "constant, exact", cupy.full_like(cube, 273.15), None
    yield "abs 1e-7", cube, 1e-7
    (ocean,) = resolve_fields(DatasetEntry(path="pop_ocean.nc", fields=["t"]), SAMPLES)
    land_as_nan = ocean.load("cpu")
    yield "POP `t` mirrored, 30% NaN", reflect_to(cupy.asarray(land_as_nan), (16384, 8192)), None
    yield "POP `t` as it is (0.5 MB)", cupy.asarray(land_as_nan), None


def shape_table(title: str, arrays: Iterable[tuple[str, Array, float | None]]) -> Table:
    rows = []
    for name, data, bound in arrays:
        row = [name, "×".join(map(str, data.shape))]
        for ratio, forth, back in (measure(codec, data, bound) for codec in ("cuszp", "cuszi")):
            row += [digits(ratio), f"{forth:.0f} / {back:.0f}"]
        rows.append(row)
    header = ["Array", "Shape", "cuszp ratio", "GB/s", "cuszi ratio", "GB/s"]
    return Table(title, header, rows, 2, [])


def microseconds(sample: Callable[[], float]) -> str:
    return f"{1e6 * statistics.median(sample() for _ in range(101)):.0f}"


def until_done(call: Callable[[], object]) -> float:
    stream = cupy.cuda.get_current_stream()
    return host_seconds(lambda: (call(), stream.synchronize()))


def small_table() -> Table:
    data, rows = isabel((64, 64, 64)), []
    with cupy.cuda.Stream(non_blocking=True) as stream:
        plan = prepare(data)
        buffer, decoded = plan.new_buffer(), plan.new_array()
        plan.compress(data, buffer)
        payload = buffer[: plan.payload_size()]

        def row(name: str, call: Callable[[], None]) -> list[str]:
            stream.begin_capture()
            call()
            graph = stream.end_capture()
            return [
                name,
                microseconds(lambda: device_seconds(call, stream)),
                microseconds(lambda: until_done(call)),
                microseconds(lambda: until_done(lambda: graph.launch(stream))),
            ]

        rows.append(row("compress", lambda: plan.compress(data, buffer)))
        rows.append(row("decompress", lambda: plan.decompress(payload, decoded)))
    header = ["Call", "By events", "Call and wait, host clock", "The same as a CUDA graph"]
    return Table("1 MiB (64×64×64), µs per call", header, rows, 1, [])


def region_table() -> Table:
    data = isabel((1024, 1024, 1024))
    plan = prepare(data)
    buffer = plan.new_buffer()
    plan.compress(data, buffer)
    payload = buffer[: plan.payload_size()]

    def row(region: Any, name: str) -> list[str]:
        if float(abs(plan.decompress_region(payload, region) - data[region]).max()) > (
            plan.job.abs_bound or 0
        ):
            raise SystemExit(f"the region {name} is wrong")
        seconds = microseconds(lambda: until_done(lambda: plan.decompress_region(payload, region)))
        return [name, f"{data[region].size:,}", seconds]

    rows = [row((500, 500, 500), "one value"), row(500, "one plane")]
    rows += [row(np.s_[99 : 99 + n, 99 : 99 + n, 99 : 99 + n], f"{n}³ cube") for n in (64, 256, 512)]
    decoded = plan.new_array()
    whole = microseconds(lambda: until_done(lambda: plan.decompress(payload, decoded)))
    rows.append(["everything", f"{data.size:,}", whole])
    return Table("Regions of a 1024³ array, host clock", ["Region", "Values", "µs"], rows, 1, [])


if __name__ == "__main__":
    print(device_name("gpu"), end="\n\n")
    same_bytes = [("aligned", isabel((8, 96, 736)), None), ("thin", isabel((10, 192, 288)), None)]
    print(shape_table("Shapes and data", large_arrays()).to_markdown())
    print(shape_table("A small thin array", same_bytes).to_markdown())
    print(small_table().to_markdown())
    print(region_table().to_markdown())
