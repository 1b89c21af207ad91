"""The bound holds for every value of every input, on either device."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests.compressors.native.inputs import (
    DTYPES,
    HARD_INPUTS,
    MODES,
    PREDICTORS,
    QUANTISERS,
    assert_kept,
    prepare,
    shapes_for,
    varied_fields,
)
from tests.helpers import compress_with_guard, decompress_with_guard, span, waves

each_mode = pytest.mark.parametrize("mode", MODES + PREDICTORS + QUANTISERS)


def round_trip(data, bound, mode, device):
    with prepare(mode, data.shape, data.dtype, bound, device) as plan:
        payload = compress_with_guard(plan, data)
        assert_kept(mode, data, decompress_with_guard(plan, payload), bound)
    assert payload.size <= 1.02 * data.nbytes + 8
    return payload.size


@each_mode
@pytest.mark.parametrize("name", HARD_INPUTS)
def test_hard_inputs(name, mode, device):
    round_trip(*HARD_INPUTS[name], mode, device)


def layouts():
    """To save time, the predictors of cuszi and the other quantisers of cuszp take the shapes in turn."""
    for turn, (mode, dtype) in enumerate(itertools.product(PREDICTORS + MODES + QUANTISERS, DTYPES)):
        for position, shape in enumerate(shapes_for(mode)):
            marks = pytest.mark.full if mode not in MODES and position % 4 != turn % 4 else ()
            yield pytest.param(mode, dtype, shape, marks=marks)


@pytest.mark.parametrize(("mode", "dtype", "shape"), list(layouts()))
def test_varied_fields(mode, dtype, shape, device):
    for _, data, bound in varied_fields(shapes_for(mode)[shape], dtype):
        round_trip(data, bound, mode, device)


@each_mode
def test_incompressible_data_is_stored_at_its_own_size(mode, device):
    rng = np.random.default_rng(0)
    data = rng.uniform(-1e3, 1e3, (200, 300)).astype("f4")
    assert round_trip(data, 1e-7, mode, device) <= 1.001 * data.nbytes
    data = np.frombuffer(rng.bytes(data.nbytes), "f4").reshape(data.shape)
    assert round_trip(data, 1e-44, mode, device) == pytest.approx(data.nbytes, rel=1e-3)


@each_mode
def test_every_bound_down_to_below_the_resolution(mode, device):
    data = np.random.default_rng(0).normal(0, 10, (12, 12, 12, 12)).astype("f4")
    for exponent in range(1, 17):
        round_trip(data, 10.0**-exponent * span(data), mode, device)


@each_mode
@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 1023, 1025, 32769])
def test_odd_lengths(length, mode, device):
    round_trip(np.random.default_rng(0).normal(size=length), 1e-6, mode, device)


@each_mode
def test_axes_of_length_one_change_nothing(mode, device):
    data = waves((64, 64))
    assert round_trip(data[None, :, None, :, None], 1e-3, mode, device) == round_trip(
        data, 1e-3, mode, device
    )


@each_mode
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    data=arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, max_dims=4, max_side=12)),
    bound=st.floats(0, allow_infinity=False),
)
def test_any_array_and_bound(data, bound, mode):
    round_trip(data, bound, mode, "cpu")


@each_mode
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    shape=arrays.array_shapes(max_dims=3, max_side=70),
    dtype=st.sampled_from(DTYPES),
    offset=st.floats(-1e6, 1e6),
    noise=st.floats(0, 10),
    exponent=st.integers(-9, 1),
)
def test_any_smooth_field(shape, dtype, offset, noise, exponent, mode):
    data = waves(shape) + offset + noise * np.random.default_rng(0).normal(size=shape)
    round_trip(data.astype(dtype), 10.0**exponent, mode, "cpu")
