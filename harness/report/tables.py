"""The throughput, ratio and PSNR tables, and the list of cases that did not go well."""

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from compressors import Kind
from harness.report.names import with_names
from harness.report.table import Table
from harness.results.frame import DIRECTIONS

_ROW = ["data", "setting", "on"]
_MARKS = {
    "!": "! The bound was broken, or the data did not come back exactly.",
    "?": "? Noisy: the samples spread by more than 5% or were fewer than three, or the GPU was shared.",
    "†": "† Some fields of the data set are missing from this figure; see the cases that did not go well.",
    "≠": "≠ The codec could not be brought to this target; results.csv says how close it came.",
    "‡": "‡ The codec worked to a tighter bound than it was given, which costs ratio; see effective_bound.",
    "withheld": "A lossless ratio on mirrored data is withheld, because the repeated bytes flatter it.",
}


def build_tables(frame: pd.DataFrame) -> list[Table]:
    frame = with_names(frame)
    frame["fields"] = frame.groupby("data")["field"].transform("nunique")
    frame["tightened"] = frame["effective_bound"].astype(float) < frame["abs_bound"].astype(float)
    measured, problems = frame[frame["status"].isin(["ok", "violated"])], frame[frame["status"] != "ok"]
    tables = [*_pooled_tables(measured), *_mean_table(measured)] if len(measured) else []
    return [*tables, _problem_table(problems)] if len(problems) else tables


def _pooled_tables(measured: pd.DataFrame) -> list[Table]:
    devices = measured.groupby(["device", "device_name"], as_index=False)[["copy_gb_s"]].median()
    machines = [
        f"{kind.upper()}: {name}, copying at {_figure(gb_s)} GB/s." for kind, name, gb_s in devices.to_numpy()
    ]
    pooled_time = "Pooled over fields: total bytes over total time. GB is 10⁹ bytes of uncompressed data."
    floor = "The floor is the time that copying the original plus the compressed bytes would take."
    pools = _pool_fields(measured)
    on_gpu = [pool for pool in pools if pool["device"] == "gpu"]
    tables = [
        _pivot(pools, "Throughput, GB/s (compress / decompress)", _throughput, [pooled_time, *machines]),
        _pivot(on_gpu, "Share of the memory floor reached, % (compress / decompress)", _floor_share, [floor]),
        _pivot(pools, "Compression ratio", _ratio, ["Pooled over fields: total bytes over total bytes."]),
        _pivot(
            pools,
            "PSNR, dB",
            _psnr,
            ["Pooled over fields: from the mean of NRMSE², weighted by size. Constant fields are left out."],
        ),
    ]
    return [table for table in tables if table.rows]


def _pool_fields(measured: pd.DataFrame) -> list[dict[Any, Any]]:
    """Sums over the fields of each data set, for every codec and bound."""
    varies = measured["value_range"] != 0
    with np.errstate(over="ignore"):
        weighted_squares = measured["nrmse"].astype(float).where(varies, 0) ** 2 * measured["original_bytes"]
    shared = measured["other_processes"].astype(float) > 0
    terms = measured.assign(
        weighted_squares=weighted_squares,
        varying_bytes=measured["original_bytes"] * varies,
        violated=measured["status"] == "violated",
        unmet=measured["match_met"].eq(False),
        flattered=(measured["kind"] == Kind.LOSSLESS) & (measured["origin"] == "mirrored"),
        **{f"{each}_noisy": measured[f"{each}_noisy"].astype(bool) | shared for each in DIRECTIONS},
    )
    summed = ["original_bytes", "compressed_bytes", "floor_seconds", "weighted_squares", "violated", "unmet"]
    summed += [
        "flattered",
        "tightened",
        "varying_bytes",
        *(f"{each}_{what}" for each in DIRECTIONS for what in ("seconds", "noisy")),
    ]
    ways = (
        dict.fromkeys(summed, "sum")
        | dict.fromkeys(["fields", "device", "bound"], "first")
        | {"field": "nunique"}
    )
    return terms.groupby([*_ROW, "at"], sort=False, as_index=False).agg(ways).to_dict("records")


