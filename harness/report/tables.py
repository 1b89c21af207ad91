"""Which tables a report has, and those that go case by case: the criteria, compliance and the problems."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import pandas as pd

from harness.report import breakdown, claim_tables, marks, quality
from harness.report.arranging import rank
from harness.report.cases import FileNames, bounds_lacking, doubted_times, selected
from harness.report.claims import FEWEST_POINTS
from harness.report.marks import CASE_FLAGS, MOST_NAMED, Row, marks_of, naming, omitted, some_of
from harness.report.names import bound_name
from harness.report.pivots import Pivots, chunk_shapes, ratio_cell
from harness.report.pooling import (
    bounds_in,
    rows,
)
from harness.report.table import Cell, Table
from harness.results.record import TOLERATED_EXCESS
from harness.sweep.conditions import parse_conditions
from harness.sweep.report_settings import TableEntry, TableName

_CODEC = ["setting", "ran_on"]
_OF_OURS = ("gains", "bd-rate", "ablation")
_STORED = "stored-ratio"  # it is added unasked, wherever it applies
_OVER_BOUNDS = (*_OF_OURS, "means", "compliance")
_NEEDS: dict[str, str] = {
    "gains": "`ours` in the report section, and a baseline that ran at the same bounds",
    "bd-rate": f"`ours` and a baseline, whose curves have {FEWEST_POINTS} points each and overlap in PSNR",
    "ablation": "a codec that completed the same cases with several values of the option",
    "criteria": "a `require` bound",
    _STORED: "data that was unpacked or widened",
    "host-to-host": "`host_to_host: true` in the sweep",
    "chunk-shape": "a data set with several `chunks`",
    "floor": "a codec that ran on a GPU",
    "means": "two pairs of field and bound that all the codecs with a bound completed",
    "compliance": "a codec that is lossless or takes a bound",
    **breakdown.TABLE_NEEDS,
}


def table_entries(cases: pd.DataFrame, asked: Sequence[TableEntry] | None) -> list[TableEntry]:
    """Each with a `file` of its own. By default all, but the claims only if some codec is ours."""
    if asked is None:
        applies = dict.fromkeys(_OF_OURS, cases["ours"].any()) | {
            "criteria": (cases["criteria"] != "").any(),
            "host-to-host": cases["host_compress_seconds"].notna().any(),
            "chunk-shape": cases["chunks"].nunique() > 1,
        }
        names = (name for name in get_args(TableName) if applies.get(name, name != _STORED))
        asked = []
        for name in names:
            asked.append(TableEntry(name=name, file=name))  # so that no metric takes that file
            if name == "ssim":  # the spectrum's error has a table of its own
                further = (each for each in quality.further_metrics(cases) if each != "spectrum_error")
                asked += [TableEntry(name=each, metric=each) for each in further]
    distinct = list({entry.model_dump_json(): entry for entry in asked}.values())
    added = [_STORED] * all(entry.name != _STORED for entry in distinct)
    files = FileNames(distinct, "problems", "workload-problems", *added)
    return [entry.model_copy(update={"file": files.new(entry)}) for entry in distinct]


def build_tables(cases: pd.DataFrame, asked: Sequence[TableEntry] | None = None) -> list[Table]:
    """Those that have any rows. The cases that did not go well are listed whatever is asked for."""
    tables, everything = [], Pivots(cases)
    for entry in table_entries(cases, asked):
        chosen = selected(cases, entry.datasets, entry.fields, entry.codecs, entry.bounds)
        if entry.codecs and entry.name in ("gains", "bd-rate"):  # they choose the baselines, unless ours too
            ours = selected(cases[cases["ours"]], entry.datasets, entry.fields, None, entry.bounds)
            chosen = chosen if chosen["ours"].any() else pd.concat([ours, chosen]).sort_index()
        if chosen["measured"].any():
            by_field = "field" in entry.dimensions
            pivots = everything if chosen is cases and not by_field else Pivots(chosen, by_field)
            makers: dict[str, Callable[[TableEntry], Table]] = {
                "gains": partial(claim_tables.gains, chosen),
                "bd-rate": partial(claim_tables.bd_rate, chosen),
                "ablation": partial(claim_tables.ablation, chosen),
                "throughput": pivots.throughput,
                "host-to-host": pivots.host_to_host,
                "chunk-shape": partial(chunk_shapes, chosen),
                "floor": pivots.floor,
                "ratio": pivots.ratio,
                "ratio-range": pivots.ratio_range,
                _STORED: pivots.stored_ratio,
                "psnr": pivots.psnr,
                "criteria": partial(criteria, chosen),
                "means": partial(claim_tables.means, chosen),
                "compliance": partial(compliance, chosen),
                **{name: partial(kind.table, chosen) for name, kind in breakdown.TABLES.items()},
            }
            make = pivots.metric if entry.metric else makers[entry.name]
            tables.append(_as_asked(make(entry), entry, chosen))
    if tables and cases["unpacked"].any() and all(each.name != _STORED for each in asked or ()):
        tables.append(replace(everything.stored_ratio(TableEntry(name=_STORED)), name=_STORED))
    return [table for table in (*tables, problems(cases)) if table.rows]


def _as_asked(table: Table, entry: TableEntry, chosen: pd.DataFrame) -> Table:
    """A table that shows only some fields or bounds under a data set's name says which."""
    notes = naming("Only the fields", chosen["field"], MOST_NAMED) if entry.fields else []
    notes += (
        naming("Only at", bounds_in(chosen), MOST_NAMED)
        if entry.bounds and entry.name in _OVER_BOUNDS
        else []
    )
    width = entry.width if isinstance(entry.width, str) else None
    title, name = entry.caption or table.title, entry.file or entry.name
    return replace(table, title=title, name=name, width=width, notes=notes + table.notes)


