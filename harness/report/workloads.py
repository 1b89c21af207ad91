"""The tables and figures of workloads, made from their records alone."""

import json
import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from compressors import Kind
from harness.report import marks
from harness.report.cases import with_names
from harness.report.figures.canvas import (
    RenderedFigure,
    finish,
    literal,
    log_scale,
    new_figure,
    paper_settings,
)
from harness.report.marks import explained
from harness.report.style import Style
from harness.report.table import Cell, Table, number
from harness.results.frame import compared, to_frame
from harness.results.record import WorkloadRecord

_UNITS = {"_bytes": ("MB", 1e-6), "_seconds": ("ms", 1e3)}


@dataclass(frozen=True)
class Row:
    record: WorkloadRecord
    data: str
    family: str
    codec: str
    bound: str
    against_baseline: dict[str, float | None]

    @property
    def name(self) -> str:
        return self.codec if self.bound in self.codec else f"{self.codec}, {self.bound}"

    @property
    def position(self) -> Any:
        """On the workload's axis. A figure of that name says what a default came to."""
        axis, record = self.record.layout.axis or "", self.record
        return record.figures.get(axis, record.workload_options.get(axis))

    @property
    def broken(self) -> str:
        if self.record.status != "violated":
            return ""
        return marks.FAR_BROKEN if self.record.is_fault(strict=False) else marks.BROKEN

    @property
    def noisy(self) -> str:
        """A workload's own ranks on its GPU are not strangers, and the study's notes count them."""
        record = self.record
        shared = record.gpu_state and record.gpu_state.other_processes and not record.placement
        return marks.NOISY if shared or (record.time and record.time.noisy) else ""

    @property
    def flattered(self) -> bool:
        return self.record.kind is Kind.LOSSLESS and self.record.mirrored


@dataclass(frozen=True)
class Study:
    """One workload on one field and machine, with only its axis and the codec varying."""

    name: str
    title: str
    rows: list[Row]

    @property
    def first(self) -> WorkloadRecord:
        return self.rows[0].record

    @property
    def axis(self) -> str:
        return (self.first.layout.axis or "").replace("_", " ").capitalize()

    @property
    def notes(self) -> list[str]:
        notes = [_machine(self.first)]
        if any(row.flattered for row in self.rows):
            notes.append("The data is mirrored, which flatters lossless codecs; their ratio is withheld.")
        if programs := dict.fromkeys(row.codec for row in self.rows if not row.record.in_process):
            notes.append(
                f"The times of {', '.join(programs)} include starting a program and passing it files."
            )
        return notes


def in_units(key: str, heading: str, form: str = "{}, {}") -> tuple[str, float]:
    """The heading with its unit, and the factor into that unit, by the ending of a figure's key."""
    unit, factor = next((each for ending, each in _UNITS.items() if key.endswith(ending)), ("", 1.0))
    return form.format(heading, unit) if unit else heading, factor


def name_rows(records: list[WorkloadRecord], style: Style) -> list[Row]:
    by_id = {record.case_id: record for record in records}
    named = with_names(to_frame(records), style)[["case_id", "data", "family", "setting", "at"]]
    rows = []
    for case_id, data, family, codec, at in named.to_numpy():
        record = by_id[case_id]
        rows.append(
            Row(record, data, family, codec, "" if record.is_baseline else at, compared(record, by_id))
        )
    return sorted(rows, key=lambda row: not row.record.is_baseline)


def studies_of(rows: list[Row]) -> list[Study]:
    measured = [row for row in rows if row.record.time]
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in measured:
        record, options = row.record, _other_options(row.record)
        machine = record.device_name, record.placement
        groups[
            record.workload, record.workload_version, row.data, record.field, repr(options), machine
        ].append(row)
        for name, value in options.items():
            seen[record.workload, name].add(value)

    studies = []
    numbers: Counter[str] = Counter()
    for group in groups.values():
        record = group[0].record
        telling = [
            f"{name}={value}"
            for name, value in _other_options(record).items()
            if len(seen[record.workload, name]) > 1 and value != "null"
        ]
        title = f"{record.workload} on {group[0].data} {record.field}"
        stem = "workload-" + re.sub(r"[^a-z0-9]+", "-", record.workload)
        numbers[stem] += 1
        group.sort(key=lambda row: row.position if isinstance(row.position, int | float) else 0)
        heading = ", ".join([title, *telling, str(record.device).upper()])
        studies.append(Study(f"{stem}-{numbers[stem]}", heading, group))
    return studies


