"""The fields of a user's file, folder or glob."""

import glob
import logging
import os
import re
from collections import Counter
from pathlib import Path

from compressors import CodecError, locate
from compressors.errors import did_you_mean
from harness.data.field import Field, listed, select
from harness.data.formats import FORMATS, format_of
from harness.data.formats.raw import RAW_KEYS, RawArray, raw_variables, warn_if_reversed
from harness.data.formats.variable import BrokenLink, Variable
from harness.data.reading import FileSource, reading
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry, as_text

_KEYS = ("format", "fill_value")

_log = logging.getLogger(__name__)


def expand_path(typed: str, folder: Path) -> Path:
    try:
        return locate(typed, folder)
    except CodecError as error:
        raise UsageError(f"the path {error}") from None


def _files_under(path: Path) -> dict[str, Path]:
    """The files of a folder or a glob, in natural order, each under a name of its own."""
    if path.is_dir():
        matches = [each for each in path.iterdir() if not each.name.startswith(".")]
    elif re.search(r"[*?[]", str(path)):
        root = next(parent for parent in path.parents if parent.is_dir())
        pattern = str(path.relative_to(root))
        matches = [root / each for each in glob.glob(pattern, root_dir=root, recursive=True)]
    else:
        raise UsageError(f"there is no file {path}")
    # Madagascar keeps the values of x.rsf in x.rsf@.
    files = sorted((each for each in matches if each.is_file() and each.name[-1] != "@"), key=_natural_order)
    if not files:
        raise UsageError(f"there are no files in {path}")
    common = os.path.commonpath([each.parent for each in files])
    names = [each.relative_to(common) for each in files]
    stems = Counter(name.with_suffix("") for name in names)
    keep_suffixes = max(stems.values()) > 1  # as in snapshot.001, snapshot.002
    return {
        (name if keep_suffixes else name.with_suffix("")).as_posix(): file
        for name, file in zip(names, files, strict=True)
    }


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def file_fields(
    entry: DatasetEntry, path: Path, raw_defaults: dict[str, object], key: str = "fields"
) -> list[Field]:
    """`raw_defaults` stand in for keys that a raw file needs and the entry lacks.

    `key` is where the user names the fields.
    """
    if entry.format is not None and entry.format not in ("raw", *FORMATS):
        raise UsageError(f"unknown format {entry.format!r}. {did_you_mean(entry.format, ['raw', *FORMATS])}")
    with reading(path):
        files = {"": path} if path.is_file() else _files_under(path)
        formats = {file: entry.format or format_of(file) for file in files.values()}
    if "raw" in formats.values():
        entry.allow_only(_KEYS + RAW_KEYS, "files")
    else:
        entry.allow_only(_KEYS, f"{next(iter(formats.values()))} files")
    layout = entry.model_copy(
        update={name: getattr(entry, name) or each for name, each in raw_defaults.items()}
    )

    variables: dict[str, Variable] = {}
    file_of: dict[str, Path] = {}
    defaults: list[str] = []
    misfits: dict[Path, UsageError] = {}
    for prefix, file in files.items():
        raw = formats[file] == "raw"
        try:
            with reading(f"{file} as {formats[file]}"):
                found = raw_variables(file, layout) if raw else FORMATS[formats[file]].variables(file)
        except UsageError as error:
            if not (path.is_dir() and raw):
                raise
            misfits[file] = error  # folders hold notes and scripts too
            continue
        named = {as_text("/".join(filter(None, [prefix, each.name])) or file.stem): each for each in found}
        variables |= named
        file_of |= dict.fromkeys(named, file)
        defaults += _of_highest_rank(named)
    if misfits:
        reason = misfits[max(misfits, key=os.path.getsize)]  # the largest is the likeliest to be data
        if not variables:
            raise reason
        _log.warning("%s: left out %s. %s", entry.title, listed([file.name for file in misfits]), reason)

    fields, warned = [], False
    for name in _choose(entry, path, variables, defaults, key):
        variable, file = variables[name], file_of[name]
        if ignored := ", ".join(variable.encoding.ignored):
            _log.warning("%s: ignored the %s of %s, which is %s", entry.title, ignored, name, variable.dtype)
        source = FileSource.of(variable, file, formats[file])
        if formats[file] == "raw" and isinstance(variable, RawArray):
            warned = warned or warn_if_reversed(variable)  # once, since they share one shape
        stored_dtype = variable.dtype.newbyteorder("=") if source.is_converted else None
        fields.append(
            Field(entry.title, name, variable.shape, source.dtype, "real", source, stored_dtype=stored_dtype)
        )
    return fields


def _of_highest_rank(variables: dict[str, Variable]) -> list[str]:
    ranks = {
        name: len(each.shape) for name, each in variables.items() if not (each.problem or each.is_coordinate)
    }
    highest = max(ranks.values(), default=0)
    return [name for name, rank in ranks.items() if rank == highest]


def _choose(
    entry: DatasetEntry, path: Path, variables: dict[str, Variable], defaults: list[str], key: str
) -> list[str]:
    if not variables:
        raise UsageError(f"{path} holds no arrays")
    asked = [as_text(name).strip("/") for name in entry.fields or []]
    matched = select(asked, variables, key) if asked else defaults
    for name, each in variables.items():
        if isinstance(each, BrokenLink):
            # With no field named, another array would be measured in place of those in the missing file.
            if name in matched or (each.leaves_file and not asked):
                raise UsageError(f"{name} in {path} {each.problem}; restore it, or choose others with {key}")
            _log.warning("%s: %s %s", entry.title, name, each.problem)

    chosen, seen = [], set()
    for name in matched:
        each = variables[name]
        array = each.path, each.same_as or each.name
        if not each.problem and (name in asked or not each.same_as or array not in seen):
            chosen.append(name)
        seen.add(array)
    for name in asked or ([] if chosen else variables):
        if name in variables and variables[name].problem:
            raise UsageError(f"{name} in {path} {variables[name].problem}; choose other data")
    if not chosen:
        raise UsageError(f"found no field in {path}; name one under {key}, from: {listed(variables)}")
    taken = set(chosen)
    if left_out := [name for name in (matched if asked else variables) if name not in taken]:
        hint = "they hold no numbers, or repeat a field" if asked else f"choose others with {key}"
        _log.info("%s: left out %s; %s", entry.title, listed(left_out), hint)
    return chosen
