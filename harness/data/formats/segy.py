"""The samples of a SEG-Y file, through segyio, in the order of its traces."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import without_unit_axes
from compressors.stream.slabs import Box, shape_of
from harness.data.formats.variable import ReadBox, Variable

_HEADER_BYTES = 3600
_FORMAT_CODE = slice(3224, 3226)
_READABLE = (1, 2, 3, 5, 6, 8, 9, 10, 11, 12, 16)  # segyio would take any other for IBM floats
_LAST_CODE = 16


@dataclass(frozen=True, kw_only=True)
class _Traces(Variable):
    @contextlib.contextmanager
    def open(self) -> Iterator[ReadBox]:
        with _opened(self.path, ignore_geometry=True) as file:
            yield partial(self._read, file)

    def parts(self) -> list[tuple[Path, str]]:
        return [(self.path, "segy")]

    def _read(self, file: Any, box: Box) -> NDArray[Any]:
        *lines, samples = box
        numbers = np.ravel_multi_index(np.ix_(*lines), self.shape[:-1]).ravel()
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
        parts = [
            file.trace.raw[int(run[0]) : int(run[-1]) + 1][:, samples.start : samples.stop] for run in runs
        ]
        values = np.concatenate(parts) if len(parts) > 1 else np.ascontiguousarray(parts[0])
        return values.reshape(shape_of(box))


def variables(path: Path) -> list[Variable]:
    with _opened(path, strict=False) as file:
        return [_Traces(path=path, shape=(*_grid(file), len(file.samples)), dtype=file.dtype)]


def _grid(file: Any) -> tuple[int, ...]:
    """The lines and offsets if the traces fill a grid of them, or else the number of traces."""
    import segyio

    if file.unstructured:
        return (file.tracecount,)
    fields = segyio.TraceField
    axes = [(fields.INLINE_3D, file.ilines), (fields.CROSSLINE_3D, file.xlines)]
    if file.sorting == segyio.TraceSortingFormat.CROSSLINE_SORTING:
        axes.reverse()
    shape = (*(len(numbers) for _, numbers in axes), len(file.offsets))
    # segyio infers the grid from its edges, so a survey with a ragged outline can pass for one.
    regular = math.prod(shape) == file.tracecount and all(
        (np.moveaxis(file.attributes(field)[:].reshape(shape), axis, -1) == numbers).all()
        for axis, (field, numbers) in enumerate(axes)
    )
    return without_unit_axes(shape) if regular else (file.tracecount,)


def _opened(path: Path, **options: bool) -> Any:
    import segyio

    try:
        return segyio.open(path, endian=_byte_order(path), **options)
    except (IndexError, RuntimeError) as error:
        raise ValueError(f"it is cut short, or its traces differ in length ({error})") from None


def _byte_order(path: Path) -> str:
    """Few files state it, but the code of the samples' format makes sense in one order only."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES + 1)
    if len(header) <= _HEADER_BYTES:
        raise ValueError(f"it is cut short: its {len(header)} bytes hold no trace")
    order: Literal["big", "little"] = "little" if header[_FORMAT_CODE][0] else "big"
    code = int.from_bytes(header[_FORMAT_CODE], order)
    if not 1 <= code <= _LAST_CODE:
        raise ValueError("its binary header names no format of samples")
    if code not in _READABLE:
        raise ValueError(f"its samples have format {code}, which segyio does not read")
    return order
