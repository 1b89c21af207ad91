"""In every store the bound holds, and what marks missing data is kept, however the array is written."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import compressors
from compressors.storage import NumcodecsCodec, ZarrCodec, hdf5_filter
from tests.compressors.native.inputs import MODES
from tests.compressors.storage.stores import KINDS, needs_filter, stored
from tests.helpers import assert_within_bound, waves

SHAPE, CHUNKS = (7, 37, 45), (4, 32, 32)
STABLE = [{"mode": mode, "abs_bound": 1e-2} for mode in MODES] + [
    {"pw_rel_bound": 1e-2},
    {"mode": "lossless"},
]
MAKERS = [ZarrCodec, NumcodecsCodec, pytest.param(hdf5_filter, marks=needs_filter)]


def assert_kept(expected, found, fill, abs_bound=0, pw_rel_bound=0, **_):
    assert_within_bound(
        expected, found, abs_bound or pw_rel_bound * np.abs(expected[np.isfinite(expected)].astype("f8"))
    )
    assert (found[expected == fill] == fill).all()
    assert not (fill and (found[expected != fill] == fill).any())


@st.composite
def writes(draw):
    """A box, and how its values are made."""
    box = tuple(slice(start := draw(st.integers(0, n - 1)), draw(st.integers(start + 1, n))) for n in SHAPE)
    scale, offset = draw(st.sampled_from([1e-3, 1, 1e3, 1e30])), draw(st.sampled_from([0, -999, 1e5]))
    return box, scale, offset, draw(st.sampled_from([0, 0.02, 0.9])), draw(st.integers(0, 99))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    setting=st.sampled_from(STABLE),
    dtype=st.sampled_from(["f4", "f8"]),
    fill=st.sampled_from([0.0, -999.0, np.nan, 9.969209968386869e36]),
    boxes=st.lists(writes(), min_size=2, max_size=5),
)
def test_rewriting_parts_of_chunks(kind, tmp_path, setting, dtype, fill, boxes):
    expected = np.full(SHAPE, fill, dtype)
    with stored(kind, tmp_path, SHAPE, CHUNKS, dtype, fill=fill, **setting) as array:
        before = array[...]
        for box, scale, offset, special_share, seed in boxes:
            rng = np.random.default_rng(seed)
            values = (offset + scale * (waves(SHAPE, "f8") - 3 + rng.normal(0, 0.1, SHAPE))).astype(dtype)
            specials = rng.choice([fill, np.nan, -np.inf, 0], SHAPE).astype(dtype)
            array[box] = expected[box] = np.where(rng.random(SHAPE) < special_share, specials, values)[box]
            assert_kept(expected, found := array[...], expected.dtype.type(fill), **setting)
            before[box] = found[box]
            np.testing.assert_array_equal(found, before)  # nothing else has moved at all


@pytest.mark.parametrize("kind", KINDS)
def test_no_value_turns_into_the_fill(kind, tmp_path):
    """Here the fill is itself one of the quantiser's levels."""
    fill = compressors.decompress(compressors.compress(np.float32([3, 3]), abs_bound=0.25))[0]
    data = waves(SHAPE)
    data[0, :5] = fill
    with stored(kind, tmp_path, SHAPE, CHUNKS, "f4", fill=float(fill), abs_bound=0.25) as array:
        array[...] = data
        assert_kept(data, array[...], fill, abs_bound=0.25)


@pytest.mark.parametrize("kind", KINDS)
def test_no_value_turns_into_a_zero_that_is_given_as_the_fill(kind, tmp_path):
    data = waves(SHAPE) - 3
    data[0, :5] = 0
    with stored(kind, tmp_path, SHAPE, CHUNKS, "f4", abs_bound=0.25, fill_value=0) as array:
        array[...] = data
        assert_within_bound(data, array[...], 0.25)
        np.testing.assert_array_equal(array[...] == 0, data == 0)


@pytest.mark.parametrize("kind", KINDS)
def test_fill_value_that_the_type_cannot_hold(kind, tmp_path):
    with (
        pytest.raises(ValueError, match="float32"),
        stored(kind, tmp_path, SHAPE, CHUNKS, "f4", abs_bound=1, fill_value=1e300) as array,
    ):
        array[...] = 1


@pytest.mark.parametrize("fill", [0.0, -999.0])
@pytest.mark.parametrize("kind", KINDS)
def test_cuszi_written_once(kind, fill, tmp_path):
    data = waves(SHAPE)
    data[1, 3:20], data[5, 7] = fill, np.nan
    with stored(kind, tmp_path, SHAPE, CHUNKS, "f4", "cuszi", fill, abs_bound=1e-2, write_once=True) as array:
        array[...] = data
        assert_kept(data, array[...], fill, abs_bound=1e-2)


@pytest.mark.parametrize("codec", ["zfp", "sz3", "sperr"])
def test_other_codecs_keep_nan_and_their_bound(codec, tmp_path):
    data = waves(SHAPE)
    data[5, 7] = np.nan
    with stored(
        "zarr3", tmp_path, SHAPE, CHUNKS, "f4", codec, np.nan, abs_bound=1e-2, write_once=True
    ) as array:
        array[...] = data
        assert_within_bound(data, array[...], 1e-2)


@pytest.mark.parametrize(
    ("codec", "keywords"), [("zfp", {"mode": "rate", "rate": 16}), ("sperr", {"abs_bound": 1e-2})]
)
def test_huge_padding_of_edge_chunks_harms_no_value(codec, keywords, tmp_path):
    data = waves(SHAPE)
    with stored("zarr3", tmp_path, SHAPE, CHUNKS, "f4", codec, 9.97e36, **keywords, write_once=True) as array:
        array[...] = data
        assert_within_bound(data, array[...], 1e-2)


def test_cuszi_is_refused_for_a_reason():
    data, written = waves((16, 32, 32)), np.zeros((16, 32, 32), "f4")
    for plane in range(16):
        written[plane] = data[plane]
        written = compressors.decompress(compressors.compress(written, "cuszi", abs_bound=1e-2))
    assert np.abs(written - data).max() > 1e-2


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    ("codec", "keywords", "message"),
    [
        ("cuszi", {"abs_bound": 0.1}, "write_once=True"),
        ("cuszi", {"abs_bound": 0.1, "predictor": "lorenzo"}, "write_once=True"),
        ("cuszp", {"pw_rel_bound": 0.1, "mode": "plain"}, "write_once=True"),
        ("cuszp", {"rel_bound": 1e-3}, r"give abs_bound=0.001 \* float\(np.nanmax"),
        ("cuszp", {}, "needs abs_bound"),
        ("cuszp", {"mode": "lossless", "abs_bound": 1}, "takes no bound"),
        ("cuszp", {"abs_bound": -1}, "abs_bound"),
        ("cuszp", {"abs_bound": 1, "mdoe": "plain"}, "unknown option"),
        ("cuszi", {"abs_bound": 1, "writeonce": True}, "Did you mean 'write_once'"),
        ("./mine.py:Mine", {"abs_bound": 1}, "only an installed codec"),
        ("command", {"compress": "true"}, "cannot name a program"),
        ("numcodecs", {"chain": ["pickle"]}, "not on the list"),
    ],
)
def test_settings_that_are_refused(make, codec, keywords, message):
    with pytest.raises(compressors.CodecError, match=message):
        make(codec, **keywords)
