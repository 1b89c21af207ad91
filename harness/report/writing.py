"""Writes everything that is made from a run's records."""

from rich.console import Console

from harness.report.credits import credits_in_markdown
from harness.report.tables import build_tables
from harness.results.folder import ResultsFolder
from harness.results.frame import to_csv, to_frame
from harness.results.record import Record

_MAX_PRINTED_ROWS, _MAX_PRINTED_COLUMNS = 200, 16


def write_report(records: list[Record], folder: ResultsFolder, console: Console) -> None:
    frame = to_frame(records)
    folder.replace("results.csv", to_csv(frame))
    tables = build_tables(frame)
    sections = [*(table.to_markdown() for table in tables), credits_in_markdown(records)]
    folder.replace("tables.md", "\n".join(filter(None, sections)).encode())
    for table in tables:
        console.print()
        if len(table.rows) > _MAX_PRINTED_ROWS or len(table.header) > _MAX_PRINTED_COLUMNS:
            console.print(f"{table.title}: too large for the terminal; see tables.md", markup=False)
        else:
            console.print(table.to_rich())
