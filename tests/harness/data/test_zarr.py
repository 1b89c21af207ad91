"""Zarr stores as zarr-python, xarray and TensorStore write them."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from compressors.arrays import dtype_named
from harness.data.resolve import files_behind
from harness.errors import UsageError
from tests.helpers import waves

zarr = pytest.importorskip("zarr")
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:.*Zarr V3 specification")

T = waves((4, 6, 10))
versions = pytest.mark.parametrize("version", [2, 3])


def save(path, values=T, version=3, **options):
    options = {"chunks": (2, 3, 5), "zarr_format": version} | options
    array = zarr.create_array(path, shape=values.shape, dtype=values.dtype, **options)
    array[...] = values
    return array


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@versions
@pytest.mark.parametrize("consolidated", [False, True])
def test_values_are_those_that_xarray_reads(tmp_path, fields, version, consolidated):
    xarray = pytest.importorskip("xarray")
    holed, axes = np.where(T > 0.5, np.nan, T), ("time", "y", "x")
    packing = {"dtype": "u2", "scale_factor": 0.01, "add_offset": -50.0, "_FillValue": 0}
    xarray.Dataset(
        {"t": (axes, holed), "p": (axes, holed), "n": (axes, (T > 0).astype("i4")), "flat": (axes[1:], T[0])},
        {"x": np.arange(10), "height": (axes, T), "y": list("abcdef")},
    ).to_zarr(
        tmp_path / "x.zarr",
        group="run/1",
        zarr_format=version,
        consolidated=consolidated,
        encoding={"t": {"_FillValue": -999.9}, "p": packing},
    )
    expected = xarray.open_zarr(tmp_path / "x.zarr", group="run/1", consolidated=False)
    found = fields("{path: x.zarr/}")
    assert list(found) == ["run/1/n", "run/1/p", "run/1/t"]
    for name, field in found.items():
        assert_array_equal(field.load("cpu"), expected[name[-1]].values, strict=True)
    assert (found["run/1/p"].stored_dtype, found["run/1/t"].dataset) == ("u2", "x")
    assert list(fields("{path: x.zarr, fields: flat}")) == ["run/1/flat"]


@versions
@pytest.mark.parametrize(("fill", "absent"), [(0, 0), (-999, np.nan)])
def test_absent_chunks_are_missing_only_if_the_fill_value_was_chosen(tmp_path, load, version, fill, absent):
    attributes = {"_ARRAY_DIMENSIONS": ["a"]} if version == 2 else {}
    layout = {"shape": (4,), "chunks": (2,), "dtype": "f4", "zarr_format": version, "attributes": attributes}
    zarr.create_array(tmp_path / "x", fill_value=fill, **layout)[:2] = [0, 1]
    assert_array_equal(load("{path: x}"), [0, 1, absent, absent])


@pytest.mark.parametrize(
    ("dtype", "options"),
    [("f4", {"shards": (4, 6, 5)}), (">f8", {"version": 2, "order": "F"}), ("c8", {}), ("f2", {})],
)
def test_a_box_is_read_in_any_layout(tmp_path, fields, dtype, options):
    save(tmp_path / "x.zarr", values := T.astype(dtype), **options)
    with fields("{path: x.zarr}")["x"].source.open() as read:
        box = read((range(1, 3), range(2, 6), range(3, 9)))
    assert box.flags.c_contiguous
    assert_array_equal(box, values[1:3, 2:6, 3:9].astype(dtype[-2:]), strict=True)


@versions
@pytest.mark.parametrize(("name", "root", "base"), [("x.zarr.zip", "x.zarr", "."), ("x.zip", ".", "x.zarr")])
def test_a_zipped_store_is_read_with_or_without_its_folder(tmp_path, fields, version, name, root, base):
    save(tmp_path / "x.zarr", version=version, name="g/T")
    Path(shutil.make_archive(tmp_path / "made", "zip", tmp_path / root, base)).rename(tmp_path / name)
    ((found, field),) = fields(f"{{path: {name}}}").items()
    assert (field.dataset, found) == ("x", "g/T")
    assert_array_equal(field.load("cpu"), T)


@pytest.mark.parametrize("path", ["runs", "'runs/*.zarr'", "'runs/**'"])
def test_stores_in_a_folder_count_as_files(tmp_path, fields, path):
    for name in "ab":
        save(tmp_path / "runs" / f"{name}.zarr", name="T")
    assert list(fields(f"{{path: {path}}}")) == ["a/T", "b/T"]


def test_identity_follows_the_arrays_own_chunks(tmp_path, fields):
    def identity(store="x.zarr"):
        return fields(f"{{path: {store}, fields: T}}")["T"].source.fingerprint()

    array = save(tmp_path / "x.zarr", name="T")
    seen = [identity()]
    save(tmp_path / "x.zarr", name="other")
    shutil.copytree(tmp_path / "x.zarr", tmp_path / "copy.zarr")
    assert identity() == identity("copy.zarr") == seen[0]
    array[3, 5, 9] += 1
    seen.append(identity())
    (tmp_path / "x.zarr/T/c/0/0/0").unlink()
    seen.append(identity())
    (tmp_path / "x.zarr/T/c/0/0/1").rename(tmp_path / "x.zarr/T/c/0/0/0")
    assert len({*seen, identity()}) == 4
    assert len(files_behind(fields("{path: x.zarr}")["T"])) == 1 + 7


def test_a_change_during_the_run_is_noticed(tmp_path, fields):
    array = save(tmp_path / "x.zarr")
    field = fields("{path: x.zarr}")["x"]
    with pytest.raises(UsageError, match="while it was being read"), field.source.open():
        array[0] = 5
    array.resize((9, 6, 10))
    with pytest.raises(UsageError, match="since it was checked"):
        field.load("cpu")


def test_consolidated_metadata_that_is_out_of_date_is_not_used(tmp_path, load):
    array = save(tmp_path / "x.zarr", name="T")
    zarr.consolidate_metadata(tmp_path / "x.zarr")
    array.append(T)
    assert load("{path: x.zarr}").shape == (8, 6, 10)


@pytest.mark.parametrize("where", [{"compressor": {"id": "pickle"}}, {"filters": [{"id": "pickle"}]}])
def test_pickle_never_runs(tmp_path, fields, caplog, where):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    for name in ("bad", "good"):
        save(tmp_path / "x.zarr", version=2, name=name, compressors=None)
    edit(tmp_path / "x.zarr/bad/.zarray", **where)
    (tmp_path / "x.zarr/bad/0.0.0").write_bytes(pickle.dumps(Touch()))
    assert [each.load("cpu").shape for each in fields("{path: x.zarr}").values()] == [T.shape]
    assert "bad cannot be read: it is stored with pickle" in caplog.text
    with pytest.raises(UsageError, match="pickle"):
        fields("{path: x.zarr, fields: bad}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("version", "file", "key"), [(2, ".zarray", "dtype"), (3, "zarr.json", "data_type")])
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2"])
def test_narrow_floats_keep_their_width(tmp_path, load, version, file, key, dtype):
    values = T.astype(dtype_named(dtype))
    values[:2] = 0  # so its chunks are absent
    save(tmp_path / "x.zarr", values.view(f"u{values.itemsize}"), version)
    edit(tmp_path / "x.zarr" / file, fill_value=1.5, **{key: dtype})
    values[:2] = 1.5
    assert_array_equal(load("{path: x.zarr}"), values, strict=True)


def test_damage_is_named(tmp_path, fields):
    (tmp_path / "empty.zarr").mkdir()
    with pytest.raises(UsageError, match=r"has no zarr\.json"):
        fields("{path: empty.zarr}")
    save(tmp_path / "x.zarr")
    (tmp_path / "x.zarr/c/0/0/0").write_bytes(b"cut")
    with pytest.raises(UsageError, match=r"cannot read .*x\.zarr"):
        fields("{path: x.zarr}")["x"].load("cpu")
    edit(tmp_path / "x.zarr/zarr.json", codecs=[{"name": "unheard-of"}])
    with pytest.raises(UsageError, match="unheard-of"):
        fields("{path: x.zarr}")
