"""A fill value never sets a relative bound in silence, and one that is declared comes back exactly."""

import numpy as np
import pytest

import compressors
from compressors import bounds
from compressors.arrays import move
from compressors.bounds import survey_range, value_range
from compressors.stream.slabbed import _bridged
from tests.helpers import assert_within_bound, span, waves

SEA = 275 + 20 * (waves((60, 80), "f8") - 1) / 4
LAND = np.arange(80) < 10


def with_land(fill, dtype="f4"):
    return np.where(LAND, fill, SEA).astype(dtype)


@pytest.mark.parametrize("fill", [-999, 0, 1e20, -1e30, 9.96921e36])
def test_an_undeclared_fill_value_is_named(fill, device):
    with pytest.warns(UserWarning, match="pass it as fill_value") as caught:
        compressors.compress(move(with_land(fill), device), rel_bound=1e-3)
    sea = with_land(fill)[:, ~LAND]
    assert f"{fill:g}, far from the other values ({sea.min():.7g} to {sea.max():.7g})" in str(
        caught[0].message
    )
    assert caught[0].filename == __file__


def test_warning_for_many_arrays_names_the_callers_line_too():
    with pytest.warns(UserWarning, match="pass it as fill_value") as caught:
        compressors.compress_many([with_land(-999)], rel_bound=1e-3, device="cpu")
    assert caught[0].filename == __file__


def test_fill_values_at_both_ends_and_in_other_parts_are_named(device):
    parts = [move(np.float32(each), device) for each in (SEA, [-1e30, np.nan], [1e20])]
    assert "set by -1e+30 and 1e+20" in survey_range(parts)[1]


def test_two_fill_values_on_one_side_are_named_with_all_their_digits(device):
    data = with_land(-9999, "f8")
    data[7, 20] = fill = -8888.123456789
    assert f"set by -9999 and {fill}," in survey_range([move(data, device)])[1]


@pytest.mark.parametrize(
    "values",
    [
        SEA,
        np.maximum(SEA - 288, 0),
        np.random.default_rng(0).lognormal(0, 3, 10**5),
        np.broadcast_to(LAND, SEA.shape).astype("u1"),
        np.repeat(np.float32([0, 1, 1000]), 99),
        np.full(99, np.nan),
    ],
    ids=["smooth", "clipped", "heavy tail", "mask", "three levels", "no values"],
)
def test_ordinary_fields_raise_no_doubt(values, device):
    assert survey_range([move(values, device)])[1] == ""


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "u8"])
@pytest.mark.parametrize("size", [64, 257, 300001])
def test_the_ends_are_found_wherever_they_lie(dtype, size, device):
    rng = np.random.default_rng(size)
    values = rng.integers(1001, 1010, size).astype(dtype)
    values[rng.choice(size, 8, replace=False)] = [0, 0, 5, 1000, 1010, 1990, 2000, 2000]
    found, doubt = survey_range([move(values, device)])
    assert found == (0, 2000)
    assert doubt.endswith("0 and 5 and 1990 and 2000, far from the other values (1000 to 1010)")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8", "u1"])
def test_three_values_at_each_end_are_found_however_batches_share_them(dtype, device, monkeypatch):
    monkeypatch.setitem(bounds._BATCH, device, 16)
    rng = np.random.default_rng(0)
    for _ in range(60):
        values = rng.integers(0, rng.choice([1, 2, 3, 4, 7, 200]), rng.integers(1, 90)).astype(dtype)
        if rng.random() < 0.3:
            values.sort()
        if values.dtype.kind == "f":
            spoilt = rng.random(values.size) < rng.choice([0, 0.1, 0.95])
            values[spoilt] = rng.choice([np.nan, np.inf, -np.inf], spoilt.sum())
        expected = np.unique(values[np.isfinite(values)]).tolist()
        found = np.unique(bounds._extremes(move(values, device))).tolist()
        assert (found[:3], found[-3:]) == (expected[:3], expected[-3:])


def test_the_range_of_wide_integers_is_exact(device):
    assert value_range(move(1_700_000_000 * 10**9 + np.arange(100), device)).scaled(1) == 99


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("codec", ["cuszp", "cuszi"])
@pytest.mark.parametrize(("fill", "dtype"), [(-9999.9, "f4"), (1e20, ">f8"), (285.123, "f4")])
def test_a_declared_fill_value_is_kept_and_stays_out_of_the_range(codec, fill, dtype, device):
    data = with_land(fill, dtype)
    stream = compressors.compress(
        data if device == "cpu" else move(data, device), codec, rel_bound=1e-3, fill_value=fill
    )
    decoded = compressors.decompress(stream)
    assert isinstance(decoded, np.ndarray) == (device == "cpu")
    decoded, data = move(decoded, "cpu"), move(data, "cpu")
    assert_within_bound(data, decoded, 1e-3 * span(SEA[:, ~LAND]))
    np.testing.assert_array_equal(decoded == data.dtype.type(fill), np.broadcast_to(LAND, SEA.shape))
    np.testing.assert_array_equal(
        move(compressors.decompress(stream, np.s_[3, 5:20]), "cpu"), decoded[3, 5:20]
    )
    assert len(stream) < data.nbytes / 3


def test_several_fill_values_and_nothing_else():
    data = np.float32([-1, 1e20, np.nan] * 30)
    stream = compressors.compress(data, rel_bound=1e-3, fill_value=[-1, 1e20, np.nan])
    np.testing.assert_array_equal(compressors.decompress(stream), data)


@pytest.mark.parametrize(
    ("fill", "dtype"), [("land", "f4"), (1e300, "f4"), (0.5, "i4"), (-1, "u1"), ([None], "f4")]
)
def test_a_fill_value_that_the_data_cannot_hold_is_refused(fill, dtype):
    pytest.importorskip("zstandard")
    with pytest.raises(compressors.CodecError, match="fill_value must be a number that"):
        compressors.compress(np.ones(9, dtype), "zstd", fill_value=fill)


@pytest.mark.parametrize(
    ("values", "bridged"),
    [([0, 0, 3, 0, 5, 6, 0, 0], [3, 3, 3, 3, 5, 6, 6, 6]), ([1, 0, 0, 4], [1, 1, 1, 4]), ([1, 2], [1, 2])],
)
def test_the_codec_sees_each_hole_as_the_value_before_it(values, bridged):
    values = np.float32(values).reshape(2, -1)
    assert _bridged(values, values == 0).ravel().tolist() == bridged
