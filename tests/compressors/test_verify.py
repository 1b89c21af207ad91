import itertools
import math
import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from skimage.metrics import normalized_root_mse, peak_signal_noise_ratio

from compressors import Job, Kind
from compressors.arrays import INTEGERS, NUMBERS, move
from compressors.bounds import Bound, value_range
from compressors.plan import EmptyPlan
from compressors.verify import Quality, Verifier, compare, digest, wrong_values
from tests.helpers import span, waves


def quality(original, decoded, device):
    original, decoded = move(original, device), move(decoded, device)
    return compare(original, decoded, value_range(original))


def noisy(shape, dtype):
    original = 8 * waves(shape, "float64")
    decoded = original + np.random.default_rng(0).uniform(0, 3, shape)
    return original.astype(dtype), decoded.astype(dtype)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_agrees_with_scikit_image(dtype, device):
    original, decoded = noisy((513, 515), dtype)
    x, y = original.astype("f8"), decoded.astype("f8")
    result = quality(original, decoded, device)
    assert result.psnr == pytest.approx(peak_signal_noise_ratio(x, y, data_range=span(x)), rel=1e-12)
    assert result.nrmse == pytest.approx(normalized_root_mse(x, y, normalization="min-max"), rel=1e-12)
    assert result.max_error == np.abs(x - y).max()
    assert not result.identical


def test_an_exact_copy_has_infinite_psnr(device):
    original = np.array([1, np.nan, np.inf, -np.inf, 2], "f4")
    result = quality(original, original.copy(), device)
    assert (result, result.psnr) == (Quality(0, 0, identical=True), math.inf)


@pytest.mark.parametrize(
    ("before", "after"), [(np.nan, 0), (0, np.nan), (np.inf, -np.inf), (np.inf, np.nan), (np.inf, 3e38)]
)
def test_a_changed_nan_or_infinity_is_an_infinite_error(before, after, device):
    result = quality(np.array([1, before, 2], "f4"), np.array([1, after, 2], "f4"), device)
    assert (result.max_error, result.psnr, result.identical) == (math.inf, -math.inf, False)


def test_masked_values_stay_out_of_the_mean(device):
    result = quality(np.array([0, np.nan, 10], "f4"), np.array([1, np.nan, 9], "f4"), device)
    assert (result.max_error, result.psnr) == (1, pytest.approx(20))


def test_sees_errors_among_subnormals(device):
    original = np.array([1e-40, 3e-39], "f4")
    result = quality(original, np.zeros(2, "f4"), device)
    assert result.max_error == float(original[1]) > 0
    expected = math.hypot(*original.tolist()) / math.sqrt(2) / span(original)
    assert result.nrmse == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("size", [sys.float_info.max, 1e-300])
def test_float64_extremes_neither_overflow_nor_vanish(size, device):
    original = np.array([-size, size])
    result = quality(original, original / 2, device)
    assert (result.max_error, result.nrmse) == (size / 2, pytest.approx(0.25))


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16"])
def test_differences_do_not_wrap_or_overflow(dtype, device):
    limits = np.finfo(dtype) if dtype == "float16" else np.iinfo(dtype)
    original = np.array([limits.min, limits.max], dtype)
    result = quality(original, original[::-1], device)
    assert (result.max_error, result.nrmse) == (float(limits.max) - float(limits.min), 1)


@pytest.mark.parametrize(("before", "after", "dtype"), [(0.0, -0.0, "f4"), (2**62, 2**62 + 1, "i8")])
def test_identical_means_bit_for_bit(before, after, dtype, device):
    assert not quality(np.array([1, before], dtype), np.array([1, after], dtype), device).identical


def test_any_error_in_a_constant_field_has_infinite_nrmse(device):
    original = np.full(9, 2.5, "f4")
    assert quality(original, original.copy(), device) == Quality(0, 0, identical=True)
    assert quality(original, original + 1, device) == Quality(1, math.inf, False, max_pw_rel_error=0.4)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1, 31, 257, 2**18 + 5])
def test_the_devices_agree(size):
    original, decoded = noisy((size,), "float32")
    original[7::11] = decoded[7::11] = np.nan
    cpu, gpu = (quality(original, decoded, device) for device in ("cpu", "gpu"))
    assert gpu == replace(cpu, nrmse=pytest.approx(cpu.nrmse, rel=1e-12))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", ["smallest_subnormal", "eps", "max"])
