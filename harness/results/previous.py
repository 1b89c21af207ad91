"""Keeps the results that a run replaces, for `gpress compare DIR`.

A run starts by saving the folder's results as its baseline, and one that resumes finds them saved. When it
has finished, the baseline becomes the previous run, if the run replaced any of it.
"""

import json
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TypeVar

import pydantic

from harness.errors import UsageError
from harness.results.folder import ResultsFolder, read_records, read_workload_records, writing_to
from harness.results.provenance import Provenance, read_provenance
from harness.results.record import Record, WorkloadRecord

PREVIOUS_FILE, _BASELINE_FILE = "previous-run.json", ".baseline.json"

_Model = TypeVar("_Model", bound=Record)


class Snapshot(pydantic.BaseModel):
    """The results in a folder at one time."""

    model_config = pydantic.ConfigDict(ser_json_inf_nan="strings")

    round_trips: list[Record]
    workloads: list[WorkloadRecord]
    provenance: Provenance | None = None

    @property
    def records(self) -> list[Record]:
        return [*self.round_trips, *self.workloads]


class _Baseline(Snapshot):
    """It outlasts its run only to hold the last measurements of cases that have since failed."""

    run_finished: bool = False


_Snapshot = TypeVar("_Snapshot", bound=Snapshot)


def read_current(folder: Path) -> Snapshot:
    return Snapshot(
        round_trips=read_records(folder),
        workloads=read_workload_records(folder),
        provenance=read_provenance(folder),
    )


def read_previous(folder: Path) -> Snapshot:
    if (baseline := _read(folder / _BASELINE_FILE, _Baseline)) and not baseline.run_finished:
        raise UsageError(f"the last run in {folder} has not finished; the same `gpress run` goes on with it")
    if not (previous := _read(folder / PREVIOUS_FILE, Snapshot)):
        raise UsageError(
            f"{folder} has no previous run yet. Change a codec and run the sweep again, or use --rerun; "
            "or name a second folder to compare with"
        )
    return previous


def start_run(folder: ResultsFolder) -> Snapshot:
    """Returns the baseline, for `finish_run`."""
    baseline = _read(folder.path / _BASELINE_FILE, _Baseline) or read_current(folder.path)
    _write(folder, _BASELINE_FILE, _Baseline.model_validate(dict(baseline) | {"run_finished": False}))
    return baseline


def finish_run(folder: ResultsFolder, baseline: Snapshot, current: Snapshot) -> bool:
    """Returns whether the run replaced results. If it is cut short, the next run does the same again."""
    before, now = ({*map(_result, each.records)} for each in (baseline, current))
    replaced = bool(now - before and before - now)
    if replaced or (before and now - before and not (folder.path / PREVIOUS_FILE).exists()):
        previous = Snapshot(
            round_trips=_without_gaps(baseline.round_trips),
            workloads=_without_gaps(baseline.workloads),
            provenance=baseline.provenance,
        )
        _write(folder, PREVIOUS_FILE, previous)
    kept = _Baseline(
        round_trips=_lost(baseline.round_trips, current.round_trips) + current.round_trips,
        workloads=_lost(baseline.workloads, current.workloads) + current.workloads,
        provenance=current.provenance,
        run_finished=True,
    )
    if len(kept.records) == len(current.records):
        with writing_to(folder.path):
            (folder.path / _BASELINE_FILE).unlink()
        return replaced
    if before.issuperset(map(_result, filter(_is_measured, current.records))):
        kept.provenance = baseline.provenance  # of the code that gave its measurements
    _write(folder, _BASELINE_FILE, kept)
    return replaced


def _is_measured(record: Record) -> bool:
    return record.status in ("ok", "violated")


def _codec_on_input(record: Record) -> tuple[Hashable, ...]:
    task = (record.workload, repr(record.workload_options)) if isinstance(record, WorkloadRecord) else None
    return record.dataset, record.field, record.chunks, task, record.codec


def _case(record: Record) -> tuple[Hashable, ...]:
    """Unlike its `case_id`, this outlasts an edit. A codec that cannot be loaded has one case for all."""
    if record.kind is None:
        return _codec_on_input(record)
    options = json.dumps(record.options, sort_keys=True)
    return *_codec_on_input(record), record.label, options, record.bound_mode, record.bound, record.criteria


def _result(record: Record) -> Hashable:
    """A new label gives no new result. Nor does a case that is skipped, or fails, once more."""
    return (record.measurement_id or record.case_id, record.run_id) if _is_measured(record) else _case(record)


def _lost(earlier: Sequence[_Model], current: Sequence[_Model]) -> list[_Model]:
    """The measurements of cases that now fail or are skipped."""
    measured = {_case(each) for each in current if _is_measured(each)}
    gaps = {_case(each) for each in current} - measured
    return [
        each
        for each in filter(_is_measured, earlier)
        if _case(each) not in measured and gaps & {_case(each), _codec_on_input(each)}
    ]


def _without_gaps(records: Sequence[_Model]) -> list[_Model]:
    """Leaves out the failures for which an earlier measurement stands."""
    filled = {key for each in filter(_is_measured, records) for key in (_case(each), _codec_on_input(each))}
    return [each for each in records if _is_measured(each) or _case(each) not in filled]


def _write(folder: ResultsFolder, name: str, snapshot: Snapshot) -> None:
    folder.replace(name, snapshot.model_dump_json(exclude_none=True).encode())


def _read(path: Path, model: type[_Snapshot]) -> _Snapshot | None:
    try:
        return model.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, pydantic.ValidationError):
        raise UsageError(f"cannot read {path}; remove it, which costs only the previous run") from None
