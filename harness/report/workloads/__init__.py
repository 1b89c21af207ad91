"""The tables and figures of a report's workloads, made from their records alone."""

import logging
from collections.abc import Sequence

from harness.report.drawing.plate import Plate
from harness.report.style import Style
from harness.report.table import Table
from harness.report.workloads.figure import study_figure
from harness.report.workloads.studies import Study, name_rows, studies_of
from harness.report.workloads.tables import memory_and_error_table, problem_table, time_table
from harness.results.record import WorkloadRecord

_MOST_FIGURES = 24

_log = logging.getLogger(__name__)


def workload_exhibits(
    records: Sequence[WorkloadRecord], style: Style, figures: bool
) -> tuple[list[Table], list[Plate]]:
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
        Plate.of(study_figure(study, style), study.name, study.title, _caption(study))
        for study in studies[:_MOST_FIGURES]
    ]


def _caption(study: Study) -> str:
    return " ".join([study.first.layout.time_note, study.first.layout.memory_note, *study.notes]).strip()
