"""The tables and figures of workloads, made from their records alone."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.report import marks
from harness.report.cases import doubted_times
from harness.report.figures import canvas, scales, text_layout
from harness.report.figures.series import ring
from harness.report.marks import Row, counted, marks_of
from harness.report.names import variants
from harness.report.pooling import rows
from harness.report.style import CodecStyle, Style
from harness.report.table import Cell, Table, number
from harness.results.record import WorkloadRecord

MOST_FIGURES = 24
_UNITS = {"_bytes": ("MB", 1e-6), "_seconds": ("ms", 1e3)}
_BASELINE_LINE = {"color": "black", "marker": "x", "markersize": 4, "linewidth": 1.3, "zorder": 3}
_MOST_NAMED_TICKS = 8
_ERROR_NOTE = (
    "Error is the result's largest, against the exact answer. It may reach the guarantee, which follows from "
    "the codec's bound, plus the rounding of the workload's own arithmetic."
)


@dataclass(frozen=True)
class Study:
    """One workload on one field and machine, with only its axis and the codec varying."""

    name: str
    title: str
    rows: list[Row]

    @property
    def first(self) -> WorkloadRecord:
        record: WorkloadRecord = self.rows[0]["record"]
        return record

    @property
    def axis(self) -> str:
        return (self.first.layout.axis or "").replace("_", " ").capitalize()

    @property
    def notes(self) -> list[str]:
        notes = [
            _machine(self.first),
            *[marks.WITHHELD_NOTE] * any(row["ratio_withheld"] for row in self.rows),
        ]
        if programs := dict.fromkeys(row["setting"] for row in self.rows if not row["in_process"]):
            notes.append(
                f"The times of {', '.join(programs)} include starting a program and passing it files."
            )
        return notes


def studies_of(cases: pd.DataFrame) -> list[Study]:
    """From the frame of `workload_cases`."""
    baseline = cases["case_id"] == cases["baseline_id"]
    names = [
        row["setting"]
        if plain or row["bound_name"] in row["setting"]
        else f"{row['setting']}, {row['bound_name']}"
        for row, plain in zip(rows(cases), baseline, strict=True)
    ]
    cases = cases.assign(
        baseline=baseline, name=names, variant=variants(cases, pd.Series(names, cases.index))
    )
    time_marks = {row["case_id"]: marks_of(row, "time") for row in rows(cases)}
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in rows(
        cases[cases["time_seconds"].notna()].sort_values("baseline", ascending=False, kind="stable")
    ):
        record, options = row["record"], _other_options(row["record"])
        # A result that is named after the axis says what a default came to.
        row["position"] = (record.workload_options | record.figures).get(record.layout.axis)
        row["speedup_marks"] = marks.merged([marks_of(row, "time"), time_marks.get(record.baseline_id, "")])
        where = row["data"], record.field, record.device_name, record.placement
        groups[record.workload, record.workload_version, repr(options), where].append(row)
        for name, value in options.items():
            seen[record.workload, name].add(value)

    studies = []
    numbers: Counter[str] = Counter()
    for group in groups.values():
        record = group[0]["record"]
        telling = [
            f"{name}={value}"
            for name, value in _other_options(record).items()
            if len(seen[record.workload, name]) > 1 and value != "null"
        ]
        title = f"{record.workload} on {group[0]['data']} {record.field}"
        stem = "workload-" + re.sub(r"[^a-z0-9]+", "-", record.workload)
        numbers[stem] += 1
        group.sort(key=lambda row: row["position"] if isinstance(row["position"], int | float) else 0)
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
    where = counted(place.hosts, "host") + (f" and {counted(place.gpus, 'GPU')}" if place.gpus else "")
    sharing = " Ranks that share a GPU take turns on it." if 0 < place.gpus < place.ranks else ""
    mpi = "CUDA-aware " * (place.cuda_aware and place.gpus > 0) + place.mpi
    return f"{place.ranks} ranks of {mpi} on {where}: {record.device_name}.{sharing}"


def _in_units(key: str, heading: str, form: str = "{}, {}") -> tuple[str, float]:
    """The heading with its unit, and the factor into that unit, by the ending of a result's key."""
    unit, factor = next((each for ending, each in _UNITS.items() if key.endswith(ending)), ("", 1.0))
    return form.format(heading, unit) if unit else heading, factor


def workload_tables(cases: pd.DataFrame, studies: Sequence[Study]) -> list[Table]:
    """Two for each study, and one of the cases that did not go well."""
    tables = [table(study) for study in studies for table in (_time_table, _memory_and_error_table)]
    return [table for table in (*tables, _problem_table(cases)) if table.rows]


def _time_table(study: Study) -> Table:
    own = {
        key: _in_units(key, heading)
        for key, heading in study.first.layout.headings.items()
        if any(row["record"].figures.get(key) is not None for row in study.rows)
    }

    def cells(row: Row) -> list[Cell | str]:
        doubt = marks.TIME_DOUBT * row["time_doubted"]  # whatever is not a size may come from that time
        return [
            _result(row["time_seconds"], 1e3, marks_of(row, "time")),
            "" if row["baseline"] else _result(row["speedup"], 1, row["speedup_marks"]),
            *(
                _result(row["record"].figures.get(key), factor, doubt * (not key.endswith("_bytes")))
                for key, (_, factor) in own.items()
            ),
        ]

    header = ["Time, ms", "Speed-up", *(heading for heading, _ in own.values())]
    return _table(study, "time", header, cells, [study.first.layout.time_note, *study.notes])


