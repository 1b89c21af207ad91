"""The file formats. Each is one module, and one row of `FORMATS`."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from compressors.cuda.availability import install_hint
from harness.data.formats import checkpoints, hdf5, netcdf, numpy_files, rsf, segy, zarr_stores
from harness.data.formats.variable import Variable


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    variables: Callable[[Path], list[Variable]]
    recognises: Callable[[Path], bool] | None = None
    """Asks the format's own library about a file whose suffix says nothing."""
    optional_module: str | None = None
    """Its library, if that comes with the extra of the format's name."""
    all_are_data: bool = False
    """Whether every array is a field by default, and not only those of the highest rank."""


# A file in none of these is raw. netCDF comes before HDF5, on which its version 4 is built.
FORMATS = {
    "zarr": Format((".zarr", ".zarr.zip"), zarr_stores.variables, zarr_stores.is_zarr, "zarr"),
    "npy": Format((".npy",), numpy_files.npy_variables, numpy_files.is_npy),
    "npz": Format((".npz",), numpy_files.npz_variables),
    "netcdf": Format((".nc", ".nc4"), netcdf.variables, netcdf.is_netcdf),
    "hdf5": Format((".h5", ".hdf5"), hdf5.variables, hdf5.is_hdf5),
    "rsf": Format((".rsf",), rsf.variables),
    "segy": Format((".sgy", ".segy"), segy.variables, None, "segyio"),
    "safetensors": Format(
        (".safetensors", checkpoints.INDEX_SUFFIX), checkpoints.variables, None, "safetensors", True
    ),
}


def format_by_suffix(path: Path) -> str | None:
    return next((name for name, each in FORMATS.items() if path.name.lower().endswith(each.suffixes)), None)


def format_of(path: Path) -> str:
    """By suffix, or else by contents, since many simulations name their output freely."""
    by_contents = (name for name, each in FORMATS.items() if each.recognises and each.recognises(path))
    return format_by_suffix(path) or next(by_contents, "raw")


def is_store(path: Path) -> bool:
    """Whether it is a folder that stands for one file."""
    return path.is_dir() and (format_by_suffix(path) == "zarr" or zarr_stores.is_zarr(path))


def missing_library(file_format: str) -> str | None:
    """Why the format cannot be read on this machine, and the fix; None if it can."""
    if file_format in FORMATS and (module := FORMATS[file_format].optional_module):
        try:
            importlib.import_module(module)
        except ImportError as error:
            return f"reading {file_format} needs {module} ({error}); {install_hint(file_format)}"
    return None
