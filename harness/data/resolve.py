"""Turns a sweep's data sets into descriptions of their fields, checking all that can be checked first."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.data.catalogue import catalogue
from harness.data.field import Field, masked, mirrored, widened
from harness.data.files import expand_path, file_fields
from harness.data.generators import default_shape, generated_fields
from harness.data.reading import FileSource
from harness.data.sdrbench_sets import catalogue_entry, local_copy, open_dataset, sdrbench_fields
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import SweepFile

_log = logging.getLogger(__name__)


def resolve_fields(entry: DatasetEntry, folder: Path) -> list[Field]:
    """`folder` is where relative paths start. Pass the result through `obtain` before loading it."""
    known = catalogue().get((entry.name or "").lower())
    if entry.path:
        layout = known.model_dump(include={"shape", "dtype"}) if known and known.shape else {}
        fields = file_fields(entry, expand_path(entry.path, folder), layout)
    elif known and known.generator:
        fields = generated_fields(entry, known)
    else:
        fields = sdrbench_fields(entry)
    return [field if field.skip_reason else _adjusted(field, entry) for field in fields]


def _adjusted(field: Field, entry: DatasetEntry) -> Field:
    if entry.fill_value:
        field = masked(field, entry.fill_value)
    if entry.cast:
        field = widened(field, entry.cast)
    if entry.mirror:
        field = mirrored(field, entry.mirror)
    return replace(field, citation=entry.citation or field.citation)


def with_stand_ins(file: SweepFile) -> SweepFile:
    changes = []
    for position, entry in enumerate(file.sweep.datasets):
        try:
            changes.append(_stand_in(entry))
        except UsageError as error:
            raise file.error(f"datasets[{position}] ({entry.title})", error) from None
    if all(change is None for change in changes):
        known = ", ".join(name for name, each in catalogue().items() if each.stand_in)
        raise file.error("datasets", f"none has a generated stand-in; only {known} do")
    return file.with_datasets(changes)


def _stand_in(entry: DatasetEntry) -> dict[str, Any] | None:
    known = catalogue().get((entry.name or "").lower())
    if entry.path or (known and known.generator):
        return {}
    real = catalogue_entry(open_dataset(str(entry.name)))
    if not (real and real.stand_in):
        _log.warning("%s has no generated stand-in, and is left out", entry.title)
        return None
    label = entry.label and f"{entry.label}-like"
    return {"name": real.stand_in, "label": label, "citation": None, "fill_value": None}


def with_fixed_shapes(file: SweepFile) -> SweepFile:
    """States the default shapes that depend on whether the machine has a GPU."""

    def change(entry: DatasetEntry) -> dict[str, Any]:
        known = catalogue().get((entry.name or "").lower())
        if entry.path or entry.shape or not (known and known.cpu_shape):
            return {}
        return {"shape": default_shape(known)}

    return file.with_datasets(list(map(change, file.sweep.datasets)))


def files_behind(field: Field) -> list[Path]:
    """None for a generated field."""
    if field.sdrbench_file:
        return [local_copy(field.sdrbench_file)]
    source = field.source
    while inner := getattr(source, "source", None):  # it was masked, widened or mirrored
        source = inner
    return list(dict.fromkeys(source.paths())) if isinstance(source, FileSource) else []
