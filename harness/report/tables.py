"""A report's tables: results by data set, codec and bound, summaries by codec, and the problems."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import get_args

import pandas as pd

from harness.measure.metrics import Column
from harness.report import breakdown, claim_tables, marks, quality
from harness.report.arranging import Results, rank, rank_notes
from harness.report.cases import FileNames, bounds_lacking, doubted_times, selected
from harness.report.claims import FEWEST_POINTS
from harness.report.marks import CASE_FLAGS, MOST_NAMED, Row, marks_of, naming, omitted, some_of
from harness.report.names import bound_name
from harness.report.pooling import (
    POOL,
    bounds_in,
    of_several_chunk_shapes,
    pooled,
    pooled_by_chunk_shape,
    pooled_by_field,
    pooling_notes,
    rows,
)
from harness.report.table import Cell, Table, digits, number
from harness.results.frame import DIRECTIONS
from harness.results.record import TOLERATED_EXCESS
from harness.sweep.conditions import parse_conditions
from harness.sweep.report_settings import TableEntry, TableName

_SHORT = {"compress": "comp.", "decompress": "decomp."}
_HOST = {"host_compress": "host comp.", "host_decompress": "host decomp."}
_HOST_NOTE = "Host: from a NumPy array in pageable memory to a stream's bytes, and back, by the host's clock."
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


class Pivots:
    """The tables that have a row for each data set and codec, and columns for each bound."""

    def __init__(self, cases: pd.DataFrame, by_field: bool = False) -> None:
        self._cases, self._by_field = cases[cases["status"] != "skipped"], by_field
        self._skipped = naming("Skipped cases:", cases["setting"].drop(self._cases.index), MOST_NAMED)
        self._every = cases

    @cached_property
    def _pools(self) -> pd.DataFrame:
        return (pooled_by_field if self._by_field else pooled)(self._every)

    def throughput(self, entry: TableEntry) -> Table:
        devices = self._cases.groupby(["device", "model"], as_index=False)[["copy_gb_s"]].median().dropna()
        notes = ["Pooled: total bytes over total time. GB is 10⁹ bytes of uncompressed data."]
        notes += [
            f"{kind.upper()}: {name}, copying at {digits(gb_s)} GB/s."
            for kind, name, gb_s in devices.to_numpy()
        ]
        columns = {_SHORT[each]: partial(_speed, each) for each in DIRECTIONS}
        return self._pivot(entry, "Throughput, GB/s", self._pools, columns, notes)

    def host_to_host(self, entry: TableEntry) -> Table:
        pools = self._pools[self._pools["host_compress_seconds"].notna()]
        notes = [_HOST_NOTE, "The others are the codec's own, with the data on its device."]
        notes += naming("Not timed from the host:", omitted(self._pools, pools), MOST_NAMED)
        columns = {name: partial(_speed, each) for each, name in (_SHORT | _HOST).items()}
        return self._pivot(
            entry, "Throughput on the device and from host to host, GB/s", pools, columns, notes
        )

    def floor(self, entry: TableEntry) -> Table:
        pools = self._pools[(self._pools["device"] == "gpu") & self._pools["floor_seconds"].notna()]
        notes = ["The floor is the time that copying the original plus the compressed bytes would take."]
        notes += naming("No GPU's floor applies to", omitted(self._pools, pools), MOST_NAMED)
        title = "Share of the memory floor reached, %"
        columns = {_SHORT[each]: partial(_floor_share, each) for each in DIRECTIONS}
        return self._pivot(entry, title, pools, columns, notes, lambda _: False)

    def ratio(self, entry: TableEntry) -> Table:
        columns, note = {"": partial(_ratio, "ratio")}, "Pooled: total bytes over total bytes."
        return self._pivot(entry, "Compression ratio", self._pools, columns, [note], _ratio_is_free)

    def stored_ratio(self, entry: TableEntry) -> Table:
        unpacked = self._cases[self._cases["unpacked"]]
        pools = self._pools[self._pools["data"].isin(unpacked["data"])].assign(unpacked=False)
        kinds = unpacked[["data", "stored_dtype", "dtype"]].drop_duplicates().to_numpy()
        notes = [
            f"{data} is stored as {stored}, and was widened to {dtype}." for data, stored, dtype in kinds
        ]
        notes += naming("Not widened:", omitted(self._pools, pools), MOST_NAMED)
        title, columns = "Compression ratio against the stored bytes", {"": partial(_ratio, "stored_ratio")}
        return self._pivot(entry, title, pools, columns, notes, _ratio_is_free)

    def ratio_range(self, entry: TableEntry) -> Table:
        columns = {each: partial(_ratio, f"ratio_{each}") for each in ("min", "max", "mean")}
        note = "The least, the greatest and the arithmetic mean of the fields' own ratios."
        return self._pivot(entry, "Compression ratio by field", self._pools, columns, [note], _ratio_is_free)

    def psnr(self, entry: TableEntry) -> Table:
        note = "Pooled: from the mean of NRMSE², weighted by size. Constant fields are left out."
        return self._pivot(entry, "PSNR, dB", self._pools, {"": _psnr}, [note], _quality_is_free)

    def metric(self, entry: TableEntry) -> Table:
        assert entry.metric
        column, cases = (
            quality.description(self._every, entry.metric),
            quality.with_quality(self._every, entry.metric),
        )
        if cases["quality"].isna().all():
            return Table(column.label, [], [], 0, [])
        own = Pivots(cases, self._by_field)
        notes = ["The mean over fields." if quality.is_mean(column) else "Of the worst field."]
        lacking = cases[cases["measured"] & ~cases["has_quality"]]
        notes += naming(
            "Left out, as it has no value there:", lacking["data"] + " " + lacking["field"], MOST_NAMED
        )
        is_contest = _quality_is_free if column.better else lambda _: False
        cells, merit = {"": partial(_quality, column)}, partial(quality.merit, column)
        return own._pivot(entry, column.label, own._pools, cells, notes, is_contest, merit)

    def _pivot(
        self,
        entry: TableEntry,
        title: str,
        pools: pd.DataFrame,
        columns: Mapping[str, Callable[[Row], Cell]],
        notes: list[str],
        is_contest: Callable[[Row], bool] = lambda _: True,
        merit: Callable[[float], float] = float,
    ) -> Table:
        if pools.empty:
            return Table(title, [], [], 0, [])
        keys = ["data", *["field"] * self._by_field, *POOL[1:]]
        left_out = pd.MultiIndex.from_frame(self._pools.drop(index=pools.index)[keys])
        cases = self._cases[~pd.MultiIndex.from_frame(self._cases[keys]).isin(left_out)]
        cells = {tuple(line): [Cell("failed")] * len(columns) for line in cases[keys].to_numpy()}
        contests = defaultdict(list)
        for pool in rows(pools):
            own = cells[tuple(pool[each] for each in keys)] = [cell(pool) for cell in columns.values()]
            if pool["comparable"] and is_contest(pool):
                contests[pool["data"], pool.get("field"), pool["bound_name"]].append(own)
        for entrants in contests.values():
            rank(entrants, merit)

        down, across = ["dataset", *["field"] * self._by_field, "codec", "device"], ["bound", "metric"]
        results = Results(title, down, across if len(columns) > 1 else across[:1])
        results.order = {
            "bound": bounds_in(cases),
            "codec": list(cases.sort_values("style_index", kind="stable")["setting"].unique()),
        }
        for key, own in cells.items():
            results.cells |= {
                (*key, *filter(None, [name])): cell for name, cell in zip(columns, own, strict=True)
            }
        place = "field" if self._by_field else "data set"
        ranks = rank_notes(results.cells.values(), f"Within a {place} and bound, the")
        results.notes = [*notes, *pooling_notes(pools, "Over"), *self._skipped, *ranks]
        results.notes += marks.criteria_notes(cases)
        results.notes += [marks.WITHHELD_NOTE] * any(
            cell.text == marks.WITHHELD for cell in results.cells.values()
        )
        return results.table(entry)


def _ratio_is_free(pool: Row) -> bool:
    """A ratio that was asked for is no achievement."""
    return bool(pool["bound_mode"] != "ratio" and pool["bound_name"] != "fixed-rate")


def _quality_is_free(pool: Row) -> bool:
    return pool["bound_mode"] in ("rel", "abs", "pw_rel", "ratio")


def _speed(direction: str, pool: Row) -> Cell:
    if not math.isfinite(gb_s := pool[f"{direction}_gb_s"]):
        return Cell("untimed", marks=marks_of(pool))
    noise_known = not math.isnan(pool[f"{direction}_spread"])
    return Cell(digits(gb_s), gb_s, marks_of(pool, direction), noise_known=noise_known)


def _floor_share(direction: str, pool: Row) -> Cell:
    speed = _speed(direction, pool)
    if speed.value is None:
        return speed
    share = 100 * pool["floor_seconds"] / pool[f"{direction}_seconds"]
    return Cell(f"{share:.0f}" if share >= 9.95 else f"{share:.1f}", share, speed.marks)


def _ratio(column: str, pool: Row) -> Cell:
    if pool.get("ratio_withheld"):
        return Cell(marks.WITHHELD, marks=marks_of(pool))
    return number(pool[column], marks_of(pool, "size"))


def _psnr(pool: Row) -> Cell:
    if math.isnan(pool["psnr"]):
        return Cell("unknown" if pool["varying_bytes"] else "constant", marks=marks_of(pool))
    return Cell(f"{pool['psnr']:.1f}", pool["psnr"], marks_of(pool, "psnr"))


def _quality(column: Column, pool: Row) -> Cell:
    if math.isnan(pool["quality"]):
        return Cell("no value", marks=marks_of(pool))
    return Cell(quality.printed(column, pool["quality"]), pool["quality"], marks_of(pool))


def chunk_shapes(every: pd.DataFrame, _: TableEntry) -> Table:
    title = "Ratio and GB/s by the shape of the chunks"
    if (cases := of_several_chunk_shapes(every)).empty:
        return Table(title, [], [], 0, [])
    pools = pooled_by_chunk_shape(cases)
    from_host = bool(pools["host_compress_seconds"].notna().any())
    speeds, keys = _SHORT | _HOST if from_host else _SHORT, ["uncut", "bound_name", "setting", "ran_on"]
    by_codec = dict(list(pools.groupby(keys)))
    body = [
        [*key, pool["chunks"], _ratio("ratio", pool), *(_speed(each, pool) for each in speeds)]
        for key in dict.fromkeys(cases[keys].itertuples(index=False, name=None))
        for pool in (rows(by_codec[key]) if key in by_codec else ())
    ]
    header = [
        "Data set",
        "Bound",
        "Codec",
        "Device",
        "Chunks",
        "Ratio",
        *map(str.capitalize, speeds.values()),
    ]
    notes = ["Every chunk is a stream of its own. Headers and padding count as cost, and not as data."]
    notes += [*[_HOST_NOTE] * from_host, *pooling_notes(pools), *marks.criteria_notes(cases)]
    notes += naming("Not measured:", omitted(cases, cases[cases["measured"]]), MOST_NAMED)
    notes += [marks.WITHHELD_NOTE] * bool(pools["ratio_withheld"].any())
    return Table(title, header, body, 5, notes)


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
            [Cell("", marks=marks.MISSED) if case["missed"] else _ratio("ratio", case)] for case in found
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
    promised = cases[(cases["status"] != "skipped") & (cases["kind"] != "fixed-rate")]
    tolerance = f"{TOLERATED_EXCESS - 1:.0%}"
    counts = pd.DataFrame(
        {
            "Cases": True,
            "Kept": (promised["status"] == "ok") & ~promised["unverified"],
            f"Over by {tolerance} or less": promised["broken"],
            "Over by more": promised["far_broken"],
            "Unverified": promised["measured"] & promised["unverified"],
            "Failed": promised["status"] == "failed",
        }
    )
    sums = counts.groupby([promised[name] for name in _CODEC], sort=False).sum()
    worst = promised.groupby(_CODEC, sort=False).agg({"excess": "max"} | dict.fromkeys(CASE_FLAGS, "any"))
    worst["missed"] = False  # that says nothing about the bound
    body = []
    for row, own in zip(rows(worst.reset_index()), sums.to_numpy().tolist(), strict=True):
        excess = Cell("", marks=marks_of(row))
        if not math.isnan(row["excess"]):
            excess = Cell(_times(row["excess"]), row["excess"], excess.marks)
        body.append([row["setting"], row["ran_on"], *(Cell(str(count), count) for count in own), excess])
    header = ["Codec", "Device", *counts.columns, "Largest error / bound"]
    note = (
        f"A lossless codec must return every bit. Over all fields of {some_of(promised['data'], MOST_NAMED)}."
    )
    notes = [note, *naming("Skipped, or at a fixed rate:", omitted(cases, promised), MOST_NAMED)]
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
