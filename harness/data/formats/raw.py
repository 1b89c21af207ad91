"""Raw binary files, whose layout the sweep file states."""

import logging
import math
from pathlib import Path

import numpy as np

from harness.data.axis_order import looks_reversed
from harness.data.formats.mapped import MappedArray
from harness.data.formats.variable import Variable
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry

RAW_KEYS = ("shape", "dtype", "byte_order", "offset", "order")

_TYPES_BY_SIZE = {1: "uint8", 2: "float16 or int16", 4: "float32", 8: "float64"}
_LARGEST_HEADER = 2**16
_RECORD_MARKER = 4  # bytes; Fortran's unformatted output puts a record's length before and after it

_log = logging.getLogger(__name__)


def raw_variables(path: Path, entry: DatasetEntry) -> list[Variable]:
    size = path.stat().st_size
    if entry.shape is None or entry.dtype is None:
        raise UsageError(f"{path} has {size} bytes of raw binary; {_ask_for_layout(entry, size)}")
    dtype = np.dtype(entry.dtype).newbyteorder(">" if entry.byte_order == "big" else "<")
    array = MappedArray(
        path, entry.shape, dtype, entry.offset or 0, "C" if entry.order in (None, "c") else "F"
    )
    if size != array.end and not (array.offset == _RECORD_MARKER and _is_one_record(array, size)):
        header = f" after an offset of {array.offset}" if array.offset else ""
        raise UsageError(
            f"{path} has {size} bytes, but {entry.dtype} {list(entry.shape)}{header} needs {array.end}; "
            + _likely_mend(array, size)
        )
    return [array.as_variable()]


def warn_if_reversed(array: MappedArray) -> bool:
    values = array.read("cpu")
    if reversed_ := looks_reversed(values if array.order == "C" else values.T):
        _log.warning(
            "%s is far smoother as %s than as %s. The %s axis is the fastest; a reversed shape ruins ratios.",
            *(array.path, list(array.shape[::-1]), list(array.shape)),
            "last" if array.order == "C" else "first",
        )
    return reversed_


def _ask_for_layout(entry: DatasetEntry, size: int) -> str:
    size -= entry.offset or 0
    if entry.shape:
        fitting = _type_that_fits(size, entry.shape)
        return "give its dtype" + (f" ({fitting} would fit)" if fitting else "")
    dtypes = map(np.dtype, [entry.dtype] if entry.dtype else ["float32", "float64"])
    counts = [f"{size // each.itemsize} values of {each}" for each in dtypes if size % each.itemsize == 0]
    request = "give its shape, slowest axis first" + ("" if entry.dtype else ", and its dtype")
    return request + (f" (it would hold {' or '.join(counts)})" if counts else "")


def _type_that_fits(size: int, shape: tuple[int, ...]) -> str | None:
    itemsize, rest = divmod(size, math.prod(shape))
    return None if rest else _TYPES_BY_SIZE.get(itemsize)


def _is_one_record(array: MappedArray, size: int) -> bool:
    length = array.end - array.offset
    if size != length + 2 * _RECORD_MARKER:
        return False
    with array.path.open("rb") as file:
        marker = file.read(_RECORD_MARKER)
    return length in (int.from_bytes(marker, "little"), int.from_bytes(marker, "big"))


def _likely_mend(array: MappedArray, size: int) -> str:
    needed, available = array.end - array.offset, size - array.offset
    if _is_one_record(array, size):
        return f"it looks like a Fortran record, so try offset: {_RECORD_MARKER}"
    if fitting := _type_that_fits(available, array.shape):
        return f"is it {fitting}?"
    if available > needed and available % needed == 0:
        copies = available // needed
        stacked = [copies, *array.shape] if array.order == "C" else [*array.shape, copies]
        return f"it would hold {copies} such arrays, so try shape: {stacked}"
    if 0 <= size - needed <= min(_LARGEST_HEADER, needed):
        return f"if it starts with a header of {size - needed} bytes, give offset: {size - needed}"
    values = max(available, 0) // array.dtype.itemsize
    return f"it holds {values} such values, so check the shape" + (
        ", and that the file is complete" if available < needed else ""
    )
