import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray

import compressors
from compressors.storage import hdf5_filter
from compressors.storage.hdf5 import FILTER_ID, filter_parameters, plugin_folder
from tests.compressors.native.inputs import SETTINGS, bound_for
from tests.compressors.storage.stores import needs_filter, stored
from tests.helpers import assert_within_bound, waves

pytestmark = needs_filter
DATA, CHUNKS = waves((7, 37, 45)), (4, 32, 32)


def output_of(folder, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    environment = os.environ | {"HDF5_PLUGIN_PATH": str(plugin_folder())}
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_chunk_is_the_librarys_stream(setting, dtype, tmp_path):
    (codec, options), data = SETTINGS[setting], DATA.astype(dtype) + 9
    keywords = options | bound_for(setting, 1e-2)
    with stored("hdf5", tmp_path, data.shape, CHUNKS, dtype, codec, write_once=True, **keywords) as array:
        array[...] = data
        stream = compressors.compress(data[:4, :32, :32], codec, device="cpu", **keywords)
        assert array.id.read_direct_chunk((0, 0, 0)) == (0, stream)
        assert array[:4, :32, :32].tobytes() == compressors.decompress(stream).tobytes()


@pytest.mark.parametrize("bound", [{"abs_bound": 1e-2}, {"pw_rel_bound": 1e-2}])
def test_chunks_with_corrections_pass_both_ways(bound, tmp_path):
    data = np.where(DATA > 4, np.float32(-999.9), DATA)
    with stored("hdf5", tmp_path, data.shape, data.shape, "f4", fill=-999.9, **bound) as array:
        array[...] = data
        _, stream = array.id.read_direct_chunk((0, 0, 0))
        assert b"slab_shape" in stream
        assert compressors.decompress(stream).tobytes() == array[...].tobytes()
        array.id.write_direct_chunk(
            (0, 0, 0), stream := compressors.compress(data, fill_value=-999.9, **bound)
        )
        assert compressors.decompress(stream).tobytes() == array[...].tobytes()


def test_write_once_is_not_inherited_by_a_copy(tmp_path):
    with stored(
        "hdf5", tmp_path, DATA.shape, CHUNKS, "f4", "cuszi", abs_bound=1e-2, write_once=True
    ) as array:
        array[...] = DATA
        first = array[...]
        inherited = {
            "compression": FILTER_ID,
            "compression_opts": array.id.get_create_plist().get_filter(0)[2],
        }
        with pytest.raises(ValueError, match="copy it without the filter"):
            array.file.create_dataset("copy", data=first, **inherited)


@pytest.mark.parametrize("promised", [False, True])
def test_later_program_writes_without_loss_unless_it_promises_too(promised, tmp_path, monkeypatch):
    with stored(
        "hdf5", tmp_path, DATA.shape, CHUNKS, "f4", "cuszi", abs_bound=1e-2, write_once=True
    ) as array:
        array[...] = DATA
    with h5py.File(tmp_path / "x.h5") as file:
        expected = file["x"][...]
    expected[0] = DATA[1]
    np.save(tmp_path / "plane.npy", DATA[1])
    script = (
        "import os, h5py, numpy; os.dup2(1, 2)\n"
        "import compressors.storage; compressors.storage.register_hdf5_filter()\n"
        "with h5py.File('x.h5', 'r+') as file: file['x'][0] = numpy.load('plane.npy')"
    )
    monkeypatch.setenv("GPRESS_WRITE_ONCE", str(int(promised)))
    said = output_of(tmp_path, sys.executable, "-c", script)
    assert said.count("GPRESS_WRITE_ONCE=1") == (not promised)
    with h5py.File(tmp_path / "x.h5") as file:
        assert np.array_equal(file["x"], expected) != promised
        assert_within_bound(expected, file["x"][...], 1e-2)


@pytest.mark.parametrize(
    ("own", "given"), [(-999, np.nan), (np.nan, -999), (9.96921e36, -999), (-999, 1e30), (-888.3, -888.3)]
)
def test_both_fill_values_are_kept_in_a_copy_too(own, given, tmp_path):
    data = DATA.copy()
    data[0, 0, :2] = own, given
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = file.create_dataset(
            "T", data=data, fillvalue=own, **hdf5_filter(abs_bound=0.13, fill_value=given)
        )
        inherited = array.id.get_create_plist().get_filter(0)[2]
        file.create_dataset(
            "copy", data=data, fillvalue=own, compression=FILTER_ID, compression_opts=inherited
        )
    with h5py.File(tmp_path / "a.h5") as file:
        for array in file.values():
            np.testing.assert_array_equal(array[0, 0, :2], data[0, 0, :2])


def test_netcdf_fill_value_of_zero_marks_only_missing_data(tmp_path):
    data = np.where(DATA > 4.5, np.nan, DATA - 3.001)
    encoding = {"T": {"_FillValue": 0, **hdf5_filter(abs_bound=0.25)}}
    xarray.Dataset({"T": (tuple("zyx"), data)}).to_netcdf(
        tmp_path / "a.nc", engine="h5netcdf", encoding=encoding
    )
    assert_within_bound(data, xarray.load_dataset(tmp_path / "a.nc", engine="h5netcdf")["T"].values, 0.25)


def test_many_axes(tmp_path):
    data = waves((2, 3, 2, 1, 2, 3, 9, 20))
    with stored("hdf5", tmp_path, data.shape, data.shape, "f4", abs_bound=1e-2) as array:
        array[...] = data
        assert_within_bound(data, array[...], 1e-2)


@pytest.fixture
def netcdf_file(tmp_path):
    masked = np.where(DATA > 4.5, np.nan, DATA)
    encoding = {"_FillValue": -999, "chunksizes": CHUNKS, **hdf5_filter("cuszp", abs_bound=1e-2)}
    data = xarray.Dataset({"T": (tuple("zyx"), masked)})
    data.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding={"T": encoding})
    return masked


