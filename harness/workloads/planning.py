"""Expands and checks the `workloads:` of a sweep, with their input files, before anything runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.data import Field
from harness.errors import UsageError
from harness.sweep.loading import SweepFile
from harness.sweep.options import SweptOptions
from harness.sweep.schema import WorkloadEntry
from harness.workloads.interface import Workload, workload_class

MAX_SETTINGS = 1000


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
            for workload in _expand(entry, file.path.parent):
                for field in fields:
                    if field.dtype.name in workload.dtypes:  # the others' cases are skipped
                        workload.check(field)
                setting = WorkloadSetting(entry.name.lower(), workload, workload.version)
                settings[setting.name, repr(setting.options)] = setting  # a repeat runs once
        except (ValueError, OSError) as error:
            raise file.error(f"workloads[{position}] ({entry.name})", error) from None
    return list(settings.values())


def _expand(entry: WorkloadEntry, folder: Path) -> Iterator[Workload]:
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