def test_a_pointwise_bound_is_judged_without_rounding(device, dtype, scale):
    rng, unit = np.random.default_rng(0), float(getattr(np.finfo(dtype), scale))
    original = (rng.uniform(0.1, 0.5, 40) * (unit * 2**20 if unit < 1 else unit)).astype(dtype)
    decoded = (original * rng.uniform(0.6, 1.9, 40)).astype(dtype)
    for x, y in zip(original[:, None], decoded[:, None], strict=True):
        share = quality(x, y, device).max_pw_rel_error
        below = math.nextafter(share, 0)
        assert below < abs(Fraction(x.item()) - Fraction(y.item())) / Fraction(x.item()) <= share
        assert not wrong_values(x, y, Kind.ERROR_BOUNDED, Bound("pw_rel", share)).any()
        assert wrong_values(x, y, Kind.ERROR_BOUNDED, Bound("pw_rel", below)).all()


def test_lost_signs_and_zeros_are_counted(device):
    original = np.array([1, -1, 0, -0.0, 1e-45, 2, np.nan, np.inf, 0, 4], "f4")
    decoded = np.array([-1, 0, 1e-45, 0, 0, 2.5, np.nan, np.inf, 0, 4], "f4")
    found = quality(original, decoded, device)
    assert (found.sign_change_share, found.max_pw_rel_error) == (4 / 8, math.inf)
    assert "a zero" in found.violation(Kind.ERROR_BOUNDED, Bound("pw_rel", 0.5))
    kept = quality(original[5:], decoded[5:], device)
    assert (kept.sign_change_share, kept.max_pw_rel_error) == (0, 0.25)
    assert not kept.violation(Kind.ERROR_BOUNDED, Bound("pw_rel", 0.25))
    assert "2.5 times the pointwise bound" in kept.violation(Kind.ERROR_BOUNDED, Bound("pw_rel", 0.1))


@pytest.mark.parametrize(
    ("original", "decoded", "nrmse"),
    [([0, 1e-310], [0, 5e-311], 0.5), ([0, 1], [1e-200, 1], 1e-200), ([0, 1], [1e200, 1], 1e200)],
)
def test_squares_neither_vanish_nor_overflow(original, decoded, nrmse, device):
    original, decoded = (move(np.float64(values), device) for values in (original, decoded))
    found = compare(original, decoded, value_range(original)).nrmse
    assert found == pytest.approx(nrmse / 2**0.5, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("dtype", "start"), [("i8", 1_700_000_000 * 10**9), ("i8", -(2**63)), ("u8", 2**64 - 2000)]
)
def test_wide_integers_are_compared_exactly(dtype, start, device):
    original = np.arange(1000, dtype=dtype) + np.array(start, dtype)
    decoded = original.copy()
    decoded[500] += 3
    result = quality(original, decoded, device)
    assert (result.max_error, result.nrmse) == (3, pytest.approx(3 / 1000**0.5 / 999))
    assert np.flatnonzero(wrong_values(original, decoded, Kind.ERROR_BOUNDED, Bound("abs", 2))) == [500]


@pytest.mark.parametrize("bound", [None, Bound("abs", 0), Bound("abs", 0.5), Bound("abs", 1)])
@pytest.mark.parametrize("kind", Kind)
def test_the_mask_of_wrong_values_agrees_with_the_verdict(kind, bound):
    values = np.float32([0, -0.0, 1, np.nan, np.inf, -np.inf])
    for before, after in itertools.product(values.reshape(-1, 1), repeat=2):
        violated = bool(quality(before, after, "cpu").violation(kind, bound))
        assert wrong_values(before, after, kind, bound) == [violated], (before, after)


@pytest.mark.parametrize(("dtype", "size"), [("f4", 100001), ("f8", 5000), ("u1", 4099), ("f2", 333)])
def test_a_digest_sees_values_that_change_places(dtype, size, device):
    values = np.random.default_rng(0).uniform(0, 200, size).astype(dtype)
    swapped, last_changed = values.copy(), values.copy()
    swapped[[1, 9]] = swapped[[9, 1]]
    last_changed[-1] += 1
    found = [int(digest(move(each, device))) for each in (values, np.sort(values), swapped, last_changed)]
    assert len(set(found)) == 4
    assert int(digest(move(np.insert(values, 0, 0), device)[1:].copy())) == found[0]


@pytest.mark.parametrize("original", [np.float32([0, np.nan, np.inf]), np.int16([0, -1, 7])])
def test_a_decoder_that_writes_nothing_gets_no_value_right(original):
    idle = EmptyPlan(Job(original.shape, original.dtype, None, "cpu"), 0)
    out = Verifier(original).decompress(idle, idle.new_buffer(), original.copy())
    assert wrong_values(original, out, Kind.ERROR_BOUNDED, Bound("abs", 0)).all()
