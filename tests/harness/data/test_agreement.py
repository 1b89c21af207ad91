"""The netCDF and HDF5 readers against netCDF4-python and h5py, on generated files."""

import contextlib
import tempfile
import warnings
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from harness.data import resolve_fields
from harness.data.formats.variable import slices
from harness.sweep.dataset_entry import DatasetEntry

hdf5plugin = pytest.importorskip("hdf5plugin")

CLASSIC_TYPES = ["f4", "f8", "i1", "i2", "i4"]
TYPES = [*CLASSIC_TYPES, "i8", "u1", "u2", "u4", "u8"]
VARIANTS = {
    "NETCDF4": TYPES,
    "NETCDF4_CLASSIC": CLASSIC_TYPES,
    "NETCDF3_CLASSIC": CLASSIC_TYPES,
    "NETCDF3_64BIT_OFFSET": CLASSIC_TYPES,
    "NETCDF3_64BIT_DATA": TYPES,
}
LAYOUTS = {
    "contiguous": {},
    "chunked": {"chunks": True},
    "gzip": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf"},
    "blosc": hdf5plugin.Blosc(),
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "zstd": hdf5plugin.Zstd(),
}
LINKS = ["hard", "soft", "external", "external group", "virtual"]

counts = pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.full)])


def seeded(count):
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
    )


def draw_array(draw, dtype):
    """Few distinct values, so that attributes drawn from them hit some."""
    dtype = np.dtype(dtype)
    pool = [0, 1, 5, 99, 127, *([-1, -99, -128] if dtype.kind != "u" else [200, 255])]
    if dtype.kind == "f":
        pool += [0.1, -9999.9, 1e20, np.nan, np.inf]
    if dtype.kind == "f" or dtype.itemsize < 8:
        pool.append(netCDF4.default_fillvals[dtype.str[1:]])
    shape = draw(st.lists(st.integers(1, 6), min_size=1, max_size=3))
    pool = np.array(pool, dtype)
    return np.random.default_rng(draw(st.integers(0, 999))).choice(pool, shape), pool


def draw_attributes(draw, pool):
    value = st.sampled_from(list(pool))
    other_type = st.sampled_from([np.float64(5), np.int32(99), np.float32(1)])
    unfit = st.sampled_from([np.float64(0.1), np.float64(1e300), np.int32(70000), "99"])
    limit = st.one_of(value, other_type, unfit)
    factor = st.sampled_from(
        [np.float32(0.1), np.float64(0.01), np.float32(1), np.float64(1), np.float32(-3)]
    )
    shift = st.sampled_from([np.float32(273.15), np.float64(-0.7), np.float32(0), np.float64(0)])
    several = st.lists(value, min_size=2, max_size=3).map(np.array)
    choices = {
        "_FillValue": value,
        "missing_value": st.one_of(value, several, other_type, st.sampled_from(["99", np.float64(1e300)])),
        "valid_range": st.one_of(
            several.map(np.sort), st.just(np.array([0.1, 99])), st.just(np.int32([1, 99]))
        ),
        "valid_min": limit,
        "valid_max": limit,
        "scale_factor": factor,
        "add_offset": shift,
        "_Unsigned": st.sampled_from(["true", "True", "false"]),
    }
    attributes = {name: draw(each) for name, each in choices.items() if draw(st.integers(0, 2)) == 2}
    if pool.dtype == "i8":  # as unsigned, its negative values are too large for the floats that hold a mask
        attributes.pop("_Unsigned", None)
    return attributes


def add_variable(group, name, values, attributes, record=False, **options):
    axes = [f"axis{axis}" for axis in range(values.ndim)]
    for axis, length in zip(axes, values.shape, strict=True):
        group.createDimension(axis, None if record and axis == "axis0" else length)
    variable = group.createVariable(
        name, values.dtype, axes, fill_value=attributes.get("_FillValue"), **options
    )
    variable.setncatts({key: each for key, each in attributes.items() if key != "_FillValue"})
    variable.set_auto_maskandscale(False)
    return variable


def as_netcdf4_reads(variable):
    variable.set_auto_maskandscale(True)
    with warnings.catch_warnings(action="ignore"):  # of the attributes that it ignores
        return variable[...]


def assert_agrees(draw, path, name, expected):
    (field,) = resolve_fields(DatasetEntry(path=str(path), fields=[name]), Path())
    values, mask = field.load("cpu"), np.ma.getmaskarray(expected)
    assert (values.shape, values.dtype) == (field.shape, field.dtype)
    assert_array_equal(np.isnan(values), mask | np.isnan(expected.data))
    assert_array_equal(values[~mask], expected.data[~mask])
    assert values.dtype.name == expected.dtype.name or (expected.dtype.kind != "f" and field.stored_dtype)

    starts = [draw(st.integers(0, length - 1)) for length in values.shape]
    box = tuple(
        range(at, draw(st.integers(at + 1, end))) for at, end in zip(starts, values.shape, strict=True)
    )
    with field.source.open() as read:
        stored, encoding = read(box), field.source.variable.encoding
    is_nan = np.isnan(stored)
    assert_array_equal(encoding.missing(stored) | is_nan, mask[slices(box)] | is_nan)
    assert_array_equal(encoding.decode(stored), values[slices(box)])


