"""Runs what is missing of a sweep, and writes its records and tables."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from harness.measure.provenance import Machine
from harness.report.writing import write_report
from harness.results.folder import SUPERSEDED_FILE, ResultsFolder, known_records, open_for_writing
from harness.results.record import Record
from harness.results.run_info import RunInfo
from harness.run.cluster import RunTasks
from harness.run.planning import FieldWork, plan_work
from harness.run.supervisor import Task
from harness.sweep.loading import SweepFile, load_sweep


@dataclass(frozen=True)
class Request:
    config: str
    out: Path | None = None
    strict: bool = False
    retry_failed: bool = False

    def folder_for(self, file: SweepFile) -> Path:
        return self.out or Path("results", file.path.stem)

    def reusable_records(self, file: SweepFile) -> dict[str, Record]:
        """A skipped case costs nothing to look at again, and a failed one may have lacked time."""

        def stands(record: Record) -> bool:
            if record.status == "failed":
                return not self.retry_failed and record.time_limit == file.sweep.time_limit
            return record.status != "skipped"

        return {key: record for key, record in known_records(self.folder_for(file)).items() if stands(record)}


def run_sweep(request: Request, run_tasks: RunTasks, console: Console) -> int:
    """Returns the exit status."""
    file = load_sweep(request.config)
    work = plan_work(file)
    with open_for_writing(request.folder_for(file)) as folder:
        known = request.reusable_records(file)
        info = _run_info(file, work)
        records = _collect(run_tasks, _tasks(file, work, info, known), known, info, folder)
        set_aside = folder.keep_only(records)
        write_report(records, folder, console)
    reused = sum(record.run_id != info.run_id for record in records)
    summary = f"{len(records)} cases" + (f", {reused} of them from earlier runs" if reused else "")
    console.print(f"\n{summary}. The results are in {folder.path}", markup=False, soft_wrap=True)
    if set_aside:
        console.print(
            f"{set_aside} earlier rows no longer belong to them, and were moved to {SUPERSEDED_FILE}"
        )
    return int(any(record.is_fault(request.strict) for record in records))


def _run_info(file: SweepFile, work: list[FieldWork]) -> RunInfo:
    fields = [
        {"dataset": field.dataset, "field": field.name, "shape": field.shape, "dtype": field.dtype.name}
        for field in (each.field for each in work)
    ]
    return RunInfo(sweep_name=file.name, sweep=file.sweep.model_dump(mode="json"), fields=fields)


def _tasks(file: SweepFile, work: list[FieldWork], info: RunInfo, known: dict[str, Record]) -> list[Task]:
    finished = defaultdict(set)
    for record in known.values():
        finished[record.dataset, record.field].add(record.case_id)
    # The entries stay behind: the sweep travels with every case, and they can be many.
    settings = file.sweep.model_copy(update={"datasets": [], "codecs": [], "bounds": None})
    return [
        Task(position, each, settings, info.run_id, frozenset(finished[each.field.dataset, each.field.name]))
        for position, each in enumerate(work)
    ]


def _collect(
    run_tasks: RunTasks, tasks: list[Task], known: dict[str, Record], info: RunInfo, folder: ResultsFolder
) -> list[Record]:
    """Writes each record as it comes, and returns all of the sweep's in its order."""
    records: dict[tuple[int, int], Record] = {}
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    progress = Progress(*columns, console=Console(stderr=True), refresh_per_second=2)
    with progress, contextlib.closing(run_tasks(tasks)) as events:
        bar = progress.add_task("", total=sum(len(task.work.cases) for task in tasks))
        for event in events:
            if isinstance(event, Machine):
                info.machines.append(event)
                folder.replace(info.file_name, info.model_dump_json(indent=1).encode())
                continue
            if event.record:
                folder.append(event.record)
            record = records[event.order] = event.record or known[event.case_id]
            progress.update(bar, advance=1, description=f"{record.dataset} {record.field}: {record.label}")
    return [records[order] for order in sorted(records)]
