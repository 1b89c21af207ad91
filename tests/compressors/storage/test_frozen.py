"""Stores of release 0.2. Every later one must read them to the same bits, so never change them.

To write those of new names:  python -m tests.compressors.storage.test_frozen
"""

import hashlib
import json
import shutil
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import zarr

from compressors.storage import ZarrCodec, hdf5_filter, register_hdf5_filter
from tests.compressors.storage.stores import needs_filter
from tests.helpers import assert_within_bound, waves

FROZEN = Path(__file__).with_name("frozen")
HASHES = FROZEN / "decoded.json"
SHAPE, CHUNKS, FILL = (3, 12, 20), (2, 12, 20), -999.0
SETTINGS = {
    "cuszp": {"codec": "cuszp", "abs_bound": 1e-2},
    "pointwise": {"codec": "cuszp", "pw_rel_bound": 1e-3},
    "lossless": {"codec": "cuszp", "mode": "lossless"},
    "cuszi": {"codec": "cuszi", "abs_bound": 1e-2, "write_once": True},
    "bitround": {"codec": "bitround", "abs_bound": 1e-2, "write_once": True},
    "blosc": {"codec": "blosc", "shuffle": "bytedelta"},
    "chain": {"codec": "numcodecs", "chain": [{"id": "shuffle", "elementsize": 4}, {"id": "zlib"}]},
}
NAMES = [f"{each}.h5" for each in ("cuszp", "pointwise", "lossless", "cuszi")]
NAMES += [f"{each}.zarr3" for each in ("cuszi", "bitround", "blosc", "chain")]
NAMES += ["cuszp.shards", "cuszp.zarr2"]
names = pytest.mark.parametrize(
    "name", [pytest.param(each, marks=needs_filter if each.endswith(".h5") else ()) for each in NAMES]
)


def original():
    """The first chunk has NaN and a fill value, and the second is cut by the edge."""
    data = waves(SHAPE)
    data[0, 3], data[1, 5, 5] = FILL, np.nan
    return data


def write(path):
    keywords, layout = SETTINGS[path.stem], {"data": original(), "chunks": CHUNKS}
    if path.suffix == ".h5":
        with h5py.File(path, "x") as file:
            file.create_dataset("x", **layout, fillvalue=FILL, **hdf5_filter(**keywords))
        return
    if path.suffix == ".zarr2":
        codec = numcodecs.get_codec({"id": "gpress", "fill_value": FILL, **keywords})
        layout |= {"zarr_format": 2, "compressors": codec}
    else:
        layout |= {"serializer": ZarrCodec(**keywords), "compressors": None}
    shards = (4, *CHUNKS[1:]) if path.suffix == ".shards" else None
    zarr.create_array(path, **layout, shards=shards, fill_value=FILL, chunk_key_encoding={"name": "v2"})


def read(path):
    if path.suffix != ".h5":
        return zarr.open_array(path, mode="r")[...]
    register_hdf5_filter()
    with h5py.File(path) as file:
        return file["x"][...]


def decoded_hash(path):
    return hashlib.sha256(read(path).tobytes()).hexdigest()


@names
def test_frozen_store_reads(name):
    values, data = read(FROZEN / name), original()
    assert_within_bound(data, values, 1e-2)
    np.testing.assert_array_equal(values == FILL, data == FILL)
    assert decoded_hash(FROZEN / name) == json.loads(HASHES.read_text())[name]


@pytest.mark.parametrize(
    "name", [pytest.param("cuszp.h5", marks=needs_filter), "cuszp.shards", "cuszp.zarr2"]
)
def test_frozen_store_can_be_changed(name, tmp_path):
    path, expected = shutil.copytree(FROZEN, tmp_path / "copy") / name, read(FROZEN / name)
    expected[:, 0] = 0
    if name.endswith(".h5"):
        with h5py.File(path, "r+") as file:
            file["x"][:, 0] = 0
    else:
        zarr.open_array(path)[:, 0] = 0
    np.testing.assert_array_equal(read(path), expected)


if __name__ == "__main__":
    hashes = json.loads(HASHES.read_text()) if HASHES.exists() else {}
    for new in sorted(set(NAMES) - set(hashes)):
        write(FROZEN / new)
        hashes[new] = decoded_hash(FROZEN / new)
    HASHES.write_text(json.dumps(hashes, indent=1) + "\n")
