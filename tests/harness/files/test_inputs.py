"""Every format that a sweep reads comes back within one bound, with its layout and its fill values."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import compressors
from harness.data import resolve_fields
from harness.sweep.dataset_entry import DatasetEntry
from tests.helpers import assert_within_bound, span, waves

FIELD = waves((5, 20, 30)) * np.arange(1, 6, dtype="f4")[:, None, None]  # no plane has the whole range
BOUND = 1e-3 * span(FIELD)
LAND = waves(FIELD.shape) > 4
FLAGS = "--rel 1e-3 --slab-size 5kB"


def save_hdf5(path, values, attributes=(), **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("gas/t", data=values, **options).attrs.update(attributes)
        file["other"] = values + 1


def save_netcdf(path, values, engine="h5netcdf", group=None, **encoding):
    dataset = xarray.Dataset({"t": (("z", "y", "x"), values)})
    dataset.to_netcdf(path, engine=engine, group=group, encoding={"t": encoding})


def save_rsf(path, values):
    values.astype(">f4").tofile(f"{path}@")
    Path(path).write_text(f"n1=30 n2=20 n3=5 data_format=xdr_float in={path}@")


@pytest.mark.parametrize(
    ("name", "save", "flags"),
    [
        ("x.npy", np.save, ""),
        ("x.npy", lambda path, x: np.save(path, np.asfortranarray(x, ">f4")), ""),
        ("x.npz", lambda path, x: np.savez_compressed(path, a=x + 1, t=np.asfortranarray(x)), "--field t"),
        ("x.h5", save_hdf5, "--variable gas/t"),
        ("x.out", lambda path, x: save_hdf5(path, x.astype(">f4"), compression="gzip"), "--field t"),
        ("x.nc", lambda path, x: save_netcdf(path, x, group="a/b"), ""),
        ("x.nc", lambda path, x: save_netcdf(path, x, "scipy"), ""),
        ("x.rsf", save_rsf, ""),
        ("[x]$HOME.npy", lambda path, x: x.tofile(path), "--format raw --shape 5,20,30 --dtype f4"),
    ],
)
def test_formats(gpress, name, save, flags):
    save(name, FIELD)
    decoded, info = gpress.round_trip(name, f"{FLAGS} {flags}")
    assert_within_bound(FIELD, decoded, BOUND)
    assert info["abs_bound"] == BOUND
    assert info["slabs"] > 2


@pytest.mark.parametrize(("order", "dtype"), [("C", "<f4"), ("F", "<f8"), ("F", ">f4")])
def test_raw_output_is_laid_out_as_the_input_was(gpress, order, dtype):
    Path("x.bin").write_bytes(b"header" + FIELD.astype(dtype).tobytes(order))
    layout = f"--shape 5x20x30 --dtype '{dtype}' --order {order} --offset 6"
    gpress(f"compress x.bin x.gprs {FLAGS} {layout}")
    assert f"[5, 20, 30], order {order}" in gpress("decompress x.gprs back.bin")
    raw = np.fromfile("back.bin", dtype).reshape(FIELD.shape, order=order)
    assert_within_bound(FIELD.astype(dtype), raw, BOUND)
    np.testing.assert_array_equal(compressors.decompress(Path("x.gprs").read_bytes()), raw, strict=True)


@pytest.mark.parametrize("fill", np.float32([-999, 9.96921e36]))
@pytest.mark.parametrize(
    ("name", "save", "flags"),
    [
        ("x.npy", lambda path, x, _: np.save(path, x), "--fill-value nan --fill-value {!s}"),
        ("x.h5", lambda path, x, fill: save_hdf5(path, x, fillvalue=fill), "--field t"),
        ("x.h5", lambda path, x, fill: save_hdf5(path, x, {"missing_value": [float(fill)]}), "--field t"),
        ("x.nc", lambda path, x, fill: save_netcdf(path, x, _FillValue=fill), ""),
        ("x.nc", lambda path, x, fill: save_netcdf(path, x, "scipy", _FillValue=fill), ""),
    ],
)
def test_fill_value_comes_back_and_stays_out_of_the_range(gpress, name, save, flags, fill):
    save(name, data := np.where(LAND, fill, FIELD), fill)
    decoded, info = gpress.round_trip(name, f"{FLAGS} {flags.format(fill)}")
    np.testing.assert_array_equal(decoded == fill, LAND)
    assert (info["abs_bound"], info["fill_values"]) == (1e-3 * span(FIELD[~LAND]), [fill])
    assert_within_bound(data, decoded, info["abs_bound"])


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_netcdf_has_a_fill_value_even_if_it_names_none(gpress, engine, dtype):
    data = np.where(LAND, 9.9692099683868690e36, FIELD.astype(dtype))
    save_netcdf("x.nc", data, engine, _FillValue=None)
    decoded, info = gpress.round_trip("x.nc", FLAGS)
    assert info["abs_bound"] == 1e-3 * span(data[~LAND])
    assert_within_bound(data, decoded, info["abs_bound"])


def test_printed_range_shows_a_fill_value_that_nobody_declared(gpress):
    np.save("x.npy", np.float32([-2, 5, 1e35]))
    assert "at most 1e+32 in values from -2 to 1e+35" in gpress("compress x.npy x.gprs --rel 1e-3")


def test_no_measurement_turns_into_the_fill_value(gpress):
    np.save("x.npy", data := np.where(LAND, 0, FIELD / 1000))
    decoded, _ = gpress.round_trip("x.npy", "--abs 1 --fill-value 0")
    np.testing.assert_array_equal(decoded == 0, data == 0)


def test_fill_value_that_is_never_met_is_pointed_out(gpress):
    np.save("x.npy", FIELD)
    assert "check its digits" in gpress("compress x.npy x.gprs --abs 1 --fill-value 1e36")


def test_packed_variable_is_unpacked(gpress):
    save_netcdf("x.nc", np.where(LAND, np.nan, FIELD), dtype="i2", scale_factor=0.01, _FillValue=-32767)
    decoded, info = gpress.round_trip("x.nc", FLAGS)
    assert_within_bound(
        xarray.load_dataset("x.nc", engine="h5netcdf")["t"].values, decoded, info["abs_bound"]
    )
    assert np.isnan(decoded).any()


@pytest.mark.parametrize(("dtype", "attributes"), [("i2", {}), ("i1", {"_Unsigned": "true"})])
def test_masked_integers_are_widened_for_a_lossy_codec_as_in_a_sweep(gpress, dtype, attributes):
    stored = np.where(LAND, -99, FIELD).astype(dtype)
    save_hdf5("x.h5", stored, {"_FillValue": -99} | attributes)
    (field,) = resolve_fields(DatasetEntry(path="x.h5", fields=["t"]), Path.cwd())
    decoded, info = gpress.round_trip("x.h5", f"{FLAGS} --field t")
    (fill,) = info["fill_values"]
    assert fill == (157 if attributes else -99)
    assert (decoded.dtype, info["abs_bound"]) == (field.dtype, 1e-3 * span(field.load("cpu")[~LAND]))
    assert_within_bound(field.load("cpu"), np.where(decoded == fill, np.nan, decoded), info["abs_bound"])


def test_values_outside_the_valid_range_come_back_and_no_other_leaves_it(gpress):
    low, high = FIELD[~LAND].min(), FIELD[~LAND].max()
    save_hdf5("x.h5", data := np.where(LAND, FIELD - 999, FIELD), {"valid_range": [low, high]})
    decoded, info = gpress.round_trip("x.h5", "--rel 0.1 --slab-size 5kB --field t")
    assert info["abs_bound"] == 0.1 * span(FIELD[~LAND])
    np.testing.assert_array_equal(decoded[LAND], data[LAND])
    np.testing.assert_array_equal((decoded < low) | (decoded > high), LAND)


def test_end_far_from_all_other_values_is_warned_of(gpress):
    save_netcdf("x.nc", np.where(LAND, -1e30, FIELD), _FillValue=np.float32(1e20))
    assert "the range is set by -1e+30" in gpress(f"compress x.nc x.gprs {FLAGS}")


def test_name_in_latin_1(gpress):
    np.save(name := os.fsdecode(b"temp\xe9rature.npy"), FIELD)
    assert_within_bound(FIELD, gpress.round_trip(name, FLAGS)[0], BOUND)


def test_integers_keep_their_type_and_their_fill(gpress):
    pytest.importorskip("zstandard")
    save_netcdf("x.nc", data := np.where(LAND, -99, FIELD).astype("i2"), _FillValue=-99)
    decoded, info = gpress.round_trip("x.nc", "--codec zstd")
    np.testing.assert_array_equal(decoded, data, strict=True)
    assert info["fill_values"] == [-99]
    save_netcdf("plain.nc", data)
    assert "such as a lossless one" in gpress("compress plain.nc y.gprs --rel 1e-3", 2)
    assert gpress.round_trip("plain.nc", "--codec zstd")[1]["fill_values"] == []


@pytest.mark.parametrize("value", [0.1, -0.0, np.nan, np.inf])
def test_constant_field_comes_back_exactly(gpress, value):
    np.save("x.npy", data := np.full((40, 50), value))
    assert gpress.round_trip("x.npy", FLAGS)[0].tobytes() == data.tobytes()


def test_real_ocean_keeps_its_land(gpress, samples):
    with xarray.open_dataset(samples / "pop_ocean.nc", decode_times=False, mask_and_scale=False) as file:
        name = max(file.data_vars, key=lambda name: ("_FillValue" in file[name].attrs, file[name].size))
        data, fill = file[name].values, file[name].attrs["_FillValue"]
    decoded, info = gpress.round_trip(samples / "pop_ocean.nc", f"--rel 1e-3 --field {name}")
    assert (data == fill).any()
    assert info["abs_bound"] == 1e-3 * span(data[data != fill])
    assert_within_bound(data, decoded, info["abs_bound"])
