import itertools

import numpy as np
import pytest

from compressors.arrays import move
from compressors.bounds import value_range
from harness.measure.metrics.registry import compute_metrics
from harness.sweep.schema import MetricEntry
from tests.helpers import waves

# From calculateSSIM of QCAT 1.7 (github.com/szcompressor/qcat, commit f39b1a2906f7) on `coarsened`.
QCAT = [
    ((1000,), "float32", 0.8164655086750506),
    ((1000,), "float64", 0.8164655065344784),
    ((60, 75), "float32", 0.8225498789199047),
    ((60, 75), "float64", 0.8225498787493222),
    ((24, 31, 40), "float32", 0.803079301808607),
    ((24, 31, 40), "float64", 0.8030793022226762),
]


def ssim(original, decoded, device):
    arrays = move(original, device), move(decoded, device)
    return compute_metrics(*arrays, value_range(original), 0, [MetricEntry(name="ssim")]).ssim


def coarsened(shape, dtype):
    """A field with flat parts and a rough copy of it, by exact arithmetic alone."""
    original = np.maximum(waves(shape, "float64") - 3, -0.25)
    noise = np.arange(original.size).reshape(shape) ** 2 % 101 / 2048
    return original.astype(dtype), (np.rint(original * 4) / 4 + noise).astype(dtype)


def window_ssim(x, y):
    span = np.ptp(x) or 1
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    c3 = c2 / 2
    covariance = np.mean((x - x.mean()) * (y - y.mean()))
    luminance = (2 * x.mean() * y.mean() + c1) / (x.mean() ** 2 + y.mean() ** 2 + c1)
    contrast = (2 * x.std() * y.std() + c2) / (x.var() + y.var() + c2)
    structure = (covariance + c3) / (x.std() * y.std() + c3)
    return luminance * contrast * structure


def literal_ssim(original, decoded):
    x, y = original.astype("f8"), decoded.astype("f8")
    corners = itertools.product(*(range(0, max(length - 6, 1), 2) for length in x.shape))
    windows = [tuple(slice(start, start + 7) for start in corner) for corner in corners]
    return np.mean([window_ssim(x[w], y[w]) for w in windows if np.isfinite([x[w], y[w]]).all()])


@pytest.mark.parametrize(("shape", "dtype", "expected"), QCAT)
def test_agrees_with_qcat(shape, dtype, expected, device):
    # QCAT rounds the range of a float32 window to float32.
    tolerance = 1e-9 if dtype == "float32" else 1e-13
    assert ssim(*coarsened(shape, dtype), device) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    "shape", [(7,), (8,), (301,), (20, 33), (17, 20, 25), (5,), (3, 40), (40, 2), (12, 4, 19)], ids=str
)
def test_agrees_with_a_loop_over_the_definition(shape, device):
    fields = coarsened(shape, "float32")
    assert ssim(*fields, device) == pytest.approx(literal_ssim(*fields), abs=1e-13)


def test_leaves_out_windows_with_values_that_are_not_finite(device):
    original, decoded = coarsened((30, 31), "float64")
    original[3, 4] = decoded[3, 4] = np.nan
    decoded[20, 22] = np.inf
    assert ssim(original, decoded, device) == pytest.approx(literal_ssim(original, decoded), abs=1e-13)
    original[::5] = np.nan
    assert ssim(original, decoded, device) is None


def test_ignores_axes_of_length_one(device):
    fields = coarsened((9, 10, 11), "float32")
    assert ssim(*(each.reshape(9, 1, 10, 11, 1) for each in fields), device) == ssim(*fields, device)


def test_averages_over_the_volumes_of_a_stack(device):
    original, decoded = coarsened((2, 3, 9, 10, 11), "float32")
    expected = np.mean([literal_ssim(original[i], decoded[i]) for i in np.ndindex(2, 3)])
    assert ssim(original, decoded, device) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("factor", [2.0**-1070, 2.0**-600, 2.0**600, 2.0**1020])
def test_without_flat_windows_the_unit_does_not_matter(factor, device):
    rng = np.random.default_rng(0)
    original = rng.integers(-12, 13, (15, 16)).astype("f8")
    decoded = original + rng.integers(-2, 3, original.shape)
    expected = literal_ssim(original, decoded)
    assert ssim(original * factor, decoded * factor, device) == pytest.approx(expected, abs=1e-13)


def test_flat_windows_make_it_depend_on_the_unit(device):
    """QCAT takes 1 as the range of a flat window, whatever the unit, and the manual gives these values."""
    noise = np.where(np.arange(1001) % 2, 0.01, -0.01)
    half_flat = np.maximum(np.linspace(-1, 1, 1001), 0) * 1000
    in_units = [ssim(half_flat * unit, (half_flat + noise) * unit, device) for unit in (2.0**-20, 2.0**10)]
    assert in_units == pytest.approx([1.00, 0.50], abs=0.005)


def test_a_large_offset_does_not_cancel_the_variances(device):
    original, decoded = np.random.default_rng(0).integers(0, 9, (2, 15, 16)).astype("f8")
    decoded += original
    expected = literal_ssim(original + 2**26, decoded + 2**26)
    assert ssim(original + 2**51, decoded + 2**51, device) == pytest.approx(expected, abs=1e-12)


def test_errors_that_dwarf_a_window_give_zero(device):
    original = waves((40,), "float64")
    assert ssim(original * 1e-300, original, device) == pytest.approx(0, abs=1e-100)
