"""Tables that look inside a case: its kernels, its counters, random access, its memory and the spectrum."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import pandas as pd

from harness.measure.breakdown import SECTION_SUFFIX, RegionTime
from harness.report.arranging import Results
from harness.report.marks import MOST_NAMED, Row, marks_of, naming, omitted
from harness.report.pooling import POOL, bounds_in, in_common, pooled, pooling_notes, rows
from harness.report.table import Cell, Table, digits, number
from harness.results.frame import DIRECTIONS
from harness.sweep.report_settings import TableEntry, TableName

BETWEEN, _WHOLE_CALL = "between kernels", "timed call"
NEEDS = {
    "kernels": "`profile: true` in the sweep, CUPTI, and a GPU codec under this harness's timer",
    "counters": "`profile: true` in the sweep, and a codec that reports counters",
    "sections": "`profile: true` in the sweep, and a codec that reports the sections of its payload",
    "regions": "`random_access` in the sweep, and a codec under this harness's timer",
    "scratch_bytes": "a codec that runs on a GPU under this harness's timer",
    "spectrum_deviations": "`metrics: spectrum` in the sweep, and a codec that changed the spectrum",
}
_WITHIN = ["data", "bound_name"]
_OVERLAP = 1.05  # tracing alone adds less to kernels of some length


def having(cases: pd.DataFrame, result: str) -> pd.DataFrame:
    """The measured cases that have this result, which is a key of `NEEDS`."""
    if (column := "counters" if result == "sections" else result) not in cases:
        return cases[:0]
    cases = cases[cases["measured"] & cases[column].notna()]
    if column == "counters":  # sections would give away a ratio that is withheld
        cases = cases[~cases["ratio_withheld"]]
    if result == "sections":
        return cases[cases[column].map(lambda own: bool(_sections(own))).astype(bool)]
    if result == "spectrum_deviations":
        return cases[cases["spectrum_error"] > 0]
    return cases


def pools_of(cases: pd.DataFrame) -> list[Row]:
    """As `pooled`, each with the `cases` that count in it."""
    common = in_common(cases, _WITHIN) & cases.get("in_common", True)
    counted = common | ~common.groupby([cases[name] for name in _WITHIN]).transform("any")
    members = defaultdict(list)
    for case in rows(cases[counted]):
        members[tuple(case[name] for name in POOL)].append(case)
    return [pool | {"cases": members[tuple(pool[name] for name in POOL)]} for pool in rows(pooled(cases))]


def mean_notes(pools: Sequence[Row]) -> list[str]:
    return pooling_notes(pd.DataFrame(pools), "Means over")


def _means(per_field: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """A name that a field lacks counts as 0 there."""
    fields = list(per_field)
    names = dict.fromkeys(name for each in fields for name in each)
    return {name: statistics.fmean(each.get(name, 0) for each in fields) for name in names}


@dataclass(frozen=True)
class Call:
    """In one direction, as the mean over a pool's fields."""

    seconds: float
    """As it was timed."""
    kernel_seconds: dict[str, float]
    launches: dict[str, float]

    @classmethod
    def of(cls, pool: Row, direction: str) -> Self:
        kernels = [case["kernels"][direction] for case in pool["cases"]]
        return cls(
            pool[f"{direction}_seconds"] / pool["fields"],
            _means({each.name: each.seconds for each in own} for own in kernels),
            _means({each.name: each.launches for each in own} for own in kernels),
        )

    @property
    def busy(self) -> float:
        return sum(self.kernel_seconds.values())

    @property
    def between(self) -> float:
        return max(self.seconds - self.busy, 0)


def overlap_notes(pools: Sequence[Row]) -> list[str]:
    calls = ((pool["setting"], Call.of(pool, each)) for pool in pools for each in DIRECTIONS)
    over = (name for name, call in calls if call.busy > _OVERLAP * call.seconds)
    return naming("Shares are of the kernels' sum, which is more than the timed call, for", over)


def _sections(counters: Mapping[str, float]) -> dict[str, float]:
    return {
        name.removesuffix(SECTION_SUFFIX).replace("_", " ") or name: size
        for name, size in counters.items()
        if name.endswith(SECTION_SUFFIX)
    }


def section_bytes(pool: Row) -> dict[str, float]:
    return _means(_sections(case["counters"]) for case in pool["cases"])


def regions_of(pool: Row) -> list[Row]:
    """The pool once for each shape of region, with the means and the marks of decoding that region."""
    by_shape: defaultdict[tuple[int, ...], list[tuple[Row, RegionTime]]] = defaultdict(list)
    for case in pool["cases"]:
        for region in case["regions"]:
            by_shape[region.shape].append((case, region))
    points: list[Row] = []
    for shape, own in sorted(by_shape.items(), key=lambda each: math.prod(each[0])):
        cases, regions = zip(*own, strict=True)
        value_bytes = statistics.fmean(case["original_bytes"] / _values(case["shape"]) for case in cases)
        results = {
            "region": "×".join(map(str, shape)),
            "values": math.prod(shape),
            "region_bytes": math.prod(shape) * value_bytes,
            "seconds": statistics.fmean(each.time.seconds for each in regions),
            "kernel_seconds": statistics.fmean(each.kernel_seconds or math.nan for each in regions),
            "whole_seconds": statistics.fmean(case["decompress_seconds"] for case in cases),
            "decodes_all": any(each.decodes_all for each in regions),
            "decompress_noisy": any(each.time.noisy for each in regions)
            or any(case["other_processes"] > 0 for case in cases),
            "time_doubted": pool["time_doubted"] or any(each.time_doubt for each in regions),
            "far_broken": pool["far_broken"] or any(each.wrong for each in regions),
        }
        points.append({**pool, **results})
    return points


