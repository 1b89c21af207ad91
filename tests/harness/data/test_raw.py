import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import FortranFile

from compressors.bounds import value_range
from harness.data.formats import raw
from harness.errors import UsageError
from tests.helpers import waves

CUBE = np.arange(3 * 5 * 7, dtype="f4").reshape(3, 5, 7)


@pytest.mark.parametrize(
    ("contents", "keys"),
    [
        (CUBE.tobytes(), "dtype: float32"),
        (CUBE.astype(">f4").tobytes(), "dtype: float32, byte_order: big"),
        (CUBE.astype(">f8").tobytes(), "dtype: '>f8'"),
        (CUBE.astype("f2").tobytes(), "dtype: float16"),
        (CUBE.astype("i2").tobytes(), "dtype: int16"),
        (b"thirteen byte" + CUBE.tobytes(), "dtype: float32, offset: 13"),
        (CUBE.tobytes("F"), "dtype: float32, order: F"),
    ],
)
def test_layouts_give_the_same_array(tmp_path, load, contents, keys):
    (tmp_path / "x.bin").write_bytes(contents)
    values = load(f"{{path: x.bin, shape: [3, 5, 7], {keys}}}")
    assert values[1, 0, 0] == 35
    assert_array_equal(values, CUBE)


def test_a_fortran_record_is_recognised_and_read(tmp_path, load):
    with FortranFile(tmp_path / "x.dat", "w") as file:
        file.write_record(CUBE)
    with pytest.raises(UsageError, match="Fortran record, so try offset: 4"):
        load("{path: x.dat, shape: 3x5x7, dtype: f32}")
    assert_array_equal(load("{path: x.dat, shape: 3x5x7, dtype: f32, offset: 4}"), CUBE)


@pytest.mark.parametrize(
    ("size", "keys", "message"),
    [
        (840, "", "has 840 bytes.*give its shape.*210 values of float32 or 105 values of float64"),
        (840, "shape: 3x5x7", r"give its dtype \(float64 would fit\)"),
        (840, "shape: 3x5x7, dtype: f32", "has 840 bytes.*needs 420; is it float64"),
        (452, "shape: 3x5x7, dtype: f32", "needs 420.*give offset: 32"),
        (1260, "shape: 3x5x7, dtype: f32", r"try shape: \[3, 3, 5, 7\]"),
        (400, "shape: 3x5x7, dtype: f32", "holds 100 such values.*complete"),
        (420, "shape: 3x5x7, dtype: f32, offset: 999", "offset of 999 needs 1419"),
        (0, "shape: 3x5x7, dtype: f32", "has 0 bytes"),
    ],
)
def test_a_misfit_gets_the_sizes_and_the_likely_fix(tmp_path, fields, size, keys, message):
    (tmp_path / "x_3x5x7.f32").write_bytes(bytes(size))
    with pytest.raises(UsageError, match=message):
        fields(f"{{path: x_3x5x7.f32, {keys}}}")


@pytest.mark.parametrize("shape", [(30, 50, 70), (70, 50, 30), (60, 200), (200, 50)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_only_a_reversed_shape_is_warned_of(tmp_path, fields, caplog, shape, order):
    (tmp_path / "x.bin").write_bytes(waves(shape).tobytes(order))
    fields(f"{{path: x.bin, shape: {list(shape)}, dtype: f32, order: {order}}}")
    assert not caplog.text
    fields(f"{{path: x.bin, shape: {list(shape[::-1])}, dtype: f32, order: {order}}}")
    assert f"far smoother as {list(shape)}" in caplog.text


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=(4, 9000)).cumsum(axis=1),
        np.random.default_rng(0).normal(size=(40, 90)),
        np.zeros((40, 90)),
        np.full((40, 90), np.nan),
    ],
    ids=["unrelated series", "noise", "zeros", "nan"],
)
def test_data_without_neighbouring_rows_is_not_warned_of(tmp_path, fields, caplog, values):
    values.tofile(tmp_path / "x.bin")
    assert fields(f"{{path: x.bin, shape: {list(values.shape)}, dtype: f64}}")
    assert not caplog.text


def test_a_declared_fill_value_stays_out_of_the_range(tmp_path, load):
    land = np.arange(999) % 5 == 0
    np.where(land, 9.96921e36, np.linspace(0, 10, 999)).astype(">f4").tofile(tmp_path / "x.bin")
    values = load("{path: x.bin, shape: 999, dtype: '>f4', fill_value: 9.96921e36}")
    assert_array_equal(np.isnan(values), land)
    assert value_range(values).scaled(1e-3) == pytest.approx(0.01, rel=0.01)


def test_integers_with_fill_values_become_floats(tmp_path, fields):
    np.array([1, -999, 3, -1], "i2").tofile(tmp_path / "x.bin")
    field = fields("{path: x.bin, shape: 4, dtype: int16, fill_value: [-999, -1]}")["x"]
    assert_array_equal(field.load("cpu"), np.array([1, np.nan, 3, np.nan], "f4"), strict=True)
    assert (field.dtype, field.stored_dtype) == ("f4", "i2")


@pytest.mark.parametrize("large", [2**53 + 1, 2**63 - 1, -(2**62) - 1])
def test_integers_are_never_rounded_to_make_room_for_nan(tmp_path, load, large):
    entry = "{path: x.bin, shape: 3, dtype: int64, fill_value: -1}"
    np.array([2**62, -1, 7]).tofile(tmp_path / "x.bin")
    assert_array_equal(load(entry), [2.0**62, np.nan, 7])
    np.array([large, -1, 7]).tofile(tmp_path / "x.bin")
    with pytest.raises(UsageError, match=f"cannot hold {large}"):
        load(entry)


@pytest.mark.parametrize(("dtype", "fill"), [("uint8", -1), ("int8", 0.5), ("float16", 1e36)])
def test_a_fill_value_that_cannot_occur_is_refused(tmp_path, fields, dtype, fill):
    np.zeros(4, dtype).tofile(tmp_path / "x.bin")
    with pytest.raises(UsageError, match="cannot hold"):
        fields(f"{{path: x.bin, shape: 4, dtype: {dtype}, fill_value: {fill}}}")


def test_a_fill_value_with_too_few_digits_is_warned_of(tmp_path, load, caplog):
    np.array([1, 9.969209968386869e36]).tofile(tmp_path / "x.bin")
    load("{path: x.bin, shape: 2, dtype: f64, fill_value: 9.96921e36}")
    assert "no value equals the fill_value" in caplog.text


def test_a_fill_value_that_matches_nothing_is_told_the_nearest(tmp_path, load, caplog):
    np.float64([np.nan, 1, np.float32(9.96921e36)]).tofile(tmp_path / "x.bin")
    load("{path: x.bin, shape: 3, dtype: f8, fill_value: 9.96921e36}")
    assert "the nearest is 9.969209968386869e+36" in caplog.text


def test_a_run_that_several_threads_read_is_whole_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "_PIECE", 1000)
    values, path = np.arange(3000, dtype="f4").reshape(3, 1000), tmp_path / "x.raw"
    path.write_bytes(b"head" + values.tobytes())
    with raw.RawArray(path=path, shape=values.shape, dtype=values.dtype, offset=4).open() as read:
        np.testing.assert_array_equal(read((range(1, 3), range(1000))), values[1:])
        path.write_bytes(b"head" + values.tobytes()[:-1])
        with pytest.raises(ValueError, match="cut short"):
            read((range(1, 3), range(1000)))
