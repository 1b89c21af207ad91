"""Keeps arrays compressed in Zarr, HDF5 and netCDF. See docs/storage.md."""

import importlib
from typing import Any

from compressors.errors import UnavailableError
from compressors.storage.hdf5 import hdf5_filter, register_hdf5_filter

__all__ = ["NumcodecsCodec", "ZarrCodec", "hdf5_filter", "register_hdf5_filter"]

_OPTIONAL = {"NumcodecsCodec": "numcodecs", "ZarrCodec": "zarr"}


def __getattr__(name: str) -> Any:
    if name not in _OPTIONAL:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{_OPTIONAL[name]}"), name)
    except ModuleNotFoundError as error:
        raise UnavailableError(name, f"{error}; run: pip install 'gpress[zarr]'") from None
