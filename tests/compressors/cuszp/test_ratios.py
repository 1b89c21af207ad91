"""Ratios on the real samples. Streams are the same on either device, so the CPU's count for both."""

import statistics

import numpy as np
import pytest

import compressors
from tests.compressors.native.inputs import read, read_netcdf
from tests.helpers import in_full, waves

BOUNDS = (1e-2, 1e-3, 1e-4)

# What the authors' own programs reached on these fields: cuSZp 3 (6ab90a5) and FSZ 1.0 (e636364).
CUSZP = {
    ("isabel", "fixed"): (7.56, 4.34, 3.0),
    ("isabel", "plain"): (8.36, 4.67, 3.16),
    ("isabel", "outlier"): (13.33, 7.84, 4.52),
    ("vorticity", "fixed"): (8.85, 4.76, 3.19),
    ("vorticity", "plain"): (10.17, 5.27, 3.42),
    ("vorticity", "outlier"): (10.82, 5.59, 3.55),
    ("TS", "fixed"): (3.54, 2.61, 2.1),
    ("TS", "plain"): (3.57, 2.61, 2.1),
    ("TS", "outlier"): (10.52, 5.9, 3.77),
}
FSZ = {
    "isabel": (13.83, 7.97, 4.7),
    "vorticity": (10.73, 5.55, 3.54),
    "TS": (10.88, 6.14, 3.91),
    "nyx_baryon_density": (59.04, 17.0, 10.07),
    "nyx_temperature": (14.04, 8.76, 5.2),
    "nyx_velocity_x": (12.22, 8.02, 4.79),
    "hacc_vx": (6.24, 3.82, 2.74),
}


def ratios(data, mode="tiled", bounds=BOUNDS):
    return [data.nbytes / len(compressors.compress(data, rel_bound=bound, mode=mode)) for bound in bounds]


@pytest.mark.parametrize(("field", "mode"), CUSZP)
def test_block_modes_stand_in_for_cuszp(samples, field, mode):
    assert ratios(read(samples, field), mode) == pytest.approx(CUSZP[field, mode], rel=0.02)


def test_tiled_is_denser_than_fsz_everywhere(samples):
    ours = {field: ratios(read(samples, field)) for field in FSZ}
    for field, theirs in FSZ.items():
        assert np.all(np.greater(ours[field], theirs)), field
    del ours["hacc_vx"]
    assert statistics.geometric_mean(np.ravel(list(ours.values()))) > 17


def test_land_mask_is_cheap(samples):
    ocean = read_netcdf(samples / "pop_ocean.nc", "t")
    assert np.isnan(ocean).sum() == 36526
    assert ratios(ocean, bounds=[1e-3])[0] > 10


@pytest.mark.parametrize("shape", [(64, 128, 128), (100, 100, 100), (999, 999), (10**6,), (300000, 3)])
@pytest.mark.parametrize("value", [-273.15, *in_full(0.0, 1e30, np.nan)])
def test_constant_fields_are_nearly_free(shape, value):
    data = np.full(shape, value, "f4")
    for bound in ({"rel_bound": 1e-3}, {"abs_bound": 1e-3}):
        assert data.nbytes / len(compressors.compress(data, **bound)) > 1000


def test_interleaved_components_are_predicted_apart():
    tracks = waves((30000,))[:, None] + np.float32([0, 100, -100])
    together, apart = (len(compressors.compress(each, abs_bound=1e-3)) for each in (tracks, tracks.T))
    assert together < 1.15 * apart


def ratio(data, **options):
    return data.nbytes / len(compressors.compress(data, **options))


def test_lossless_ratio(samples):
    fields = [read(samples, field) for field in FSZ if field != "hacc_vx"]
    assert statistics.geometric_mean(ratio(field, mode="lossless") for field in fields) > 1.67


@pytest.mark.parametrize(("field", "by_logarithm"), [("nyx_baryon_density", 11.7), ("nyx_temperature", 13.3)])
def test_pointwise_bound_does_as_well_as_a_logarithm_taken_by_hand(samples, field, by_logarithm):
    assert ratio(read(samples, field), pw_rel_bound=1e-2) > by_logarithm


def smooth(dtype="f8"):
    """From 0 to 1, and no sum of one function per axis, which the predictor would remove whole."""
    z, y, x = np.indices((16, 64, 64))
    field = np.sin(x / 9 + z / 7) * np.cos(y / 11 - x / 17)
    return ((field - field.min()) / np.ptp(field)).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "origin", "unit"),
    [
        *(("f4", *each) for each in [(101325, 20), (-101325, 15.5), (16380, 10), (1e30, 1e27)]),
        *(("f4", *each) for each in [(0, 3.4e38), (-3e38, 6e38), (0, 1e-36), (0, 1e-41)]),
        *(("f8", *each) for each in [(1.7e9, 100), (-1e14, 100), (0, 1.79e308), (0, 1e-306), (0, 1e-319)]),
    ],
)
def test_any_unit_and_origin(dtype, origin, unit):
    moved = (origin + unit * smooth()).astype(dtype)
    assert ratio(moved, rel_bound=1e-3) > 0.8 * ratio(smooth(dtype), rel_bound=1e-3)


@pytest.mark.parametrize("fill", [np.nan, 9.96921e36])
def test_land_mask_is_cheap_far_from_zero_too(fill):
    data, land = (101325 + 20 * smooth()).astype("f4"), smooth()[0] > 0.8
    assert ratio(np.where(land, np.float32(fill), data), abs_bound=0.02) > 0.6 * ratio(data, abs_bound=0.02)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("origin", [-0.5, 1, 1e25])
@pytest.mark.parametrize("bound", [1e-20, 1e-44])
def test_bound_below_the_resolution_gives_about_the_lossless_ratio(bound, origin, dtype):
    data = ((smooth() + 1) * origin + (origin < 0)).astype(dtype) - (origin < 0) / 4
    assert ratio(data, abs_bound=bound) > 0.9 * ratio(data, mode="lossless") > 1.05


def test_lossless_finds_bits_that_are_never_set():
    data = smooth("f4") + 1
    assert ratio(data.astype("f8"), mode="lossless") > 1.9 * ratio(data, mode="lossless")
    halves = (data.view("u4") & 0xFFFF0000).view("f4")
    assert ratio(halves, mode="lossless") > 8


@pytest.mark.parametrize("options", [{"mode": "lossless"}, {"pw_rel_bound": 1e-2}], ids=str)
def test_signs_and_zeros_cost_about_a_bit_at_most(options):
    data, rng = np.exp(9 * smooth("f4")), np.random.default_rng(0)

    def bits(factors):
        return 32 / ratio(data * np.float32(factors), **options)

    assert bits(-1) == bits(1)
    assert bits(rng.choice([-1, 1], data.shape)) < bits(1) + 1.15
    assert bits(np.arange(64) < 45) < bits(1) + 1
    assert bits(np.arange(64) < 32) < 0.55 * bits(1)