def test_netcdf4_reads_what_xarray_wrote(netcdf_file, tmp_path):
    """Beside h5py, whose wheel has another HDF5."""
    script = "import h5py, netCDF4, numpy; numpy.save('T', netCDF4.Dataset('a.nc')['T'][:].filled(numpy.nan))"
    output_of(tmp_path, sys.executable, "-c", script)
    assert_within_bound(netcdf_file, np.load(tmp_path / "T.npy"), 1e-2)


def test_gpress_reads_its_own_filter_with_no_setting(netcdf_file, tmp_path):
    script = (
        "import numpy, pathlib; from harness.data.resolve import DatasetEntry, resolve_fields\n"
        "for name in 'netcdf', 'hdf5':\n"
        "    (field,) = resolve_fields(DatasetEntry(path='a.nc', fields='T', format=name), pathlib.Path())\n"
        "    numpy.save(name, field.load('cpu'))"
    )
    environment = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    for name in "netcdf", "hdf5":
        assert_within_bound(netcdf_file, np.load(tmp_path / f"{name}.npy"), 1e-2)


def test_programs_read_and_write_without_python(netcdf_file, tmp_path):
    output_of(tmp_path, "h5dump", "--dataset=T", "--binary=LE", "--output=T.raw", "a.nc")
    raw = np.fromfile(tmp_path / "T.raw", "f4").reshape(DATA.shape)
    assert_within_bound(netcdf_file, np.where(raw == -999, np.nan, raw), 1e-2)
    assert (
        output_of(tmp_path, "ncdump", "a.nc").partition("data:")[2].count("_") == np.isnan(netcdf_file).sum()
    )

    output_of(tmp_path, "nccopy", "-c", "T:3,30,45", "a.nc", "rechunked.nc")
    parameters = ",".join(
        f"{each}u" for each in filter_parameters("cuszp", pw_rel_bound=0.1, fill_value=-999)
    )
    output_of(tmp_path, "nccopy", "-F", f"T,{FILTER_ID},{parameters}", "a.nc", "coarse.nc")
    output_of(tmp_path, "nccopy", "-F", f"T,{FILTER_ID},0,0,1,0.1d,-999.0d", "a.nc", "typed.nc")
    with h5py.File(tmp_path / "typed.nc") as typed:
        np.testing.assert_array_equal(typed["T"][...] == -999, raw == -999)
    with h5py.File(tmp_path / "rechunked.nc") as same, h5py.File(tmp_path / "coarse.nc") as coarse:
        assert same["T"].chunks == (3, 30, 45)
        assert same["T"].id.get_storage_size() < raw.nbytes / 2
        np.testing.assert_array_equal(same["T"], raw)
        np.testing.assert_array_equal(coarse["T"][...] == -999, raw == -999)
        assert 0.05 < np.max(np.abs(coarse["T"][...] - raw) / np.maximum(np.abs(raw), 1e-30)) <= 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shuffle": True}, "first filter"),
        ({"fill_time": "never"}, "no-fill mode"),
        ({"fillvalue": -999, "compression_opts": (0, 0, 1, 0, 0x3FF00000, 0, 0xC0800000)}, "one fill value"),
        ({"dtype": "i4"}, "float32 or float64"),
        ({"dtype": ">f4"}, "little-endian"),
        ({"compression_opts": (0, 0)}, "five parameters"),
        ({"compression_opts": (4, 1, 1, 0, 0)}, "write_once"),
        ({"compression_opts": (0, 0, 1, 0, 0xFFF00000)}, "finite"),
    ],
)
def test_data_sets_that_are_refused(changes, message, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file, pytest.raises(ValueError, match=message):
        file.create_dataset("T", (9, 9), **{"dtype": "f4", **hdf5_filter(abs_bound=1), **changes})


@pytest.mark.parametrize(
    ("codec", "keywords", "message"),
    [
        ("zstd", {}, "does not have Zstd"),
        ("cuszi", {"pw_rel_bound": 0.1, "write_once": True}, "at a pointwise bound"),
        ("cuszp", {"abs_bound": 1, "fill_value": [-1, -2]}, "only one"),
    ],
)
def test_settings_that_only_zarr_takes(codec, keywords, message):
    with pytest.raises(compressors.CodecError, match=message):
        hdf5_filter(codec, **keywords)


@pytest.mark.parametrize(
    ("damage", "message"), [("flip", "checksum"), ("cut", "cut short"), ("size", "size")]
)
def test_damaged_chunk_is_an_error(damage, message, tmp_path, capfd):
    with stored("hdf5", tmp_path, DATA.shape, CHUNKS, "f4", abs_bound=0.01) as array:
        array[...] = DATA
        stream = bytearray(array.id.read_direct_chunk((0, 0, 0))[1])
        stream[200] ^= 1
        other = compressors.compress(DATA, abs_bound=1)
        array.id.write_direct_chunk((0, 0, 0), {"flip": bytes(stream), "cut": b"GPRS", "size": other}[damage])
        with pytest.raises(OSError, match="filter"):
            array[...]
        assert message in capfd.readouterr().err
        assert_within_bound(DATA[4:], array[4:], 0.01)