def missing_tables(
    cases: pd.DataFrame, tables: Sequence[Table], asked: Sequence[TableEntry] | None
) -> list[str]:
    """Why each table that was asked for is not among these, or lacks a bound that was asked for."""
    made, lines = [table.name for table in tables], []
    for entry in table_entries(cases, asked):
        chosen = selected(cases, entry.datasets, entry.fields, entry.codecs, entry.bounds)
        if entry.file in made:
            lacking = bounds_lacking(chosen, entry.bounds)
            lines += [f"the table {entry.file} at {name}: no case has that bound." for name in lacking]
        elif chosen.empty:
            lines.append(f"the table {entry.file}: no case fits its datasets, fields, codecs and bounds.")
        else:
            need = _NEEDS.get(entry.name, "a case that was measured")
            need = quality.needs(entry.metric) if entry.metric else need
            option = f" `{entry.option}`" if entry.name == "ablation" and entry.option else ""
            lines.append(f"the table {entry.file}: it needs {need}{option}.")
    return lines


def criteria(cases: pd.DataFrame, _: TableEntry) -> Table:
    """For each field, the setting that each codec's search ended at. The highest ratio comes first."""
    searched = cases[cases["measured"] & (cases["criteria"] != "")]
    conditions = (each for text in searched["criteria"].unique() for each in parse_conditions(text))
    columns = {each.column: quality.values_of(searched, each.column) for each in conditions}
    place = ["data", "field", *["bound_name"] * (searched["bound_name"].nunique() > 1)]
    body: list[list[str | Cell]] = []
    for names, own in searched.groupby(place, sort=False):
        best_first = own.sort_values(["missed", "far_broken", "ratio"], ascending=[True, True, False])
        found = rows(best_first)
        ratios = [
            [Cell("", marks=marks.MISSED) if case["missed"] else ratio_cell("ratio", case)] for case in found
        ]
        rank(ratios, float)
        for at, case, ratio in zip(best_first.index, found, ratios, strict=True):
            values = (
                Cell("") if pd.isna(each[at]) else Cell(f"{each[at]:.7g}", each[at])
                for each in columns.values()
            )
            setting = "none passes" if case["missed"] else setting_found(case)
            body.append([*map(str, names), case["setting"], case["ran_on"], setting, *ratio, *values])
    header = [
        *["Data set", "Field", "Criteria"][: len(place)],
        "Codec",
        "Device",
        "Setting",
        "Ratio",
        *columns,
    ]
    notes = marks.criteria_notes(searched)
    notes += ["Where no setting passes, the results are at the tightest."] * bool(searched["missed"].any())
    notes += naming("Not measured:", omitted(cases[cases["criteria"] != ""], searched), MOST_NAMED)
    return Table("Loosest setting that meets the criteria", header, body, len(place) + 3, notes)


