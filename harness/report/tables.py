"""A report's tables: results by data set, codec and bound, summaries by codec, and the problems."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import pandas as pd

from harness.report import breakdown, marks
from harness.report.cases import doubted_times
from harness.report.marks import CASE_FLAGS, RESULT_FLAGS, Row, marks_of, naming, omitted, some_of
from harness.report.pooling import POOL, bounds_in, pooled, pooling_notes, rows
from harness.report.table import Cell, Table, digits, number
from harness.results.frame import DIRECTIONS
from harness.results.record import TOLERATED_EXCESS
from harness.sweep.report_settings import TableName

_FEW_SAMPLES_NOTE = "A time of under three samples has unknown noise, so it is never in bold or underlined."
_SHORT = {"compress": "comp.", "decompress": "decomp."}
_MOST_COLUMNS, _MOST_NAMED = 40, 12
_CODEC = ["setting", "ran_on"]
_NEEDS = {
    "floor": "a codec that ran on a GPU",
    "ssim": "`metrics: ssim` in the sweep",
    "means": "two pairs of field and bound that all the codecs with a bound completed",
    "compliance": "a codec that is lossless or takes a bound",
    **breakdown.TABLE_NEEDS,
}


def build_tables(cases: pd.DataFrame, names: Sequence[TableName] | None = None) -> list[Table]:
    """Those that have any rows. The cases that did not go well are listed whatever is asked for."""
    tables = []
    if cases["measured"].any():
        pivots = Pivots(cases)
        makers: dict[TableName, Callable[[], Table]] = {
            "throughput": pivots.throughput,
            "floor": pivots.floor,
            "ratio": pivots.ratio,
            "ratio-range": pivots.ratio_range,
            "psnr": pivots.psnr,
            "ssim": pivots.ssim,
            "means": lambda: means(cases),
            "compliance": lambda: compliance(cases),
            **{name: partial(kind.table, name, cases) for name, kind in breakdown.TABLES.items()},
        }
        tables = [makers[name]() for name in dict.fromkeys(makers if names is None else names)]
        tables += [pivots.stored_ratio()] if tables else []
    return [table for table in (*tables, problems(cases)) if table.rows]


def missing_tables(tables: Sequence[Table], names: Sequence[TableName] | None) -> list[str]:
    """Why each table that was asked for is not among these."""
    made = [table.name for table in tables]
    asked = dict.fromkeys(get_args(TableName) if names is None else names)
    return [
        f"the table {name}: it needs {_NEEDS.get(name, 'a case that was measured')}."
        for name in asked
        if name not in made
    ]


class Pivots:
    """The tables that have a row for each data set and codec, and columns for each bound."""

    def __init__(self, cases: pd.DataFrame) -> None:
        self._cases, self._pools = cases[cases["status"] != "skipped"], pooled(cases)
        self._skipped = naming("Skipped cases:", cases["setting"].drop(self._cases.index), _MOST_NAMED)

    def throughput(self) -> Table:
        devices = self._cases.groupby(["device", "model"], as_index=False)[["copy_gb_s"]].median().dropna()
        notes = ["Pooled: total bytes over total time. GB is 10⁹ bytes of uncompressed data."]
        notes += [
            f"{kind.upper()}: {name}, copying at {digits(gb_s)} GB/s."
            for kind, name, gb_s in devices.to_numpy()
        ]
        columns = {_SHORT[each]: partial(_speed, each) for each in DIRECTIONS}
        return self._pivot("throughput", "Throughput, GB/s", self._pools, columns, notes)

    def floor(self) -> Table:
        pools = self._pools[(self._pools["device"] == "gpu") & self._pools["floor_seconds"].notna()]
        notes = ["The floor is the time that copying the original plus the compressed bytes would take."]
        notes += naming("No GPU's floor applies to", omitted(self._pools, pools), _MOST_NAMED)
        title = "Share of the memory floor reached, %"
        columns = {_SHORT[each]: partial(_floor_share, each) for each in DIRECTIONS}
        return self._pivot("floor", title, pools, columns, notes, lambda _: False)

    def ratio(self) -> Table:
        columns, note = {"": partial(_ratio, "ratio")}, "Pooled: total bytes over total bytes."
        return self._pivot("ratio", "Compression ratio", self._pools, columns, [note], _ratio_is_free)

    def stored_ratio(self) -> Table:
        unpacked = self._cases[self._cases["unpacked"]]
        pools = self._pools[self._pools["data"].isin(unpacked["data"])].assign(unpacked=False)
        kinds = unpacked[["data", "stored_dtype", "dtype"]].drop_duplicates().to_numpy()
        notes = [
            f"{data} is stored as {stored}, and was widened to {dtype}." for data, stored, dtype in kinds
        ]
        notes += naming("Not widened:", omitted(self._pools, pools), _MOST_NAMED)
        title, columns = "Compression ratio against the stored bytes", {"": partial(_ratio, "stored_ratio")}
        return self._pivot("stored-ratio", title, pools, columns, notes, _ratio_is_free)

    def ratio_range(self) -> Table:
        columns = {each: partial(_ratio, f"ratio_{each}") for each in ("min", "max", "mean")}
        note = "The least, the greatest and the arithmetic mean of the fields' own ratios."
        return self._pivot(
            "ratio-range", "Compression ratio by field", self._pools, columns, [note], _ratio_is_free
        )

    def psnr(self) -> Table:
        note = "Pooled: from the mean of NRMSE², weighted by size. Constant fields are left out."
        return self._pivot("psnr", "PSNR, dB", self._pools, {"": _psnr}, [note], _quality_is_free)

    def ssim(self) -> Table:
        pools = self._pools if self._pools["ssim"].notna().any() else self._pools[:0]
        return self._pivot("ssim", "SSIM", pools, {"": _ssim}, ["The mean over fields."], _quality_is_free)

    def _pivot(
        self,
        name: str,
        title: str,
        pools: pd.DataFrame,
        columns: Mapping[str, Callable[[Row], Cell]],
        notes: list[str],
        is_contest: Callable[[Row], bool] = lambda _: True,
    ) -> Table:
        if pools.empty:
            return Table(title, [], [], 0, [])
        left_out = pd.MultiIndex.from_frame(self._pools.drop(index=pools.index)[POOL])
        cases = self._cases[~pd.MultiIndex.from_frame(self._cases[POOL]).isin(left_out)]
        cells = {tuple(line): [Cell("failed")] * len(columns) for line in cases[POOL].to_numpy()}
        contests = defaultdict(list)
        for pool in rows(pools):
            own = cells[tuple(pool[each] for each in POOL)] = [cell(pool) for cell in columns.values()]
            if pool["comparable"] and is_contest(pool):
                contests[pool["data"], pool["bound_name"]].append(own)
        for entrants in contests.values():
            _rank(entrants)

        words, bounds = ["Data set", "Codec", "Device"], bounds_in(cases)
        groups: list[str] = []
        if len(bounds) > _MOST_COLUMNS:
            words, header = [*words, "Bound"], [each or title for each in columns]
            body = [[*key, *own] for key, own in cells.items()]
        else:
            header = [each or at for at in bounds for each in columns]
            groups = [""] * 3 + [at for at in bounds for _ in columns] if len(columns) > 1 else []
            blank = [Cell("")] * len(columns)
            keys = dict.fromkeys(key[:3] for key in cells)
            body = [[*key, *(cell for at in bounds for cell in cells.get((*key, at), blank))] for key in keys]
        results = [cell for own in cells.values() for cell in own]
        ranks = _rank_notes(results, "Within a data set and bound, the")
        notes = [*notes, *pooling_notes(pools, "Over"), *self._skipped, *ranks]
        notes += [marks.WITHHELD_NOTE] * any(cell.text == marks.WITHHELD for cell in results)
        return Table(title, words + header, body, len(words), notes, name, groups)


def _rank(entrants: list[list[Cell]]) -> None:
    """In each column the highest comes first, and results that are printed alike share a place.

    A time of unknown noise is given no place, and neither does it pass that place on to a slower one.
    """
    for column in range(len(entrants[0])):
        fair = [own for own in entrants if own[column].value is not None]
        fair = [own for own in fair if marks.NEVER_RANKED.isdisjoint(own[column].marks)]
        values = sorted({float(own[column].text) for own in fair}, reverse=True)
        places = dict(zip(values, (1, 2), strict=False)) if len(values) > 1 else {}
        for own in fair:
            if own[column].noise_known:
                own[column] = replace(own[column], rank=places.get(float(own[column].text)))


def _rank_notes(cells: list[Cell], opening: str) -> list[str]:
    notes = [f"{opening} best is in bold and the second underlined."] * any(cell.rank for cell in cells)
    return notes + [_FEW_SAMPLES_NOTE] * (not all(cell.noise_known for cell in cells))


def _ratio_is_free(pool: Row) -> bool:
    """A ratio that was asked for is no achievement."""
    return bool(pool["bound_mode"] != "ratio" and pool["bound_name"] != "fixed-rate")


def _quality_is_free(pool: Row) -> bool:
    return pool["bound_mode"] in ("rel", "abs", "ratio")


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


def _ssim(pool: Row) -> Cell:
    if math.isnan(pool["ssim"]):
        return Cell("unknown", marks=marks_of(pool))
    return Cell(f"{pool['ssim']:.5f}", pool["ssim"], marks_of(pool))


def means(cases: pd.DataFrame) -> Table:
    """Over the fields and bounds that every codec with a bound completed, so that none gains by a gap.

    A ratio that was asked for is the same for all, and would only draw their means together.
    """
    bounded = cases[cases["measured"] & cases["bound"].notna() & (cases["bound_mode"] != "ratio")]
    codecs = bounded.groupby(_CODEC).ngroups
    met = bounded[~bounded["missed"] & ~bounded["bound_doubted"]]
    common = met[met.groupby(["data", "field", "bound_name"])["setting"].transform("size") == codecs]
    if len(common) <= codecs:
        return Table("Geometric means", [], [], 0, [])

    keys, spreads = [common[name] for name in _CODEC], [f"{each}_spread" for each in DIRECTIONS]
    logs = common[["ratio", *(f"{each}_gb_s" for each in DIRECTIONS)]].map(math.log)
    terms = logs.join(common[spreads]).groupby(keys, sort=False)
    means = terms.mean().where(terms.count().eq(terms.size(), axis=0))  # unknown if any term is
    means[logs.columns] = means[logs.columns].map(math.exp)
    flags = common[[*CASE_FLAGS, *RESULT_FLAGS]].groupby(keys, sort=False).any()
    lines = rows(flags.join(means).reset_index())
    results = [[_ratio("ratio", line), *(_speed(each, line) for each in DIRECTIONS)] for line in lines]
    _rank(results)
    body = [[line["setting"], line["ran_on"], *own] for line, own in zip(lines, results, strict=True)]
    count, where = len(common) // codecs, some_of(common["data"], _MOST_NAMED)
    notes = [f"Over the {count} pairs of field and bound that all these codecs completed, in {where}."]
    notes += ["Ratio targets are left out."] * bool((cases["bound_mode"] == "ratio").any())
    notes += ["Missed targets are left out."] * bool(bounded["missed"].any())
    notes += naming("Left out, as the range is in doubt:", bounded.loc[bounded["bound_doubted"], "field"])
    notes += naming("In none of those pairs:", omitted(cases, common), _MOST_NAMED)
    notes += _rank_notes([cell for own in results for cell in own], "The")
    header = ["Codec", "Device", "Ratio", "Compress GB/s", "Decompress GB/s"]
    return Table("Geometric means", header, body, 2, notes, "means")


def compliance(cases: pd.DataFrame) -> Table:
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
    note = f"A lossless codec must return every bit. Over all fields of {some_of(promised['data'], most=12)}."
    notes = [note, *naming("Skipped, or at a fixed rate:", omitted(cases, promised), _MOST_NAMED)]
    return Table("Bound compliance", header, body, 2, notes, "compliance")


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
        codecs, data = (some_of((case[name] for case in cases), most=20) for name in ("setting", "data"))
        where = data if len(cases) > 1 else _place(first)
        if any(case["reason"] != reason for case in cases):
            reason = f"errors of up to {_times(max(case['excess'] for case in cases))} times the bound"
        body.append([first["status"], codecs, where, reason, str(len(cases))])
    for own in doubted_times(every):
        first = rows(own[:1])[0]
        where = some_of(own["data"], 20) if len(own) > 1 else _place(first)
        body.append(["time in doubt", first["setting"], where, first["time_doubt"], str(len(own))])
    header = ["Status", "Codecs", "Where", "Reason", "Cases"]
    return Table("Cases that did not go well", header, body, 4, [], "problems")


def _place(case: Row) -> str:
    return f"{case['data']} {case['field']}, {case['bound_name']}"


def _times(excess: float) -> str:
    """An error over the bound never rounds to 1."""
    return f"{max(excess, 1.0001) if excess > 1 else excess:.5g}"
