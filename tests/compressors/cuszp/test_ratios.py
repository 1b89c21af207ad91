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
