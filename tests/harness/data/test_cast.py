import numpy as np
import pytest
from numpy.testing import assert_array_equal

from compressors.arrays import move
from harness.errors import UsageError
from harness.run.in_worker import examine_codec
from harness.sweep.codec_entry import CodecSetting


@pytest.mark.parametrize("stored", ["float16", "float32", "int32", "int64"])
def test_a_cast_keeps_the_values_and_tells_the_stored_type(tmp_path, fields, stored, device):
    np.save(tmp_path / "x.npy", values := np.array([0.1, -3, 1000.7]).astype(stored))
    field = fields("{path: x.npy, cast: double}")["x"]
    assert (field.dtype, field.stored_dtype, field.nbytes) == ("float64", stored, 24)
    assert_array_equal(move(field.load(device), "cpu"), np.array(values.tolist(), float), strict=True)
    assert field.source.fingerprint() != fields("{path: x.npy}")["x"].source.fingerprint()


def test_a_cast_follows_the_fill_value_and_keeps_the_type_of_the_file(tmp_path, fields):
    np.save(tmp_path / "x.npy", np.array([1, -9], "i2"))
    field = fields("{path: x.npy, cast: float64, fill_value: -9, mirror: 3}")["x"]
    assert field.stored_dtype == "int16"
    assert_array_equal(field.load("cpu"), np.array([1, np.nan, np.nan]), strict=True)


def test_a_cast_to_the_same_type_changes_nothing(tmp_path, fields):
    np.save(tmp_path / "x.npy", np.ones(3))
    assert fields("{path: x.npy, cast: float64}") == fields("{path: x.npy}")


@pytest.mark.parametrize(
    ("values", "keys", "message"),
    [
        (np.ones(2), "cast: float32", "x is float64, and float32 would round"),
        (np.ones(2, "i4"), "cast: float32", "x is int32, and float32 would round"),
        (np.ones(2, "i2"), "cast: int32", "float32 or float64, not to int32"),
        (np.array([1, 2**53 + 1]), "cast: float64", "cannot hold 9007199254740993"),
        (np.ones(2, "f4"), "dtype: float64", "or widen the values with cast: float64"),
    ],
)
def test_a_cast_never_rounds(tmp_path, load, values, keys, message):
    np.save(tmp_path / "x.npy", values)
    with pytest.raises(UsageError, match=message):
        load(f"{{path: x.npy, {keys}}}")


def test_a_codec_that_would_take_the_wider_type_says_so():
    def reason(dtype):
        return examine_codec(CodecSetting("zfp", {}, "zfp"), (8, 8), np.dtype(dtype)).skip_reason

    assert reason("float16").endswith(
        "not float16; to try it on widened values, give the data set cast: float32"
    )
    assert "cast" not in reason("complex64")
    assert reason("float32") is None