def _other_options(record: WorkloadRecord) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in record.workload_options.items()
        if name != record.layout.axis
    }


def _machine(record: WorkloadRecord) -> str:
    if not (place := record.placement):
        return f"{record.device_name}."
    where = _counted(place.hosts, "host") + (f" and {_counted(place.gpus, 'GPU')}" if place.gpus else "")
    sharing = " Ranks that share a GPU take turns on it." if 0 < place.gpus < place.ranks else ""
    mpi = "CUDA-aware " * (place.cuda_aware and place.gpus > 0) + place.mpi
    return f"{place.ranks} ranks of {mpi} on {where}: {record.device_name}.{sharing}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


_MOST_FIGURES = 24

_log = logging.getLogger(__name__)


def workload_exhibits(
    records: Sequence[WorkloadRecord], style: Style, figures: bool
) -> tuple[list[Table], list[RenderedFigure]]:
    """Of a case that has several records, the last one counts."""
    if not records:
        return [], []
    rows = name_rows(list({record.case_id: record for record in records}.values()), style)
    studies = studies_of(rows)
    tables = [table(study) for study in studies for table in (time_table, memory_and_error_table)]
    if problems := [row for row in rows if row.record.status != "ok"]:
        tables.append(problem_table(problems))
    if not figures:
        return tables, []
    if len(studies) > _MOST_FIGURES:
        _log.info("only the first %d of the workloads' %d studies get a figure", _MOST_FIGURES, len(studies))
    return tables, [
        RenderedFigure.of(study_figure(study, style), study.name, study.title, _caption(study))
        for study in studies[:_MOST_FIGURES]
    ]


def _caption(study: Study) -> str:
    return " ".join([study.first.layout.time_note, study.first.layout.memory_note, *study.notes]).strip()


_ERROR_NOTE = (
    "Error is the result's largest, against the exact answer. It may reach the guarantee, which follows from "
    "the codec's bound, plus the rounding of the workload's own arithmetic."
)


def time_table(study: Study) -> Table:
    own = {
        key: in_units(key, heading)
        for key, heading in study.first.layout.headings.items()
        if any(row.record.figures.get(key) is not None for row in study.rows)
    }

    def cells(row: Row) -> list[Cell | str]:
        record = row.record
        assert record.time
        return [
            _result(record.time.seconds, 1e3, row.noisy),
            "" if record.is_baseline else _result(row.against_baseline["speedup"], 1, row.broken),
            *(_result(record.figures.get(key), factor) for key, (_, factor) in own.items()),
        ]

    header = ["Time, ms", "Speed-up", *(heading for heading, _ in own.values())]
    return _table(study, "time", header, cells, [study.first.layout.time_note, *study.notes])


def memory_and_error_table(study: Study) -> Table:
    def cells(row: Row) -> list[Cell | str]:
        record, relative = row.record, row.against_baseline
        tightened = record.effective_bound is not None and record.effective_bound < (record.abs_bound or 0)
        missed = record.match is not None and not record.match.met
        qualifiers = row.broken + marks.MISSED * missed + marks.TIGHTENED * tightened
        return [
            marks.WITHHELD if row.flattered else _result(relative["ratio"], 1, qualifiers),
            _result(record.memory_bytes, 1e-6),
            "" if record.is_baseline else _result(relative["memory_saved"], 100),
            *_errors(row),
        ]

    header = ["Ratio", "Memory, MB", "Saved, %", "Error", "Guarantee", "Rounding"]
    return _table(study, "memory and error", header, cells, [study.first.layout.memory_note, _ERROR_NOTE])


def _table(
    study: Study,
    subject: str,
    header: list[str],
    cells: Callable[[Row], Sequence[Cell | str]],
    notes: list[str],
) -> Table:
    has_axis = bool(study.axis)
    return Table(
        f"{study.title}: {subject}",
        [*[study.axis] * has_axis, "Codec", *header],
        [[*[str(row.position)] * has_axis, row.name, *cells(row)] for row in study.rows],
        text_columns=1 + has_axis,
        notes=list(filter(None, notes)),
        name=f"{study.name}-{subject.replace(' ', '-')}",
    )


