"""The fields of a user's file, folder or glob."""

import glob
import logging
import os
import re
from collections import Counter
from pathlib import Path

from compressors import CodecError, locate
from compressors.arrays import NARROW_FLOATS
from compressors.errors import did_you_mean
from harness.data.field import Field, listed, matching, select, unread_field
from harness.data.formats import FORMATS, format_of, is_store, missing_library
from harness.data.formats.checkpoints import checkpoint_in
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
    if path.is_file() or is_store(path):
        return {"": path}
    if path.is_dir() and (checkpoint := checkpoint_in(path)):
        return {"": checkpoint}
    if path.is_dir():
        matches = [each for each in path.iterdir() if not each.name.startswith(".")]
    elif re.search(r"[*?[]", str(path)):
        root = next(parent for parent in path.parents if parent.is_dir())
        pattern = str(path.relative_to(root))
        matches = [root / each for each in glob.glob(pattern, root_dir=root, recursive=True)]
    else:
        raise UsageError(f"there is no file {path}")
    # Madagascar keeps the values of x.rsf in x.rsf@.
    stores = set(filter(is_store, matches))
    files = [each for each in matches if each in stores or (each.is_file() and each.name[-1] != "@")]
    files = sorted((each for each in files if stores.isdisjoint(each.parents)), key=_natural_order)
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
        files = _files_under(path)
        formats = {file: entry.format or format_of(file) for file in files.values()}
    narrow = entry.dtype if entry.dtype in NARROW_FLOATS else None
    if "raw" in formats.values():
        entry.allow_only(_KEYS + RAW_KEYS, "files")
    else:
        entry.allow_only(_KEYS + ("dtype",) * bool(narrow), f"{next(iter(formats.values()))} files")
    layout = entry.model_copy(
        update={name: getattr(entry, name) or each for name, each in raw_defaults.items()}
    )

    variables: dict[str, Variable] = {}
    file_of: dict[str, Path] = {}
    defaults: list[str] = []
    misfits: dict[Path, UsageError] = {}
    unread: list[Field] = []
    for prefix, file in files.items():
        if missing := missing_library(formats[file]):
            unread.append(unread_field(entry.title, as_text(prefix or file.stem), missing))
            continue
        raw = formats[file] == "raw"
        try:
            with reading(f"{file} as {formats[file]}"):
                found = raw_variables(file, layout) if raw else FORMATS[formats[file]].variables(file)
        except UsageError as error:
            if not (path.is_dir() and raw):
                raise
            misfits[file] = error  # folders hold notes and scripts too
            continue
        found = [each.holding(narrow) for each in found] if narrow else found
        named = {as_text("/".join(filter(None, [prefix, each.name])) or file.stem): each for each in found}
        variables |= named
        file_of |= dict.fromkeys(named, file)
        defaults += (
            list(named) if not raw and FORMATS[formats[file]].all_are_data else _of_highest_rank(named)
        )
    if misfits:
        reason = misfits[max(misfits, key=os.path.getsize)]  # the largest is the likeliest to be data
        if not (variables or unread):
            raise reason
        _log.warning("%s: left out %s. %s", entry.title, listed([file.name for file in misfits]), reason)

    asked = [as_text(name).strip("/") for name in entry.fields or []]
    if unread:  # a name that matches nothing may be in one of those files
        asked = [name for name in asked if matching(name, variables)]
        if not (asked if entry.fields else variables):
            return unread
    fields, warned = [], False
    for name in _choose(entry, asked, path, variables, defaults, key):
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
    if narrow and not any(each.dtype.name == narrow for each in fields):
        fix = "it only names the type of opaque values or integers of the same width; remove it"
        raise UsageError(f"dtype is {narrow}, but {fields[0].name} is {fields[0].dtype}: {fix}")
    return fields + unread


def _of_highest_rank(variables: dict[str, Variable]) -> list[str]:
    """Complex ones only if there are no others, since few codecs take them."""
    ranks = {
        name: (each.dtype.kind != "c", len(each.shape))
        for name, each in variables.items()
        if not (each.problem or each.is_coordinate)
    }
    highest = max(ranks.values(), default=None)
    return [name for name, rank in ranks.items() if rank == highest]


def _choose(
    entry: DatasetEntry,
    asked: list[str],
    path: Path,
    variables: dict[str, Variable],
    defaults: list[str],
    key: str,
) -> list[str]:
    if not variables:
        raise UsageError(f"{path} holds no arrays")
    matched = select(asked, variables, key) if asked else defaults
    for name, each in variables.items():
        if isinstance(each, BrokenLink):
            # With no field named, another array would be measured in place of those in the missing file.
            if name in matched or (each.leaves_file and not asked):
                raise UsageError(f"{name} in {path} {each.problem}; restore it, or choose others with {key}")
            _log.warning("%s: %s %s", entry.title, name, each.problem)
        elif each.refusal and name not in asked and (name in matched or not asked):
            _log.warning("%s: %s %s", entry.title, name, each.refusal)

    chosen, seen = [], set()
    for name in matched:
        each = variables[name]
        array = each.path, each.same_as or each.name
        if not each.problem and (name in asked or not each.same_as or array not in seen):
            chosen.append(name)
        seen.add(array)
    for name in asked or ([] if chosen else variables):
        if name in variables and variables[name].problem:
            problem = str(variables[name].problem)
            raise UsageError(f"{name} in {path} {problem}" + "; choose other data" * (";" not in problem))
    if not chosen:
        raise UsageError(f"found no field in {path}; name one under {key}, from: {listed(variables)}")
    taken = set(chosen)
    if left_out := [name for name in (matched if asked else variables) if name not in taken]:
        hint = "they hold no numbers, or repeat a field" if asked else f"choose others with {key}"
        _log.info("%s: left out %s; %s", entry.title, listed(left_out), hint)
    return chosen
