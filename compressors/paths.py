"""Paths in a sweep or in a codec's options, which are kept as they were typed until they are used."""

import os
import re
from pathlib import Path

from compressors.errors import CodecError

VARIABLE = re.compile(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.ASCII)


def expand(typed: str) -> str:
    """Replaces a leading `~`, and every `$NAME` or `${NAME}`."""
    _require_variables(typed)
    return os.path.expandvars(os.path.expanduser(typed))


def locate(typed: str, folder: Path) -> Path:
    """`folder` is where relative paths start. A variable may hold a path that starts with `~`."""
    path = (folder / os.path.expanduser(os.path.expandvars(typed))).absolute()
    if not os.path.exists(path):  # otherwise a `$` that names no variable is part of the file's name
        _require_variables(typed)
    return path


def _require_variables(typed: str) -> None:
    for match in VARIABLE.finditer(typed):
        if (name := match[1] or match[2]) not in os.environ:
            raise CodecError(f"{typed} needs the environment variable {name}; set it")
