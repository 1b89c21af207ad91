"""gpress's times for a GPU codec, beside the sum of its kernels' times in Nsight Compute.

    python benchmarks/against_nsight.py ./blk.cu

Nsight times each kernel alone, and gpress the whole call with its launches. gpress evicts the cache by
writing, and Nsight by itself leaves it clean, so Nsight runs once with each kind of cache.
"""

import csv
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cupy

import compressors
from compressors.bounds import Bound
from compressors.verify import Verifier
from harness.data import resolve_fields
from harness.measure.machine import device_name
from harness.measure.round_trips import time_round_trip
from harness.measure.timer import flush_l2, spin
from harness.report.table import Table
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.schema import TimingSettings

FIELDS = [
    {"name": "rtm", "shape": "160x160x96", "steps": 500},
    {"name": "rtm", "shape": "449x449x235", "steps": 1400},
    {"name": "rtm", "shape": "449x449x235", "steps": 1400, "mirror": "898x898x470"},
]
REPEATS = 5
NSIGHT = (
    "ncu --csv --print-units base --metrics gpu__time_duration.sum "
    "--clock-control none --profile-from-start off"
)


def cases(codec: str) -> Iterator[tuple[Verifier, Callable[[], compressors.Plan]]]:
    for entry in FIELDS:
        (field,) = resolve_fields(DatasetEntry.model_validate(entry), Path())
        verifier = Verifier(field.load("gpu"))
        bound = Bound("rel", 1e-3).within(verifier.value_range)
        yield verifier, partial(compressors.create(codec).plan_for, verifier.data, bound, "gpu")


def make_calls(codec: str) -> None:
    """Under Nsight. The kernel `spin` ends each call."""
    for verifier, prepare in cases(codec):
        with prepare() as plan:
            buffer, out = plan.new_buffer(), plan.new_array()
            payload = verifier.compress(plan, buffer)
            cupy.cuda.profiler.start()
            for call in (
                partial(plan.compress, verifier.data, buffer),
                partial(plan.decompress, payload, out),
            ):
                for _ in range(REPEATS):
                    flush_l2(plan.stream)
                    call()
                    spin(plan.stream, 0)
            cupy.cuda.profiler.stop()


def nsight_seconds(codec: str, cache_control: str) -> Iterator[float]:
    command = [
        *NSIGHT.split(),
        f"--cache-control={cache_control}",
        sys.executable,
        __file__,
        codec,
        "--make-calls",
    ]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    calls = [0.0]
    for row in csv.DictReader(line for line in printed.splitlines() if line.startswith('"')):
        if row["Kernel Name"] == "spin":
            calls.append(0.0)
        else:
            calls[-1] += float(row["Metric Value"].replace(",", "")) / 1e9
    return (statistics.median(calls[start : start + REPEATS]) for start in range(0, len(calls) - 1, REPEATS))


def main(codec: str) -> None:
    runs, rows = [nsight_seconds(codec, cache_control) for cache_control in ("none", "all")], []
    for verifier, prepare in cases(codec):
        for direction, timing in time_round_trip(prepare, verifier, TimingSettings()).timings.items():
            ours = timing.seconds
            theirs = [f"{1e6 * each:.1f} ({ours / each - 1:+.1%})" for each in map(next, runs)]
            rows.append([direction, f"{verifier.data.nbytes / 1e6:.0f}", f"{1e6 * ours:.1f}", *theirs])
    header = ["Direction", "MB", "gpress, µs", "Nsight, same cache, µs", "Nsight, clean cache, µs"]
    print(Table(f"{codec} on {device_name('gpu')}", header, rows, 1, []).to_markdown())


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    (make_calls if "--make-calls" in sys.argv else main)(sys.argv[1])
