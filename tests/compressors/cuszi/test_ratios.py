"""Ratios on the real samples. Streams are the same on either device, so the CPU's count for both."""

import statistics
from functools import cache

import numpy as np
import pytest

import compressors
from tests.compressors.native.inputs import read, read_netcdf
from tests.helpers import in_full, waves

BOUNDS = (1e-2, 1e-3, 1e-4)
FIELDS = ("isabel", "vorticity", "TS")

# What the authors' own program (cuSZ-I 91e1bc5) reached on these fields. It has no second pass.
AUTHORS = {
    "spline": (22.46, 16.35, 8.24, 16.14, 7.0, 4.0, 16.57, 8.47, 4.64),
    "lorenzo": (18.01, 12.2, 7.27, 15.03, 7.55, 4.36, 16.48, 8.2, 4.98),
}
SZ3_MEAN = 17.6


def ratio(data, **options):
    return data.nbytes / len(compressors.compress(data, "cuszi", **options))


@cache
def sample_ratios(samples, predictor, second_pass):
    options = {"predictor": predictor, "second_pass": second_pass}
    return [ratio(read(samples, field), rel_bound=bound, **options) for field in FIELDS for bound in BOUNDS]


@pytest.mark.parametrize("second_pass", [pytest.param(False, marks=pytest.mark.full), True])
@pytest.mark.parametrize("predictor", AUTHORS)
def test_denser_than_the_authors_program_everywhere(samples, predictor, second_pass):
    ours = sample_ratios(samples, predictor, second_pass)
    assert np.all(np.greater(ours, AUTHORS[predictor]))


def test_spline_is_denser_than_sz3_on_average(samples):
    assert statistics.geometric_mean(sample_ratios(samples, "spline", True)) > SZ3_MEAN


@pytest.mark.parametrize("predictor", AUTHORS)
def test_only_the_second_pass_gets_below_a_bit_per_value(predictor):
    data = np.zeros((64, 64, 64), "f4")
    data[:16] = waves((16, 64, 64))
    options = {"rel_bound": 1e-2, "predictor": predictor}
    assert 20 < ratio(data, second_pass=False, **options) < 32 < ratio(data, **options)


def test_second_pass_changes_no_value():
    once, twice = (
        compressors.compress(waves((30, 40, 50)), "cuszi", rel_bound=1e-2, second_pass=each)
        for each in (False, True)
    )
    assert compressors.decompress(once).tobytes() == compressors.decompress(twice).tobytes()


@pytest.mark.parametrize("fill", [np.nan, 9.96921e36])
def test_land_mask_is_cheap(samples, fill):
    ocean = np.nan_to_num(read_netcdf(samples / "pop_ocean.nc", "t"), nan=fill)
    assert ratio(ocean, abs_bound=0.0335) > 9


@pytest.mark.parametrize("shape", [(100, 100, 100), (999, 999), (10**6,)])
@pytest.mark.parametrize("value", [-273.15, *in_full(0.0, 1e30, np.nan)])
def test_constant_fields_are_nearly_free(shape, value):
    for bound in ({"rel_bound": 1e-3}, {"abs_bound": 1e-3}):
        assert ratio(np.full(shape, value, "f4"), **bound) > 5000


@pytest.mark.parametrize("predictor", AUTHORS)
def test_codes_wider_than_a_byte_still_compress(predictor):
    noise = np.random.default_rng(0).normal(size=(40, 40, 40))
    assert 64 / ratio(noise, abs_bound=1e-6, predictor=predictor) < 24


def test_the_order_of_axes_follows_the_data():
    z, y, x = np.indices((65, 65, 65))
    data = (np.sin(0.05 * z) + np.sin(0.2 * y) + np.sin(1.1 * x)).astype("f4")
    ratios = [ratio(np.moveaxis(data, 2, axis), abs_bound=1e-3) for axis in range(3)]
    assert min(ratios) > 0.85 * max(ratios)


def test_array_past_the_limit_is_refused_at_once():
    with pytest.raises(compressors.CodecError, match="at most 15 GiB"):
        compressors.create("cuszi").prepare((2**32,), "f4", 1.0)


def test_components_along_the_first_axis_are_predicted_apart():
    tracks = np.sin(np.arange(60000) / np.float32([[99], [151], [233]])).astype("f4")
    assert ratio(tracks, abs_bound=1e-3) > 0.95 * ratio(tracks.ravel(), abs_bound=1e-3)
