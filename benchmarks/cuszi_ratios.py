"""`cuszi`'s ratios, headers included. Needs $GPRESS_SAMPLES and the `cpu` extra, but no GPU.

python benchmarks/cuszi_ratios.py
"""

import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import compressors
from harness.data import resolve_fields
from harness.report.claims import rate_factor
from harness.report.table import Table, digits
from harness.run.planning import plan_work
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import load_sweep

Field: TypeAlias = NDArray[Any]

BOUNDS = (1e-2, 1e-3, 1e-4)
CURVE_BOUNDS = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5)


def ratio(data: Field, codec: str = "cuszi", **options: Any) -> float:
    return data.nbytes / len(compressors.compress(data, codec, **options))


def smooth(shape: tuple[int, ...], seed: int = 0) -> Field:
    """From 0 to 1: six plane waves."""
    rng, indices = np.random.default_rng(seed), np.indices(shape)
    field = sum(np.sin(np.tensordot(rng.normal(0, 0.06, len(shape)), indices, 1) + each) for each in range(6))
    return np.asarray((field - np.min(field)) / np.ptp(field))


def options_table(fields: dict[str, Field]) -> Table:
    settings: dict[str, dict[str, Any]] = {
        "spline": {},
        "lorenzo": {"predictor": "lorenzo"},
        "auto": {"predictor": "auto"},
        "spline, keep_sign": {"keep_sign": True},
    }
    rows, columns = [[name] for name in fields], []
    for options in settings.values():
        ratios = [[ratio(data, rel_bound=bound, **options) for bound in BOUNDS] for data in fields.values()]
        columns.append(digits(statistics.geometric_mean(np.ravel(ratios))))
        for row, own in zip(rows, ratios, strict=True):
            row.append(" / ".join(map(digits, own)))
    return Table("At 1e-2 / 1e-3 / 1e-4", ["Field", *settings], [*rows, ["Mean", *columns]], 1, [])


def signs_table(fields: dict[str, Field]) -> Table:
    rows = []
    for name, data in fields.items():
        for keep_sign in (False, True):
            stream = compressors.compress(data, "cuszi", rel_bound=1e-3, keep_sign=keep_sign)
            decoded = compressors.decompress(stream)
            changes = ((data == 0) & (decoded != 0)).sum(), (np.sign(data) * np.sign(decoded) < 0).sum()
            rows.append(
                [name, str(keep_sign), digits(data.nbytes / len(stream)), *map("{:,}".format, changes)]
            )
    return Table("At 1e-3", ["Field", "keep_sign", "Ratio", "Zeros lost", "Signs flipped"], rows, 2, [])


def generated() -> Iterator[tuple[str, Field, float]]:
    planes = np.reshape([smooth((120, 240), seed) for seed in range(6)], (2, 3, 120, 240))
    levels = np.array([115e3, 55e3, 14e3])[:, None, None] + 8000 * planes
    yield "2×3 unrelated planes of 120×240", levels.astype("f4"), 1e-2
    s = smooth((64, 64, 64))
    yield "`1500 + 350*floor(8*s)`", (1500 + 350 * np.floor(8 * s)).astype("f4"), 1e-4
    yield "`s`", s.astype("f4"), 1e-3
    yield "`101325 + 20*s`", (101325 + 20 * s).astype("f4"), 1e-3
    yield "`101325 + 8*s`", (101325 + 8 * s).astype("f4"), 1e-3
    yield "`3e38*s`", (3e38 * s).astype("f4"), 1e-3
    yield "`1e-40*s`", (1e-40 * s).astype("f4"), 1e-3
    yield "`s`, float64", s, 1e-3
    yield "`1.7e9 + 100*s`, float64", 1.7e9 + 100 * s, 1e-3


def generated_table() -> Table:
    rows = [
        [name, f"{bound:.0e}", *(digits(ratio(data, codec, rel_bound=bound)) for codec in ("cuszi", "sz3"))]
        for name, data, bound in generated()
    ]
    return Table("Generated fields; `s` is smooth, 64³", ["Field", "Bound", "cuszi", "SZ3"], rows, 2, [])


def curve(data: Field, codec: str) -> list[tuple[float, float]]:
    """Pairs of PSNR and bit rate."""
    points = []
    for bound in CURVE_BOUNDS:
        stream = compressors.compress(data, codec, rel_bound=bound)
        mean_square = np.mean((data.astype("f8") - compressors.decompress(stream)) ** 2)
        points.append((10 * np.log10(float(np.ptp(data)) ** 2 / mean_square), 8 * len(stream) / data.size))
    return points


def bd_rate_table(fields: dict[str, Field]) -> Table:
    factors = {}
    for name, data in fields.items():
        ours = curve(data, "cuszi")
        compared = [rate_factor(ours, curve(data, baseline)) for baseline in ("sperr", "sz3")]
        factors[name] = [each[0] if each else np.nan for each in compared]
    factors["Mean"] = np.exp(np.log(list(factors.values())).mean(axis=0))
    rows = [[name, *(f"{100 * (each - 1):+.1f}%" for each in own)] for name, own in factors.items()]
    return Table("Bits at equal PSNR (BD-rate)", ["Field", "Against SPERR", "Against SZ3"], rows, 1, [])


if __name__ == "__main__":
    six = {work.field.name: work.field.load("cpu") for work in plan_work(load_sweep("ratio"))}
    (urot,) = resolve_fields(
        DatasetEntry(path="pop_ocean.nc", fields=["urot"]), Path(os.environ["GPRESS_SAMPLES"])
    )
    current = urot.load("cpu")
    print(options_table(six).to_markdown())
    print(signs_table({"POP `urot`": current, "Its positive part": np.maximum(current, 0)}).to_markdown())
    print(generated_table().to_markdown())
    print(bd_rate_table({name: data for name, data in six.items() if data.ndim == 3}).to_markdown())
