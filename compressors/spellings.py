"""Types and sizes as people write them, for codec options and sweep files alike."""

import re
from typing import Annotated, Any

import numpy as np
import pydantic

from compressors.codec import NUMBERS
from compressors.errors import did_you_mean

_AMBIGUOUS_DTYPES = {
    "float": "float32 or float64",
    "int": "int32 or int64",
    "i8": "int8 or int64",
    "u8": "uint8 or uint64",
}
_DTYPE_SPELLINGS = {"half": "float16", "single": "float32", "double": "float64"} | {
    spelling: dtype.name
    for dtype in map(np.dtype, NUMBERS)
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
        raise ValueError(f"unknown dtype. {did_you_mean(text, NUMBERS)}")
    return _DTYPE_SPELLINGS[text]


def _no_decimal_comma(value: Any) -> Any:
    """ByteSize reads the digits before a comma and drops the rest, unit and all."""
    if not re.fullmatch(r"\s*\d*\.?\d+\s*[a-zA-Z]*\s*", str(value)):
        raise ValueError("write a size such as 65536, 64KiB or 1.5 GB")
    return value


DtypeName = Annotated[str, pydantic.BeforeValidator(_dtype_name)]
ByteCount = Annotated[pydantic.ByteSize, pydantic.BeforeValidator(_no_decimal_comma)]
