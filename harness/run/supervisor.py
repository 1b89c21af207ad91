"""Takes a field's cases through an executor, and turns whatever happens there into records.

An executor is a local worker process, or all the ranks of an MPI job.
"""

import contextlib
import logging
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

from compressors.arrays import Device
from harness.measure.machine import Machine
from harness.measure.metrics.registry import failed, is_built_in, name_of
from harness.results.frame import taken_columns
from harness.results.record import Record, record_of
from harness.results.slices import Slices
from harness.run import dependencies, in_worker
from harness.run.cases import AnyCase, Fields, RoundTripCase, WorkloadCase
from harness.run.in_worker import Availability, Measured
from harness.run.worker import Worker, WorkerError
from harness.sweep.schema import Sweep
from harness.sweep.values import matches

NO_RANKS = "it needs several MPI ranks; start it with, for example, mpiexec -n 4 gpress run"
_JOB_ENDED = "the job ended during this case: a rank crashed or hung, or the job was stopped"
_NAMES = ("case_id", "baseline_id", "dataset", "origin", "citation", "path", "label")

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class Executor(Protocol):
    def call(self, function: Callable[[], _Result], *, time_limit: float | None = None) -> _Result:
        """Raises WorkerError if the function raises, crashes or runs out of time."""


class RankExecutor(Executor, Protocol):
    on_overrun: Callable[[str], object] | None
    """A rank cannot be replaced, so the time limit ends the job. This is given the reason first."""


@dataclass(frozen=True)
class Task:
    """The cases of one field, so that it is loaded once."""

    position: int
    cases: Sequence[AnyCase]
    sweep: Sweep
    run_id: str
    earlier: Sequence[Record] = ()
    """Records that may stand for its cases, the newest last."""
    retry_failed: bool = False
    rerun: Sequence[str] = ()
    """The names or labels of the codecs to measure again in any event."""
    saved_slices: frozenset[str] = frozenset()
    """The cases that have theirs in the folder."""


@dataclass(frozen=True)
class PlannedCase:
    case: AnyCase
    fingerprint: str
    availability: Availability
    description: Fields
    earlier: Record | None
    """The newest record of the same measurement, if nothing that it depends on has changed."""
    is_reusable: bool
    changed: str | None
    """A dependency that keeps an earlier record from being reused."""


@dataclass(frozen=True)
class CaseEnded:
    order: tuple[int, int]
    record: Record
    is_new: bool
    """False if the folder has it already."""
    slices: Slices | None = None
    is_final: bool = True
    """False for what is to stand if the job ends during the case."""
    fingerprint: str = ""


Emit: TypeAlias = Callable[[CaseEnded | Machine], object]


