"""Arrays in each kind of store, behind one interface."""

import contextlib
from pathlib import Path

import h5py
import numcodecs
import pytest
import zarr

from compressors.native import library
from compressors.storage import ZarrCodec, hdf5_filter

needs_filter = pytest.mark.skipif(not library.LIBRARY.exists(), reason="gpress was built without its C++")
KINDS = ["zarr3", "shards", "zarr2", pytest.param("hdf5", marks=needs_filter)]


@contextlib.contextmanager
def stored(kind, folder: Path, shape, chunks, dtype, codec="cuszp", fill=0.0, **keywords):
    """Every write reaches the codec: HDF5 has no cache of chunks here."""
    layout = {"shape": shape, "chunks": chunks, "dtype": dtype}
    if kind == "hdf5":
        with h5py.File(folder / "x.h5", "w", rdcc_nbytes=0) as file:
            yield file.create_dataset("x", **layout, fillvalue=fill or None, **hdf5_filter(codec, **keywords))
        return
    if kind == "zarr2":
        config = {"id": "gpress", "codec": codec, "fill_value": fill or None, **keywords}
        layout |= {"zarr_format": 2, "compressors": numcodecs.get_codec(config)}
    else:
        layout |= {"serializer": ZarrCodec(codec, **keywords), "compressors": None}
    if kind == "shards":
        layout["shards"] = tuple(2 * each for each in chunks)
    made = zarr.create_array(folder / "x.zarr", **layout, fill_value=fill, overwrite=True)
    yield made if keywords.get("write_once") else zarr.open_array(folder / "x.zarr")
