"""`gpress report`, and the verdict and the tables that end a run."""

from pathlib import Path
from typing import get_args

import pydantic
from rich.console import Console
from rich.text import Text

from harness.errors import UsageError
from harness.measure.metrics.registry import registered_names
from harness.report.cases import no_cases_in, results_folder
from harness.report.quality import check_entries
from harness.report.writing import PAGE_FILE, Summary, write_report
from harness.results.folder import SETTINGS_FILE, read_records, read_workload_records
from harness.sweep.loading import load_report_settings
from harness.sweep.report_settings import ReportSettings, Template, parse_width

_MAX_PRINTED_ROWS, _MAX_PRINTED_COLUMNS = 200, 16
_NOT_PRINTED = ("ratio-range", "compliance", "pearson")


def report(
    paths: list[Path],
    out: Path | None,
    config: str | None,
    width: str | None,
    template: str | None,
    console: Console,
) -> None:
    folders = [results_folder(path) for path in paths]
    settings = load_report_settings(config) if config else _saved_settings(folders[0])
    if width:
        try:
            settings = settings.model_copy(update={"width": parse_width(width)})
        except ValueError as error:
            raise UsageError(f"--width: {error} (got {width!r})") from None
    if template:
        if template.lower() not in get_args(Template):
            raise UsageError(f"--template: write ieee or acm (got {template!r})")
        settings = settings.model_copy(update={"template": template.lower()})
    out = out or (folders[0] if len(folders) == 1 else Path("report"))
    records = [record for folder in folders for record in read_records(folder)]
    if not records and not any(map(read_workload_records, folders)):
        raise no_cases_in(folders)
    if config:
        held = {name for record in records if record.metrics for name in record.metrics.sources}
        check_entries(settings, [*sorted(held), *registered_names()])
    _print_verdict(write_report(records, folders, settings, out), console)
    console.print(
        f"The report is {out / PAGE_FILE}, beside its figures and tables", markup=False, soft_wrap=True
    )


def _print_verdict(summary: Summary, console: Console) -> None:
    for line in summary.verdict:
        console.print(Text(line))


def print_summary(summary: Summary, console: Console) -> None:
    console.print()
    _print_verdict(summary, console)
    for table in summary.tables:
        if table.name not in _NOT_PRINTED:
            console.print()
            if len(table.rows) > _MAX_PRINTED_ROWS or len(table.header) > _MAX_PRINTED_COLUMNS:
                console.print(f"{table.title}: too large for the terminal; see tables.md", markup=False)
            else:
                console.print(table.to_rich())


def _saved_settings(folder: Path) -> ReportSettings:
    path = folder / SETTINGS_FILE
    try:
        saved = ReportSettings.model_validate_json(path.read_bytes()) if path.exists() else ReportSettings()
    except (OSError, pydantic.ValidationError):
        raise UsageError(f"cannot read {path}; remove it, or give --config") from None
    return saved.located(folder)