def setting_found(case: Row) -> str:
    """Where the search for its criteria ended."""
    if pd.isna(case["match_setting"]):
        return str(case["kind"])
    if pd.isna(case["abs_bound"]):
        return f"{case['match_option']} {case['match_setting']:g}"
    return f"abs {case['abs_bound']:.6g} ({bound_name('rel', case['match_setting'], None)})"


def compliance(cases: pd.DataFrame, _: TableEntry) -> Table:
    tried = cases[(cases["status"] != "skipped") & (cases["kind"] != "fixed-rate")]
    tolerance = f"{TOLERATED_EXCESS - 1:.0%}"
    counts = pd.DataFrame(
        {
            "Cases": True,
            "Kept": (tried["status"] == "ok") & ~tried["unverified"],
            f"Over by {tolerance} or less": tried["broken"],
            "Over by more": tried["far_broken"],
            "Unverified": tried["measured"] & tried["unverified"],
            "Failed": tried["status"] == "failed",
        }
    )
    sums = counts.groupby([tried[name] for name in _CODEC], sort=False).sum()
    worst = tried.groupby(_CODEC, sort=False).agg({"excess": "max"} | dict.fromkeys(CASE_FLAGS, "any"))
    worst["missed"] = False  # that says nothing about the bound
    body = []
    for row, own in zip(rows(worst.reset_index()), sums.to_numpy().tolist(), strict=True):
        excess = Cell("", marks=marks_of(row))
        if not math.isnan(row["excess"]):
            excess = Cell(_times(row["excess"]), row["excess"], excess.marks)
        body.append([row["setting"], row["ran_on"], *(Cell(str(count), count) for count in own), excess])
    header = ["Codec", "Device", *counts.columns, "Largest error / bound"]
    note = f"A lossless codec must return every bit. Over all fields of {some_of(tried['data'], MOST_NAMED)}."
    notes = [note, *naming("Skipped, or at a fixed rate:", omitted(cases, tried), MOST_NAMED)]
    return Table("Bound compliance", header, body, 2, notes, counts=list(counts.columns[2:]))


def problems(every: pd.DataFrame) -> Table:
    """One row for each reason. Errors over the bound all differ, so they go by codec and data set."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for case in rows(every[every["status"] != "ok"]):
        over = case["status"] == "violated" and 1 < case["excess"] < math.inf
        key = (case["setting"], case["data"], case["broken"]) if over else (case["status"], case["reason"])
        groups.setdefault(key, []).append(case)
    body = []
    for cases in groups.values():
        first, reason = cases[0], cases[0]["reason"]
        codecs, where = some_of((case["setting"] for case in cases), most=20), _place(*cases)
        if any(case["reason"] != reason for case in cases):
            reason = f"errors of up to {_times(max(case['excess'] for case in cases))} times the bound"
        body.append([first["status"], codecs, where, reason, str(len(cases))])
    for case in rows(every[every["missed"] & (every["criteria"] != "") & (every["status"] == "ok")]):
        body.append(["criteria not met", case["setting"], _place(case), case["reason"], "1"])
    for own in doubted_times(every):
        first = rows(own[:1])[0]
        where = _place(*rows(own))
        body.append(["time in doubt", first["setting"], where, first["time_doubt"], str(len(own))])
    reasons = (
        every["metric_problems"][every["metric_problems"] != ""]
        .astype(str)
        .str.split(r" \| (?=the metric )")
        .explode()
    )
    for reason, own in every.loc[reasons.index].groupby(reasons.to_numpy(), sort=False):
        where = _place(*rows(own))
        body.append(["no metric", some_of(own["setting"], 20), where, str(reason), str(len(own))])
    header = ["Status", "Codecs", "Where", "Reason", "Cases"]
    return Table("Cases that did not go well", header, body, 4, [], "problems")


def _place(*cases: Row) -> str:
    """As narrowly as they all agree."""
    if len(fields := {marks.field_name(case) for case in cases}) > 1:
        return some_of((case["data"] for case in cases), most=20)
    bounds = {case["bound_name"] for case in cases}
    return ", ".join([*fields, *(bounds if len(bounds) == 1 else ())])


def _times(excess: float) -> str:
    """An error over the bound never rounds to 1."""
    return f"{max(excess, 1.0001) if excess > 1 else excess:.5g}"
