import logging

import h5py
import numpy as np
import pytest
import xarray
from numpy.testing import assert_array_equal

from harness.errors import UsageError

CUBE = np.arange(3 * 5 * 7, dtype="f4").reshape(3, 5, 7)


@pytest.mark.parametrize("array", [CUBE, np.asfortranarray(CUBE), CUBE.astype(">f8"), CUBE.astype("u1")])
def test_npy(tmp_path, load, array):
    np.save(tmp_path / "x.npy", array)
    assert_array_equal(load("{path: x.npy}"), array)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}], object), "holds object"),
        (np.ones(3, bool), "holds bool"),
        (np.ones((0, 3)), "is empty"),
        (np.float32(1), "is a scalar"),
    ],
)
def test_arrays_that_cannot_be_fields_are_refused(tmp_path, fields, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(UsageError, match=message):
        fields("{path: x.npy}")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_the_highest_rank_and_lists_the_rest(tmp_path, fields, load, caplog, save):
    caplog.set_level(logging.INFO)
    save(tmp_path / "x.npz", a=CUBE, NO=CUBE.T, x=np.arange(7.0), title="run 1")
    found = fields("{path: x.npz}")
    assert list(found) == ["a", "NO"]
    assert "left out x, title" in caplog.text
    assert_array_equal(load("{path: x.npz, fields: NO}"), CUBE.T)
    assert_array_equal(load("{path: x.npz, fields: [x, x]}"), np.arange(7))
    with pytest.raises(UsageError, match=r"there is no 'no'\. Did you mean 'NO'"):
        fields("{path: x.npz, fields: no}")


def test_hdf5_with_nested_groups(tmp_path, fields, load):
    with h5py.File(tmp_path / "x.h5", "w", userblock_size=512) as file:
        file["run/gas/rho"] = CUBE
        file["run/gas/big_endian"] = CUBE.astype(">i4")
        file.create_dataset("run/stars/rho", data=2 * CUBE, compression="gzip")
        file.create_dataset("unwritten", CUBE.shape, "f4")
        file["time"], file["note"], file["nothing"] = np.arange(3.0), "text", h5py.Empty("f4")
        file["dangling"] = h5py.SoftLink("/nowhere")
    found = {name: field.load("cpu") for name, field in fields("{path: x.h5}").items()}
    expected = {
        "run/gas/big_endian": CUBE,
        "run/gas/rho": CUBE,
        "run/stars/rho": 2 * CUBE,
        "unwritten": 0 * CUBE,
    }
    np.testing.assert_equal(found, expected)
    assert_array_equal(load("{path: x.h5, fields: /run/gas/rho}"), CUBE)
    assert list(fields("{path: x.h5, fields: rho}")) == ["run/gas/rho", "run/stars/rho"]
    assert list(fields("{path: x.h5, fields: run/stars}")) == ["run/stars/rho"]
    assert list(fields("{path: x.h5, fields: '*endian'}")) == ["run/gas/big_endian"]


def test_hdf5_fill_values_and_packing(tmp_path, load):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["packed"] = np.array([0, 2, -1], "i2")
        file["packed"].attrs.update(_FillValue=np.array([-1], "i2"), scale_factor=[0.5], add_offset=[10.0])
        file.create_dataset("sparse", (3,), "f4", fillvalue=-9999)[:2] = [0, 1]
    assert_array_equal(load("{path: x.h5, fields: packed}"), [10, 11, np.nan])
    assert_array_equal(load("{path: x.h5, fields: sparse}"), [0, 1, np.nan])


def test_a_virtual_hdf5_dataset_is_fingerprinted_with_its_parts(tmp_path, fields):
    layout = h5py.VirtualLayout(CUBE.shape, "f4")
    layout[...] = h5py.VirtualSource("part.h5", "x", CUBE.shape)
    with h5py.File(tmp_path / "whole.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    prints = set()
    for factor in (1, 2):
        with h5py.File(tmp_path / "part.h5", "w") as file:
            file["x"] = factor * CUBE
        field = fields("{path: whole.h5}")["x"]
        assert_array_equal(field.load("cpu"), factor * CUBE)
        prints.add(field.source.fingerprint())
    assert len(prints) == 2


@pytest.mark.parametrize("name", ["x.nc", "wrfout_d01"])
@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_is_masked_and_unpacked_as_xarray_does(tmp_path, fields, engine, name):
    holed = np.where(CUBE % 4 == 0, np.nan, CUBE)
    axes = ("time", "y", "x")
    dataset = xarray.Dataset(
        {"holed": (axes, holed), "packed": (axes, holed), "wait": (axes, CUBE, {"units": "seconds"})},
        {"time": ("time", [0, 1, 2], {"units": "months since the flood"})},
    )
    packing = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 5.0, "_FillValue": -1}
    dataset.to_netcdf(
        tmp_path / name, engine=engine, encoding={"holed": {"_FillValue": 1e36}, "packed": packing}
    )
    found = fields(f"{{path: {name}}}")
    assert set(found) == {"holed", "packed", "wait"}
    for variable, field in found.items():
        values = field.load("cpu")
        assert values.dtype == field.dtype
        assert_array_equal(values, dataset[variable])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_netcdf_default_fill_is_masked_unless_another_is_declared(tmp_path, load, engine, dtype):
    holed = np.where(CUBE % 4 == 0, 9.969209968386869e36, CUBE.astype(dtype))
    dataset = xarray.Dataset(dict.fromkeys(["plain", "declared"], (("z", "y", "x"), holed)))
    encoding = {"plain": {"_FillValue": None}, "declared": {"_FillValue": -1}}
    dataset.to_netcdf(tmp_path / "x.nc", engine=engine, encoding=encoding)
    assert_array_equal(load("{path: x.nc, fields: plain}"), np.where(CUBE % 4 == 0, np.nan, CUBE))
    assert_array_equal(load("{path: x.nc, fields: declared}"), holed)


def test_netcdf_groups_are_read_and_coordinates_left_out(tmp_path, fields):
    series = xarray.Dataset(
        {"level": ("time", np.arange(4.0)), "edges": (("time", "two"), np.ones((4, 2)))},
        {"time": ("time", np.arange(4), {"bounds": "edges"})},
    )
    series.to_netcdf(tmp_path / "x.nc", engine="h5netcdf", group="ocean/gauge")
    found = fields("{path: x.nc}")
    assert list(found) == ["ocean/gauge/level"]
    assert_array_equal(found["ocean/gauge/level"].load("cpu"), np.arange(4))


RSF_HISTORY = (
    'sfspike\t/home/a: a@b\n\tn1=105 n2=1 in="gone@"\n\nsfput\n\tn1=7 n2=5\n\tn3=3 n4=1 label1="a n2=9"\n'
)


def test_rsf_takes_the_last_value_of_each_key_and_finds_a_moved_binary(tmp_path, load):
    (tmp_path / "x.rsf").write_text(RSF_HISTORY + '\tdata_format="native_float" in="/scratch/x.rsf@"\n')
    with pytest.raises(UsageError, match=r"/scratch/x\.rsf@ is missing"):
        load("{path: x.rsf}")
    CUBE[1:].tofile(tmp_path / "x.rsf@")
    with pytest.raises(UsageError, match="has 280 bytes, but the header implies 420"):
        load("{path: x.rsf}")
    CUBE.tofile(tmp_path / "x.rsf@")
    assert_array_equal(load("{path: x.rsf}"), CUBE)
    assert_array_equal(load("{path: .}"), CUBE)


def test_rsf_with_its_data_after_the_header(tmp_path, load):
    header = RSF_HISTORY + 'data_format="xdr_float" in="stdin"\n\x0c\x0c\x04'
    (tmp_path / "x.rsf").write_bytes(header.encode() + CUBE.astype(">f4").tobytes())
    assert_array_equal(load("{path: x.rsf}"), CUBE)


def _write_whole(path):
    if path.suffix == ".npy":
        np.save(path, CUBE)
    elif path.suffix == ".npz":
        np.savez(path, x=CUBE)
    else:
        engine = "scipy" if path.suffix == ".nc" else "h5netcdf"
        xarray.Dataset({"x": (("a", "b", "c"), CUBE)}).to_netcdf(path, engine=engine)


@pytest.mark.parametrize("kept", [0, 0.05, 0.3, 0.9])
@pytest.mark.parametrize("suffix", ["npy", "npz", "h5", "nc", "nc4"])
def test_a_file_cut_short_is_refused_before_the_run(tmp_path, fields, suffix, kept):
    path = tmp_path / f"x.{suffix}"
    _write_whole(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UsageError, match=rf"cannot read .*x\.{suffix} as "):
        fields(f"{{path: {path.name}}}")


@pytest.mark.parametrize("key", ["shape: 105", "dtype: f32", "offset: 0", "steps: 1", "seed: 1"])
def test_a_key_that_does_not_apply_is_refused(tmp_path, fields, key):
    np.save(tmp_path / "x.npy", CUBE)
    with pytest.raises(UsageError, match=f"{key.partition(':')[0]} does not apply to npy files"):
        fields(f"{{path: x.npy, {key}}}")


def test_format_overrides_the_suffix(tmp_path, load):
    CUBE.tofile(tmp_path / "x.npy")
    assert_array_equal(load("{path: x.npy, format: raw, shape: 3x5x7, dtype: f32}"), CUBE)
