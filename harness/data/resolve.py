"""Turns a data set entry into descriptions of its fields, checking all that can be checked unread."""

from dataclasses import replace
from pathlib import Path

from harness.data.catalogue import catalogue
from harness.data.field import Field
from harness.data.files import file_fields
from harness.data.fill import masked
from harness.data.generators import generated_fields
from harness.data.mirror import mirrored
from harness.data.paths import expand_path
from harness.data.sdrbench_sets import sdrbench_fields
from harness.sweep.dataset_entry import DatasetEntry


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
    if entry.fill_value:
        fields = [masked(field, entry.fill_value) for field in fields]
    if entry.mirror:
        fields = [mirrored(field, entry.mirror) for field in fields]
    return [replace(field, citation=entry.citation or field.citation) for field in fields]
