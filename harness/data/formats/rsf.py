"""Madagascar's RSF: a text header of key=value pairs that names a binary file, or is followed by one.

Madagascar's own Python module comes only with a build of the whole package, so the header is read here.
"""

import os
import re
from pathlib import Path

import numpy as np

from harness.data.formats.raw import RawArray
from harness.data.formats.variable import Variable

_END_OF_HEADER = b"\x0c\x0c\x04"
_LONGEST_HEADER = 2**22
_MOST_AXES = 9
_PAIR = re.compile(r'(?<!\S)(\w+)=(?:"([^"\n]*)"|(\S+))')
_BYTE_ORDERS = {"native": "=", "xdr": ">"}
_TYPES = {
    "float": "f4",
    "double": "f8",
    "complex": "c8",
    "short": "i2",
    "int": "i4",
    "long": "i8",
    "char": "i1",
    "uchar": "u1",
    "byte": "u1",
}


def variables(path: Path) -> list[Variable]:
    with path.open("rb") as file:
        text = file.read(_LONGEST_HEADER).partition(_END_OF_HEADER)[0]
    # Each program appends to the header, so the last value of a key counts.
    header = {key: quoted or bare for key, quoted, bare in _PAIR.findall(os.fsdecode(text))}
    if missing := [key for key in ("in", "n1", "data_format") if key not in header]:
        raise ValueError(f"its header has no {missing[0]}=")
    form, _, element = header["data_format"].partition("_")
    if form not in _BYTE_ORDERS or element not in _TYPES:
        raise ValueError(f"data_format={header['data_format']} is not supported; use sfdd form=native")

    lengths = [int(header.get(f"n{axis}", 1)) for axis in range(1, _MOST_AXES + 1)]  # n1 is the fastest
    if min(lengths) < 0:
        raise ValueError("its header gives an axis a negative length")
    while len(lengths) > 1 and lengths[-1] == 1:
        lengths.pop()
    if header["in"] == "stdin":
        binary, offset = path, len(text) + len(_END_OF_HEADER)
    else:
        binary, offset = _find_binary(path, header["in"]), 0
    dtype = np.dtype(_BYTE_ORDERS[form] + _TYPES[element])
    array = RawArray(path=binary, shape=tuple(lengths[::-1]), dtype=dtype, offset=offset)
    if (size := binary.stat().st_size) != array.end:
        raise ValueError(f"{binary.name} has {size} bytes, but the header implies {array.end}")
    return [array]


def _find_binary(header: Path, stated: str) -> Path:
    """A header that was copied from another machine still holds that machine's path."""
    for candidate in (header.parent / stated, header.parent / Path(stated).name):
        if candidate.is_file():
            return candidate
    raise ValueError(f"its data file {stated} is missing; put it beside the header")
