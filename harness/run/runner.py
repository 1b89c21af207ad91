"""Runs what is missing of a sweep, and writes its records and its report."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from harness.cli.report import print_tables
from harness.data.resolve import with_stand_ins
from harness.measure.machine import Machine
from harness.report.writing import PAGE_FILE, write_report
from harness.results.folder import (
    SETTINGS_FILE,
    SUPERSEDED_FILE,
    ResultsFolder,
    RunInfo,
    known_records,
    open_for_writing,
    writing_to,
)
from harness.results.frame import to_csv, to_frame
from harness.results.record import Record
from harness.results.slices import keep_only_slices, slices_name
from harness.run.cluster import RunTasks, launched_ranks
from harness.run.planning import FieldWork
from harness.run.supervisor import Task
from harness.run.sweep_plan import SweepPlan, plan_sweep
from harness.sweep.loading import SweepFile, load_sweep
from harness.sweep.report_settings import ReportSettings
from harness.workloads.running import RoundTrip, run_workloads


@dataclass(frozen=True)
class Request:
    config: str
    out: Path | None = None
    strict: bool = False
    retry_failed: bool = False
    stand_ins: bool = False

    def load(self) -> SweepFile:
        file = load_sweep(self.config)
        return with_stand_ins(file) if self.stand_ins else file

    def folder_for(self, file: SweepFile) -> Path:
        return self.out or Path("results", file.path.stem + "-stand-ins" * self.stand_ins)

    def reusable_records(self, file: SweepFile) -> dict[str, Record]:
        known = known_records(self.folder_for(file)).items()
        return {key: each for key, each in known if each.stands(self.retry_failed, file.sweep.time_limit)}


def run_sweep(request: Request, run_tasks: RunTasks, console: Console) -> int:
    """Returns the exit status."""
    file = request.load()
    plan = plan_sweep(file)
    with open_for_writing(request.folder_for(file)) as folder:
        known = request.reusable_records(file)
        info = _run_info(file, plan.work)
        tasks = _tasks(file, plan, info, known, folder.path)
        records = _collect(run_tasks, tasks, known, info, folder)
        set_aside = folder.keep_only(records)
        cases = ((each.field, case) for each in plan.work for case in each.cases)
        trips = [RoundTrip(*case, record) for case, record in zip(cases, records, strict=True)]
        applied = run_workloads(
            plan.workloads, trips, file.sweep, info, folder.path, request.retry_failed, launched_ranks() > 1
        )
        _report(records, folder, file.sweep.report, console)
    records += applied
    reused = sum(record.run_id != info.run_id for record in records)
    summary = f"{len(records)} cases" + (f", {reused} of them from earlier runs" if reused else "")
    console.print(f"\n{summary}. The report is {folder.path / PAGE_FILE}", markup=False, soft_wrap=True)
    if set_aside:
        console.print(
            f"{set_aside} earlier rows no longer belong to them, and were moved to {SUPERSEDED_FILE}"
        )
    return int(any(record.is_fault(request.strict) for record in records))


def _report(records: list[Record], folder: ResultsFolder, settings: ReportSettings, console: Console) -> None:
    folder.replace("results.csv", to_csv(to_frame(records)))
    folder.replace(SETTINGS_FILE, settings.model_dump_json(exclude_unset=True, indent=1).encode())
    with Console(stderr=True).status("Drawing the report"):
        tables = write_report(records, [folder.path], settings, folder.path)
    print_tables(tables, console)


def _run_info(file: SweepFile, work: list[FieldWork]) -> RunInfo:
    fields = [
        {"dataset": field.dataset, "field": field.name, "shape": field.shape, "dtype": field.dtype.name}
        for field in (each.field for each in work)
    ]
    return RunInfo(sweep_name=file.name, sweep=file.sweep.model_dump(mode="json"), fields=fields)


def _tasks(
    file: SweepFile, plan: SweepPlan, info: RunInfo, known: dict[str, Record], folder: Path
) -> list[Task]:
    finished = defaultdict(list)
    for record in known.values():
        finished[record.dataset, record.field].append(record)
    # The entries stay behind: the sweep travels with every case, and they can be many.
    settings = file.sweep.model_copy(update={"datasets": [], "codecs": [], "bounds": None, "workloads": []})

    def lacks_slices(record: Record) -> bool:
        name = slices_name(record.case_id, settings.report.plane)
        return record.max_error is not None and not (folder / name).exists()

    tasks = []
    for position, each in enumerate(plan.work):
        records = finished[each.field.dataset, each.field.name]
        task = Task(position, each, settings, info.run_id, frozenset(record.case_id for record in records))
        if position in plan.sliced:
            unsliced = frozenset(record.case_id for record in records if lacks_slices(record))
            task = replace(task, sliced=plan.sliced[position], unsliced=unsliced)
        tasks.append(task)
    return tasks


def _collect(
    run_tasks: RunTasks, tasks: list[Task], known: dict[str, Record], info: RunInfo, folder: ResultsFolder
) -> list[Record]:
    """Writes each record as it comes, and returns all of the sweep's in its order."""
    records: dict[tuple[int, int], Record] = {}
    slices_in_use = set()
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
            task = tasks[event.order[0]]
            if event.order[1] in task.sliced:
                slices_in_use.add(name := slices_name(event.case_id, task.sweep.report.plane))
                if event.slices:
                    folder.replace(name, event.slices.to_bytes())
            if event.record:
                folder.append(event.record)
            record = records[event.order] = event.record or known[event.case_id]
            progress.update(bar, advance=1, description=f"{record.dataset} {record.field}: {record.label}")
    with writing_to(folder.path):
        keep_only_slices(folder.path, slices_in_use)
    return [records[order] for order in sorted(records)]
