"""Every variant of netCDF, through netCDF4-python."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.errors import UnavailableError
from compressors.storage.hdf5 import plugin_folder
from compressors.stream.slabs import Box
from harness.data.formats import hdf5
from harness.data.formats.variable import CF_ATTRIBUTES, Encoding, ReadBox, Variable, slices
from harness.data.hashing import stamp

_COMPLEX = [[("r", part), ("i", part)] for part in ("<f4", "<f8")]  # netCDF has no such type of its own
_MANY_VARIABLES = 50
_HEADER_BLOCK = 4096  # bytes; the library reads a classic header in blocks, and so past its end

# Opening takes time for each variable, so the last file that has many stays open. Others do not,
# because an open file is locked against writers.
_kept_open: dict[tuple[Path, str], Any] = {}


@dataclass(frozen=True, kw_only=True)
class _Variable(Variable):
    @contextlib.contextmanager
    def open(self) -> Iterator[ReadBox]:
        with _opened(self.path) as file:
            variable = file[self.name]
            variable.set_auto_maskandscale(False)

            def read(box: Box) -> NDArray[Any]:
                try:
                    return np.asarray(variable[slices(box)])
                except RuntimeError as error:
                    raise ValueError(f"{error}{self._filter_advice()}") from None

            yield read
            if file.disk_format == "HDF5":
                variable.set_var_chunk_cache()  # empties it, or an open file would keep one per variable

    def parts(self) -> list[tuple[Path, str]]:
        with self._in_hdf5() as dataset:
            return [(self.path, f"netcdf {self.name}"), *([] if dataset is None else hdf5.parts_of(dataset))]

    @contextlib.contextmanager
    def _in_hdf5(self) -> Iterator[Any]:
        """netCDF follows HDF5's links and filters, but does not tell of them."""
        import h5py

        if not hdf5.is_hdf5(self.path):
            yield None
            return
        group, _, name = self.name.rpartition("/")
        with h5py.File(self.path, "r") as file:
            # A variable is renamed if it has a dimension's name without being its coordinate.
            yield file.get(f"{group}/_nc4_non_coord_{name}") or file[self.name]

    def _filter_advice(self) -> str:
        with self._in_hdf5() as dataset:
            filters = {} if dataset is None else hdf5.filters_of(dataset)
        return "".join(
            f". {self.name} needs the filter {name} ({number}); add its plugin's folder to HDF5_PLUGIN_PATH,"
            " or pip install hdf5plugin and give hdf5 as the format"
            for number, name in filters.items()
        )


def is_netcdf(path: Path) -> bool:
    import h5py

    with contextlib.suppress(OSError):
        if hdf5.is_hdf5(path):  # the library would open most HDF5 files, but marks those that it wrote
            with h5py.File(path, "r") as file:
                return "_NCProperties" in file.attrs
        with _opened(path):
            return True
    return False


def variables(path: Path) -> list[Variable]:
    with _opened(path) as file:
        if file.disk_format == "NETCDF3" and not _is_complete(path, file):
            raise ValueError("it is cut short")
        return [each for group in _groups(file) for each in _describe(path, group)]


def _describe(path: Path, group: Any) -> Iterator[Variable]:
    import netCDF4

    coordinates = set(group.dimensions)
    for holder in (group, *group.variables.values()):
        for key in {"coordinates", "bounds"}.intersection(holder.ncattrs()):
            coordinates.update(str(holder.getncattr(key)).split())
    for name, each in group.variables.items():
        dtype = np.dtype(object if isinstance(each.datatype, netCDF4.VLType) else each.dtype)
        if dtype.descr in _COMPLEX:
            dtype = np.dtype(f"c{dtype.itemsize}")
        attributes = {key: each.getncattr(key) for key in each.ncattrs() if key in CF_ATTRIBUTES}
        default_fill = netCDF4.default_fillvals.get(dtype.str[1:]) if dtype.itemsize > 1 else None
        yield _Variable(
            path=path,
            name=f"{group.path}/{name}".lstrip("/"),
            shape=each.shape,
            dtype=dtype.newbyteorder("="),
            encoding=Encoding.from_cf(attributes, dtype, default_fill),
            is_coordinate=name in coordinates or name in each.dimensions,
        )


def _groups(group: Any) -> list[Any]:
    return [group, *(each for child in group.groups.values() for each in _groups(child))]


def _is_complete(path: Path, file: Any) -> bool:
    """From a classic file the library reads zeros past the end. From memory it refuses to."""
    import netCDF4

    nbytes = sum(each.size * each.dtype.itemsize for each in file.variables.values())
    try:
        in_memory = netCDF4.Dataset("in memory", memory=np.memmap(path, mode="r").data)
    except OSError:
        return 0 < nbytes < min(_HEADER_BLOCK, path.stat().st_size)
    with in_memory, contextlib.suppress(RuntimeError):
        in_memory.set_auto_maskandscale(False)
        in_memory.set_auto_chartostring(False)
        for each in in_memory.variables.values():
            if each.size:
                each[(-1,) * each.ndim]
        return True
    return False


@cache
def _register_own_filter() -> None:
    import netCDF4

    if netCDF4.__has_plugin_path__:  # from netCDF-C 4.9.3 on
        with contextlib.suppress(UnavailableError):
            netCDF4.set_plugin_path([*netCDF4.get_plugin_path(), str(plugin_folder())])


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import netCDF4

    _register_own_filter()
    key = path, stamp(path)
    file = _kept_open.pop(key, None)
    while _kept_open:
        _kept_open.popitem()[1].close()
    if file is None:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of types that it leaves out
            # Latin-1 passes on the bytes of any name.
            file = netCDF4.Dataset(os.fsencode(path.absolute()).decode("latin-1"), encoding="latin-1")
    try:
        yield file
    finally:
        if sum(len(group.variables) for group in _groups(file)) >= _MANY_VARIABLES:
            _kept_open[key] = file
        else:
            file.close()
