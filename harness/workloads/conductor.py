"""Takes a workload's case to a worker or to the ranks, and turns whatever happens there into a record."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from compressors.arrays import Device
from harness.data import Field
from harness.results.folder import ResultsFolder, RunInfo
from harness.results.record import WorkloadRecord, record_of
from harness.sweep.schema import Sweep
from harness.worker import Worker, WorkerError
from harness.workloads import on_site
from harness.workloads.cases import WorkloadCase
from harness.workloads.crew import Crew
from harness.workloads.on_site import Site

NO_RANKS = "it needs several MPI ranks; start it with, for example, mpiexec -n 4 gpress run"
_JOB_ENDED = "the job ended during this case: a rank crashed or hung, or the job was stopped"

_log = logging.getLogger(__name__)


class Conductor:
    def __init__(
        self, sweep: Sweep, info: RunInfo, folder: ResultsFolder, worker: Worker, crew: Crew | None
    ) -> None:
        self._sweep, self._folder, self._worker, self._crew = sweep, folder, worker, crew
        self._info = info.model_copy(update={"machines": []})
        self._sites: dict[tuple[bool, Device], Site] = {}
        self._fingerprints: dict[tuple[str, str], str] = {}
        self._surveyed = False

    def record(
        self, case: WorkloadCase, known: Mapping[str, WorkloadRecord], retry_failed: bool
    ) -> WorkloadRecord:
        """An earlier run's, if that stands; or else a new one, which is written."""
        site = self._site(case)
        description = case.description(self._fingerprint(case.field), site, self._sweep.timing)
        earlier = known.get(description["case_id"])
        if earlier and earlier.stands(retry_failed, self._sweep.time_limit):
            return earlier
        description |= {"run_id": self._info.run_id, "time_limit": self._sweep.time_limit}

        def write(outcome: dict[str, Any]) -> WorkloadRecord:
            self._folder.append(record := record_of(WorkloadRecord, description, outcome))
            return record

        if obstacle := case.obstacle(site):
            return write(obstacle)
        if case.setting.workload.uses_ranks:
            # A crash would leave no one to write, so the record comes first. The job may merely have been
            # stopped: without a time limit the record does not stand, until it has happened twice.
            again = earlier is not None and earlier.reason == _JOB_ENDED
            write({"status": "failed", "reason": _JOB_ENDED} | ({} if again else {"time_limit": None}))
        return write(self._measure(case, lambda reason: write({"status": "failed", "reason": reason})))

    def _measure(self, case: WorkloadCase, on_overrun: Callable[[str], object]) -> dict[str, Any]:
        self._survey_once(case)
        try:
            self._call(case, on_site.hold, case.field, case.round_trip.device)
        except WorkerError as error:
            return {"status": "failed", "reason": f"the field could not be loaded: {error}"}
        arguments = case.setting.workload, case.codec, case.round_trip, self._sweep.timing
        try:
            return dict(self._call(case, on_site.measure, *arguments, on_overrun=on_overrun))
        except WorkerError as error:
            return {"status": "failed", "reason": str(error)}

    def _call(
        self,
        case: WorkloadCase,
        function: Callable[..., Any],
        *arguments: Any,
        on_overrun: Callable[[str], object] | None = None,
    ) -> Any:
        """It is under the time limit if there is an `on_overrun`."""
        time_limit = self._sweep.time_limit if on_overrun else None
        if self._crew and case.setting.workload.uses_ranks:
            return self._crew.call(function, *arguments, time_limit=time_limit, on_overrun=on_overrun)
        return self._worker.call(function, None, *arguments, time_limit=time_limit)

    def _site(self, case: WorkloadCase) -> Site:
        uses_ranks, device = case.setting.workload.uses_ranks, case.round_trip.device
        if uses_ranks and not self._crew:
            return Site(skip_reason=NO_RANKS)
        if device is None:  # the codec is unavailable
            return Site()
        if (uses_ranks, device) not in self._sites:
            try:
                self._sites[uses_ranks, device] = self._call(case, on_site.examine, device)
            except WorkerError as error:
                self._sites[uses_ranks, device] = Site(failure=str(error))
        return self._sites[uses_ranks, device]

    def _fingerprint(self, field: Field) -> str:
        key = field.dataset, field.name
        if key not in self._fingerprints:
            try:
                self._fingerprints[key] = field.source.fingerprint()
            except (OSError, ValueError) as error:  # loading will fail too, and say why
                self._fingerprints[key] = str(error)
        return self._fingerprints[key]

    def _survey_once(self, case: WorkloadCase) -> None:
        if not self._surveyed:
            self._surveyed = True
            try:
                self._info.machines.append(self._call(case, on_site.survey))
            except WorkerError as error:
                _log.warning("this run's machine could not be recorded: %s", error)
            self._folder.replace(self._info.file_name, self._info.model_dump_json(indent=1).encode())
