"""The docs' tables that are made from the records in reports/, by the names that mark them."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from harness.report.cases import load_by_kind
from harness.report.marks import INCOMPLETE, SELF_REPORTED
from harness.report.pooling import pooled
from harness.report.table import Table, digits

REPORTS = Path(__file__).parents[1] / "reports"

# Each makes one cell of a row's cases.
Columns = Mapping[str, Callable[[pd.DataFrame], str]]


@cache
def recorded(sweep: str, kind: str = "round trips") -> pd.DataFrame:
    return load_by_kind(REPORTS / sweep)[kind]


def measured(sweep: str, kind: str = "round trips") -> pd.DataFrame:
    cases = recorded(sweep, kind)
    return cases[cases["measured"]]


def mean(column: str, cases: pd.DataFrame, where: str = "") -> str:
    values = (cases.query(where) if where else cases)[column].dropna()
    return digits(geometric_mean(values)) if len(values) else ""


def each_way(cell: Callable[[str], str], column: str = "gb_s") -> str:
    return " / ".join(cell(f"{direction}_{column}") for direction in ("compress", "decompress"))


def speeds(cases: pd.DataFrame) -> str:
    return each_way(partial(mean, cases=cases))


def floor_shares(cases: pd.DataFrame) -> str:
    return each_way(lambda share: f"{100 * geometric_mean(cases[share]):.0f}", "floor_share")


def markdown(cases: pd.DataFrame, heading: str, names: "pd.Series[str]", columns: Columns) -> str:
    rows = [
        [str(name), *(cell(own) for cell in columns.values())]
        for name, own in cases.groupby(names, sort=False)
    ]
    return Table("", [heading, *columns], rows, 1, []).to_markdown().partition("\n\n")[2]


def by_codec(cases: pd.DataFrame, columns: Columns) -> str:
    names = cases["setting"].mask(cases["timed_by"] != "gpress", cases["setting"] + f" {SELF_REPORTED}")
    return markdown(cases, "Codec", names, columns)


def real_fields(*settings: str) -> str:
    cases = measured("ratio").query("kind != 'lossless'")
    cases = cases[cases["setting"].isin(settings)] if settings else cases
    bounds = {each: partial(mean, "ratio", where=f"bound_name == '{each}'") for each in cases["bound_name"]}
    return by_codec(cases, {"Mean ratio": partial(mean, "ratio"), **bounds})


def each_real_field() -> str:
    def ratios(setting: str, own: pd.DataFrame) -> str:
        return " / ".join(map(digits, own.loc[own["setting"] == setting, "ratio"]))

    cases = measured("ratio")
    return markdown(cases, "Field", cases["field"], {each: partial(ratios, each) for each in HEADLINE})


def lossless() -> str:
    return by_codec(measured("ratio").query("kind == 'lossless'"), {"Mean ratio": partial(mean, "ratio")})


def within_bound(cases: pd.DataFrame) -> str:
    if not cases["verified"].all():
        return "unverified"
    if (cases["kind"] == "lossless").all():
        return "lossless"
    return "takes none" if cases["bound"].isna().all() else f"{sum(cases['status'] == 'ok')} of {len(cases)}"


def beside_equals(cases: pd.DataFrame, failed: pd.DataFrame, ours: str) -> pd.DataFrame:
    """A mean that lacks a hard case flatters its codec, so `ours` is given once more without that case."""
    if failed.empty:
        return cases
    keys = ["data", "bound"]
    shared = cases[~pd.MultiIndex.from_frame(cases[keys]).isin(pd.MultiIndex.from_frame(failed[keys]))]
    fewer = pd.concat([shared[shared["setting"] == each] for each in [*failed["setting"].unique(), ours]])
    fewer["setting"] += f" {INCOMPLETE}"
    return pd.concat([cases[~cases["setting"].isin(failed["setting"])], fewer], ignore_index=True)


def side_by_side() -> str:
    columns: Columns = {
        "Ratio, mirrored fields": partial(mean, "ratio", where="origin != 'generated'"),
        "Compress GB/s": partial(mean, "compress_gb_s"),
        "Decompress GB/s": partial(mean, "decompress_gb_s"),
        "Cases within the bound": within_bound,
    }
    cases = recorded("side-by-side")
    failed = cases[cases["status"] == "failed"]
    return by_codec(beside_equals(cases[cases["measured"]], failed, "cuSZ-I-like"), columns)


def one_core() -> str:
    """A lossless codec is set against SZ3 at every bound."""
    cases = measured("cpu-speed").query("threads == 1")
    sz3 = cases[cases["codec"] == "sz3"]

    def against_sz3(summary: Callable[["pd.Series[float]"], float], own: pd.DataFrame) -> str:
        alike = ["field"] if own["bound"].isna().all() else ["field", "bound"]
        pairs = own.merge(sz3, on=alike, suffixes=("", "_sz3"))
        return each_way(lambda speed: f"{summary(pairs[speed] / pairs[speed + '_sz3']):.1f}")

    columns: Columns = {
        "Ratio": partial(mean, "ratio"),
        "GB/s": speeds,
        "Times SZ3's speed": partial(against_sz3, geometric_mean),
        "In the least favourable case": partial(against_sz3, min),
    }
    return by_codec(cases, columns)


def speed() -> str:
    on_h200 = measured("speed-h200").groupby("setting")
    columns: Columns = {
        "Ratio": partial(mean, "ratio"),
        "GB/s on an H100": speeds,
        "On an H200": lambda own: speeds(on_h200.get_group(own["setting"].iloc[0])),
    }
    return by_codec(measured("speed"), columns)


def each_speed_case(setting: str, more: Columns) -> str:
    cases = measured("speed")
    own = cases[cases["setting"] == setting]
    columns: Columns = {"Ratio": partial(mean, "ratio"), "GB/s": speeds, **more}
    return markdown(own, "Field and bound", own["data"] + ", " + own["bound_name"], columns)


def ratio_in_one_pass(case: pd.DataFrame) -> str:
    twin = measured("speed").merge(case[["data", "bound"]])
    return mean("ratio", twin, "setting == 'cuSZ-I-like, one pass'")


def samples() -> str:
    def psnr(own: pd.DataFrame) -> str:
        return "exact" if own["kind"].iloc[0] == "lossless" else mean("psnr", own, "dataset == 'rtm'")

    cases = measured("samples").query("bound == 1e-3 or kind == 'lossless'")
    pools = pooled(cases)
    columns: Columns = {
        **{each: partial(mean, "ratio", where=f"data == '{each}'") for each in pools["data"]},
        "GB/s on rtm": lambda own: speeds(own[own["dataset"] == "rtm"]),
        "PSNR on rtm": psnr,
    }
    return markdown(pools, "Codec", pools["setting"], columns)


def workload(sweep: str, axis: str, shown: str, columns: Mapping[str, tuple[str, float]]) -> str:
    """A column is a key of the record or of its figures, and a factor. `shown` chooses the rows."""

    def cell(key: str, factor: float, case: pd.DataFrame) -> str:
        value = case[key].iloc[0] * factor
        return "" if pd.isna(value) else digits(value)

    cases = measured(sweep, "workloads").reset_index(drop=True)
    details = [
        options | figures
        for options, figures in zip(cases["workload_options"], cases["figures"], strict=True)
    ]
    cases = cases.drop(columns="layout").join(pd.DataFrame(details)).query(shown)
    cases = cases.sort_values(axis, kind="stable")
    names = cases[axis].astype(str) + ", " + cases["setting"]
    names += (", " + cases["bound_name"]).where(cases["bound"].notna(), "")
    columns = {**columns, "Error": ("result_error", 1), "Guarantee": ("guarantee", 1)}
    cells: Columns = {heading: partial(cell, *column) for heading, column in columns.items()}
    return markdown(cases, f"{axis.replace('_', ' ').capitalize()} and codec", names, cells)


def ring() -> str:
    shown = (
        "ring_size == 8 or codec in ['uncompressed', 'nvcomp-lz4'] or (codec == 'cuszp' and bound == 1e-4)"
    )
    columns = {
        "Pass, ms": ("time_seconds", 1e3),
        "Speed-up": ("speedup", 1),
        "Final sum, ms": ("sum_seconds", 1e3),
        "Sent, MB": ("sent_bytes", 1e-6),
        "Memory, MB": ("memory_bytes", 1e-6),
    }
    return workload("ring", "ring_size", shown, columns)


def spmm() -> str:
    fewer = "vectors in [4, 16] and (codec == 'uncompressed' or (codec == 'cuszp' and bound == 1e-4))"
    shown = f"stencil == 7 and layout == 'separate' and (vectors == 32 or ({fewer}))"
    columns = {
        "GFLOP/s": ("gflop_s", 1),
        "Alone": ("product_gflop_s", 1),
        "Memory, MB": ("memory_bytes", 1e-6),
        "Saved, %": ("memory_saved", 100),
    }
    return workload("spmm", "vectors", shown, columns)


HEADLINE = "cuSZp-like tiled", "cuSZ-I-like", "SZ3", "SPERR"
TABLES: dict[str, Callable[[], str]] = {
    "headline-ratios": partial(real_fields, *HEADLINE),
    "real-fields": real_fields,
    "each-real-field": each_real_field,
    "lossless": lossless,
    "side-by-side": side_by_side,
    "speed": speed,
    "cuszp-cases": partial(each_speed_case, "cuSZp-like tiled", {"% of the memory floor": floor_shares}),
    "cuszi-cases": partial(
        each_speed_case, "cuSZ-I-like", {"Ratio without the second pass": ratio_in_one_pass}
    ),
    "samples": samples,
    "one-core": one_core,
    "ring": ring,
    "spmm": spmm,
}
