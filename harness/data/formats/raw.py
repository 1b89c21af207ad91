"""Arrays that lie in a file as they do in memory, and raw files, whose layout the user states."""

import contextlib
import io
import itertools
import logging
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import as_bytes, as_real, dtype_named, move
from compressors.parallel import cut, map_in_threads
from compressors.stream.slabs import Box, Order, shape_of, stored_shape
from harness.data.formats.variable import ReadBox, Variable
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry

RAW_KEYS = ("shape", "dtype", "byte_order", "offset", "order")

_TYPES_BY_SIZE = {1: "uint8", 2: "float16 or int16", 4: "float32", 8: "float64"}
_LARGEST_HEADER = 2**16
_RECORD_MARKER = 4  # bytes; Fortran's unformatted output puts a record's length before and after it
_RUNS, _RUN_LENGTH = 64, 512
_FAR_SMOOTHER = 0.5
_PIECE = 2**22  # bytes; an archive copies all that it is asked for at once

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RawArray(Variable):
    """Read, not mapped: a map would follow later writes, and its pages count against a job's memory."""

    offset: int = 0

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def parts(self) -> list[tuple[Path, str]]:
        return [(self.path, f"{self.dtype.str} {self.shape} {self.order} from {self.offset}")]

    def open_file(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return self.path.open("rb")

    @contextlib.contextmanager
    def open(self) -> Iterator[ReadBox]:
        with self.open_file() as file:
            yield partial(self._read, file)

    def _read(self, file: Any, box: Box) -> NDArray[Any]:
        shape, values = stored_shape(self.shape, self.order), np.empty(shape_of(box), self.dtype)
        # From the last axis that the box cuts, values follow each other in the file.
        axis = max((axis for axis, length in enumerate(shape) if len(box[axis]) < length), default=0)
        corners = itertools.product(*box[:axis], *(each[:1] for each in box[axis:]))
        runs = as_bytes(values).reshape(math.prod(values.shape[:axis]), -1)
        for corner, run in zip(corners, runs, strict=True):
            start = self.offset + int(np.ravel_multi_index(corner, shape)) * self.dtype.itemsize
            if _read_into(run, file, start) < run.size:
                raise ValueError("it is cut short")
        return values


def _read_into(run: NDArray[np.uint8], file: Any, start: int) -> int:
    """Returns how many bytes there were. One thread alone is far slower than the page cache or an SSD."""
    pieces = cut(run.size, _PIECE)
    if len(pieces) < 2 or not isinstance(file, io.BufferedReader):
        file.seek(start)
        return sum(file.readinto(run[each]) for each in pieces)

    def read(piece: slice) -> int:
        at: int = piece.start
        while at < piece.stop and (
            count := os.preadv(file.fileno(), [run[at : piece.stop].data], start + at)
        ):
            at += count
        return at - int(piece.start)

    return sum(map_in_threads(read, pieces))


def raw_variables(path: Path, entry: DatasetEntry) -> list[Variable]:
    size = path.stat().st_size
    if entry.shape is None or entry.dtype is None:
        raise UsageError(f"{path} has {size} bytes of raw binary; {_ask_for_layout(entry, size)}")
    dtype = dtype_named(entry.dtype).newbyteorder(">" if entry.byte_order == "big" else "<")
    order: Order = "C" if entry.order in (None, "c") else "F"
    array = RawArray(path=path, shape=entry.shape, dtype=dtype, offset=entry.offset or 0, order=order)
    if size != array.end and not (array.offset == _RECORD_MARKER and _is_one_record(array, size)):
        header = f" after an offset of {array.offset}" if array.offset else ""
        raise UsageError(
            f"{path} has {size} bytes, but {entry.dtype} {list(entry.shape)}{header} needs {array.end}; "
            + _likely_fix(array, size)
        )
    return [array]


def _ask_for_layout(entry: DatasetEntry, size: int) -> str:
    size -= entry.offset or 0
    if entry.shape:
        fitting = _type_that_fits(size, entry.shape)
        return "give its dtype" + (f" ({fitting} would fit)" if fitting else "")
    dtypes = map(dtype_named, [entry.dtype] if entry.dtype else ["float32", "float64"])
    counts = [f"{size // each.itemsize} values of {each}" for each in dtypes if size % each.itemsize == 0]
    request = "give its shape, slowest axis first" + ("" if entry.dtype else ", and its dtype")
    return request + (f" (it would hold {' or '.join(counts)})" if counts else "")


def _type_that_fits(size: int, shape: tuple[int, ...]) -> str | None:
    itemsize, rest = divmod(size, math.prod(shape))
    return None if rest else _TYPES_BY_SIZE.get(itemsize)


def _is_one_record(array: RawArray, size: int) -> bool:
    length = array.end - array.offset
    if size != length + 2 * _RECORD_MARKER:
        return False
    with array.path.open("rb") as file:
        marker = file.read(_RECORD_MARKER)
    return length in (int.from_bytes(marker, "little"), int.from_bytes(marker, "big"))


def _likely_fix(array: RawArray, size: int) -> str:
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


def warn_if_reversed(array: RawArray) -> bool:
    """Notices, from a sample, a shape that was given with the fastest axis first.

    Values a true row apart are neighbours, so they differ little: far less than at a wrong row length,
    and less than at half a row. The second test keeps a few long, unrelated series from passing as an image.
    """
    shape = [length for length in stored_shape(array.shape, array.order) if length > 1]
    if len(shape) < 2 or shape[0] == shape[-1]:
        return False
    flat = np.memmap(array.path, array.dtype, "r", array.offset, math.prod(shape))
    as_given, as_reversed, at_half = (_roughness(flat, lag) for lag in (shape[-1], shape[0], shape[0] // 2))
    if reversed_ := as_reversed < _FAR_SMOOTHER * min(as_given, at_half):
        _log.warning(
            "%s is far smoother as %s than as %s. The %s axis is the fastest; a reversed shape ruins ratios.",
            *(array.path, list(array.shape[::-1]), list(array.shape)),
            "last" if array.order == "C" else "first",
        )
    return reversed_


def _roughness(flat: NDArray[Any], lag: int) -> float:
    """The mean difference between values `lag` apart."""
    length = min(_RUN_LENGTH, flat.size - lag)
    starts = np.linspace(0, flat.size - lag - length, _RUNS, dtype=np.int64)
    positions = starts[:, None] + np.arange(length)
    with np.errstate(all="ignore"):
        here, there = (as_real(move(flat[each], "cpu")) for each in (positions, positions + lag))
        differences = np.abs(there.astype(np.float64) - here)
        finite = differences[np.isfinite(differences)]
        return float(finite.mean()) if finite.size else math.nan
