"""An array in a user's file, read one slab at a time, with its fill values as they are stored."""

import contextlib
import logging
import math
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from compressors.arrays import move
from compressors.stream.container import MAGIC
from compressors.stream.slabs import Box, Order, shape_of, stored_shape
from harness.data.field import Field
from harness.data.files import file_fields
from harness.data.fill import can_hold
from harness.data.formats import format_of
from harness.data.formats.hdf5 import CF_ATTRIBUTES, cf_attributes, decode_cf
from harness.data.formats.mapped import MappedArray
from harness.data.formats.netcdf import DEFAULT_FILL, open_groups
from harness.data.formats.numpy_files import read_header
from harness.data.selection import listed
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import describe_mistake

_FILL_ATTRIBUTES = ("_FillValue", "missing_value")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    path: Path
    """The file that holds the values."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Order
    fetch: Callable[[Box], NDArray[Any]]
    fill_values: tuple[Any, ...] = ()
    """Finite scalars of the array's own type."""

    def read(self, box: Box) -> NDArray[Any]:
        """A box of the array as it is stored, in native byte order."""
        with _reading(self.path):
            values: NDArray[Any] = move(self.fetch(box), "cpu")
            return values

    def with_fills(self, fills: list[Any]) -> "Input":
        typed = [self.dtype.type(fill) for fill in fills if can_hold(self.dtype, float(fill))]
        return replace(self, fill_values=tuple(dict.fromkeys([*self.fill_values, *typed])))


def describe_input(path: Path, **keys: Any) -> DatasetEntry:
    """The options are the keys of a sweep's data set, and are checked as those are."""
    keys["fill_value"] = list(filter(math.isfinite, keys["fill_value"] or [])) or None  # others always stay
    try:
        return DatasetEntry.model_validate({"path": str(path), "label": path.name} | keys)
    except pydantic.ValidationError as error:
        key, colon, mistake = describe_mistake(error).partition(": ")
        raise UsageError(
            f"--{key.partition('[')[0].replace('_', '-')}: {mistake}" if colon else key
        ) from None


@contextlib.contextmanager
def open_input(entry: DatasetEntry) -> Iterator[Input]:
    path = Path(str(entry.path))
    if not path.is_file():
        raise UsageError(
            f"{path} is not a regular file; name one" if path.exists() else f"there is no file {path}"
        )
    with _reading(path), path.open("rb") as file:
        if not entry.shape and file.read(len(MAGIC)) == MAGIC:
            raise UsageError(f"{path} is compressed already; gpress decompress reads it")
    field, *others = fields = file_fields(entry, path, {}, "--field")
    if others:
        raise UsageError(f"{path} holds {listed([each.name for each in fields])}; choose one with --field")
    for fill in entry.fill_value or []:
        if not can_hold(field.dtype, fill):
            raise UsageError(f"--fill-value: {field.name} is {field.dtype}, which cannot hold {fill}")
    with contextlib.ExitStack() as stack:
        with _reading(path):
            found = _open(path, entry.format or format_of(path), field, stack)
        yield found.with_fills(entry.fill_value or [])


def _open(path: Path, file_format: str, field: Field, stack: contextlib.ExitStack) -> Input:
    if isinstance(array := field.source, MappedArray):
        return _sequential(stack.enter_context(array.path.open("rb")), array)
    if file_format == "npz":
        member = stack.enter_context(stack.enter_context(zipfile.ZipFile(path)).open(f"{field.name}.npy"))
        shape, fortran_order, dtype = read_header(member)
        return _sequential(
            member, MappedArray(path, shape, dtype, member.tell(), "F" if fortran_order else "C")
        )
    if file_format == "hdf5":
        import h5py

        dataset = stack.enter_context(h5py.File(path, "r"))[field.name]
        return _indexed(path, field, dataset, cf_attributes(dataset))
    group, _, name = f"/{field.name}".rpartition("/")
    variable = stack.enter_context(open_groups(path, mask_and_scale=False))[group or "/"].variables[name]
    attributes = {key: value for key, value in variable.attrs.items() if key in CF_ATTRIBUTES}
    if variable.dtype.kind == "f":
        attributes.setdefault("_FillValue", DEFAULT_FILL)
    return _indexed(path, field, variable, attributes)


def _sequential(file: IO[bytes], array: MappedArray) -> Input:
    """Not through a memory map, whose pages would count against a job's memory."""
    shape = stored_shape(array.shape, array.order)

    def fetch(box: Box) -> NDArray[Any]:
        first = int(np.ravel_multi_index([each.start for each in box], shape))
        file.seek(array.offset + first * array.dtype.itemsize)
        raw = file.read(math.prod(shape_of(box)) * array.dtype.itemsize)
        return np.frombuffer(raw, array.dtype).reshape(shape_of(box))

    return Input(array.path, array.shape, array.dtype, array.order, fetch)


def _indexed(path: Path, field: Field, variable: Any, attributes: dict[str, Any]) -> Input:
    def stored(box: Box) -> NDArray[Any]:
        return np.asarray(variable[tuple(slice(each.start, each.stop) for each in box)])

    fills = [fill for name in _FILL_ATTRIBUTES for fill in np.ravel(attributes.get(name, []))]
    if all(name in _FILL_ATTRIBUTES for name in attributes):
        numbers = [fill for fill in fills if isinstance(fill, np.number)]
        return Input(path, field.shape, variable.dtype.newbyteorder("="), "C", stored).with_fills(numbers)
    _log.info(
        "%s is packed. It is compressed as its unpacked %s, with NaN for any fill", field.name, field.dtype
    )
    return Input(path, field.shape, field.dtype, "C", lambda box: decode_cf(stored(box), attributes))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, UsageError):
        raise
    except Exception as error:  # the formats' libraries raise all kinds on a damaged file
        raise UsageError(f"cannot read {path}: {' '.join(str(error).split())}") from None
