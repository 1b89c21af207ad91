"""Checks a whole sweep, data and codecs too, before any of it runs."""

from dataclasses import dataclass

from harness.data import Field, resolve_fields
from harness.errors import UsageError
from harness.sweep.cases import Case, cases_for
from harness.sweep.loading import SweepFile


@dataclass(frozen=True)
class FieldWork:
    """A field and all its cases, so that it is loaded once."""

    field: Field
    path: str | None  # as it was typed
    cases: list[Case]


def plan_work(file: SweepFile) -> list[FieldWork]:
    work: dict[tuple[str, str], FieldWork] = {}
    for position, entry in enumerate(file.sweep.datasets):
        key, cases = f"datasets[{position}] ({entry.title})", cases_for(file, entry)
        try:
            fields = resolve_fields(entry, file.path.parent)
        except UsageError as error:
            raise file.error(key, error) from None
        for field in fields:
            if (field.dataset, field.name) in work:
                raise file.error(key, f"an earlier entry also gives {field.name}; give one of them a label")
            work[field.dataset, field.name] = FieldWork(field, entry.path, cases)
    return list(work.values())
