"""Names workload records as readers see them, and groups those that share tables and a figure."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from compressors import Kind
from harness.report import marks
from harness.report.names import with_names
from harness.report.style import Style
from harness.results.frame import compared, to_frame
from harness.results.record import WorkloadRecord

_UNITS = {"_bytes": ("MB", 1e-6), "_seconds": ("ms", 1e3)}


@dataclass(frozen=True)
class Row:
    record: WorkloadRecord
    data: str
    family: str
    codec: str
    bound: str
    against_baseline: dict[str, float | None]

    @property
    def name(self) -> str:
        return self.codec if self.bound in self.codec else f"{self.codec}, {self.bound}"

    @property
    def position(self) -> Any:
        """On the workload's axis. A figure of that name says what a default came to."""
        axis, record = self.record.layout.axis or "", self.record
        return record.figures.get(axis, record.workload_options.get(axis))

    @property
    def broken(self) -> str:
        if self.record.status != "violated":
            return ""
        return marks.FAR_BROKEN if self.record.is_fault(strict=False) else marks.BROKEN

    @property
    def noisy(self) -> str:
        """A workload's own ranks on its GPU are not strangers, and the study's notes count them."""
        record = self.record
        shared = record.gpu_state and record.gpu_state.other_processes and not record.placement
        return marks.NOISY if shared or (record.time and record.time.noisy) else ""

    @property
    def flattered(self) -> bool:
        return self.record.kind is Kind.LOSSLESS and self.record.mirrored


@dataclass(frozen=True)
class Study:
    """One workload on one field and machine, with only its axis and the codec varying."""

    name: str
    title: str
    rows: list[Row]

    @property
    def first(self) -> WorkloadRecord:
        return self.rows[0].record

    @property
    def axis(self) -> str:
        return (self.first.layout.axis or "").replace("_", " ").capitalize()

    @property
    def notes(self) -> list[str]:
        notes = [_machine(self.first)]
        if any(row.flattered for row in self.rows):
            notes.append("The data is mirrored, which flatters lossless codecs; their ratio is withheld.")
        if programs := dict.fromkeys(row.codec for row in self.rows if not row.record.in_process):
            notes.append(
                f"The times of {', '.join(programs)} include starting a program and passing it files."
            )
        return notes


def in_units(key: str, heading: str, form: str = "{}, {}") -> tuple[str, float]:
    """The heading with its unit, and the factor into that unit, by the ending of a figure's key."""
    unit, factor = next((each for ending, each in _UNITS.items() if key.endswith(ending)), ("", 1.0))
    return form.format(heading, unit) if unit else heading, factor


def name_rows(records: list[WorkloadRecord], style: Style) -> list[Row]:
    by_id = {record.case_id: record for record in records}
    named = with_names(to_frame(records), style)[["case_id", "data", "family", "setting", "at"]]
    rows = []
    for case_id, data, family, codec, at in named.to_numpy():
        record = by_id[case_id]
        rows.append(
            Row(record, data, family, codec, "" if record.is_baseline else at, compared(record, by_id))
        )
    return sorted(rows, key=lambda row: not row.record.is_baseline)


def studies_of(rows: list[Row]) -> list[Study]:
    measured = [row for row in rows if row.record.time]
    groups: defaultdict[tuple[Any, ...], list[Row]] = defaultdict(list)
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for row in measured:
        record, options = row.record, _other_options(row.record)
        machine = record.device_name, record.placement
        groups[
            record.workload, record.workload_version, row.data, record.field, repr(options), machine
        ].append(row)
        for name, value in options.items():
            seen[record.workload, name].add(value)

    studies = []
    numbers: Counter[str] = Counter()
    for group in groups.values():
        record = group[0].record
        telling = [
            f"{name}={value}"
            for name, value in _other_options(record).items()
            if len(seen[record.workload, name]) > 1 and value != "null"
        ]
        title = f"{record.workload} on {group[0].data} {record.field}"
        stem = "workload-" + re.sub(r"[^a-z0-9]+", "-", record.workload)
        numbers[stem] += 1
        group.sort(key=lambda row: row.position if isinstance(row.position, int | float) else 0)
        heading = ", ".join([title, *telling, str(record.device).upper()])
        studies.append(Study(f"{stem}-{numbers[stem]}", heading, group))
    return studies


def _other_options(record: WorkloadRecord) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in record.workload_options.items()
        if name != record.layout.axis
    }


def _machine(record: WorkloadRecord) -> str:
    if not (place := record.placement):
        return f"{record.device_name}."
    where = _counted(place.hosts, "host") + (f" and {_counted(place.gpus, 'GPU')}" if place.gpus else "")
    sharing = " Ranks that share a GPU take turns on it." if 0 < place.gpus < place.ranks else ""
    mpi = "CUDA-aware " * (place.cuda_aware and place.gpus > 0) + place.mpi
    return f"{place.ranks} ranks of {mpi} on {where}: {record.device_name}.{sharing}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