def _values(shape: str) -> int:
    return math.prod(map(int, shape.split("x")))


_Lines: TypeAlias = Iterator[tuple[tuple[str, ...], list[Cell]]]
"""Of one pool: the words that start each row, and its results."""


def _kernel_lines(pool: Row) -> _Lines:
    for direction in DIRECTIONS:
        call, signs = Call.of(pool, direction), marks_of(pool, direction)
        whole = call.busy + call.between
        for name, seconds in call.kernel_seconds.items():
            results = [_plain(call.launches[name]), number(1e6 * seconds), _percent(seconds / whole)]
            yield (direction, name), results
        between = [number(1e6 * call.between, signs), _percent(call.between / whole)]
        yield (direction, BETWEEN), [Cell(""), *between]
        launches = _plain(sum(call.launches.values()))
        yield (direction, _WHOLE_CALL), [launches, number(1e6 * call.seconds, signs), Cell("")]


def _counter_lines(pool: Row) -> _Lines:
    for name, value in _means(case["counters"] for case in pool["cases"]).items():
        yield (name,), [_plain(value, marks_of(pool))]


def _region_lines(pool: Row) -> _Lines:
    for point in regions_of(pool):
        signs, seconds = marks_of(point, "decompress"), point["seconds"] or math.nan
        results = [number(1e6 * seconds, signs), number(point["region_bytes"] / seconds / 1e9, signs)]
        results.append(number(point["whole_seconds"] / seconds, signs))
        results.append(number(1e6 * traced) if (traced := point["kernel_seconds"]) > 0 else Cell(""))
        yield ("everything" if point["decodes_all"] else "the region", point["region"]), results


def _memory_lines(pool: Row) -> _Lines:
    cases, signs = pool["cases"], marks_of(pool)
    scratch, peak = (
        max(case[name] for case in cases) / 1e6 for name in ("scratch_bytes", "peak_device_bytes")
    )
    multiple = max(case["peak_device_bytes"] / case["original_bytes"] for case in cases)
    yield (), [number(each, signs) for each in (scratch, peak, multiple)]


def _spectrum_lines(pool: Row) -> _Lines:
    yield (), [number(100 * max(case["spectrum_error"] for case in pool["cases"]), marks_of(pool))]


def _plain(value: float, signs: str = "") -> Cell:
    return Cell(
        f"{value:.0f}" if value == round(value) and abs(value) < 1e15 else digits(value), value, signs
    )


def _percent(share: float) -> Cell:
    return Cell(f"{100 * share:.1f}", 100 * share)


@dataclass(frozen=True)
class TableKind:
    """Rows for each data set and codec, and columns for each bound."""

    title: str
    result: str
    """What a case must have; see `having`."""
    lines: Callable[[Row], _Lines]
    words: list[str]
    columns: list[str]
    note: str
    over: str = "Means over"

    def table(self, every: pd.DataFrame, entry: TableEntry) -> Table:
        if (cases := having(every, self.result)).empty:
            return Table.empty(self.title)
        by_field = "field" in entry.dimensions
        parts = [own for _, own in cases.groupby("field", sort=False)] if by_field else [cases]
        pools = [pool for own in parts for pool in pools_of(own)]
        down = ["dataset", *["field"] * by_field, "codec", "device", *self.words]
        results = Results(self.title, down, ["bound", "metric"][: 1 + (len(self.columns) > 1)])
        for pool in pools:
            start = pool["data"], *[pool["cases"][0]["field"]] * by_field, pool["setting"], pool["ran_on"]
            for words, cells in self.lines(pool):
                for name, cell in zip(self.columns, cells, strict=True):
                    results.cells[*start, *words, pool["bound_name"], *filter(None, [name])] = cell
        results.order, results.last = {"bound": bounds_in(cases)}, [BETWEEN, _WHOLE_CALL]
        results.notes = [self.note, *pooling_notes(pd.DataFrame(pools), self.over)]
        results.notes += overlap_notes(pools) if self.result == "kernels" else []
        results.notes += naming("Nothing to show here for", omitted(every, cases), MOST_NAMED)
        return results.table(entry)


TABLES: dict[TableName, TableKind] = {
    "kernels": TableKind(
        "Time by kernel",
        "kernels",
        _kernel_lines,
        ["Direction", "Kernel"],
        ["launches", "µs", "%"],
        "Kernels are traced apart from the timed samples. The rest of the timed call is between kernels.",
    ),
    "counters": TableKind(
        "Counters",
        "counters",
        _counter_lines,
        ["Counter"],
        [""],
        f"As each codec reports them. Those that end in {SECTION_SUFFIX} are the sections of its payload.",
    ),
    "random-access": TableKind(
        "Random access",
        "regions",
        _region_lines,
        ["Decodes", "Region"],
        ["µs", "GB/s", "speed-up", "kernels µs"],
        "Of one region at a random position. GB/s counts the region's bytes, and the speed-up is over "
        "decompressing the whole field. The time of the kernels alone needs a GPU and CUPTI.",
    ),
    "memory": TableKind(
        "GPU memory footprint",
        "scratch_bytes",
        _memory_lines,
        [],
        ["scratch MB", "peak MB", "peak / field"],
        "Scratch is the codec's own memory. The peak adds the field and the buffer for the largest payload.",
        "The largest over",
    ),
    "spectrum": TableKind(
        "Error of the power spectrum, %",
        "spectrum_deviations",
        _spectrum_lines,
        [],
        [""],
        "The largest relative error of the power in any half-octave band of wavenumber.",
        "The largest over",
    ),
}
TABLE_NEEDS: dict[str, str] = {name: NEEDS[kind.result] for name, kind in TABLES.items()}
