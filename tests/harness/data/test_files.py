import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.data import hashing
from harness.errors import UsageError
from harness.results.folder import read_records
from tests.command import run_gpress

PLANE = np.arange(12, dtype="f4").reshape(3, 4)


@pytest.fixture
def run_folder(tmp_path):
    folder = tmp_path / "run [1]"
    folder.mkdir()
    for step in (2, 10):
        np.savez(folder / f"out{step}.npz", T=step * PLANE, P=-step * PLANE)
    (folder / "README").write_text("notes")
    return folder


def test_a_folder_gives_every_file_in_natural_order(run_folder, fields, caplog):
    found = fields("{path: 'run [1]'}")
    assert list(found) == ["out2/T", "out2/P", "out10/T", "out10/P"]
    assert {field.dataset for field in found.values()} == {"run [1]"}
    assert_array_equal(found["out10/P"].load("cpu"), -10 * PLANE)
    assert "left out README" in caplog.text


def test_a_folder_where_nothing_fits_is_explained_by_its_largest_file(tmp_path, fields):
    (tmp_path / "README").write_text("notes")
    PLANE.tofile(tmp_path / "x.bin")
    with pytest.raises(UsageError, match=r"x\.bin has 48 bytes.*is it float32"):
        fields("{path: ., shape: 3x4, dtype: f64}")


def test_a_glob_with_a_variable_from_every_file(run_folder, fields):
    assert list(fields("{path: '**/out*.npz', fields: T}")) == ["out2/T", "out10/T"]


def test_files_that_differ_only_in_suffix_keep_it(tmp_path, fields):
    for step in (1, 2):
        PLANE.tofile(tmp_path / f"snap.00{step}")
    assert list(fields("{path: 'snap.*', shape: 3x4, dtype: f32}")) == ["snap.001", "snap.002"]
    (tmp_path / "snap.003").write_bytes(b"cut")
    with pytest.raises(UsageError, match=r"snap\.003 has 3 bytes"):
        fields("{path: 'snap.*', shape: 3x4, dtype: f32}")


@pytest.mark.parametrize("path", ["~/x.npy", "$HOME/x.npy", "${HOME}/x.npy", "x.npy"])
def test_paths_are_expanded_and_start_at_the_sweep_file(tmp_path, load, monkeypatch, path):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save(tmp_path / "x.npy", PLANE)
    assert_array_equal(load(f"{{path: '{path}'}}"), PLANE)


def test_a_glob_under_a_variable_whose_value_has_a_dollar(tmp_path, load, monkeypatch):
    (tmp_path / "share$a").mkdir()
    monkeypatch.setenv("RUNS", str(tmp_path / "share$a"))
    np.save(tmp_path / "share$a" / "x.npy", PLANE)
    assert_array_equal(load("{path: '$RUNS/*.npy'}"), PLANE)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{path: x.npy}", r"\.sweep\.yaml: datasets\[0\] \(x\): there is no file"),
        ("{path: '*.npy'}", "there are no files in"),
        ("{path: $NO_SUCH_VARIABLE/x}", "needs the environment variable NO_SUCH_VARIABLE"),
        ("x.npy", r"For a file, write \{path: x\.npy\}"),
        ("huricane", "Did you mean 'hurricane'"),
    ],
)
def test_what_is_not_there_is_named(fields, entry, message):
    with pytest.raises(UsageError, match=message):
        fields(entry)


def test_real_rtm_files_go_under_the_same_name(tmp_path, fields):
    with (tmp_path / "pressure_1000").open("wb") as file:
        file.truncate(449 * 449 * 235 * 4)
    field = fields("{name: rtm, path: 'pressure_*', citation: Our survey}")["pressure_1000"]
    assert (field.dataset, field.origin, field.shape) == ("rtm", "real", (449, 449, 235))
    assert field.citation == "Our survey"


def test_a_field_survives_pickling_without_its_values(tmp_path, fields):
    np.save(tmp_path / "x.npy", np.ones(10**5))
    pickled = pickle.dumps(fields("{path: x.npy, fill_value: 1, mirror: 200000}")["x"])
    assert len(pickled) < 2000
    assert np.isnan(pickle.loads(pickled).load("cpu")).sum() == 200000


def test_a_fingerprint_follows_contents_and_layout_but_not_the_path(tmp_path, fields):
    def fingerprint(name, keys="shape: 3x4, dtype: f32"):
        return fields(f"{{path: {name}, {keys}}}")[name].source.fingerprint()

    for name, values in {"a": PLANE, "copy": PLANE, "other": PLANE + 1}.items():
        values.tofile(tmp_path / name)
    assert fingerprint("a") == fingerprint("copy") != fingerprint("other")
    extras = ["", "order: F", "byte_order: big", "fill_value: 0", "mirror: 6x8"]
    layouts = [
        "shape: 4x3, dtype: f32",
        "shape: 3x4, dtype: i32",
        *(f"shape: 3x4, dtype: f32, {x}" for x in extras),
    ]
    assert len({fingerprint("a", keys) for keys in layouts}) == len(layouts)


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    path, hashed, real_hash = tmp_path / "large", [], hashing._hash
    monkeypatch.setattr(hashing, "_hash", lambda path: hashed.append(path) or real_hash(path))
    path.write_bytes(bytes(2**22))
    monkeypatch.setattr(hashing, "_COARSEST_CLOCK", np.inf)
    assert hashing.file_sha256(path) == hashing.file_sha256(path)
    assert len(hashed) == 2  # it is so new that another write might leave its stamp as it is
    monkeypatch.setattr(hashing, "_COARSEST_CLOCK", 0)
    first, before = hashing.file_sha256(path), path.stat()
    hashing._known.clear()  # as in another process
    assert hashing.file_sha256(path) == first
    assert len(hashed) == 3
    path.write_bytes(b"x" * 2**22)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1))
    assert hashing.file_sha256(path) != first


def test_types_that_a_codec_does_not_take_are_skipped_and_latin_1_names_run(tmp_path):
    (folder := tmp_path / os.fsdecode(b"donn\xe9es")).mkdir()
    for name, dtype in {b"a": "int16", b"b": "float16", b"temp\xe9rature": "float32"}.items():
        np.save(folder / os.fsdecode(name), PLANE.astype(dtype))
    (tmp_path / "sweep.yaml").write_text(
        "datasets: {path: $DATA}\ncodecs: cuszp\nbounds: {rel: 1e-3}\ntiming: {max_seconds: 0.001}\n"
        "report: {figures: bars, tables: ratio}"
    )
    run_gpress(["run", "sweep.yaml", "--out", "out"], tmp_path, DATA=str(folder))
    records = {record.field: record for record in read_records(tmp_path / "out")}
    for name, dtype in {"a": "int16", "b": "float16"}.items():
        assert (records[name].status, records[name].dtype) == ("skipped", dtype)
        assert f"not {dtype}" in records[name].reason
    assert (records[r"temp\xe9rature"].status, records["a"].dataset) == ("ok", r"donn\xe9es")
