"""Gives h5py the filter of cpp/hdf5_filter.cpp."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from compressors.errors import CodecError, UnavailableError
from compressors.native import NativeCodec, library
from compressors.storage.chunks import ChunkSetting

FILTER_ID = 47377
_WRITE_ONCE = 4


def plugin_folder() -> Path:
    """For HDF5_PLUGIN_PATH. The C++ library is the plugin too."""
    if not library.LIBRARY.exists():
        fix = "install a C++17 compiler, and then gpress again"
        raise UnavailableError("the C library and HDF5 filter", f"gpress was built without them; {fix}")
    return library.LIBRARY.parent


def register_hdf5_filter() -> None:
    """Lets h5py read and write such data sets in this process."""
    import h5py

    folder = os.fsencode(plugin_folder())
    if folder not in map(h5py.h5pl.get, range(h5py.h5pl.size())):
        h5py.h5pl.prepend(folder)
    h5py.h5z.filter_avail(FILTER_ID)  # loads it, which HDF5 does not do to write to a data set that exists


def filter_parameters(codec: str = "cuszp", **keywords: Any) -> tuple[int, ...]:
    setting = ChunkSetting(codec, **keywords)
    setting.check_writable()
    if not isinstance(setting.codec, NativeCodec) or setting.codec.wrapper_for(setting.bound):
        what = f"{setting.codec.label}{' at a pointwise bound' * isinstance(setting.codec, NativeCodec)}"
        raise CodecError(f"the HDF5 filter does not have {what}; use cuszp, or Zarr")
    method, switches = setting.codec.method
    kind, bound = library.bound_fields(setting.bound)
    fills: Any = [] if keywords.get("fill_value") is None else np.ravel(keywords["fill_value"])
    if len(fills) > 1:
        raise CodecError("the HDF5 filter takes only one fill_value")
    words = np.array([bound, *fills], "<f8").view("<u4").tolist()
    return library.METHODS.index(method), switches | _WRITE_ONCE * setting.write_once, kind, *words


def hdf5_filter(codec: str = "cuszp", **keywords: Any) -> dict[str, Any]:
    """Keywords for h5py's `create_dataset`. It takes what `ZarrCodec` does."""
    parameters = filter_parameters(codec, **keywords)
    register_hdf5_filter()
    return {"compression": FILTER_ID, "compression_opts": parameters}
