"""A codec's typed options, and the dtypes, sizes and paths that people write in them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from compressors.arrays import COMPLEX, DTYPES, NARROW_FLOATS, NUMBERS
from compressors.errors import CodecError, UnknownOptionError, did_you_mean


class CodecOptions(pydantic.BaseModel):
    """The base of a codec's typed options."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        for name in values:
            if name not in cls.model_fields and cls.model_config.get("extra") != "allow":
                raise UnknownOptionError(name, cls.model_fields)
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "missing":
                raise CodecError(f"it needs the option {first['loc'][0]}") from None
            where = f"option {first['loc'][0]} = {first['input']!r}: " if first["loc"] else ""
            raise CodecError(where + first["msg"].removeprefix("Value error, ")) from None


_AMBIGUOUS_DTYPES = {
    "float": "float32 or float64",
    "int": "int32 or int64",
    "i8": "int8 or int64",
    "u8": "uint8 or uint64",
    "complex": "complex64 or complex128",
    "float8": "float8_e4m3fn, float8_e5m2 or another layout",
    "fp8": "float8_e4m3fn, float8_e5m2 or another layout",
}
_DTYPE_SPELLINGS = {"half": "float16", "single": "float32", "double": "float64", "bf16": "bfloat16"}
_DTYPE_SPELLINGS |= {name: name for name in NARROW_FLOATS} | {
    spelling: dtype.name
    for dtype in map(np.dtype, (*NUMBERS, *COMPLEX))
    for spelling in (
        dtype.name,
        dtype.str,
        f"{dtype.kind}{dtype.itemsize}",
        f"{dtype.kind}{8 * dtype.itemsize}",
    )
}


def _dtype_name(value: Any) -> str:
    text = str(getattr(value, "__name__", value)).lower()  # np.float32 has a name
    if text in _AMBIGUOUS_DTYPES:
        raise ValueError(f"NumPy and other tools disagree on this name; write {_AMBIGUOUS_DTYPES[text]}")
    if text not in _DTYPE_SPELLINGS:
        raise ValueError(f"unknown dtype. {did_you_mean(text, DTYPES)}")
    return _DTYPE_SPELLINGS[text]


def _no_decimal_comma(value: Any) -> Any:
    """ByteSize reads the digits before a comma and drops the rest, unit and all."""
    if not re.fullmatch(r"\s*\d*\.?\d+\s*[a-zA-Z]*\s*", str(value)):
        raise ValueError("write a size such as 65536, 64KiB or 1.5 GB")
    return value


def _count_or_all(value: Any, validate: pydantic.ValidatorFunctionWrapHandler) -> Any:
    """A union's first error would speak only of integers."""
    try:
        return validate(value)
    except pydantic.ValidationError:
        raise ValueError("give a whole number above 0, or 'all'") from None


DtypeName = Annotated[str, pydantic.BeforeValidator(_dtype_name)]
ByteCount = Annotated[pydantic.ByteSize, pydantic.BeforeValidator(_no_decimal_comma)]
ThreadCount = Annotated[pydantic.PositiveInt | Literal["all"], pydantic.WrapValidator(_count_or_all)]


def usable_threads(asked: int | Literal["all"]) -> int:
    """No more than the cores that this process may run on, which a batch system often limits."""
    cores = len(os.sched_getaffinity(0))
    return cores if asked == "all" else min(asked, cores)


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
