"""A report's tables: results by data set, codec and bound, summaries by codec, and the problems."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from harness.report import marks
from harness.report.cases import CASE_FLAGS, RESULT_FLAGS
from harness.report.marks import WITHHELD, WITHHELD_NOTE
from harness.report.pooling import Row, bounds_in, marks_of, pooled, pooling_notes, rows, some_of
from harness.report.table import Cell, Table, digits, number
from harness.results.frame import DIRECTIONS
from harness.results.record import TOLERATED_EXCESS
from harness.sweep.report_settings import TableName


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
        }
        tables = [makers[name]() for name in dict.fromkeys(makers if names is None else names)]
    return [table for table in (*tables, problems(cases[cases["status"] != "ok"])) if table.rows]


_RANKS_NOTE = "Within a data set and bound, the best is in bold and the second underlined."
_SHORT = {"compress": "comp.", "decompress": "decomp."}
_MOST_COLUMNS = 40


class Pivots:
    def __init__(self, cases: pd.DataFrame) -> None:
        self._cases, self._pools = cases[cases["status"] != "skipped"], pooled(cases)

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
        note = "The floor is the time that copying the original plus the compressed bytes would take."
        columns = {_SHORT[each]: partial(_floor_share, each) for each in DIRECTIONS}
        return self._pivot(
            "floor", "Share of the memory floor reached, %", pools, columns, [note], lambda _: False
        )

    def ratio(self) -> Table:
        columns, note = {"": partial(_ratio, "ratio")}, "Pooled: total bytes over total bytes."
        return self._pivot("ratio", "Compression ratio", self._pools, columns, [note], _ratio_is_free)

    def ratio_range(self) -> Table:
        pools = self._pools[self._pools["all_fields"] > 1]
        columns = {each: partial(_ratio, f"ratio_{each}") for each in ("min", "max", "mean")}
        note = "The least, the greatest and the arithmetic mean of the fields' own ratios."
        return self._pivot(
            "ratio-range", "Compression ratio by field", pools, columns, [note], _ratio_is_free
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
        cases = self._cases[
            self._cases["data"].isin(pools["data"]) & self._cases["device"].isin(pools["device"])
        ]
        cases = cases[~cases["measured"] | cases["setting"].isin(pools["setting"])]
        lines = cases[["data", "setting", "on", "at"]].drop_duplicates().to_numpy()
        cells = {tuple(line): [Cell("failed")] * len(columns) for line in lines}
        contests = defaultdict(list)
        for pool in rows(pools):
            own = cells[pool["data"], pool["setting"], pool["on"], pool["at"]] = [
                cell(pool) for cell in columns.values()
            ]
            if pool["ranked"] and is_contest(pool):
                contests[pool["data"], pool["at"]].append(own)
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
        figures = [cell for own in cells.values() for cell in own]
        notes = [*notes, *pooling_notes(pools, "Over")]
        notes += [_RANKS_NOTE] * any(cell.rank for cell in figures)
        notes += [WITHHELD_NOTE] * any(cell.text == WITHHELD for cell in figures)
        return Table(title, words + header, body, len(words), notes, name, groups)


def ranked(cells: list[Cell]) -> list[Cell]:
    """The highest comes first, and figures that are printed alike share a place."""
    values = [float(cell.text) for cell in cells if cell.value is not None]
    if len(set(values)) < 2:
        return cells
    places = dict(zip(sorted(set(values), reverse=True), (1, 2), strict=False))
    return [
        cell if cell.value is None else replace(cell, rank=places.get(float(cell.text))) for cell in cells
    ]


def _rank(entrants: list[list[Cell]]) -> None:
    for column in range(len(entrants[0])):
        for own, cell in zip(entrants, ranked([own[column] for own in entrants]), strict=True):
            own[column] = cell


def _ratio_is_free(pool: Row) -> bool:
    """A ratio that was asked for is no achievement."""
    return bool(pool["bound_mode"] != "ratio" and pool["at"] != "fixed-rate")


def _quality_is_free(pool: Row) -> bool:
    return pool["bound_mode"] in ("rel", "abs", "ratio")


def _speed(direction: str, pool: Row) -> Cell:
    gb_s = pool[f"{direction}_gb_s"]
    return (
        number(gb_s, marks_of(pool, direction))
        if math.isfinite(gb_s)
        else Cell("untimed", marks=marks_of(pool))
    )


def _floor_share(direction: str, pool: Row) -> Cell:
    speed = _speed(direction, pool)
    if speed.value is None:
        return speed
    share = 100 * pool["floor_seconds"] / pool[f"{direction}_seconds"]
    return Cell(f"{share:.0f}" if share >= 9.95 else f"{share:.1f}", share, speed.marks)


def _ratio(column: str, pool: Row) -> Cell:
    return (
        Cell(WITHHELD, marks=marks_of(pool))
        if pool["flattered"]
        else number(pool[column], marks_of(pool, "size"))
    )


def _psnr(pool: Row) -> Cell:
    if math.isnan(pool["psnr"]):
        return Cell("unknown" if pool["varying_bytes"] else "constant", marks=marks_of(pool))
    return Cell(f"{pool['psnr']:.1f}", pool["psnr"], marks_of(pool))


def _ssim(pool: Row) -> Cell:
    if math.isnan(pool["ssim"]):
        return Cell("unknown", marks=marks_of(pool))
    return Cell(f"{pool['ssim']:.5f}", pool["ssim"], marks_of(pool))


_CODEC = ["setting", "on"]


def means(cases: pd.DataFrame) -> Table:
    """Over the fields and bounds that every codec with a bound completed, so that none gains by a gap.

    A ratio that was asked for is the same for all, and would only draw their means together.
    """
    bounded = cases[cases["measured"] & cases["bound"].notna() & (cases["bound_mode"] != "ratio")]
    codecs = bounded.groupby(_CODEC).ngroups
    met = bounded[~bounded["missed"]]
    common = met[met.groupby(["data", "field", "at"])["setting"].transform("size") == codecs]
    columns = {"ratio": "size", **{f"{each}_gb_s": each for each in DIRECTIONS}}
    if len(common) <= codecs:
        return Table("Geometric means", [], [], 0, [])

    keys = [common[name] for name in _CODEC]
    logs = common[list(columns)].map(math.log).groupby(keys, sort=False)
    means = logs.mean().where(logs.count().eq(logs.size(), axis=0)).map(math.exp)
    flags = common[[*CASE_FLAGS, *RESULT_FLAGS]].groupby(keys, sort=False).any()
    lines = rows(flags.join(means).reset_index())
    body: list[list[Cell]] = [[Cell(line["setting"]), Cell(line["on"])] for line in lines]
    for column, about in columns.items():
        cells = [
            number(line[column], marks_of(line, about)) if math.isfinite(line[column]) else Cell("untimed")
            for line in lines
        ]
        fair = iter(ranked([cell for cell in cells if marks.FAR_BROKEN not in cell.marks]))
        for row, cell in zip(body, cells, strict=True):
            row.append(cell if marks.FAR_BROKEN in cell.marks else next(fair))
    where = some_of(common["data"], most=12)
    count = len(common) // codecs
    note = f"Over the {count} pairs of field and bound that all these codecs completed, in {where}."
    header = ["Codec", "Device", "Ratio", "Compress GB/s", "Decompress GB/s"]
    notes = [note, *["Ratio targets are left out."] * bool((cases["bound_mode"] == "ratio").any())]
    notes += ["The best is in bold and the second underlined."] * any(
        cell.rank for row in body for cell in row
    )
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
    body = []
    for row, own in zip(
        rows(worst.assign(missed=False).reset_index()), sums.to_numpy().tolist(), strict=True
    ):
        excess = Cell("", marks=marks_of(row))
        if not math.isnan(row["excess"]):
            excess = Cell(_times(row["excess"]), row["excess"], excess.marks)
        body.append([row["setting"], row["on"], *(Cell(str(count), count) for count in own), excess])
    header = ["Codec", "Device", *counts.columns, "Largest error / bound"]
    note = f"A lossless codec must return every bit. Over all fields of {some_of(promised['data'], most=12)}."
    return Table("Bound compliance", header, body, 2, [note], "compliance")


def problems(unwell: pd.DataFrame) -> Table:
    """One row for each reason. Errors over the bound all differ, so they go by codec and data set."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for case in rows(unwell[["status", "reason", "setting", "data", "field", "at", "excess", "broken"]]):
        over = case["status"] == "violated" and 1 < case["excess"] < math.inf
        key = (case["setting"], case["data"], case["broken"]) if over else (case["status"], case["reason"])
        groups.setdefault(key, []).append(case)
    body = []
    for cases in groups.values():
        first, reason = cases[0], cases[0]["reason"]
        codecs, data = (some_of((case[name] for case in cases), most=20) for name in ("setting", "data"))
        where = data if len(cases) > 1 else f"{data} {first['field']}, {first['at']}"
        if any(case["reason"] != reason for case in cases):
            reason = f"errors of up to {_times(max(case['excess'] for case in cases))} times the bound"
        body.append([first["status"], codecs, where, reason, str(len(cases))])
    header = ["Status", "Codecs", "Where", "Reason", "Cases"]
    return Table("Cases that did not go well", header, body, 4, [], "problems")


def _times(excess: float) -> str:
    """An error over the bound never rounds to 1."""
    return f"{max(excess, 1.0001) if excess > 1 else excess:.5g}"