class Supervisor:
    def __init__(self, worker: Worker, ranks: RankExecutor | None = None) -> None:
        self._worker, self._ranks = worker, ranks
        self._surveyed = False
        self._versions: dict[str, str | None] = {}
        self._unloadable: dict[tuple[bool, str], str] = {}
        self._reported: set[str] = set()

    def look_ahead(self, task: Task) -> Iterator[PlannedCase]:
        try:
            fingerprint = self._worker.call(partial(in_worker.fingerprint, task.cases[0].field))
        except WorkerError as error:  # loading will fail too, and say why
            fingerprint = str(error)
        earlier = defaultdict(list)
        for each in task.earlier:
            earlier[each.measurement_id].append(each)
        examined: dict[str, Availability] = {}
        for case in task.cases:
            found = self._examine(case, task.sweep, examined)
            description = case.description(fingerprint, found, task.sweep)
            rerun = any(matches(description[name], task.rerun) for name in ("codec", "label"))
            candidates = [] if rerun else earlier[description["measurement_id"]]
            record, changed = self._newest_unchanged(case, candidates)
            reusable = bool(record and record.is_reusable(task.retry_failed, task.sweep.time_limit))
            yield PlannedCase(case, fingerprint, found, description, record, reusable, changed)

    def run(self, task: Task, emit: Emit) -> None:
        self._unloadable = {}
        for number, planned in enumerate(self.look_ahead(task)):
            if planned.is_reusable:
                record, slices = self._reuse(task, planned)
                emit(
                    CaseEnded(
                        (task.position, number),
                        record,
                        record != planned.earlier,
                        slices,
                        True,
                        planned.fingerprint,
                    )
                )
            else:
                self._record(task, planned, (task.position, number), emit)

    def _record(self, task: Task, planned: PlannedCase, order: tuple[int, int], emit: Emit) -> None:
        description = planned.description | {"run_id": task.run_id, "time_limit": task.sweep.time_limit}

        def end(measured: Measured, is_final: bool = True) -> None:
            record = record_of(planned.case.record_type, description, measured.fields)
            record, _ = self._completed(task, planned, record, has_slices=True)
            emit(CaseEnded(order, record, True, measured.slices, is_final, planned.fingerprint))

        if reason := planned.availability.skip_reason:
            return end(Measured({"status": "skipped", "reason": reason}))
        if reason := planned.availability.failure:
            return end(_failure(reason, retry=True))
        if planned.changed:
            notice = f"the {planned.changed} has changed, so the cases that use it are measured again"
            self._say_once(logging.INFO, notice)
        if planned.case.uses_ranks and self._ranks:
            # A crash would leave no one to write, so the record comes first. The job may merely have been
            # stopped, so the case is tried again until this has happened twice.
            again = planned.earlier is not None and planned.earlier.reason == _JOB_ENDED
            end(_failure(_JOB_ENDED, retry=not again), is_final=False)
            self._ranks.on_overrun = lambda reason: end(_failure(reason), is_final=False)
        self._survey_once(planned.case, emit)
        measured = self._measure(task, planned)
        if (clash := self._library_clash(planned.case)) and not planned.case.uses_ranks:
            self._worker.stop()
            measured, clash = self._measure(task, planned), self._library_clash(planned.case)
        fix = "rename one, link it statically, or give each codec a sweep of its own"
        return end(_failure(f"{clash}; {fix}", retry=True) if clash else measured)

    def _library_clash(self, case: AnyCase) -> str:
        if isinstance(case, WorkloadCase) and case.uses_ranks and not case.loads_users_code:
            return ""  # ranks cannot start afresh, so a clash must not fail the cases that it cannot touch
        with contextlib.suppress(WorkerError):
            return self._executor(case).call(in_worker.library_clash)
        return ""

    def _executor(self, case: AnyCase) -> Executor:
        return self._ranks if case.uses_ranks and self._ranks else self._worker

    def _examine(self, case: AnyCase, sweep: Sweep, examined: dict[str, Availability]) -> Availability:
        if case.uses_ranks and not self._ranks:
            return Availability(skip_reason=NO_RANKS)
        if isinstance(call := case.examination(), Availability):
            return call
        if (key := repr(call)) not in examined:
            try:
                found = self._executor(case).call(call, time_limit=sweep.time_limit)
            except WorkerError as error:
                found = Availability(failure=str(error))
            if self._versions.setdefault(key, found.version) != found.version:
                self._versions[key] = found.version
                self._worker.stop()  # it was rebuilt during the run, and the worker has the old build loaded
            examined[key] = found
        return examined[key]

    def _newest_unchanged(self, case: AnyCase, records: list[Record]) -> tuple[Record | None, str | None]:
        """Or else what has changed since the newest."""
        changes = []
        for record in reversed(records):
            if not record.dependencies:
                return record, None
            try:
                changes.append(
                    self._worker.call(partial(dependencies.first_changed, record.dependencies, case.folder))
                )
            except WorkerError:
                break
            if changes[-1] is None:
                return record, None
        return None, changes[0] if changes else None

    def _reuse(self, task: Task, planned: PlannedCase) -> tuple[Record, Slices | None]:
        """Under today's names, and with whatever else the sweep now asks for. No timing is repeated."""
        assert planned.earlier
        record = planned.earlier.model_copy(
            update={name: value for name, value in planned.description.items() if name in _NAMES}
        )
        return self._completed(task, planned, record, record.case_id in task.saved_slices)

    def _completed(
        self, task: Task, planned: PlannedCase, record: Record, has_slices: bool
    ) -> tuple[Record, Slices | None]:
        """Each addition is a call of its own, so one that fails or crashes costs nothing else."""
        case, device, slices = planned.case, planned.availability.device, None
        for what, call in case.additions(record, device, task.sweep, has_slices) if device else ():
            if planned.availability.plugins:  # later cases depend on what the plugin reads only once
                call = partial(in_worker.watched, call, case.folder, record.options, None)
            try:
                self._load(planned)
                added = self._executor(case).call(call, time_limit=task.sweep.time_limit)
            except WorkerError as error:
                _log.warning("%s on %s gets no %s: %s", record.label, record.field, what, error)
                continue
            record = record.model_copy(update=added.fields | {"dependencies": record.dependencies})
            slices = slices or added.slices
            for notice in added.notices:
                self._say_once(logging.WARNING, notice)
        if record.metrics and device and isinstance(case, RoundTripCase):
            record = self._with_metrics(task, planned, case, record)
        return record, slices

    def _with_metrics(self, task: Task, planned: PlannedCase, case: RoundTripCase, record: Record) -> Record:
        """A plugin's results stand only while the sweep names it, and its code is as it was."""
        assert record.metrics
        asked = {name_of(entry): entry for entry in (*case.case.metrics, *task.sweep.metrics)}
        record = record.without_metrics(
            name
            for name, own in record.metrics.sources.items()
            if own.entry
            and (
                name not in asked
                or own.entry != asked[name].as_typed
                or dependencies.first_changed(own.dependencies, case.folder)
            )
        )
        for name, entry in asked.items():
            if record.has_metric(name, is_built_in(entry)):
                continue
            try:
                call = partial(
                    in_worker.add_metric, case.case, case.field, self._load(planned), record, entry
                )
                metrics = self._worker.call(call, time_limit=task.sweep.time_limit)
            except WorkerError as error:
                metrics = failed(entry, f"gave no result: {error}")
            record = record.without_metrics([name])
            if taken := metrics.columns.keys() & taken_columns(record):
                metrics = failed(entry, f"would replace the column {min(taken)}; rename it or its keys")
            record = record.with_metrics(metrics)
        for problem in record.metrics.problems if record.metrics else ():
            self._say_once(logging.WARNING, problem)
        return record

    def _say_once(self, level: int, notice: str) -> None:
        if notice not in self._reported:
            self._reported.add(notice)
            _log.log(level, "%s", notice)

    def _measure(self, task: Task, planned: PlannedCase) -> Measured:
        case, options = planned.case, planned.description.get("options")
        try:
            call = case.measurement(self._load(planned), task.sweep)
        except WorkerError as error:
            return _failure(str(error), retry=True)
        with tempfile.NamedTemporaryFile() as file:
            if planned.availability.plugins:
                journal = None if case.uses_ranks else Path(file.name)  # other nodes cannot write it
                call = partial(in_worker.watched, call, case.folder, options, journal)
            try:
                return self._executor(case).call(call, time_limit=task.sweep.time_limit)
            except WorkerError as error:
                return _failure(
                    str(error), dependencies=dependencies.read_journal(Path(file.name), case.folder)
                )

    def _load(self, planned: PlannedCase) -> Device:
        """Returns where the field is. Loading has no time limit, and is tried once for a field."""
        case, found = planned.case, planned.availability
        assert found.device
        others = self._worker.call(dependencies.loaded_plugins) - found.plugins if found.plugins else None
        if others and not case.uses_ranks:
            self._worker.stop()  # what another plugin has loaded could not be told from this one's
        if (key := (case.uses_ranks, found.device)) not in self._unloadable:
            hold = partial(in_worker.hold, case.field, planned.fingerprint, found.device)
            try:
                self._executor(case).call(hold)
                return found.device
            except WorkerError as error:
                self._unloadable[key] = f"the field could not be loaded: {error}"
        raise WorkerError(self._unloadable[key])

    def _survey_once(self, case: AnyCase, emit: Emit) -> None:
        if not self._surveyed:
            self._surveyed = True
            try:
                if machine := self._executor(case).call(in_worker.survey):
                    emit(machine)
            except WorkerError as error:
                _log.warning("this run's machine could not be recorded: %s", error)


def _failure(reason: str, retry: bool = False, **more: object) -> Measured:
    """With `retry`, the next run tries the case again unasked."""
    return Measured({"status": "failed", "reason": reason, **more} | ({"time_limit": None} if retry else {}))
