"""Tables of results that are pooled over fields, by data set, codec and bound or shape of chunk."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial

import pandas as pd

from harness.measure.metrics import Column
from harness.report import marks, quality
from harness.report.arranging import Results, rank, rank_notes
from harness.report.marks import MOST_NAMED, Row, marks_of, naming, omitted, some_of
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
from harness.sweep.report_settings import TableEntry

_SHORT = {"compress": "comp.", "decompress": "decomp."}
_HOST = {"host_compress": "host comp.", "host_decompress": "host decomp."}
_HOST_NOTE = "Host: from a NumPy array in pageable memory to a stream's bytes, and back, by the host's clock."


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
        columns, note = {"": partial(ratio_cell, "ratio")}, "Pooled: total bytes over total bytes."
        return self._pivot(entry, "Compression ratio", self._pools, columns, [note], _ratio_is_free)

    def stored_ratio(self, entry: TableEntry) -> Table:
        unpacked = self._cases[self._cases["unpacked"]]
        pools = self._pools[self._pools["data"].isin(unpacked["data"])].assign(unpacked=False)
        kinds = unpacked.groupby(["data", "stored_dtype", "dtype"], sort=False)["field"]
        notes = [
            f"Stored as {stored} in {data}, and widened to {dtype}: {some_of(fields)}."
            for (data, stored, dtype), fields in kinds
        ]
        notes += naming("Not widened:", omitted(self._pools, pools), MOST_NAMED)
        title, columns = (
            "Compression ratio against the stored bytes",
            {"": partial(ratio_cell, "stored_ratio")},
        )
        return self._pivot(entry, title, pools, columns, notes, _ratio_is_free)

    def ratio_range(self, entry: TableEntry) -> Table:
        columns = {each: partial(ratio_cell, f"ratio_{each}") for each in ("min", "max", "mean")}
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
            return Table.empty(column.label)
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
            return Table.empty(title)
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


def ratio_cell(column: str, pool: Row) -> Cell:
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
        return Table.empty(title)
    pools = pooled_by_chunk_shape(cases)
    from_host = bool(pools["host_compress_seconds"].notna().any())
    speeds, keys = _SHORT | _HOST if from_host else _SHORT, ["uncut", "bound_name", "setting", "ran_on"]
    by_codec = dict(list(pools.groupby(keys)))
    body = [
        [*key, pool["chunks"], ratio_cell("ratio", pool), *(_speed(each, pool) for each in speeds)]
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