def _errors(row: Row) -> list[Cell]:
    record = row.record
    return [
        Cell("none") if value is None else Cell(f"{value:.2e}" if value else "0", value, mark)
        for value, mark in ((record.result_error, row.broken), (record.guarantee, ""), (record.rounding, ""))
    ]


def _result(value: Any, factor: float, signs: str = "") -> Cell | str:
    return number(value * factor, signs) if isinstance(value, int | float) else value or ""


def problem_table(problems: list[Row]) -> Table:
    groups: dict[tuple[str, str, str], list[Row]] = {}
    for row in problems:
        groups.setdefault((row.record.status, row.record.workload, row.record.reason), []).append(row)
    rows = [
        [
            *(status, workload),
            *(", ".join(dict.fromkeys(getattr(row, name) for row in group)) for name in ("codec", "data")),
            *(reason, str(len(group))),
        ]
        for (status, workload, reason), group in groups.items()
    ]
    header = ["Status", "Workload", "Codecs", "Where", "Reason", "Cases"]
    return Table("Workload cases that did not go well", header, rows, 5, [], name="workload-problems")


_BASELINE_LINE = {"color": "black", "marker": "x", "markersize": 4, "linewidth": 1.3, "zorder": 3}
_MOST_NAMED_TICKS = 8

_Quantity: TypeAlias = Callable[[Row], float]


@paper_settings()
def study_figure(study: Study, style: Style) -> Figure:
    quantities = {
        name: of for name, of in _quantities(study).items() if any(of(row) > 0 for row in study.rows)
    }
    figure, panels = new_figure(style, panels=len(quantities))
    positions = list(dict.fromkeys(row.position for row in study.rows))
    series = _series(study, style)
    for panel, (name, of) in zip(panels, quantities.items(), strict=True):
        for line, rows in series.values():
            panel.plot([positions.index(row.position) for row in rows], list(map(of, rows)), **line)
        log_scale(panel, "y")
        # The values that were swept are evenly spaced, as they are usually powers of two.
        named = range(0, len(positions) * bool(study.axis), math.ceil(len(positions) / _MOST_NAMED_TICKS))
        panel.set_xticks(named, [literal(str(positions[each])) for each in named])
        panel.set(xlabel=literal(study.axis), ylabel=literal(name), xlim=(-0.3, len(positions) - 0.7))
    legend: dict[str, Artist] = {name: Line2D([], [], **line) for name, (line, _) in series.items()}
    return finish(
        figure, legend, [f"{study.title}.", study.notes[0], *explained(row.broken for row in study.rows)]
    )


def _quantities(study: Study) -> dict[str, _Quantity]:
    quantities: dict[str, _Quantity] = {
        "Time (ms)": lambda row: _plottable(row.record.time and row.record.time.seconds) * 1e3
    }
    if headings := study.first.layout.headings:
        key = next(iter(headings))
        name, factor = in_units(key, headings[key], "{} ({})")
        quantities[name] = lambda row: _plottable(row.record.figures.get(key)) * factor
    return quantities | {
        "Memory (MB)": lambda row: _plottable(row.record.memory_bytes) * 1e-6,
        "Error of the result": lambda row: _plottable(row.record.result_error),
    }


def _plottable(value: Any) -> float:
    """A logarithmic axis has no place for anything else."""
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else math.nan


def _series(study: Study, style: Style) -> dict[str, tuple[dict[str, Any], list[Row]]]:
    """By name, each line's look and its rows. A codec keeps its colour, and its bounds differ in dashes."""
    groups: dict[str, list[Row]] = {}
    for row in study.rows:
        groups.setdefault(row.name, []).append(row)
    series = {}
    variants: Counter[str] = Counter()
    for name, rows in groups.items():
        family = rows[0].family
        line = _BASELINE_LINE if rows[0].record.is_baseline else style.of_codec(family, variants[family]).line
        variants[family] += 1
        series[name + max(row.broken for row in rows)] = line, rows
    return series
