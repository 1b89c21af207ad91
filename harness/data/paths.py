"""From a path as it was typed to the files that it means."""

import glob
import os
import re
from collections import Counter
from pathlib import Path

from compressors import CodecError, locate
from harness.errors import UsageError


def expand_path(typed: str, folder: Path) -> Path:
    try:
        return locate(typed, folder)
    except CodecError as error:
        raise UsageError(f"the path {error}") from None


def files_under(path: Path) -> dict[str, Path]:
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
