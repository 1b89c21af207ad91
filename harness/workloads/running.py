"""Runs what is missing of a sweep's workloads, after its plain round trips."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.console import Console
from rich.progress import track

from harness.data import Field
from harness.results.folder import (
    SUPERSEDED_FILE,
    WORKLOADS_FOLDER,
    RunInfo,
    known_as,
    open_for_writing,
    read_as,
)
from harness.results.frame import workloads_to_csv
from harness.results.record import Record, WorkloadRecord
from harness.sweep.cases import Case
from harness.sweep.schema import Sweep
from harness.worker import Worker
from harness.workloads.cases import WorkloadCase
from harness.workloads.conductor import Conductor
from harness.workloads.crew import Crew
from harness.workloads.planning import WorkloadSetting

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundTrip:
    field: Field
    case: Case
    record: Record


def run_workloads(
    settings: Sequence[WorkloadSetting],
    round_trips: Sequence[RoundTrip],
    sweep: Sweep,
    info: RunInfo,
    results: Path,
    retry_failed: bool,
    on_ranks: bool,
) -> list[WorkloadRecord]:
    """`round_trips` are in the sweep's order. With `on_ranks`, the job's other ranks must be following."""
    path = results / WORKLOADS_FOLDER
    if not settings and not path.exists():
        return []
    with open_for_writing(path, WorkloadRecord) as folder, Worker() as worker:
        conductor = Conductor(sweep, info, folder, worker, Crew() if on_ranks else None)
        known = known_as(WorkloadRecord, path)
        cases = list(_cases(settings, round_trips))
        records = [
            conductor.record(case, known, retry_failed)
            for case in track(cases, "Workloads", console=Console(stderr=True), auto_refresh=False)
        ]
        written = {each.case_id for each in read_as(WorkloadRecord, path) if each.status != "skipped"}
        folder.keep_only(records)
        if gone := written - {record.case_id for record in records}:
            _log.info("%d earlier rows of workloads were moved to %s", len(gone), path / SUPERSEDED_FILE)
        folder.replace("results.csv", workloads_to_csv(records))
    return records


def _cases(settings: Sequence[WorkloadSetting], round_trips: Sequence[RoundTrip]) -> Iterator[WorkloadCase]:
    """Field by field and device by device, so that each is loaded once, and a baseline is close in time."""
    for _, grouped in itertools.groupby(round_trips, lambda trip: (trip.field.dataset, trip.field.name)):
        of_field = list(map(_where_its_arrays_are, grouped))
        for device in dict.fromkeys(trip.record.device for trip in of_field):
            trips = [trip for trip in of_field if trip.record.device == device]
            for setting in settings:
                if device:
                    yield WorkloadCase(setting, trips[0].field, None, trips[0].record)
                for trip in trips:
                    yield WorkloadCase(setting, trip.field, trip.case.codec, trip.record)


def _where_its_arrays_are(trip: RoundTrip) -> RoundTrip:
    """A program on another maker's GPU is recorded under that GPU, but takes its arrays on the host."""
    if trip.record.compressed_bytes and trip.record.device == "gpu" and trip.case.codec.create().foreign_gpu:
        return replace(trip, record=trip.record.model_copy(update={"device": "cpu"}))
    return trip
