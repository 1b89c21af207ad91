"""HDF5's links, virtual data sets, external storage and filters."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.data.formats import hdf5
from harness.errors import UsageError

hdf5plugin = pytest.importorskip("hdf5plugin")

PLANE = np.arange(12, dtype="f4").reshape(3, 4)


def save(path, **contents):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(contents)


def save_virtual(path, source, name="T"):
    layout = h5py.VirtualLayout(PLANE.shape, "f4")
    layout[...] = h5py.VirtualSource(source, name, PLANE.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("T", layout)


def save_external(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("T", PLANE.shape, "f4", external=[("part.bin", 0, PLANE.nbytes)])


POINTERS = {
    "link": lambda path: save(path, T=h5py.ExternalLink("part.h5", "/T")),
    "virtual": lambda path: save_virtual(path, "part.h5"),
    "storage": save_external,
}


@pytest.mark.parametrize("outer", [None, "link", "virtual"])
@pytest.mark.parametrize("inner", POINTERS)
@pytest.mark.parametrize("name", ["x.h5", "x.nc"])
def test_what_a_file_points_to_is_fingerprinted_and_must_be_there(
    tmp_path, fields, monkeypatch, name, inner, outer
):
    monkeypatch.chdir(tmp_path)
    POINTERS[inner](tmp_path / ("middle.h5" if outer else name))
    if outer == "link":
        save(tmp_path / name, T=h5py.ExternalLink("middle.h5", "/T"))
    elif outer:
        save_virtual(tmp_path / name, "middle.h5")
    field, prints = None, []
    for factor in (1, 2, 1):
        save(tmp_path / "part.h5", T=factor * PLANE)
        (factor * PLANE).tofile("part.bin")
        field = field or fields(f"{{path: {name}}}")["T"]
        assert_array_equal(field.load("cpu"), factor * PLANE)
        prints.append(field.source.fingerprint())
    assert prints[0] == prints[2] != prints[1]
    os.remove("part.h5")
    os.remove("part.bin")
    for use in (lambda: fields(f"{{path: {name}}}"), lambda: field.load("cpu"), field.source.fingerprint):
        with pytest.raises(UsageError):
            use()


def test_a_link_that_is_pointed_elsewhere_on_the_way_changes_the_fingerprint(tmp_path, fields):
    save(tmp_path / "part.h5", a=PLANE, b=-PLANE)
    save(tmp_path / "x.h5", T=h5py.ExternalLink("middle.h5", "/T"))
    prints = set()
    for name in "ab":
        save(tmp_path / "middle.h5", T=h5py.ExternalLink("part.h5", name))
        prints.add(fields("{path: x.h5}")["T"].source.fingerprint())
    assert len(prints) == 2


def test_no_mask_is_measured_in_place_of_linked_data(tmp_path, fields, caplog):
    save(tmp_path / "x.h5", mask=np.ones(4, "u1"), **{"entry/data": h5py.ExternalLink("part.h5", "/T")})
    for keys in ("", "fields: entry/data", "fields: entry"):
        with pytest.raises(UsageError, match=r"entry/data in .* is a link to part\.h5:/T, which is missing"):
            fields(f"{{path: x.h5, {keys}}}")
    assert list(fields("{path: x.h5, fields: mask}")) == ["mask"]
    assert "entry/data is a link to" in caplog.text
    save(tmp_path / "part.h5", T=PLANE)
    assert list(fields("{path: x.h5}")) == ["entry/data"]


def test_an_array_with_several_names_is_measured_once_and_loops_end(tmp_path, fields):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["run/T"], file["alias/T"] = PLANE, h5py.SoftLink("/run/T")
        file["run/twin"], file["run/up"], file["run/root"] = file["run/T"], file["run"], h5py.SoftLink("/")
        file["self"], file["again"] = h5py.SoftLink("/self"), h5py.ExternalLink("x.h5", "/")
    for keys in ("", "fields: T", "fields: '*T'"):
        assert list(fields(f"{{path: x.h5, {keys}}}")) == ["run/T"]
    assert list(fields("{path: x.h5, fields: alias}")) == ["alias/T"]
    assert list(fields("{path: x.h5, fields: [run/T, run/twin]}")) == ["run/T", "run/twin"]
    with pytest.raises(UsageError, match="link to /self"):
        fields("{path: x.h5, fields: self}")


@pytest.mark.parametrize("absolute", [False, True])
def test_a_virtual_source_is_looked_for_where_hdf5_looks(tmp_path, fields, monkeypatch, absolute):
    folders = ["stated"] * absolute + ["prefix", "linked", "working", "real"]
    for number, folder in enumerate(folders):
        save(tmp_path / folder / "100%.h5", T=PLANE + number)
    save_virtual(tmp_path / "real/x.h5", str(tmp_path / "stated/100%%.h5") if absolute else "100%%.h5")
    (tmp_path / "linked/x.h5").symlink_to(tmp_path / "real/x.h5")
    monkeypatch.chdir(tmp_path / "working")
    monkeypatch.setenv("HDF5_VDS_PREFIX", f"{tmp_path}/none:{tmp_path}/prefix")
    for number, folder in enumerate(folders):
        field = fields("{path: linked/x.h5}")["T"]
        assert_array_equal(field.load("cpu"), PLANE + number)
        assert field.source.paths()[-1] == tmp_path / folder / "100%.h5"
        (tmp_path / folder / "100%.h5").unlink()


def test_a_virtual_series_has_every_numbered_file(tmp_path, fields):
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    space = h5py.h5s.create_simple((0, 4), (h5py.h5s.UNLIMITED, 4))
    space.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), block=(1, 4))
    settings.set_virtual(space, b"row%b.h5", b"T", h5py.h5s.create_simple((4,)))
    with h5py.File(tmp_path / "x.h5", "w") as file:
        h5py.h5d.create(file.id, b"T", h5py.h5t.NATIVE_FLOAT, space, dcpl=settings)
    for number, row in enumerate(PLANE):
        save(tmp_path / f"row{number}.h5", T=row)
    field = fields("{path: x.h5}")["T"]
    assert_array_equal(field.load("cpu"), PLANE)
    assert [path.name for path in field.source.paths()[-3:]] == ["row0.h5", "row1.h5", "row2.h5"]


@pytest.mark.parametrize(
    ("source", "message"), [("part.h5", r"part\.h5:T, which is"), (".", "its own source")]
)
def test_a_virtual_source_that_is_not_in_its_file_is_an_error(tmp_path, fields, source, message):
    save(tmp_path / "part.h5", other=PLANE)
    save_virtual(tmp_path / "x.h5", source)
    with pytest.raises(UsageError, match=message):
        fields("{path: x.h5}")


def test_external_storage_is_found_beside_its_file_and_must_be_whole(tmp_path, load):
    save_external(tmp_path / "x.h5")
    PLANE.tofile(tmp_path / "part.bin")
    assert_array_equal(load("{path: x.h5}"), PLANE)
    PLANE[1:].tofile(tmp_path / "part.bin")
    with pytest.raises(UsageError, match=r"part\.bin, which is missing or cut short"):
        load("{path: x.h5}")


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_fill_value_of_a_wider_type_is_rounded_as_the_data_was(tmp_path, load, dtype):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["T"] = np.array([0, -9999.9, 2], dtype)
        file["T"].attrs.update(_FillValue=-9999.9, missing_value=[1e-300, 1e300])
    assert_array_equal(load("{path: x.h5}"), np.array([0, np.nan, 2], dtype), strict=True)


def test_a_file_with_a_user_block_is_recognised_without_a_suffix(tmp_path, load):
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file["T"] = PLANE
    assert_array_equal(load("{path: x.mat}"), PLANE)


def test_plugins_are_loaded_in_a_new_process_even_after_those_of_netcdf(tmp_path):
    hdf5plugin.register(force=True)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for plugin in (hdf5plugin.Blosc(), hdf5plugin.Bitshuffle()):
            file.create_dataset(plugin.filter_name, data=np.ones(9000), **plugin)
    script = (
        "import netCDF4, pathlib; from harness.data.resolve import DatasetEntry, resolve_fields\n"
        f"for field in resolve_fields(DatasetEntry(path='x.h5'), pathlib.Path({str(tmp_path)!r})):\n"
        "    print(field.load('cpu').sum())"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"9000.0"] * 2


@pytest.mark.parametrize(
    ("name", "installed", "advice"),
    [("x.h5", False, "pip install hdf5plugin"), ("x.h5", True, "PLUGIN_PATH"), ("x.nc", True, "PLUGIN_PATH")],
)
def test_a_missing_filter_is_named_with_what_to_install(tmp_path, load, monkeypatch, name, installed, advice):
    monkeypatch.setattr(hdf5, "_register_plugins", lambda: installed)
    with h5py.File(tmp_path / name, "w") as file:
        dataset = file.create_dataset("T", (4,), "f4", compression=511, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), bytes(16))
    with pytest.raises(UsageError, match=rf"T needs the filter .*\(511\); .*{advice}"):
        load(f"{{path: {name}}}")
