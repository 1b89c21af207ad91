"""Writes everything that is made from a run's records."""

from pathlib import Path

from rich.console import Console

from harness.report.tables import build_tables
from harness.results.frame import to_frame, write_csv
from harness.results.record import Record


def write_report(records: list[Record], folder: Path, console: Console) -> None:
    frame = to_frame(records)
    write_csv(frame, folder / "results.csv")
    tables = build_tables(frame)
    (folder / "tables.md").write_text("\n".join(table.to_markdown() for table in tables), encoding="utf-8")
    for table in tables:
        console.print()
        console.print(table.to_rich())
