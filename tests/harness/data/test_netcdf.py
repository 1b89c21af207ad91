import os

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.data import hashing
from harness.data.formats import netcdf
from harness.errors import UsageError
from tests.helpers import waves

T = 285 + waves((60, 80))
LAND = np.arange(T.size).reshape(T.shape) % 8 == 0
CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def save(path, values, attributes=(), names="T", variant="NETCDF4", record=False, **options):
    with netCDF4.Dataset(path, "w", format=variant) as file:
        file.createDimension("y", None if record else len(values))
        file.createDimension("x", values.shape[1])
        variables = [file.createVariable(name, values.dtype, ("y", "x"), **options) for name in names]
        for variable in variables:
            variable.setncatts(dict(attributes))
            variable.set_auto_maskandscale(False)
            variable[:] = values


@pytest.mark.parametrize(
    ("fill", "attributes"),
    [(-999, {"valid_range": [150, 350]}), (999, {"valid_max": 350.0}), (1e20, {"missing_value": 1e20})],
)
def test_land_is_missing(tmp_path, load, caplog, fill, attributes):
    save(tmp_path / "x.nc", np.where(LAND, fill, T), attributes)
    assert_array_equal(load("{path: x.nc}"), np.where(LAND, np.nan, T), strict=True)
    assert not caplog.text


def test_an_attribute_that_netcdf4_python_ignores_is_warned_of(tmp_path, load, caplog):
    save(tmp_path / "x.nc", T.astype("i2"), {"valid_range": [0.5, 1.5]})
    assert_array_equal(load("{path: x.nc}"), T.astype("i2"), strict=True)
    assert "ignored the valid_range of T, which is int16" in caplog.text


@pytest.mark.parametrize(
    ("stored", "attributes", "land", "dtype", "stored_dtype"),
    [
        ("i2", {"scale_factor": 0.01}, 0, "f8", "i2"),
        ("i1", {"missing_value": np.int8(-1)}, 0, "f4", "i1"),
        ("i4", {}, -2147483647, "f8", "i4"),
        ("i4", {}, 0, "i4", None),
        ("i2", {"valid_min": np.int16(0)}, 0, "i2", None),
        ("i1", {"_Unsigned": "true"}, -1, "u1", None),
        ("f4", {"missing_value": np.float32(0)}, 0, "f4", None),
    ],
)
def test_the_stored_type_is_told_when_values_are_unpacked_or_widened(
    tmp_path, fields, stored, attributes, land, dtype, stored_dtype
):
    save(tmp_path / "x.nc", np.where(LAND, land, 7).astype(stored), attributes)
    field = fields("{path: x.nc}")["T"]
    assert field.load("cpu").dtype == field.dtype == dtype
    assert (field.stored_dtype is None) if stored_dtype is None else (field.stored_dtype == stored_dtype)


@pytest.mark.parametrize("compression", ["zstd", "blosc_lz4", "szip"])
def test_compressed_variables(tmp_path, load, compression):
    save(tmp_path / "x.nc", T.round(), compression=compression)
    assert_array_equal(load("{path: x.nc}"), T.round())


def test_numbers_are_read_beside_variables_of_other_types(tmp_path, fields):
    save(tmp_path / "x.nc", T)
    with netCDF4.Dataset(tmp_path / "x.nc", "a") as file:
        pair = file.createCompoundType(np.dtype("f4,i4"), "pair_type")
        for name, kind in {"ragged": file.createVLType("f4", "list"), "text": str, "pair": pair}.items():
            file.createVariable(name, kind, ("y", "x"))
        file.createVariable("lat", "f4", ("y", "x"))
        file["T"].coordinates = "lat lon"
    assert list(fields("{path: x.nc}")) == ["T"]
    with pytest.raises(UsageError, match=r"ragged in .* not numbers"):
        fields("{path: x.nc, fields: ragged}")


def test_a_record_of_over_2_gb(tmp_path, fields):
    with netCDF4.Dataset(tmp_path / "x.nc", "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.set_fill_off()  # so that the file is sparse
        for name, length in {"time": None, "y": 25000, "x": 25000}.items():
            file.createDimension(name, length)
        file.createVariable("T", "f4", ("time", "y", "x"))[0, -1, -2:] = [1, 2]
    with fields("{path: x.nc}")["T"].source.open() as read:
        assert read((range(1), range(24999, 25000), range(24998, 25000))).tolist() == [[[1, 2]]]


@pytest.mark.parametrize("record", [False, True])
@pytest.mark.parametrize("variant", CLASSIC)
@pytest.mark.parametrize("rows", [2, 60])
def test_a_classic_file_that_lacks_one_byte_is_refused(tmp_path, fields, variant, record, rows):
    save(path := tmp_path / "x.nc", T[:rows], {}, "TU", variant, record)
    assert list(fields("{path: x.nc}")) == ["T", "U"]
    os.truncate(path, path.stat().st_size - 1)
    with pytest.raises(UsageError, match="cut short"):
        fields("{path: x.nc}")


@pytest.mark.parametrize("length", [1, 300, 5000, 20000])
def test_a_classic_file_that_is_mostly_header_is_whole(tmp_path, load, length):
    save(tmp_path / "x.nc", T[:1, :2], {"history": "x" * length}, variant=CLASSIC[0])
    assert_array_equal(load("{path: x.nc}"), T[:1, :2])


def test_a_name_in_latin_1(tmp_path, fields):
    save(tmp_path / "x.nc", T)
    (tmp_path / "x.nc").rename(tmp_path / os.fsdecode(b"temp\xe9rature.nc"))
    assert_array_equal(fields("{path: '*.nc'}")[r"temp\xe9rature/T"].load("cpu"), T)


def test_a_file_with_many_variables_is_opened_and_hashed_once(tmp_path, fields, monkeypatch):
    calls, names = [], [f"v{number}" for number in range(60)]
    save(tmp_path / "x.nc", np.ones((2, 2), "i2"), names=names)
    save(tmp_path / "new.nc", np.zeros((2, 2), "i2"), names=names)
    monkeypatch.setattr(hashing, "_COARSEST_CLOCK", 0)
    for module, name in ((netCDF4, "Dataset"), (hashing, "_hash")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real, **k: calls.append(real) or real(*a, **k))
    found = fields("{path: x.nc}")
    assert len({field.source.fingerprint() for field in found.values()}) == 60
    assert all(field.load("cpu").all() for field in found.values())
    assert len(calls) == 2
    (tmp_path / "new.nc").replace(tmp_path / "x.nc")
    assert not found["v0"].load("cpu").any()
    netcdf._kept_open.popitem()[1].close()
