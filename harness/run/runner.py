"""Runs a sweep from its file to its tables."""

import time
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from harness.report.writing import write_report
from harness.results.folder import append_record, create_folder, read_records
from harness.results.record import Record
from harness.run.bench import Bench
from harness.run.planning import plan_work
from harness.sweep.loading import load_sweep


def run_sweep(name: str, folder: Path | None, console: Console) -> list[Record]:
    file = load_sweep(name)
    work = plan_work(file)
    folder = folder or Path("results", f"{file.path.stem}-{time.strftime('%Y%m%d-%H%M%S')}")
    create_folder(folder)

    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # A refresh thread would compete with the timed calls for the interpreter.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False) as progress:
        task = progress.add_task("", total=sum(len(each.cases) for each in work))
        for each in work:
            bench = Bench(each.field, each.path, file.sweep.timing)
            for case in each.cases:
                now = f"{each.field.dataset} {each.field.name}: {case.codec.label}"
                progress.update(task, description=now, refresh=True)
                append_record(folder, bench.run(case))
                progress.advance(task)
        progress.update(task, description="done")

    records = read_records(folder)
    write_report(records, folder, console)
    console.print(f"\nThe results are in {folder}", markup=False, soft_wrap=True)
    return records
