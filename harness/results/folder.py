"""A results folder. `results.jsonl` is the truth, and the tables are made from it.

A record is one line, appended in one write. A run that is killed can leave at most a last record that
is cut short, which is dropped. Records of cases that are no longer in the sweep move to `superseded.jsonl`.
"""

import contextlib
import fcntl
import json
import os
import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from compressors.atomic import writing_atomically
from harness.errors import UsageError
from harness.measure.machine import Machine
from harness.results.record import RECORD_VERSION, Record, WorkloadRecord

RECORDS_FILE, SUPERSEDED_FILE = "results.jsonl", "superseded.jsonl"
WORKLOADS_FOLDER = "workloads"
SETTINGS_FILE = "report-settings.json"
_RECORD_START = b'{"record_version":'

_Model = TypeVar("_Model", bound=Record)


def read_records(folder: Path) -> list[Record]:
    return read_as(Record, folder)


def read_workload_records(results: Path) -> list[WorkloadRecord]:
    folder = results / WORKLOADS_FOLDER
    return read_as(WorkloadRecord, folder) if (folder / RECORDS_FILE).exists() else []


def read_as(model: type[_Model], folder: Path) -> list[_Model]:
    """The newest record of each case. It needs no lock, so it serves during a run too."""
    return list(_newest(_read(folder / RECORDS_FILE, model)).values())


def all_records(folder: Path, model: type[_Model]) -> list[_Model]:
    """From every earlier run, the newest last; none if the folder is new."""
    paths = (path for path in (folder / SUPERSEDED_FILE, folder / RECORDS_FILE) if path.exists())
    return [record for path in paths for record in _read(path, model)]


class ResultsFolder:
    """Open for writing. Get one from `open_for_writing`."""

    def __init__(self, path: Path, model: type[Record]) -> None:
        self.path, self._model = path, model

    def append(self, record: Record) -> None:
        self._append(RECORDS_FILE, [record])

    def keep_only(self, current: Sequence[Record]) -> int:
        """Leaves these, in this order, in the records file. Nothing is lost if it is cut short.

        Returns how many measurements it set aside. One that stays under other names does not count.
        """
        kept = {(record.case_id, record.run_id) for record in current}
        written = _read(self.path / RECORDS_FILE, self._model)
        others = [each for each in written if (each.case_id, each.run_id) not in kept]
        if measured := [record for record in others if record.status != "skipped"]:
            self._append(SUPERSEDED_FILE, measured, durably=True)
        self.replace(RECORDS_FILE, _lines(current))
        staying = {(record.measurement_id, record.run_id) for record in current}
        gone = (each for each in measured if (each.measurement_id, each.run_id) not in staying)
        return len({each.case_id for each in gone if each.time_limit})

    def replace(self, name: str, contents: bytes) -> None:
        target = self.path / name
        with writing_to(target):
            target.parent.mkdir(exist_ok=True)
            with writing_atomically(target) as file:
                file.write(contents)

    def _append(self, name: str, records: list[Record], durably: bool = False) -> None:
        with writing_to(self.path / name):
            _append_to(self.path / name, _lines(records), durably)


@contextlib.contextmanager
def open_for_writing(path: Path, model: type[Record] = Record) -> Iterator[ResultsFolder]:
    """The lock is the kernel's, so it goes with the process however that ends."""
    with contextlib.ExitStack() as stack:
        with writing_to(path):
            if (path / "results.csv").exists() and not (path / RECORDS_FILE).exists():
                raise UsageError(
                    f"{path} has a results.csv but no {RECORDS_FILE}; move it, or choose another --out"
                )
            path.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((path / ".lock").open("ab"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"another run is writing to {path}; wait for it, or choose another --out"
                ) from None
            (path / RECORDS_FILE).touch()
            for each in (path / RECORDS_FILE, path / SUPERSEDED_FILE):
                if each.exists():
                    _end_last_line(each)
        yield ResultsFolder(path, model)


@contextlib.contextmanager
def writing_to(
    path: Path, fix: str = "Once that is fixed, the same command goes on from here"
) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}. {fix}") from None


def _end_last_line(path: Path) -> None:
    contents = path.read_bytes()
    last = contents[contents.rfind(b"\n") + 1 :]
    if _is_cut_record(last):
        os.truncate(path, len(contents) - len(last))
    else:
        _parse(last, f"{path}, last line", Record)
        _append_to(path, b"\n", durably=False)


def _is_cut_record(line: bytes) -> bool:
    """A node that went down can also leave zeros where the data never arrived."""
    start = line.partition(b"\0")[0]
    if not _RECORD_START.startswith(start[: len(_RECORD_START)]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _append_to(path: Path, contents: bytes, durably: bool) -> None:
    with path.open("ab") as file:
        file.write(contents)
        if durably:
            file.flush()
            os.fsync(file.fileno())


def _lines(records: Sequence[Record]) -> bytes:
    return "".join(record.model_dump_json(exclude_none=True) + "\n" for record in records).encode()


def _newest(records: Iterable[_Model]) -> dict[str, _Model]:
    return {record.case_id: record for record in records}


def _read(path: Path, model: type[_Model]) -> Iterator[_Model]:
    try:
        *lines, last = path.read_bytes().split(b"\n")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    for number, line in enumerate(lines if _is_cut_record(last) else [*lines, last], 1):
        if line.strip():
            yield _parse(line, f"{path}, line {number}", model)


def _parse(line: bytes, place: str, model: type[_Model]) -> _Model:
    try:
        return model.model_validate_json(line)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
    if first["loc"] == ("record_version",):
        version = json.loads(line)["record_version"]
        raise UsageError(
            f"{place} has version {version} and this gpress reads {RECORD_VERSION}; upgrade gpress"
        )
    raise UsageError(f"{place} is damaged ({first['msg']}); remove that line, and its case will be run again")


class RunInfo(pydantic.BaseModel):
    record_version: int = RECORD_VERSION
    run_id: str = pydantic.Field(
        default_factory=lambda: f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
    )
    sweep_name: str
    sweep: dict[str, Any]
    """With every default filled in."""
    fields: list[dict[str, Any]]
    """What its data set entries turned out to be."""
    machines: list[Machine] = []
    """One per worker that measured something."""
    packages: dict[str, str] = {}
    """The version of each that was installed."""

    @property
    def file_name(self) -> str:
        return f"runs/{self.run_id}.json"


def read_runs(folders: Iterable[Path], run_ids: Collection[str]) -> list[RunInfo]:
    """Those of these runs that the folders describe."""
    paths = {path.stem: path for folder in folders for path in sorted(folder.glob("runs/*.json"))}
    return [_read_run(path) for run_id, path in paths.items() if run_id in run_ids]


def _read_run(path: Path) -> RunInfo:
    try:
        return RunInfo.model_validate_json(path.read_bytes())
    except (OSError, pydantic.ValidationError):
        raise UsageError(f"cannot read {path}; remove it, and the report goes without that machine") from None