@counts
def test_netcdf_agrees_with_netcdf4_python(count):
    @seeded(count)
    @given(st.data())
    def check(data):
        draw = data.draw
        variant = draw(st.sampled_from(["NETCDF4", *VARIANTS]))
        values, pool = draw_array(draw, draw(st.sampled_from(VARIANTS[variant])))
        attributes, options = draw_attributes(draw, pool), {}
        if variant.startswith("NETCDF4"):
            options["compression"] = draw(st.sampled_from([None, "zlib", "zstd", "bzip2"]))
            if draw(st.booleans()):
                values, options["endian"] = values.astype(values.dtype.newbyteorder(">")), "big"
        folder = draw(st.sampled_from(["", "a/b/"])) if variant == "NETCDF4" else ""
        # A variable that is named like its second axis is stored under another name.
        name = draw(st.sampled_from(["t", "axis1"]))
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, draw(st.sampled_from(["x.nc", "wrfout_d01"])))
            with netCDF4.Dataset(path, "w", format=variant) as file:
                group = file.createGroup(folder) if folder else file
                variable = add_variable(group, name, values, attributes, draw(st.booleans()), **options)
                first = draw(st.integers(0, len(values) - 1)) if values.dtype.str[1:] not in "i8 u8" else 0
                variable[first : len(values)] = values[first:]  # the rest is never written
            with netCDF4.Dataset(path) as file:
                expected = as_netcdf4_reads(file[folder + name])
            assert_agrees(draw, path, folder + name, expected)

    check()


def write_hdf5(values, attributes, layout, links):
    """Ends in 0.h5, whose a/t leads to the values through each of the links."""
    with h5py.File(f"{len(links)}.h5", "w", userblock_size=512) as file:
        options = LAYOUTS.get(layout, {})
        if layout == "compact":
            options = {"dcpl": h5py.h5p.create(h5py.h5p.DATASET_CREATE)}
            options["dcpl"].set_layout(h5py.h5d.COMPACT)
        elif layout == "external":
            options = {"external": [("first.bin", 3, values.itemsize), ("rest.bin", 0, h5py.h5f.UNLIMITED)]}
        file.create_dataset("a/t", data=values, **options).attrs.update(attributes)
    for number, link in reversed(list(enumerate(links))):
        target = f"{number + 1}.h5"
        if link in ("hard", "soft"):
            with h5py.File(Path(target).rename(f"{number}.h5"), "a") as file:
                file.move("a", moved := f"/moved{number}")
                is_local = isinstance(file.get(moved, getlink=True), h5py.HardLink)
                file["a"] = file[moved] if link == "hard" and is_local else h5py.SoftLink(moved)
            continue
        with h5py.File(f"{number}.h5", "w") as file:
            if link == "virtual":
                mapping = h5py.VirtualLayout(values.shape, values.dtype)
                for row in range(len(values)):
                    mapping[row] = h5py.VirtualSource(target, "a/t", values.shape)[row]
                file.create_virtual_dataset("a/t", mapping).attrs.update(attributes)
            else:
                name = "a/t" if link == "external" else "a"
                file[name] = h5py.ExternalLink(target, name)


@counts
def test_hdf5_agrees_with_h5py_and_takes_attributes_as_netcdf4_python_does(count):
    hdf5plugin.register(force=True)

    @seeded(count)
    @given(st.data())
    def check(data):
        draw = data.draw
        values, pool = draw_array(draw, draw(st.sampled_from(TYPES)))
        attributes = draw_attributes(draw, pool)
        as_written = attributes
        if draw(st.booleans()):  # as the C library's users write them
            as_written = {
                key: np.bytes_(each) if isinstance(each, str) else np.ravel(each)
                for key, each in attributes.items()
            }
        stored = values.astype(values.dtype.newbyteorder(draw(st.sampled_from("<>"))))
        layout = draw(st.sampled_from([*LAYOUTS, "compact", "external"]))
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write_hdf5(stored, as_written, layout, draw(st.lists(st.sampled_from(LINKS), max_size=3)))
            with h5py.File("0.h5") as file:
                read = file["a/t"][...].astype(values.dtype)
            assert_array_equal(read, values)
            with netCDF4.Dataset("twin.nc", "w", diskless=True) as twin:
                # A fill that never occurs, since netCDF's default one means nothing in HDF5.
                variable = add_variable(twin, "t", read, {"_FillValue": read.dtype.type(42)} | attributes)
                variable[...] = read
                expected = as_netcdf4_reads(variable)
            assert_agrees(draw, Path(scratch, "0.h5"), "a/t", expected)

    check()
