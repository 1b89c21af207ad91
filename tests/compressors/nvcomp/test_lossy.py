import numpy as np
import pytest

import compressors
from compressors.external.nvcomp.bitcomp import bitcomp_delta
from tests.helpers import assert_within_bound, compress_with_guard, decompress_with_guard


@pytest.mark.parametrize(
    ("bound", "dtype", "delta"),
    [
        (1e-3, "f4", 2**-9),
        (0.95e-3, "f4", 2**-10),
        (2**-10, "f8", 2**-9),
        (2**-15, "f2", 2**-14),
        (0.99 * 2**-15, "f2", 0),
        (1e9, "f2", 2**5),
        (1e300, "f4", 2**104),
        (0.0, "f4", 0),
    ],
)
def test_step_is_a_normal_power_of_two_within_the_bound(bound, dtype, delta):
    assert bitcomp_delta(bound, np.dtype(dtype)) == delta


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"algorithm": "sparse"}, {"integers": "unsigned"}], ids=str)
def test_recorded_bound_is_the_one_really_used(dtype, options):
    data = np.random.default_rng(0).random(50000).astype(dtype)
    data[[5, 9]] = np.nan, np.inf
    with compressors.create("nvcomp-bitcomp-lossy", **options).prepare(data.shape, dtype, 0.03) as plan:
        decoded = decompress_with_guard(plan, compress_with_guard(plan, data))
    assert plan.effective_bound == 2**-6
    assert_within_bound(data, decoded, 2**-6)
    assert np.abs(data[10:] - decoded[10:]).max() > 0.9 * 2**-6


@pytest.mark.gpu
def test_constant_field_comes_back_exactly():
    data = np.full(9999, 0.1, "f4")
    stream = compressors.compress(data, "nvcomp-bitcomp-lossy", rel_bound=1e-2)
    np.testing.assert_array_equal(compressors.decompress(stream), data)
