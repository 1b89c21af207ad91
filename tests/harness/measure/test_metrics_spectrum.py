import numpy as np
import pytest

from compressors.arrays import move
from compressors.bounds import value_range
from harness.measure.metrics.registry import compute_metrics
from harness.sweep.schema import MetricEntry


def spectrum(original, decoded, device):
    arrays = move(original, device), move(decoded, device)
    return compute_metrics(*arrays, value_range(original), 0, [MetricEntry(name="spectrum")])


def noisy(shape):
    original, noise = np.random.default_rng(0).normal(size=(2, *shape))
    return original.cumsum(axis=-1), original.cumsum(axis=-1) + noise


def literal_band_power(field):
    """By the full complex transform, and a mask for each band."""
    field = field.squeeze()
    axes = range(max(field.ndim - 3, 0), field.ndim)
    power = abs(np.fft.fftn(np.nan_to_num(field - np.nanmean(field)), axes=axes)) ** 2
    frequencies = [np.rint(np.fft.fftfreq(n) * n) / n for n in field.shape[-3:]]
    squared = sum(each**2 for each in np.meshgrid(*frequencies, indexing="ij"))
    edges = [0, *(2.0**exponent for exponent in range(-16, -1)), np.inf]
    return np.array([power[..., (edges[i] < squared) & (squared <= edges[i + 1])].sum() for i in range(16)])


def assert_as_defined(result, original, decoded):
    before, after = literal_band_power(original), literal_band_power(decoded)
    deviations = after[before > 0] / before[before > 0] - 1
    assert result.spectrum_error == pytest.approx(abs(deviations).max(), rel=1e-9)
    assert result.spectrum_deviations == pytest.approx(deviations, rel=1e-3)
    assert len(result.spectrum_wavenumbers) == len(deviations)


@pytest.mark.parametrize(
    "shape",
    [(2,), (1001,), (1024,), (32, 45), (45, 32), (9, 16, 21), (60, 50, 48), (8, 1, 9, 1), (2, 3, 8, 9, 10)],
    ids=str,
)
def test_agrees_with_the_definition(shape, device):
    fields = noisy(shape)
    assert_as_defined(spectrum(*fields, device), *fields)


def test_a_pair_that_is_not_finite_is_blanked_in_both_fields(device):
    original, decoded = noisy((30, 40))
    original[3:9, 5] = np.nan
    decoded[20, 20] = np.inf
    kept = np.isfinite(original + decoded)
    assert_as_defined(spectrum(original, decoded, device), *np.where(kept, [original, decoded], np.nan))


def test_finds_the_band_of_a_damped_wave(device):
    slow, fast = (np.sin(2 * np.pi * (cycles * np.arange(1000) % 1000) / 1000) for cycles in (13, 210))
    result = spectrum(slow + fast, slow + 0.9 * fast + 5, device)
    assert result.spectrum_wavenumbers == pytest.approx([0.013, 0.210], rel=0.02)
    assert result.spectrum_deviations == pytest.approx([0, -0.19], abs=1e-12)
    assert result.spectrum_error == pytest.approx(0.19)
