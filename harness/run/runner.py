"""Runs what is missing of a sweep, and writes its records and its report."""

import contextlib
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from compressors.errors import did_you_mean
from harness.data.resolve import with_stand_ins
from harness.errors import UsageError
from harness.measure.gpu_state import visible_gpus
from harness.measure.machine import Machine, installed_packages
from harness.report.writing import Summary, write_report
from harness.results.folder import (
    SETTINGS_FILE,
    WORKLOADS_FOLDER,
    ResultsFolder,
    RunInfo,
    all_records,
    open_for_writing,
    writing_to,
)
from harness.results.frame import breakdown_frames, to_csv, to_frame, workloads_to_frame
from harness.results.previous import Snapshot, finish_run, start_run
from harness.results.provenance import Provenance, differences, read_provenance
from harness.results.record import Record, WorkloadRecord
from harness.results.slices import SLICES_FOLDER, keep_only_slices, slices_name
from harness.run.cases import AnyCase, round_trip_cases, workload_cases
from harness.run.planning import SweepPlan, plan_sweep
from harness.run.reproducing import gather_provenance, results_beside, save_provenance, save_sweep
from harness.run.supervisor import CaseEnded, Emit, PlannedCase, RankExecutor, Supervisor, Task
from harness.run.worker import Worker
from harness.sweep.loading import SweepFile, load_sweep
from harness.sweep.values import matches

RunTasks: TypeAlias = Callable[[list[Task], Emit], None]
ShowProgress: TypeAlias = Callable[[int], contextlib.AbstractContextManager[Callable[[Record], object]]]
"""Is given the number of cases. What it yields is given each record."""


@dataclass(frozen=True)
class Request:
    config: str
    out: Path | None = None
    retry_failed: bool = False
    stand_ins: bool = False
    rerun: Sequence[str] = ()
    """The names or labels of the codecs to measure again."""

    def load(self) -> SweepFile:
        file = load_sweep(self.config)
        return with_stand_ins(file) if self.stand_ins else file

    def folder_for(self, file: SweepFile) -> Path:
        original = results_beside(file)
        name = f"{original.resolve().name}-reproduced" if original else file.path.stem
        return self.out or Path("results", name + "-stand-ins" * self.stand_ins)


@dataclass(frozen=True)
class Reproduction:
    """Of the results folder whose sweep file is run."""

    original: Path
    differences: list[str]


@dataclass
class Finished:
    folder: Path
    run_id: str
    records: list[Record] = field(default_factory=list)
    """Of round trips and of workloads."""
    set_aside: dict[Path, int] = field(default_factory=dict)
    """By folder, how many earlier measurements no longer belong to the sweep."""
    summary: Summary = field(default_factory=Summary)
    replaced_results: bool = False
    reproduction: Reproduction | None = None


def run_sweep(
    request: Request, run_tasks: RunTasks, ranks: RankExecutor | None, progress: ShowProgress
) -> Finished:
    """`run_tasks` deals out the round trips. `ranks` are for the workloads that use them."""
    file = request.load()
    plan, info = _plan(request, file, download=True)
    finished = Finished(request.folder_for(file), info.run_id)
    original = _original(file)
    fingerprints: dict[int, str] = {}

    def run_workloads(tasks: list[Task], emit: Emit) -> None:
        with Worker() as worker:
            supervisor = Supervisor(worker, ranks)
            for task in tasks:
                supervisor.run(task, emit)

    def collect(run: RunTasks, tasks: list[Task], folder: ResultsFolder) -> list[list[Record]]:
        ended = _collect(run, tasks, info.model_copy(update={"machines": []}), folder, progress)
        for last in (each[-1] for each in ended):
            fingerprints.setdefault(last.order[0], last.fingerprint)
        by_field = [[event.record for event in each] for each in ended]
        finished.records += (records := [record for each in by_field for record in each])
        finished.set_aside[folder.path] = folder.keep_only(records)
        return by_field

    with open_for_writing(finished.folder) as folder:
        baseline = start_run(folder)
        save_sweep(folder, file)
        by_field = collect(run_tasks, _round_trip_tasks(request, file, plan, info), folder)
        trips, applied = list(finished.records), []
        folder.replace("results.csv", to_csv(frame := to_frame(trips)))
        for name, rows in breakdown_frames(frame).items():
            if len(rows) or (folder.path / f"profile/{name}.csv").exists():
                folder.replace(f"profile/{name}.csv", to_csv(rows))
        if plan.workloads or (folder.path / WORKLOADS_FOLDER).exists():
            cases = [
                list(workload_cases(plan.workloads, *each)) for each in zip(plan.work, by_field, strict=True)
            ]
            with open_for_writing(folder.path / WORKLOADS_FOLDER, WorkloadRecord) as inner:
                collect(
                    run_workloads,
                    _tasks(request, file, info, cases, all_records(inner.path, WorkloadRecord)),
                    inner,
                )
                applied = [each for each in finished.records if isinstance(each, WorkloadRecord)]
                inner.replace("results.csv", to_csv(workloads_to_frame(applied)))
        fields = [(plan.work[position], each) for position, each in fingerprints.items()]
        provenance = gather_provenance(file, folder.path, fields, finished.records)
        save_provenance(folder, provenance)
        current = Snapshot(round_trips=trips, workloads=applied, provenance=provenance)
        finished.replaced_results = finish_run(folder, baseline, current)
        if original:
            finished.reproduction = Reproduction(file.path.parent, differences(original, provenance))
        settings = file.sweep.report.relative_to(folder.path)
        folder.replace(SETTINGS_FILE, settings.model_dump_json(exclude_unset=True, indent=1).encode())
        finished.summary = write_report(trips, [folder.path], file.sweep.report, folder.path)
    return finished


