"""Arrays that are aimed at the limits of the two formats."""

import numpy as np

import compressors
from tests.helpers import assert_within_bound


def test_codes_that_wrap_round_in_a_smooth_field(device):
    data = np.linspace(-1, 1, 500)
    stream = compressors.compress(data, rel_bound=1e-10, device=device)
    assert_within_bound(data, compressors.decompress(stream, device=device), 2e-10)


def test_real_field_at_the_end_of_the_codes_range(samples, device):
    data = np.fromfile(samples / "isabel_pressure.raw", "f4").reshape(100, 100, 100).astype("f8")
    stream = compressors.compress(data, abs_bound=2e-7, device=device)
    assert_within_bound(data, compressors.decompress(stream, device=device), 2e-7)
