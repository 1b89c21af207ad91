"""Made-up records, from a single one to a study that needs every figure."""

import hashlib
import math

import numpy as np

from harness.measure.timer import Timing
from harness.report.cases import cases_of
from harness.report.style import Style
from harness.results.record import Record, WorkloadRecord
from harness.results.slices import Slices, slices_name
from harness.sweep.report_settings import Plane
from tests.helpers import waves

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "_$x^2$ & 100% #1 {a} \\input{/etc/passwd} ~",
    "<script>alert(1)</script> [bold]*x*",
    "größe λ 压缩 -- 'a' \"b\"",
    "a_very_long_name_" * 7,
]
LOSSLESS = {"kind": "lossless", "bound": None, "bound_mode": None, "abs_bound": None}
LOSSLESS |= {"max_error": 0, "nrmse": 0, "psnr": math.inf}
UNVERIFIED = {"verified": False, "timed_by": "self-reported", "costs": None}
UNVERIFIED |= dict.fromkeys(["kernels", "counters", "regions"])
UNVERIFIED |= dict.fromkeys(["max_error", "nrmse", "psnr", "metrics"])
NO_RESULTS = dict.fromkeys(["compressed_bytes", "compress", "decompress", "costs", "metrics"])
NO_RESULTS |= dict.fromkeys(["kernels", "counters", "regions"])
NO_RESULTS |= dict.fromkeys(["max_error", "nrmse", "psnr", "abs_bound", "copy_gb_s"])
FAILED = NO_RESULTS | {"status": "failed", "reason": "crash"}
SKIPPED = NO_RESULTS | {"status": "skipped", "reason": "no library", "device": None, "device_name": None}
OFF_STREAM = {"time_doubt": "Its work ran outside the timed stream."}
FILLED = {"range_doubt": "Its least value, -1e30, lies far from all the others."}


def timing(seconds, spread=0.0, samples=10):
    return Timing(seconds=seconds, spread=spread, samples=samples, noisy=spread > 0.05, wall_seconds=seconds)


def record(size=100, seconds=1.0, spread=0.0, **changes):
    """4 GB that become `size` × 10 MB."""
    usual = {
        **{
            "run_id": "r",
            "status": "ok",
            "dataset": "set",
            "field": "a",
            "origin": "real",
            "value_range": 1000,
        },
        **{"shape": (10**9,), "dtype": "float32", "original_bytes": 4 * 10**9, "codec": "c", "label": "C"},
        **{"device": "gpu", "device_name": "Card", "copy_gb_s": 10, "kind": "error-bounded"},
        **{"bound_mode": "rel", "bound": 1e-3, "abs_bound": 1, "max_error": 1, "nrmse": 0.01, "psnr": 40},
        **{"compressed_bytes": size * 10**7},
        **dict.fromkeys(["compress", "decompress"], timing(seconds, spread)),
    } | changes
    return Record(case_id=hashlib.sha256(repr(usual).encode()).hexdigest()[:24], **usual)


def sampled_once(seconds):
    return dict.fromkeys(["compress", "decompress"], timing(seconds, samples=1))


def workload(label=None, seconds=1.0, spread=0.0, samples=10, ring=2, **changes):
    """A case of a ring, which is its baseline if it has no label."""
    plain = {"codec": "uncompressed", "label": "Uncompressed", "kind": None, "compressed_bytes": None}
    plain |= dict.fromkeys(["bound", "bound_mode", "abs_bound", "max_error"])
    shared = record(**{"label": label, "codec": label} if label else plain).model_dump()
    shared |= dict.fromkeys(["compress", "decompress", "psnr", "nrmse", "value_range"])
    own = {
        "case_id": f"{label}-{ring}",
        "baseline_id": f"None-{ring}",
        "time": timing(seconds, spread, samples),
    }
    own |= {"workload": "ring", "workload_options": {"ring_size": ring}, "layout": {"axis": "ring_size"}}
    return WorkloadRecord(**shared | own | changes)


def cases(*records, **style):
    return cases_of(list(records), [], Style(**style))


def save(folder, records, workloads=()):
    """A results folder, with slices for the field `step_2` at rel 1e-2."""
    (folder / "slices").mkdir(parents=True)
    (folder / "workloads").mkdir()
    for name, own in (("results.jsonl", records), ("workloads/results.jsonl", workloads)):
        (folder / name).write_text("".join(each.model_dump_json() + "\n" for each in own))
    for each in records:
        if (each.field, each.bound) == ("step_2", 1e-2) and each.max_error is not None:
            original, step = waves((60, 80)), 0.1 + len(each.label) / 50
            cut = Slices.cut(original, np.round(original / step) * step, Plane())
            (folder / slices_name(each.case_id, Plane())).write_bytes(cut.to_bytes())
    return folder


