"""Ratios on the real samples. Streams are the same on either device, so the CPU's count for both."""

import statistics
from functools import cache

import numpy as np
import pytest

import compressors
from compressors.stream import container
from tests.compressors.native.inputs import DTYPES, read, read_netcdf
from tests.helpers import assert_within_bound, in_full, waves

BOUNDS = (1e-2, 1e-3, 1e-4)
FIELDS = ("isabel", "vorticity", "TS")

# What the authors' own program (cuSZ-I 91e1bc5) reached on these fields. It has no second pass.
AUTHORS = {
    "spline": (22.46, 16.35, 8.24, 16.14, 7.0, 4.0, 16.57, 8.47, 4.64),
    "lorenzo": (18.01, 12.2, 7.27, 15.03, 7.55, 4.36, 16.48, 8.2, 4.98),
}
SZ3_MEAN = 17.6
STRIPS = ("nyx_baryon_density", "nyx_temperature", "nyx_velocity_x")
RELEASED_MEAN = 28.0  # of the fields and the strips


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


def test_smooth_wave_at_a_loose_bound_is_not_left_to_linear_stencils():
    """They give it 300. Their errors are small in each pass, but add up."""
    radius = np.linalg.norm(np.indices((96, 96, 96)) - 40, axis=0)
    wave = np.sin(radius / 5) * np.exp(-(((radius - 30) / 25) ** 2))
    assert ratio(wave.astype("f4"), abs_bound=0.03) > 380


def test_array_past_the_limit_is_refused_at_once():
    with pytest.raises(compressors.CodecError, match="at most 15 GiB"):
        compressors.create("cuszi").prepare((2**32,), "f4", 1.0)


def test_components_along_the_first_axis_are_predicted_apart():
    tracks = np.sin(np.arange(60000) / np.float32([[99], [151], [233]])).astype("f4")
    assert ratio(tracks, abs_bound=1e-3) > 0.95 * ratio(tracks.ravel(), abs_bound=1e-3)


def test_six_fields_are_no_less_dense_than_in_the_first_format(samples):
    strips = [ratio(read(samples, strip), rel_bound=bound) for strip in STRIPS for bound in BOUNDS]
    assert statistics.geometric_mean(sample_ratios(samples, "spline", True) + strips) > RELEASED_MEAN


def smooth(shape, seed=0):
    """From 0 to 1: a few plane waves."""
    rng, indices = np.random.default_rng(seed), np.indices(shape)
    field = sum(np.sin(np.tensordot(rng.normal(0, 0.06, len(shape)), indices, 1) + each) for each in range(6))
    return (field - field.min()) / np.ptp(field)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("count", [3, 6])
def test_unrelated_planes_cost_no_more_than_each_alone(count, axis):
    offsets = np.resize([115e3, 55e3, 14e3], count)
    planes = np.float32([offset + 8000 * smooth((120, 240), seed) for seed, offset in enumerate(offsets)])
    alone = statistics.harmonic_mean(ratio(plane, abs_bound=100) for plane in planes)
    assert ratio(np.moveaxis(planes, 0, axis), abs_bound=100) > 0.95 * alone


@pytest.mark.parametrize("shape", [(200, 300), (48, 48, 48)])
def test_layered_model_is_near_sz3(shape):
    pytest.importorskip("pysz")
    data = (1500 + 350 * np.floor(8 * smooth(shape))).astype("f4")
    assert 1.5 * ratio(data, rel_bound=1e-4) > data.nbytes / len(
        compressors.compress(data, "sz3", rel_bound=1e-4)
    )


@pytest.mark.parametrize(
    ("dtype", "origin", "unit"),
    [
        *(("f4", origin, 20) for origin in (101325, 65530, -3e4)),  # the second crosses a power of two
        *(("f4", 0, unit) for unit in (3e38, 1e30, 1e-36, 1e-39)),
        *(
            ("f8", origin, unit)
            for origin, unit in ((1.7e9, 100), (1e15, 300), (0, 1e308), (0, 1e-315), (0, 1e-319))
        ),
    ],
)
def test_unit_and_origin_cost_at_most_a_fifth(dtype, origin, unit, device):
    """Rounding to the shifted values adds noise, which a field with a ratio over 100 feels more."""
    field = smooth((80, 100, 120))[::2, ::2, ::2]
    moved = (origin + unit * field).astype(dtype)
    stream = compressors.compress(moved, "cuszi", abs_bound=1e-3 * unit, device=device)
    assert_within_bound(moved, compressors.decompress(stream, device=device), 1e-3 * unit)
    assert device == "cpu" or stream == compressors.compress(
        moved, "cuszi", abs_bound=1e-3 * unit, device="cpu"
    )
    assert moved.nbytes / len(stream) > 0.8 * ratio(field.astype(dtype), abs_bound=1e-3)


@pytest.mark.parametrize(("field", "bound", "better"), [("TS", 1e-4, "lorenzo"), (STRIPS[1], 1e-3, "spline")])
def test_auto_writes_the_shorter_payload(samples, field, bound, better, device):
    data = read(samples, field)[..., :64, :128]
    payloads = {}
    for predictor in ("spline", "lorenzo", "auto"):
        stream = compressors.compress(data, "cuszi", rel_bound=bound, predictor=predictor, device=device)
        payloads[predictor] = bytes(container.unpack(stream)[1])
    assert payloads["auto"] == payloads[better] == min(payloads.values(), key=len)
    assert_within_bound(data, compressors.decompress(stream, device=device), bound * float(np.ptp(data)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bound", [0.3, 1e-2, 1e-4])
@pytest.mark.parametrize("predictor", ["spline", *in_full("auto", "lorenzo")])
def test_keep_sign_keeps_zeros_and_signs(predictor, bound, dtype, device):
    field = (smooth((20, 40, 50)) - 0.5).astype(dtype)
    for data in (np.maximum(field, 0) ** 2, np.where(smooth(field.shape, 1) > 0.6, 0, 9 * field)):
        options = {"abs_bound": bound, "predictor": predictor, "device": device}
        stream = compressors.compress(data, "cuszi", keep_sign=True, **options)
        assert_within_bound(data, decoded := compressors.decompress(stream, device=device), bound)
        assert ((decoded == 0) | (np.sign(decoded) == np.sign(data))).all()
        assert len(stream) < 1.3 * len(compressors.compress(data, "cuszi", **options)) + 20  # and the option


def test_the_spline_alone_keeps_neither(samples):
    data = np.nan_to_num(read_netcdf(samples / "pop_ocean.nc", "urot"))
    plain, kept = (
        compressors.compress(data, "cuszi", rel_bound=1e-3, keep_sign=each) for each in (False, True)
    )
    assert compressors.decompress(plain)[data == 0].any()
    assert not compressors.decompress(kept)[data == 0].any()
    assert len(kept) < 1.1 * len(plain)


def test_lorenzo_gives_decoded_values_back_whatever_else_changes():
    """Stores that rewrite a chunk rely on that. The spline predictor cannot offer it."""
    rng, options = np.random.default_rng(0), {"abs_bound": 1e-3, "predictor": "lorenzo"}
    first = compressors.decompress(
        compressors.compress(smooth((20, 40, 50)).astype("f4"), "cuszi", **options)
    )
    changed = rng.random(first.shape) < 0.3
    edited = np.where(changed, rng.normal(0, 50, first.shape), first).astype("f4")
    second = compressors.decompress(compressors.compress(edited, "cuszi", **options))
    np.testing.assert_array_equal(second[~changed], first[~changed])
