"""What a program's arguments can stand for."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from compressors.codec import Job
from compressors.options import VARIABLE, expand

Values: TypeAlias = dict[str, str | list[str]]

FILES = ("input", "stream", "output", "scratch")
SHAPES = ("shape", "shape_reversed")
BOUNDS = ("abs_bound", "rel_bound")
NAMES = (*FILES, *SHAPES, "nx", "ny", "nz", "ndim", "count", "nbytes", "dtype", "bits", *BOUNDS, "rate")

# One pass does all replacing, so that a value which holds braces or a $ stays as it is.
_PART = re.compile(rf"^~[^/]*|{VARIABLE.pattern}|\{{(?P<name>[A-Za-z_]\w*)(?::(?P<separator>[^{{}}]+))?\}}")


def used_in(arguments: Sequence[str]) -> set[str]:
    return {match["name"] for argument in arguments for match in _PART.finditer(argument) if match["name"]}


def misused_in(argument: str) -> str | None:
    for match in _PART.finditer(argument):
        name, separator = match["name"], match["separator"]
        if separator and name not in SHAPES:
            return f"only a shape takes a separator; write {{{name}}}"
        if name in SHAPES and not separator and match[0] != argument:
            return f"inside {argument!r}, a shape needs a separator, as in {{{name}:x}}"
    return None


def describing(job: Job) -> Values:
    lengths = [str(length) for length in job.shape or (1,)]
    nx, ny = [*reversed(job.shape), 1, 1][:2]
    numbers = {"nx": nx, "ny": ny, "nz": math.prod(job.shape[:-2]), "ndim": len(lengths), "count": job.size}
    numbers |= {"nbytes": job.nbytes, "bits": 8 * job.dtype.itemsize}
    values: Values = {"shape": lengths, "shape_reversed": lengths[::-1], "dtype": job.dtype.name}
    return (
        values | {name: str(number) for name, number in numbers.items()} | {"abs_bound": repr(job.abs_bound)}
    )


def fill_in(arguments: Sequence[str], values: Mapping[str, str | list[str]]) -> list[str]:
    """A shape that stands alone becomes one argument for each axis."""

    def replace(match: re.Match[str]) -> str:
        if not match["name"]:
            return expand(match[0])
        value = values[match["name"]]
        return value if isinstance(value, str) else match["separator"].join(value)

    alone = {f"{{{name}}}": values[name] for name in SHAPES}
    return [each for argument in arguments for each in alone.get(argument) or [_PART.sub(replace, argument)]]