def _memory_and_error_table(study: Study) -> Table:
    def cells(row: Row) -> list[Cell | str]:
        record = row["record"]
        errors = (record.result_error, marks_of(row)), (record.guarantee, ""), (record.rounding, "")
        return [
            marks.WITHHELD if row["ratio_withheld"] else _result(row["ratio"], 1, marks_of(row, "size")),
            _result(record.memory_bytes, 1e-6),
            "" if row["baseline"] else _result(row["memory_saved"], 100),
            *(
                Cell("none") if error is None else Cell(f"{error:.2e}" if error else "0", error, signs)
                for error, signs in errors
            ),
        ]

    header = ["Ratio", "Memory, MB", "Saved, %", "Error", "Guarantee", "Rounding"]
    return _table(study, "memory and error", header, cells, [study.first.layout.memory_note, _ERROR_NOTE])


def _table(
    study: Study, subject: str, header: list[str], cells: Callable[[Row], list[Cell | str]], notes: list[str]
) -> Table:
    has_axis = bool(study.axis)
    return Table(
        f"{study.title}: {subject}",
        [*[study.axis] * has_axis, "Codec", *header],
        [[*[str(row["position"])] * has_axis, row["name"], *cells(row)] for row in study.rows],
        text_columns=1 + has_axis,
        notes=list(filter(None, notes)),
        name=f"{study.name}-{subject.replace(' ', '-')}",
    )


def _result(value: Any, factor: float, signs: str = "") -> Cell | str:
    if pd.isna(value):
        return ""
    return value if isinstance(value, str) else number(value * factor, signs)


def _problem_table(cases: pd.DataFrame) -> Table:
    unwell = cases[cases["status"] != "ok"].groupby(["status", "workload", "reason"], sort=False)
    groups = [(status, reason, own) for (status, _, reason), own in unwell]
    groups += [("time in doubt", own["time_doubt"].iloc[0], own) for own in doubted_times(cases)]
    names = ("workload", "setting", "data")
    body = [
        [str(status), *(", ".join(own[name].unique()) for name in names), str(reason), str(len(own))]
        for status, reason, own in groups
    ]
    header = ["Status", "Workload", "Codecs", "Where", "Reason", "Cases"]
    return Table("Workload cases that did not go well", header, body, 5, [], name="workload-problems")


def rendered_study(study: Study, style: Style) -> canvas.RenderedFigure:
    caption = " ".join([study.first.layout.time_note, study.first.layout.memory_note]).strip()
    return canvas.RenderedFigure.of(study_figure(study, style), study.name, study.title, caption)


@canvas.paper_settings
def study_figure(study: Study, style: Style) -> Figure:
    """The time, the workload's own first result, the memory and the error, against the workload's axis."""
    every = _quantities(study)
    quantities = {name: of for name, of in every.items() if any(of(row) > 0 for row in study.rows)}
    figure, panels = canvas.new_figure(style, panels=len(quantities))
    positions = list(dict.fromkeys(row["position"] for row in study.rows))
    series: defaultdict[str, list[Row]] = defaultdict(list)
    for row in study.rows:
        series[row["name"]].append(row)
    legend: dict[str, Artist] = {name: Line2D([], [], **_line(own[0])) for name, own in series.items()}
    for panel, (name, of) in zip(panels, quantities.items(), strict=True):
        for own in series.values():
            x, y = [positions.index(row["position"]) for row in own], list(map(of, own))
            panel.plot(x, y, **_line(own[0]))
            legend |= ring(panel, x, y, [marks_of(row, "time") for row in own])
        scales.set_scale(panel, "y", logarithmic=True, most_ticks=6)
        if study.first.origin == "generated":
            canvas.mark_generated(panel)
        # The values that were swept are evenly spaced, as they are usually powers of two.
        named = range(0, len(positions) * bool(study.axis), math.ceil(len(positions) / _MOST_NAMED_TICKS))
        panel.set_xticks(named, [text_layout.literal(str(positions[each])) for each in named])
        panel.set(
            xlabel=text_layout.literal(study.axis),
            ylabel=text_layout.literal(name),
            xlim=(-0.3, len(positions) - 0.7),
        )
    gaps = (name for name, of in every.items() if any(math.isnan(of(row)) for row in study.rows))
    notes = marks.naming("Zero or unknown values are not drawn in", gaps)
    notes += marks.attributed((row["name"], marks_of(row, "time")) for row in study.rows)
    return canvas.finish(
        figure, legend, [*study.notes, *notes], bold={row["name"] for row in study.rows if row["ours"]}
    )


def _quantities(study: Study) -> dict[str, Callable[[Row], float]]:
    quantities: dict[str, Callable[[Row], float]] = {
        "Time (ms)": lambda row: _plottable(row["time_seconds"]) * 1e3
    }
    if headings := study.first.layout.headings:
        key = next(iter(headings))
        name, factor = _in_units(key, headings[key], "{} ({})")
        quantities[name] = lambda row: _plottable(row["record"].figures.get(key)) * factor
    return quantities | {
        "Memory (MB)": lambda row: _plottable(row["memory_bytes"]) * 1e-6,
        "Error of the result": lambda row: _plottable(row["result_error"]),
    }


def _plottable(value: Any) -> float:
    """A logarithmic axis has no place for anything else."""
    return float(value) if isinstance(value, int | float) and 0 < value < math.inf else math.nan


def _line(row: Row) -> dict[str, Any]:
    """A codec keeps its colour, and its bounds differ in dashes."""
    return _BASELINE_LINE if row["baseline"] else CodecStyle.of(row).line
