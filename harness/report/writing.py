"""Writes everything that is made from the records of one run or several."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from rich.console import Console

from harness.report.cases import cases_of
from harness.report.credits import citations_of, credits_in_markdown
from harness.report.figures.gallery import Gallery, draw_figures
from harness.report.page import render_page
from harness.report.style import Style
from harness.report.table import Table
from harness.report.tables import build_tables
from harness.report.tables.latex import to_latex
from harness.report.unknown_names import warn_of_unknown_names
from harness.report.workloads import workload_exhibits
from harness.results.folder import WORKLOADS_FOLDER, read_runs, read_workload_records, writing_to
from harness.results.record import Record
from harness.sweep.report_settings import ReportSettings

PAGE_FILE = "report.html"
_WRITTEN_FILE = ".report-files"
_MAX_PRINTED_ROWS, _MAX_PRINTED_COLUMNS = 200, 16
_ELSEWHERE = "`gpress report DIR --out OTHER` writes the report elsewhere"
_NOT_PRINTED = ("ratio-range", "compliance")

_log = logging.getLogger(__name__)


def write_report(
    records: list[Record], folders: Sequence[Path], settings: ReportSettings, out: Path
) -> list[Table]:
    """Returns its tables. `folders` are where the records came from."""
    style = Style(settings.width, settings.order, settings.labels)
    cases, tables, gallery = pd.DataFrame(), [], Gallery()
    if records:
        cases = cases_of(records, folders, style)
        tables, gallery = build_tables(cases, settings.tables), draw_figures(cases, settings, style)
        warn_of_unknown_names(cases, settings)
    if settings.figures is not None:
        for line in gallery.left_out:
            _log.warning("not drawn: %s", line)

    applied = [record for folder in folders for record in read_workload_records(folder)]
    workload_tables, workload_plates = workload_exhibits(applied, style, figures=settings.figures != [])
    tables += workload_tables
    gallery.plates += workload_plates

    citations, run_ids = citations_of(records), {record.run_id for record in (*records, *applied)}
    runs = read_runs([*(folder / WORKLOADS_FOLDER for folder in folders), *folders], run_ids)
    title = settings.title or ", ".join(folder.resolve().name for folder in folders)
    sections = [*(table.to_markdown() for table in tables), credits_in_markdown(citations)]
    texts = {
        PAGE_FILE: render_page(title, cases, tables, gallery.plates, gallery.left_out, runs, citations),
        "tables.md": "\n".join(filter(None, sections)),
    }
    for table in tables:
        forms = {"md": table.to_markdown(), "csv": table.to_csv(), "tex": to_latex(table)}
        texts |= {f"tables/{table.name}.{suffix}": text for suffix, text in forms.items()}
    files = {name: text.encode() for name, text in texts.items()}
    for plate in gallery.plates:
        files |= {f"figures/{plate.name}.pdf": plate.pdf, f"figures/{plate.name}.png": plate.png}
    _replace_files(out, files)
    return tables


def print_tables(tables: Sequence[Table], console: Console) -> None:
    for table in tables:
        if table.name not in _NOT_PRINTED:
            console.print()
            if len(table.rows) > _MAX_PRINTED_ROWS or len(table.header) > _MAX_PRINTED_COLUMNS:
                console.print(f"{table.title}: too large for the terminal; see tables.md", markup=False)
            else:
                console.print(table.to_rich())


def _replace_files(out: Path, files: Mapping[str, bytes]) -> None:
    """Figures and tables of an earlier report go, lest they pass for current. The user's own files stay."""
    with writing_to(out, _ELSEWHERE):
        listing = out / _WRITTEN_FILE
        earlier = listing.read_text(errors="replace").splitlines() if listing.exists() else []
        for name, contents in files.items():
            with writing_to(out / name, _ELSEWHERE):
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                (out / name).write_bytes(contents)
        for path in (*out.glob("figures/*"), *out.glob("tables/*")):
            if (name := path.relative_to(out).as_posix()) in earlier and name not in files:
                path.unlink()
        listing.write_text("".join(f"{name}\n" for name in files))
