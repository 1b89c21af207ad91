"""Takes a field's cases through one worker, and turns whatever happens there into records."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from compressors.arrays import Device
from harness.measure.machine import Machine, survey_machine
from harness.results.record import Record, record_of
from harness.results.slices import Slices
from harness.run import in_worker
from harness.run.identity import case_id
from harness.run.in_worker import Prospect
from harness.run.planning import FieldWork
from harness.sweep.cases import Case
from harness.sweep.schema import Sweep, TimingSettings
from harness.worker import Worker, WorkerError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    position: int
    work: FieldWork
    sweep: Sweep
    run_id: str
    finished: frozenset[str]
    """The cases of this field that need not be run again."""
    sliced: frozenset[int] = frozenset()
    """The numbers of the cases whose slices the report shows."""
    unsliced: frozenset[str] = frozenset()
    """The finished cases that could give slices, but have none in the folder."""


@dataclass(frozen=True)
class Outlook:
    """A case before it runs."""

    case: Case
    case_id: str
    prospect: Prospect
    failure: str | None  # if merely looking at it failed


@dataclass(frozen=True)
class CaseEnded:
    order: tuple[int, int]
    case_id: str
    record: Record | None  # None if an earlier run has it
    slices: Slices | None = None


Event: TypeAlias = CaseEnded | Machine


class Supervisor:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._surveyed = False
        self._unloadable: dict[Device, str] = {}

    def look_ahead(self, work: FieldWork, sweep: Sweep) -> Iterator[Outlook]:
        try:
            fingerprint = self._worker.call(in_worker.fingerprint, work.field)
        except WorkerError as error:  # loading will fail too, and say why
            fingerprint = str(error)
        setting = None
        for case in work.cases:
            if case.codec is not setting:
                setting, prospect, failure = case.codec, Prospect(), None
                try:
                    prospect = self._worker.call(
                        in_worker.examine, setting, work.field, time_limit=sweep.time_limit
                    )
                except WorkerError as error:
                    failure = str(error)
            yield Outlook(case, case_id(work.field, fingerprint, case, prospect, sweep), prospect, failure)

    def run(self, task: Task) -> Iterator[Event]:
        self._unloadable = {}
        for number, outlook in enumerate(self.look_ahead(task.work, task.sweep)):
            record, slices, sliced = None, None, number in task.sliced
            if outlook.case_id not in task.finished:
                if not outlook.prospect.skip_reason:
                    yield from self._survey_once()
                outcome, slices = self._outcome(task, outlook, sliced)
                record = record_of(Record, _description(task, outlook), outcome)
            elif sliced and outlook.case_id in task.unsliced:  # its record stands, so these times are dropped
                hurried = task.sweep.model_copy(
                    update={"timing": TimingSettings(min_samples=1), "metrics": ()}
                )
                _, slices = self._outcome(replace(task, sweep=hurried), outlook, sliced)
            yield CaseEnded((task.position, number), outlook.case_id, record, slices)

    def _survey_once(self) -> Iterator[Machine]:
        if not self._surveyed:
            self._surveyed = True
            try:
                yield self._worker.call(survey_machine)
            except WorkerError as error:
                _log.warning("this run's machine could not be recorded: %s", error)

    def _outcome(self, task: Task, outlook: Outlook, sliced: bool) -> tuple[dict[str, Any], Slices | None]:
        device = outlook.prospect.device
        if outlook.prospect.skip_reason:
            return {"status": "skipped", "reason": outlook.prospect.skip_reason}, None
        if device is None:
            return {"status": "failed", "reason": outlook.failure}, None
        try:
            self._hold(task.work, device)
            arguments = outlook.case, device, task.sweep, sliced
            return self._worker.call(in_worker.measure, *arguments, time_limit=task.sweep.time_limit)
        except WorkerError as error:
            return {"status": "failed", "reason": str(error)}, None

    def _hold(self, work: FieldWork, device: Device) -> None:
        """Loading has no time limit, and a field that cannot be loaded is not tried for every case."""
        if device not in self._unloadable:
            try:
                return self._worker.call(in_worker.hold, work.field, device)
            except WorkerError as error:
                self._unloadable[device] = f"the field could not be loaded: {error}"
        raise WorkerError(self._unloadable[device])


def _description(task: Task, outlook: Outlook) -> dict[str, Any]:
    field, prospect = task.work.field, outlook.prospect
    setting, bound = outlook.case.codec, outlook.case.bound
    return {
        "case_id": outlook.case_id,
        "run_id": task.run_id,
        "time_limit": task.sweep.time_limit,
        "dataset": field.dataset,
        "field": field.name,
        "origin": field.origin,
        "mirrored": field.mirrored,
        "citation": field.citation,
        "path": task.work.path,
        "shape": field.shape,
        "dtype": field.dtype.name,
        "stored_dtype": None if field.stored_dtype is None else field.stored_dtype.name,
        "original_bytes": field.nbytes,
        "codec": setting.name,
        "label": setting.label,
        "codec_version": setting.version or prospect.version,
        "kind": setting.kind,
        "options": setting.options,
        "device": "gpu" if prospect.foreign_gpu else prospect.device,
        "device_name": prospect.device_name,
        "bound_mode": bound and bound.mode,
        "bound": bound and bound.value,
    }
