"""Writing and reading a variable of 1 GB in chunks of 4 MiB, with gpress and with what people use today.

    python benchmarks/stores.py [FOLDER]

It needs $GPRESS_SAMPLES, zarr and hdf5plugin, and no GPU. The data is mirrored Isabel, at 1e-3 of its range.
FOLDER is /dev/shm by default, so that no disk is measured. Every value that is read is checked.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import zarr
from numpy.typing import NDArray

from compressors.options import usable_threads
from compressors.storage import ZarrCodec, hdf5_filter
from harness.data import resolve_fields
from harness.measure.machine import device_name
from harness.report.table import Table, digits
from harness.sweep.dataset_entry import DatasetEntry

SHAPE, CHUNKS = (960, 512, 512), (64, 128, 128)
RUNS = 3  # the fastest counts, since the first touch of a virtual machine's memory can take seconds
Store = tuple[Callable[[Path, NDArray[Any]], Any], Callable[[Path], NDArray[Any]]]


def in_hdf5(**filters: Any) -> Store:
    def write(path: Path, data: NDArray[Any]) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=data, chunks=CHUNKS, **filters)

    def read(path: Path) -> NDArray[Any]:
        with h5py.File(path) as file:
            return np.asarray(file["x"][...])

    return write, read


def in_zarr(**codecs: Any) -> Store:
    create = partial(zarr.create_array, chunks=CHUNKS, **codecs)
    return lambda path, data: create(path, data=data), lambda path: zarr.open_array(path)[...]


def stores(bound: float) -> dict[tuple[str, str], Store]:
    blosc = {"cname": "zstd", "clevel": 5}
    own: dict[str, dict[str, Any]] = {
        "cuszp": {"codec": "cuszp", "abs_bound": bound},
        "cuszi": {"codec": "cuszi", "abs_bound": bound, "write_once": True},
        "cuszp lossless": {"codec": "cuszp", "mode": "lossless"},
    }
    return {
        **{("HDF5", name): in_hdf5(**hdf5_filter(**each)) for name, each in own.items()},
        ("HDF5", "Blosc-Zstd"): in_hdf5(**hdf5plugin.Blosc(**blosc, shuffle=hdf5plugin.Blosc.SHUFFLE)),
        ("HDF5", "SZ3"): in_hdf5(**hdf5plugin.SZ3(absolute=bound)),
        ("HDF5", "zfp"): in_hdf5(**hdf5plugin.Zfp(accuracy=bound)),
        **{
            ("Zarr", name): in_zarr(serializer=ZarrCodec(**each), compressors=None)
            for name, each in own.items()
        },
        ("Zarr", "Blosc-Zstd"): in_zarr(compressors=zarr.codecs.BloscCodec(**blosc, shuffle="shuffle")),
    }


def round_trip(store: Store, data: NDArray[Any], folder: str) -> tuple[float, float, int, float]:
    """Seconds to write and to read, the bytes stored, and the largest error."""
    write, read = store
    with tempfile.TemporaryDirectory(dir=folder) as own:
        path, start = Path(own, "store"), time.perf_counter()
        write(path, data)
        written = time.perf_counter()
        values = read(path)
        done = time.perf_counter()
        size = sum(each.stat().st_size for each in Path(own).rglob("*") if each.is_file())
    error = np.max([np.abs(a.astype("f8") - b).max() for a, b in zip(data, values, strict=True)])
    return written - start, done - written, size, float(error)


def measure(store: Store, data: NDArray[Any], bound: float, folder: str) -> list[str]:
    writing, reading, sizes, errors = zip(
        *(round_trip(store, data, folder) for _ in range(RUNS)), strict=True
    )
    speeds = (digits(data.nbytes / min(each) / 1e9) for each in (writing, reading))
    return [digits(data.nbytes / max(sizes)), *speeds, f"{np.max(errors) / bound:.3f}"]


def main(folder: str = "/dev/shm") -> None:
    entry = DatasetEntry(path="isabel_pressure.raw", shape=(100, 100, 100), dtype="float32", mirror=SHAPE)
    (field,) = resolve_fields(entry, Path(os.environ["GPRESS_SAMPLES"]))
    data = field.load("cpu")
    bound = 1e-3 * float(data.max() - data.min())
    rows = [[*names, *measure(store, data, bound, folder)] for names, store in stores(bound).items()]
    header = ["Store", "Codec", "Ratio", "Write GB/s", "Read GB/s", "Largest error over the bound"]
    print(Table(f"{device_name('cpu')}, {usable_threads('all')} cores", header, rows, 2, []).to_markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
