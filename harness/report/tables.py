"""The throughput, ratio and PSNR tables, and the list of cases that did not go well."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from compressors import Kind
from harness.report.names import with_names
from harness.report.table import Table
from harness.results.frame import DIRECTIONS

_MARKS = {
    "!": "! The bound was broken, or the data did not come back exactly.",
    "?": "? Noisy: the samples spread by more than 5%, or there were fewer than three.",
    "†": "† Some fields of the data set are missing from this figure; see the cases that did not go well.",
}


def build_tables(frame: pd.DataFrame) -> list[Table]:
    frame = with_names(frame)
    measured = frame[frame["status"].isin(["ok", "violated"])]
    tables = _figure_tables(frame, measured) if len(measured) else []
    problems = frame[frame["status"] != "ok"]
    return [*tables, _problem_table(problems)] if len(problems) else tables


def _figure_tables(frame: pd.DataFrame, measured: pd.DataFrame) -> list[Table]:
    measured = measured.assign(fields=frame.groupby("data")["field"].transform("nunique"))
    devices = measured.groupby(["device", "device_name"], as_index=False)[["copy_gb_s"]].median()
    machines = [
        f"{kind.upper()}: {name}, copying at {_figure(gb_s)} GB/s." for kind, name, gb_s in devices.to_numpy()
    ]
    pooled_time = "Pooled over fields: total bytes over total time. GB is 10⁹ bytes of uncompressed data."
    floor = "The floor is the time that copying the original plus the compressed bytes would take."
    return [
        _pivot(measured, "Throughput, GB/s (compress / decompress)", _throughput, [pooled_time, *machines]),
        _pivot(
            measured, "Share of the memory floor reached, % (compress / decompress)", _floor_share, [floor]
        ),
        _pivot(measured, "Compression ratio", _ratio, ["Pooled over fields: total bytes over total bytes."]),
        _pivot(
            measured, "PSNR, dB", _psnr, ["Pooled over fields: from the mean of NRMSE², weighted by size."]
        ),
    ]


def _pivot(
    measured: pd.DataFrame, title: str, cell: Callable[[pd.DataFrame], str], notes: list[str]
) -> Table:
    bounds = list(measured.sort_values("bound", key=pd.isna, kind="stable")["at"].unique())
    rows = []
    for (data, setting, device), cases in measured.groupby(["data", "setting", "device"], sort=False):
        cells = {at: cell(group) + _caveats(group) for at, group in cases.groupby("at")}
        rows.append([str(data), str(setting), str(device).upper(), *(cells.get(at, "") for at in bounds)])
    used = [note for mark, note in _MARKS.items() if any(mark in text for row in rows for text in row[3:])]
    return Table(title, ["Data set", "Codec", "Device", *bounds], rows, 3, notes + used)


def _caveats(cases: pd.DataFrame) -> str:
    broken, partial = (
        (cases["status"] == "violated").any(),
        cases["field"].nunique() < cases["fields"].iloc[0],
    )
    return ("!" if broken else "") + ("†" if partial else "")


def _throughput(cases: pd.DataFrame) -> str:
    return " / ".join(
        _figure(cases["original_bytes"].sum() / cases[f"{direction}_seconds"].sum() / 1e9)
        + ("?" if cases[f"{direction}_noisy"].any() else "")
        for direction in DIRECTIONS
    )


def _floor_share(cases: pd.DataFrame) -> str:
    shares = (cases["floor_seconds"].sum() / cases[f"{direction}_seconds"].sum() for direction in DIRECTIONS)
    return " / ".join(f"{100 * share:.0f}" for share in shares)


def _ratio(cases: pd.DataFrame) -> str:
    if ((cases["kind"] == Kind.LOSSLESS) & (cases["origin"] == "mirrored")).any():
        return "withheld"  # mirroring repeats bytes, which flatters the LZ family
    return _figure(cases["original_bytes"].sum() / cases["compressed_bytes"].sum())


def _psnr(cases: pd.DataFrame) -> str:
    with np.errstate(over="ignore"):
        mean_square = np.average(cases["nrmse"].astype(float) ** 2, weights=cases["original_bytes"])
    return f"{-10 * math.log10(mean_square):.1f}" if mean_square else "inf"


def _figure(value: float) -> str:
    """Three significant digits, and all the digits before the point."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _problem_table(problems: pd.DataFrame) -> Table:
    rows = []
    for (status, reason), cases in problems.groupby(["status", "reason"], sort=False):
        where = (
            ", ".join(cases["data"].unique())
            if len(cases) > 1
            else " ".join(cases.iloc[0][["data", "field", "at"]])
        )
        rows.append([str(status), ", ".join(cases["setting"].unique()), where, str(reason), str(len(cases))])
    return Table("Cases that did not go well", ["Status", "Codecs", "Where", "Reason", "Cases"], rows, 4, [])
