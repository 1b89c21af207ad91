"""What holds for every format: boxes, arrays of their own, and files that change."""

import itertools
import os

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.data.formats.variable import slices
from harness.errors import UsageError

CUBE = np.arange(2 * 3 * 4, dtype="f4").reshape(2, 3, 4)


def save_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["x"] = values


def save_netcdf(path, values):
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        axes = [file.createDimension(f"axis{axis}", length) for axis, length in enumerate(values.shape)]
        file.createVariable("x", values.dtype, axes)[:] = values


def save_rsf(path, values):
    values.astype(">f4").tofile(f"{path}@")
    axes = " ".join(f"n{axis}={length}" for axis, length in enumerate(values.shape[::-1], 1))
    path.write_text(f"{axes} data_format=xdr_float in={path.name}@")


SAVE = {
    "x.bin": lambda path, values: values.tofile(path),
    "x.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values, ">f4")),
    "x.npz": lambda path, values: np.savez_compressed(path, x=values),
    "x.h5": save_hdf5,
    "x.nc": save_netcdf,
    "x.rsf": save_rsf,
}


@pytest.fixture(params=SAVE)
def saved(request, tmp_path, fields):
    """A field, and a function that writes its file again."""
    name = request.param
    SAVE[name](tmp_path / name, CUBE)
    (field,) = fields(f"{{path: {name}, {'shape: 2x3x4, dtype: f32' * (name == 'x.bin')}}}").values()
    return field, lambda values: SAVE[name](tmp_path / name, values)


def test_every_box(saved):
    source = saved[0].source
    stored = CUBE.T if source.variable.order == "F" else CUBE
    spans = [list(itertools.starmap(range, itertools.combinations(range(n + 1), 2))) for n in stored.shape]
    with source.open() as read:
        for box in itertools.product(*spans):
            assert_array_equal(read(box), stored[slices(box)], strict=True)


def test_a_loaded_array_is_its_own_and_the_fingerprint_follows_the_file(saved):
    field, save = saved
    values, before = field.load("cpu"), field.source.fingerprint()
    save(-CUBE)
    assert_array_equal(values, CUBE)
    assert field.source.fingerprint() != before
    values[...] = 0
    assert_array_equal(field.load("cpu"), -CUBE)


def test_a_file_whose_layout_changed_since_it_was_checked_is_not_read(saved):
    field, save = saved
    save(np.tile(CUBE, 2))
    with pytest.raises(UsageError, match="changed since it was checked"):
        field.load("cpu")


@pytest.mark.parametrize("change", ["mtime", "inode"])
def test_a_change_during_the_read_is_an_error(saved, monkeypatch, change):
    field = saved[0]
    path, real_open = field.source.paths()[-1], type(field.source.variable).open

    def change_and_open(variable):
        status = path.stat()
        if change == "inode":
            path.with_name("copy").write_bytes(path.read_bytes())
            path.with_name("copy").replace(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + (change == "mtime")))
        return real_open(variable)

    monkeypatch.setattr(type(field.source.variable), "open", change_and_open)
    with pytest.raises(UsageError, match="changed while it was being read"):
        field.load("cpu")


def test_an_unknown_format_is_refused(fields):
    with pytest.raises(UsageError, match=r"unknown format 'netcfd'\. Did you mean 'netcdf'"):
        fields("{path: x, format: netcfd}")


@pytest.mark.parametrize("start", [b"CDF\x01\xff\xff\xff\xff\xff\xff", b"\x89HDF"])
def test_raw_values_that_only_begin_like_a_format_are_raw(tmp_path, load, start):
    (tmp_path / "x.bin").write_bytes(contents := start.ljust(64, b"\x07"))
    assert load("{path: x.bin, shape: 64, dtype: uint8}").tobytes() == contents
