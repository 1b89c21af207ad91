"""Turns a data set entry into descriptions of its fields, checking all that can be checked unread."""

import os
import re
from pathlib import Path

from compressors.errors import did_you_mean
from harness.data.field import Field
from harness.data.files import file_fields
from harness.data.mirror import mirrored
from harness.data.rtm import rtm_fields
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry


def resolve_fields(entry: DatasetEntry, folder: Path) -> list[Field]:
    """`folder` is where relative paths start."""
    if entry.path:
        fields = file_fields(entry, folder / _expand(entry.path))
    elif entry.name == "rtm":
        fields = rtm_fields(entry)
    else:
        raise UsageError(f"unknown data set {entry.name!r}. {did_you_mean(str(entry.name), ['rtm'])}")
    return [mirrored(field, entry.mirror) for field in fields] if entry.mirror else fields


def _expand(path: str) -> str:
    expanded = os.path.expanduser(os.path.expandvars(path))
    if unset := re.search(r"\$\{?(\w+)", expanded):
        raise UsageError(f"the path {path} needs the environment variable {unset[1]}; set it")
    return expanded