def look_ahead(
    request: Request, show: Callable[[list[PlannedCase]], object]
) -> tuple[SweepPlan, Reproduction | None]:
    """Shows what a run would do with the round trips, field by field. Nothing is measured or written."""
    file = request.load()
    plan, info = _plan(request, file, download=False)
    original, fields, records = _original(file), [], []
    with Worker() as worker:
        for task in _round_trip_tasks(request, file, plan, info):
            show(cases := list(Supervisor(worker).look_ahead(task)))
            fields.append((plan.work[task.position], cases[0].fingerprint))
            runnable = (each for each in cases if original and not each.availability.skip_reason)
            records += [Record(**each.description, run_id=info.run_id, status="ok") for each in runnable]
    if not original:
        return plan, None
    provenance = gather_provenance(file, request.folder_for(file), fields, records, original.files)
    return plan, Reproduction(file.path.parent, differences(original, provenance))


def _original(file: SweepFile) -> Provenance | None:
    folder = results_beside(file)
    return read_provenance(folder) if folder else None


def run_locally(tasks: list[Task], emit: Emit) -> None:
    """With one worker per visible GPU. If it is stopped, the cases that they were on give no record."""
    workers = [Worker(gpu) for gpu in range(len(visible_gpus()))] or [Worker()]
    waiting: queue.SimpleQueue[Task] = queue.SimpleQueue()
    for task in tasks:
        waiting.put(task)
    events: queue.SimpleQueue[CaseEnded | Machine | BaseException | None] = queue.SimpleQueue()

    def supervise(worker: Worker) -> None:
        try:
            with worker, contextlib.suppress(queue.Empty):
                supervisor = Supervisor(worker)
                while True:
                    supervisor.run(waiting.get_nowait(), events.put)
            events.put(None)
        except BaseException as error:
            events.put(error)

    for worker in workers:
        threading.Thread(target=supervise, args=[worker], daemon=True).start()
    try:
        for _ in workers:
            while (event := events.get()) is not None:
                if isinstance(event, BaseException):
                    raise event
                emit(event)
    finally:
        for worker in workers:
            worker.close()


def _plan(request: Request, file: SweepFile, download: bool) -> tuple[SweepPlan, RunInfo]:
    plan = plan_sweep(file, download)
    names = {
        name for work in plan.work for case in work.cases for name in (case.codec.name, case.codec.label)
    }
    for word in request.rerun:
        if not any(matches(name, [word]) for name in names):
            hint = did_you_mean(word, sorted({name.lower() for name in names}))
            raise UsageError(f"--rerun: the sweep has no codec {word!r}. {hint}")
    fields = [
        {"dataset": each.dataset, "field": each.name, "shape": each.shape, "dtype": each.dtype.name}
        for each in (work.field for work in plan.work)
    ]
    sweep, packages = file.sweep.model_dump(mode="json"), installed_packages()[0]
    return plan, RunInfo(sweep_name=file.name, sweep=sweep, fields=fields, packages=packages)


def _round_trip_tasks(request: Request, file: SweepFile, plan: SweepPlan, info: RunInfo) -> list[Task]:
    cases = [
        round_trip_cases(work, plan.sliced.get(position, frozenset()))
        for position, work in enumerate(plan.work)
    ]
    return _tasks(request, file, info, cases, all_records(request.folder_for(file), Record))


def _tasks(
    request: Request,
    file: SweepFile,
    info: RunInfo,
    by_field: Sequence[Sequence[AnyCase]],
    earlier: Sequence[Record],
) -> list[Task]:
    known = defaultdict(list)
    for record in earlier:  # not by data set, whose label may have changed
        known[record.field, record.shape].append(record)
    # The entries stay behind: the sweep travels with every case, and they can be many.
    sweep = file.sweep.model_copy(update={"datasets": [], "codecs": [], "bounds": None, "workloads": []})
    paths = (request.folder_for(file) / SLICES_FOLDER).glob("*")
    saved = frozenset(
        case_id
        for path in paths
        if slices_name(case_id := path.name.partition(".")[0], sweep.report.plane).endswith(path.name)
    )
    return [
        Task(
            position,
            cases,
            sweep,
            info.run_id,
            known[cases[0].field.name, cases[0].field.shape],
            request.retry_failed,
            request.rerun,
            saved,
        )
        for position, cases in enumerate(by_field)
        if cases
    ]


def _collect(
    run_tasks: RunTasks, tasks: list[Task], info: RunInfo, folder: ResultsFolder, progress: ShowProgress
) -> list[list[CaseEnded]]:
    """Writes each record as it comes. Returns the cases by task, in the sweep's order."""
    ended: dict[tuple[int, int], CaseEnded] = {}
    by_position, slices_in_use = {task.position: task for task in tasks}, set()

    def write(event: CaseEnded | Machine) -> None:
        if isinstance(event, Machine):
            info.machines.append(event)
            folder.replace(info.file_name, info.model_dump_json(indent=1).encode())
            return
        if (task := by_position[event.order[0]]).cases[event.order[1]].sliced:
            slices_in_use.add(name := slices_name(event.record.case_id, task.sweep.report.plane))
            if event.slices:
                folder.replace(name, event.slices.to_bytes())
        if event.is_new:
            folder.append(event.record)
        if event.is_final:
            ended[event.order] = replace(event, slices=None)
            advance(event.record)

    with progress(sum(len(task.cases) for task in tasks)) as advance:
        run_tasks(tasks, write)
    with writing_to(folder.path):
        keep_only_slices(folder.path, slices_in_use)
    return [[ended[task.position, number] for number in range(len(task.cases))] for task in tasks]
