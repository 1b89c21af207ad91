"""The file formats. Each is one module, and one row of `FORMATS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness.data.formats import hdf5, netcdf, numpy_files, rsf
from harness.data.formats.variable import Variable


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    variables: Callable[[Path], list[Variable]]
    recognises: Callable[[Path], bool] | None = None
    """Asks the format's own library about a file whose suffix says nothing."""


# A file in none of these is raw. netCDF comes before HDF5, on which its version 4 is built.
FORMATS = {
    "npy": Format((".npy",), numpy_files.npy_variables, numpy_files.is_npy),
    "npz": Format((".npz",), numpy_files.npz_variables),
    "netcdf": Format((".nc", ".nc4"), netcdf.variables, netcdf.is_netcdf),
    "hdf5": Format((".h5", ".hdf5"), hdf5.variables, hdf5.is_hdf5),
    "rsf": Format((".rsf",), rsf.variables),
}


def format_by_suffix(path: Path) -> str | None:
    return next((name for name, each in FORMATS.items() if path.suffix.lower() in each.suffixes), None)


def format_of(path: Path) -> str:
    """By suffix, or else by contents, since many simulations name their output freely."""
    by_contents = (name for name, each in FORMATS.items() if each.recognises and each.recognises(path))
    return format_by_suffix(path) or next(by_contents, "raw")