def _pivot(
    pools: list[dict[str, Any]], title: str, cell: Callable[[dict[str, Any]], str], notes: list[str]
) -> Table:
    bounds = list(
        dict.fromkeys(pool["at"] for pool in sorted(pools, key=lambda pool: pd.isna(pool["bound"])))
    )
    cells: dict[tuple[str, ...], dict[str, str]] = {}
    for pool in pools:
        marks = (
            "!" * bool(pool["violated"]) + "†" * (pool["field"] < pool["fields"]) + "≠" * bool(pool["unmet"])
        )
        cells.setdefault(tuple(pool[name] for name in _ROW), {})[pool["at"]] = cell(pool) + marks
    rows = [[*names, *(row.get(at, "") for at in bounds)] for names, row in cells.items()]
    return Table(title, ["Data set", "Codec", "Device", *bounds], rows, 3, notes + _marks_in(rows, 3))


def _marks_in(rows: list[list[str]], text_columns: int) -> list[str]:
    figures = " ".join(text for row in rows for text in row[text_columns:])
    return [note for mark, note in _MARKS.items() if mark in figures]


def _throughput(pool: dict[str, Any]) -> str:
    return " / ".join(
        _figure(pool["original_bytes"] / pool[f"{each}_seconds"] / 1e9) + "?" * bool(pool[f"{each}_noisy"])
        for each in DIRECTIONS
    )


def _floor_share(pool: dict[str, Any]) -> str:
    return " / ".join(f"{100 * pool['floor_seconds'] / pool[f'{each}_seconds']:.0f}" for each in DIRECTIONS)


def _ratio(pool: dict[str, Any]) -> str:
    if pool["flattered"]:
        return "withheld"
    return _figure(pool["original_bytes"] / pool["compressed_bytes"]) + "‡" * bool(pool["tightened"])


def _psnr(pool: dict[str, Any]) -> str:
    if not pool["varying_bytes"]:
        return "constant"
    mean_square = pool["weighted_squares"] / pool["varying_bytes"]
    return f"{-10 * math.log10(mean_square):.1f}" if mean_square else "inf"


def _mean_table(measured: pd.DataFrame) -> list[Table]:
    """Over the fields and bounds that every codec with a bound completed, so that none gains by a gap."""
    bounded = measured[measured["bound"].notna()]
    codecs = bounded.groupby(["setting", "on"], sort=False)
    met = bounded[bounded["match_met"].ne(False)]
    common = met[met.groupby(["data", "field", "at"])["setting"].transform("size") == codecs.ngroups]
    if len(common) <= codecs.ngroups:
        return []
    rows = []
    for names, cases in common.groupby(["setting", "on"], sort=False):
        broken = "!" * bool((cases["status"] == "violated").any())
        ratio, *speeds = (
            _figure(statistics.geometric_mean(cases[name])) + broken
            for name in ("ratio", "compress_gb_s", "decompress_gb_s")
        )
        rows.append([*map(str, names), ratio + "‡" * bool(cases["tightened"].any()), *speeds])
    count, where = len(common) // codecs.ngroups, ", ".join(common["data"].unique())
    note = f"Over the {count} pairs of field and bound that all these codecs completed, in {where}."
    header = ["Codec", "Device", "Ratio", "Compress GB/s", "Decompress GB/s"]
    return [Table("Geometric means", header, rows, 2, [note, *_marks_in(rows, 2)])]


def _figure(value: float) -> str:
    """Three significant digits, and all the digits before the point."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _problem_table(problems: pd.DataFrame) -> Table:
    groups: dict[tuple[str, str], list[dict[Any, Any]]] = {}
    for case in problems[["status", "reason", "setting", "data", "field", "at"]].to_dict("records"):
        groups.setdefault((case["status"], case["reason"]), []).append(case)
    rows = []
    for (status, reason), cases in groups.items():
        codecs, data = (
            ", ".join(dict.fromkeys(case[name] for case in cases)) for name in ("setting", "data")
        )
        where = data if len(cases) > 1 else f"{data} {cases[0]['field']}, {cases[0]['at']}"
        rows.append([status, codecs, where, reason, str(len(cases))])
    return Table("Cases that did not go well", ["Status", "Codecs", "Where", "Reason", "Cases"], rows, 4, [])