def study(labels, datasets=("wave",), gpus=("Card",), bounds=(1e-2, 1e-3, 1e-4), flaws=False):
    """Each data set is a series of steps. One more has fields of several sizes, and sweeps the chunk size."""
    fields = [(name, f"step_{step}", step, 10**8, 65536) for name in datasets for step in (1, 2, 3, 4)]
    fields += [("sizes", f"{4 * 10**power}MB", 1, 10 ** (6 + power), 65536) for power in range(3)]
    fields += [("chunks", "all", 1, 10**8, 2**power) for power in (14, 16, 18)]
    return [
        record(
            **_case(number, label, card, gpu, bound, *field)
            | (_flaw(number, field[2], bound) if flaws else {})
        )
        for card, gpu in enumerate(gpus, 1)
        for field in fields
        for number, label in enumerate(labels)
        for bound in bounds
    ]


def _case(number, label, card, gpu, bound, dataset, field, step, values, chunk):
    bits = (0.9 + 0.3 * number) * (-1.3 - math.log10(bound)) ** 1.3 * step**0.5 * (65536 / chunk) ** 0.1
    seconds = (2e-5 + 4 * values / 3e11 * (1 + 0.4 * (7 * number % 5) + bits / 30)) / card ** (
        1 + number / 20
    )
    nrmse, copy = bound / (1.7 + number / 9 + step / 5), 4 * values / 5e10
    costs = {"prepare_seconds": 0, "first_prepare_seconds": 0}
    costs |= {"scratch_bytes": number * values, "peak_device_bytes": (8 + number) * values}
    for way in ("upload", "download"):
        costs |= {f"{way}_raw_seconds": copy, f"{way}_compressed_seconds": copy * bits / 32}
    metrics = {
        "ssim": 1 - 300 * nrmse**1.7,
        "histogram": (1000 * np.exp(-number / 3 * np.linspace(-1, 1, 33) ** 2)).astype(int).tolist(),
        "histogram_limit": 1000 * bound,
        "autocorrelation": [(0.1 + number / 20) * 0.7**lag for lag in range(16)],
        "spectrum_error": 16 * nrmse,
        "spectrum_wavenumbers": [2.0 ** (band - 5) for band in range(5)],
        "spectrum_deviations": [(-2) ** band * nrmse for band in range(5)],
    }
    names = [*HOSTILE, *(f"stage_{stage}" for stage in range(5))][-1 - number % 10 :]
    kernels = [
        {"name": name, "launches": 1, "seconds": 0.6 * seconds / len(names) / stage}
        for stage, name in enumerate(names, 1)
    ]
    regions = [
        {"shape": (size,), "time": timing(seconds * (size / values) ** (number % 2 / 4))}
        | {"decodes_all": number % 2 == 0, "kernel_seconds": seconds * size / values}
        for size in (10**3, 10**5)
    ]
    return {
        **{"dataset": dataset, "field": field, "origin": "generated", "label": label, "device_name": gpu},
        **{"shape": (values,), "original_bytes": 4 * values, "compressed_bytes": int(bits * values / 8)},
        **{
            "compress": timing(seconds, 0.03),
            "decompress": timing(0.7 * seconds, 0.01),
            "copy_gb_s": 1000 * card,
        },
        **{
            "bound": bound,
            "abs_bound": 1000 * bound,
            "max_error": 999 * bound,
            "options": {"chunk_size": chunk},
        },
        **{"nrmse": nrmse, "psnr": -20 * math.log10(nrmse), "costs": costs, "metrics": metrics},
        **{"kernels": dict.fromkeys(["compress", "decompress"], kernels), "regions": regions},
        "counters": {f"{name}_bytes": int(bits * values / 9 / len(names)) for name in names},
    }


def _flaw(number, step, bound):
    slow = {"compress": timing(2 * step, 0.2), "decompress": timing(step), "costs": None, "copy_gb_s": 20}
    slow["kernels"] = None
    flaws = [
        FAILED if step == 4 else {},
        {"status": "violated", "reason": "a hair over", "max_error": 1005 * bound},
        {"device": "cpu", "device_name": "Chip", **slow},
        UNVERIFIED | {"decompress": None},
        {"status": "violated", "reason": "far over", "max_error": 3000 * bound} if bound < 1e-2 else {},
        {"max_error": 0, "nrmse": 0, "psnr": math.inf, "metrics": {"ssim": 1}} if bound < 1e-3 else {},
        FAILED if bound == 1e-3 else {},
        SKIPPED,
    ]
    return flaws[number] if number < len(flaws) else {}
