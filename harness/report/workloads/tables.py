"""Two tables for each study, and one of the cases that did not go well."""

from collections.abc import Callable, Sequence
from typing import Any

from harness.report import marks
from harness.report.table import Cell, Table, number
from harness.report.workloads.studies import Row, Study, in_units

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
            _figure(record.time.seconds, 1e3, row.noisy),
            "" if record.is_baseline else _figure(row.against_baseline["speedup"], 1, row.broken),
            *(_figure(record.figures.get(key), factor) for key, (_, factor) in own.items()),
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
            marks.WITHHELD if row.flattered else _figure(relative["ratio"], 1, qualifiers),
            _figure(record.memory_bytes, 1e-6),
            "" if record.is_baseline else _figure(relative["memory_saved"], 100),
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


def _figure(value: Any, factor: float, signs: str = "") -> Cell | str:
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
