"""`cuszp` beside its peers: lossless, at pointwise and tight bounds, on noise and masks, and at a small size.

    python benchmarks/cuszp_corners.py

It needs a GPU and $GPRESS_SAMPLES. Every round trip is verified. Peers that are not installed are named at
the end; docs/peers.md says how to supply the authors' builds.
"""

import os
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cupy

import compressors
from compressors.arrays import Array
from compressors.bounds import Bound
from compressors.verify import Verifier
from harness.data import resolve_fields
from harness.measure.machine import copy_bandwidth, device_name
from harness.measure.round_trips import run_program, time_round_trip
from harness.report.table import Table, digits
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.schema import TimingSettings

CUBE = [512, 512, 512]
TIMING = TimingSettings(max_seconds=0.1, min_samples=30)
Setting = tuple[str, dict[str, Any]]
LOSSLESS: list[Setting] = [
    ("cuszp", {"mode": "lossless"}),
    ("nvcomp-ans", {}),
    ("nvcomp-bitcomp", {}),
    ("upstream-sleek", {"mode": "lossless"}),
    ("upstream-fpcompress", {"mode": "speed"}),
]
BOUNDED: list[Setting] = [
    ("cuszp", {}),
    ("nvcomp-bitcomp-lossy", {}),
    ("nvcomp-bitcomp-lossy", {"algorithm": "sparse"}),
    ("upstream-pfpl", {}),
]


class Corner(NamedTuple):
    name: str
    data: Array
    bounds: list[Bound | None]


ISABEL = {"path": "isabel_pressure.raw", "shape": [100, 100, 100], "dtype": "float32"}
VORTICITY = {"path": "vorticity.128_128_41", "shape": [41, 128, 128], "dtype": "float32"}
REAL_FIELDS: dict[str, dict[str, Any]] = {
    "Isabel": ISABEL,
    "Nyx density": {"path": "nyx_baryon_density.npy"},
    "Nyx temperature": {"path": "nyx_temperature.npy"},
    "Nyx velocity": {"path": "nyx_velocity_x.npy"},
    "Vorticity": VORTICITY,
    "CESM TS": {"path": "cesm_ts.nc", "fields": ["TS"]},
}


def load(**entry: Any) -> Array:
    (field,) = resolve_fields(DatasetEntry.model_validate(entry), Path(os.environ["GPRESS_SAMPLES"]))
    return field.load("gpu")


def corners() -> Iterator[Corner]:
    usual, pointwise = Bound("rel", 1e-3), Bound("pw_rel", 1e-2)
    cube = load(**ISABEL, mirror=CUBE)
    yield Corner("Isabel, mirrored", cube, [None, pointwise, Bound("rel", 3e-7), Bound("abs", 1e-7)])
    yield Corner("Isabel, 100×500×500", load(**ISABEL, mirror=[100, 500, 500]), [usual])
    yield Corner("Isabel as float64, 256×512×512", cube[:256].astype("f8"), [None, pointwise])
    tight = [Bound("rel", 1e-6), Bound("rel", 1e-7)]
    yield Corner("Vorticity, mirrored", load(**VORTICITY, mirror=CUBE), [None, *tight])
    yield Corner("rtm, generated", load(name="rtm", shape=[449, 449, 235], steps=1400), [None])
    random = cupy.random.default_rng(0)
    noise = random.standard_normal(CUBE, "f4")
    yield Corner("Normal noise", noise, [Bound("abs", 1e-3), Bound("abs", 1e-5), None])
    bits = random.integers(0, 2**32, CUBE, "u4").view("f4")
    yield Corner("Random bits", bits, [Bound("abs", 1e-7), None])
    ocean = load(path="pop_ocean.nc", fields=["t"], mirror=[16384, 8192])
    yield Corner("POP t mirrored, 30% NaN", ocean, [usual])


def measure(setting: Setting, verifier: Verifier, bound: Bound | None, copy_gb_s: float) -> list[str]:
    """The ratio, GB/s, and the share of the memory floor."""
    name, options = setting
    codec, data = compressors.create(name, **options), verifier.data
    bound = bound and bound.within(verifier.value_range)
    if codec.in_process:
        trip = time_round_trip(
            lambda: compressors.create(name, **options).plan_for(data, bound, "gpu"), verifier, TIMING
        )
    else:
        trip = run_program(codec, verifier, bound, "gpu", timed=True)
    if problem := verifier.compare(trip.decoded).violation(codec.kind, bound):
        raise compressors.CodecError(problem)
    seconds = [timing.seconds for timing in trip.timings.values()]
    floor = (data.nbytes + trip.payload_bytes) / copy_gb_s / 1e9
    return [
        digits(data.nbytes / trip.payload_bytes),
        " / ".join(f"{data.nbytes / each / 1e9:.0f}" for each in seconds),
        " / ".join(f"{100 * floor / each:.0f}" for each in seconds),
    ]


def label(setting: Setting) -> str:
    return " ".join([setting[0], *setting[1].values()])


def ratio_table(settings: list[Setting]) -> Table:
    """Mirroring repeats bytes, so lossless ratios are taken from the samples at their own size."""
    fields, rows = [load(**entry) for entry in REAL_FIELDS.values()], []
    for name, options in settings:
        ratios = [each.nbytes / len(compressors.compress(each, name, **options)) for each in fields]
        rows.append([label((name, options)), *map(digits, [*ratios, statistics.geometric_mean(ratios)])])
    return Table("Lossless ratios", ["Codec", *REAL_FIELDS, "Mean"], rows, 1, [])


def speed_cells(
    settings: list[Setting], verifier: Verifier, bound: Bound | None, copy_gb_s: float
) -> list[str]:
    """Three for the first setting, which is ours, and one for each peer."""
    cells = measure(settings[0], verifier, bound, copy_gb_s)
    for peer in settings[1:]:
        try:
            ratio, speeds, _ = measure(peer, verifier, bound, copy_gb_s)
            cells.append(f"{ratio} at {speeds}")
        except Exception as error:  # a peer's fault is a result
            print(f"{label(peer)}: {error}", file=sys.stderr)
            cells.append("fails")
    return cells


def speed_tables(lossless: list[Setting], bounded: list[Setting], copy_gb_s: float) -> Iterator[Table]:
    exact, lossy = [], []
    for name, data, bounds in corners():
        verifier = Verifier(data)
        for bound in bounds:
            if bound:
                named = f"{name}, {bound.mode} {bound.value:g}"
                lossy.append([named, *speed_cells(bounded, verifier, bound, copy_gb_s)])
            else:
                exact.append([name, *speed_cells(lossless, verifier, None, copy_gb_s)])
    header = ["Array", "Ratio", "GB/s", "% of the memory floor"]
    yield Table("Lossless", [*header, *map(label, lossless[1:])], exact, 1, [])
    yield Table("With a bound", [*header, *map(label, bounded[1:])], lossy, 1, [])


def installed(settings: list[Setting]) -> list[Setting]:
    return [each for each in settings if not compressors.create(each[0], **each[1]).unavailable("gpu")]


if __name__ == "__main__":
    bandwidth, present = copy_bandwidth("gpu"), (installed(LOSSLESS), installed(BOUNDED))
    print(f"{device_name('gpu')}, which copies at {bandwidth:.0f} GB/s\n")
    for table in speed_tables(*present, bandwidth):
        print(table.to_markdown(), flush=True)
    print(ratio_table(present[0]).to_markdown())
    absent = [each for each in LOSSLESS + BOUNDED if each not in present[0] + present[1]]
    print("Not installed:", ", ".join(map(label, absent)) or "none")
