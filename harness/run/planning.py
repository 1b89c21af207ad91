"""Expands a sweep into its fields, cases, workloads and slices, and checks them all before anything runs."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compressors import CodecError, UnavailableError
from compressors.bounds import Bound
from harness.data import Field, obtain, resolve_fields
from harness.errors import UsageError
from harness.measure.metrics.registry import (
    ALWAYS,
    check_arguments,
    is_built_in,
    load_metric,
    metrics_for,
    name_of,
    registered_names,
)
from harness.report.quality import check_entries
from harness.results.frame import taken_columns
from harness.results.slices import plane_index
from harness.sweep.cases import Case, cases_for, count_cases
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import SweepFile
from harness.sweep.options import SweptOptions
from harness.sweep.report_settings import FigureEntry
from harness.sweep.schema import WorkloadEntry
from harness.sweep.values import folded, matches
from harness.workloads.interface import Workload, workload_class

MAX_CASES = 1_000_000
_MOST_SLICES_PER_FIELD = 48
MAX_SETTINGS = 1000  # of one workload

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FieldWork:
    """A field and all its cases, so that it is loaded once."""

    field: Field
    path: str | None  # as it was typed
    cases: list[Case]


def plan_work(file: SweepFile) -> list[FieldWork]:
    """It counts before it expands. Nothing is downloaded: see `plan_sweep`."""
    entries = file.sweep.datasets
    keys = [f"datasets[{position}] ({entry.title})" for position, entry in enumerate(entries)]
    fields: list[list[Field]] = []
    total = 0
    for key, entry in zip(keys, entries, strict=True):
        per_field = count_cases(_seen_from(file, key, entry), entry)
        try:
            fields.append(resolve_fields(entry, file.folder))
        except UsageError as error:
            raise file.error(key, error) from None
        total += per_field * len(fields[-1])
        if total > MAX_CASES:
            raise file.error(
                key, f"that makes {total:,} cases, above the limit of {MAX_CASES:,}; split the sweep"
            )

    work: dict[tuple[str, str], FieldWork] = {}
    for key, entry, found in zip(keys, entries, fields, strict=True):
        cases = _with_metrics(file, cases_for(_seen_from(file, key, entry), entry))
        for field in found:
            if (field.dataset, field.name) in work:
                raise file.error(key, f"an earlier entry also gives {field.name}; give one of them a label")
            work[field.dataset, field.name] = FieldWork(field, entry.path, cases)
    return list(work.values())


def _with_metrics(file: SweepFile, cases: list[Case]) -> list[Case]:
    """Those that their conditions name."""
    try:
        needed = {
            conditions: tuple(metrics_for(conditions, file.sweep.metrics, file.folder))
            for conditions in dict.fromkeys(case.conditions for case in cases if case.conditions)
        }
    except UsageError as error:
        raise file.error("bounds.require", error) from None
    return [replace(case, metrics=needed[case.conditions]) if case.conditions else case for case in cases]


def _seen_from(file: SweepFile, key: str, entry: DatasetEntry) -> SweepFile:
    """An entry's own codecs replace the sweep's, and mistakes in them name the entry."""
    if not entry.codecs:
        return file
    return replace(
        file, name=f"{file.name}: {key}", sweep=file.sweep.model_copy(update={"codecs": entry.codecs})
    )


@dataclass(frozen=True)
class WorkloadSetting:
    """A workload with one value for each of its options."""

    name: str
    workload: Workload
    version: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.workload.options.model_dump(mode="json"))


def plan_workloads(file: SweepFile, fields: Sequence[Field]) -> list[WorkloadSetting]:
    settings = {}
    for position, entry in enumerate(file.sweep.workloads):
        try:
            for workload in _expand_workload(entry, file.folder):
                for field in fields:
                    if field.dtype.name in workload.dtypes:  # the others' cases are skipped
                        workload.check(field)
                setting = WorkloadSetting(entry.name.lower(), workload, workload.version)
                settings[setting.name, repr(setting.options)] = setting  # a repeat runs once
        except (ValueError, OSError) as error:
            raise file.error(f"workloads[{position}] ({entry.name})", error) from None
    return list(settings.values())


def _expand_workload(entry: WorkloadEntry, folder: Path) -> Iterator[Workload]:
    workload, typed = workload_class(entry.name), entry.model_extra or {}
    for option, value in typed.items():
        if value is None:
            raise UsageError(f"option {option} is empty; give it a value or remove it")
    swept = SweptOptions(workload.Options, typed)
    if swept.count > MAX_SETTINGS:
        raise UsageError(
            f"that makes {swept.count:,} settings, above the limit of {MAX_SETTINGS:,}; split the sweep"
        )
    return (workload(workload.Options.parse(options), folder) for options in swept)


def check_metrics(file: SweepFile) -> None:
    """One whose code fails to import stops nothing: each case records why."""
    seen, taken = {name_of(each): each for each in ALWAYS}, taken_columns()
    for position, entry in enumerate(file.sweep.metrics):
        key, name = f"metrics[{position}] ({entry.name})", name_of(entry)
        try:
            if (found := load_metric(entry, file.folder)).takes != "pairs":
                check_arguments(entry, found)
        except UnavailableError as error:
            _log.error("the metric %s cannot be loaded: %s", name, error.reason)
        except CodecError as error:
            raise file.error(key, error) from None
        other = seen.setdefault(name, entry)
        rename = f"give it another, as in {{name: {entry.name}, column: my_metric}}"
        if is_built_in(entry) and entry.as_typed.keys() != {"name"}:
            raise file.error(key, "a built-in metric takes no further keys")
        if other != entry and not (is_built_in(entry) and is_built_in(other)):
            raise file.error(key, f"the name {name} is also that of {other.name}; give yours a `column`")
        if name in taken and not is_built_in(entry):
            raise file.error(key, f"results.csv has a column {name} already; {rename}")
        if not re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII):
            raise file.error(key, f"a column's name is a letter, then letters, digits and _; {rename}")
    try:
        check_entries(file.sweep.report, [*seen, *registered_names()])
    except UsageError as error:
        raise UsageError(f"{file.name}: {error}") from None


def choose_slices(file: SweepFile, work: list[FieldWork]) -> dict[int, frozenset[int]]:
    """The cases that the report's `slices` figures will show: their numbers, by their field's position."""
    settings = file.sweep.report
    chosen: defaultdict[int, set[int]] = defaultdict(set)
    for entry in settings.figure_entries:
        if entry.name == "slices":
            for position in _sliced_fields(file, entry, work)[: settings.pages]:
                cases = work[position].cases
                bounds = entry.bounds.expand() if entry.bounds else [_usual_bound(work[position])]
                numbers = [number for number, case in enumerate(cases) if case.bound in bounds]
                chosen[position].update(numbers[:_MOST_SLICES_PER_FIELD])
    return {position: frozenset(numbers) for position, numbers in chosen.items()}


def _sliced_fields(file: SweepFile, entry: FigureEntry, work: list[FieldWork]) -> list[int]:
    """Those that are named, or else the middle one of each data set."""
    settings = file.sweep.report
    asked = set(entry.bounds.expand()) if entry.bounds else None
    by_dataset: defaultdict[str, list[int]] = defaultdict(list)
    for position, each in enumerate(work):
        field = each.field
        labels = (new for old, new in settings.labels.items() if folded(old) == folded(field.dataset))
        names = field.dataset, *labels
        if (
            any(matches(name, entry.datasets or ["*"]) for name in names)
            and matches(field.name, entry.fields or ["*"])
            and any(case.bound and (asked is None or case.bound in asked) for case in each.cases)
        ):
            try:
                if plane_index(field.shape, settings.plane):
                    by_dataset[field.dataset].append(position)
            except UsageError as error:
                raise file.error("report.plane", f"{field.dataset} {field.name}: {error}") from None
    if entry.fields:
        return [position for own in by_dataset.values() for position in own]
    return [own[len(own) // 2] for own in by_dataset.values()]


def _usual_bound(work: FieldWork) -> Bound:
    """A matched ratio is the fairest. Otherwise the first that most codecs have."""
    counts = Counter(case.bound for case in work.cases if case.bound)
    return max(counts, key=lambda bound: (bound.mode == "ratio", counts[bound]))


@dataclass(frozen=True)
class SweepPlan:
    work: list[FieldWork]
    sliced: dict[int, frozenset[int]]
    workloads: list[WorkloadSetting]


def plan_sweep(file: SweepFile, download: bool = True) -> SweepPlan:
    """Downloads come last, so that no mistake is found only after gigabytes have arrived."""
    work = plan_work(file)
    check_metrics(file)
    fields = [each.field for each in work]
    sliced, workloads = choose_slices(file, work), plan_workloads(file, fields)
    try:
        fields = obtain(fields, download)
    except UsageError as error:
        raise file.error("datasets", error) from None
    work = [replace(each, field=field) for each, field in zip(work, fields, strict=True)]
    return SweepPlan(work, sliced, workloads)
