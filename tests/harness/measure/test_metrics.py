"""The default metrics, and what holds for all metrics alike."""

import math
import tracemalloc

import numpy as np
import pytest

from compressors.arrays import NUMBERS, move
from compressors.bounds import value_range
from harness.measure.metrics.interface import Metrics
from harness.measure.metrics.registry import ALWAYS, compute_metrics
from harness.sweep.schema import MetricEntry
from tests.helpers import waves

COSTLY = ("ssim", "spectrum")


def metrics(original, decoded, device, limit=math.inf, costly=()):
    entries = [*ALWAYS, *(MetricEntry(name=name) for name in costly)]
    found = compute_metrics(
        move(original, device), move(decoded, device), value_range(original), limit, entries
    )
    assert not found.problems
    return found.model_copy(update={"sources": {}})


def quantised(shape, dtype="float64"):
    """Small whole numbers, which every dtype holds, with errors that depend on their neighbours."""
    original = np.rint(10 * waves(shape, "float64") + np.random.default_rng(0).uniform(0, 4, shape))
    return original.astype(dtype), (np.rint(original / 7) * 7).astype(dtype)


def literal_autocorrelation(errors):
    """NaN marks what is left out."""
    centred = errors.ravel() - np.nanmean(errors)
    lags = range(1, min(17, centred.size))
    return [np.nanmean(centred[:-lag] * centred[lag:]) / np.nanvar(errors) for lag in lags]


def assert_close(actual, expected, *names):
    for name in names or Metrics.model_fields:
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), rel=1e-9, abs=1e-12), name


def assert_as_defined(result, x, y):
    kept = np.isfinite(y - x)
    errors = np.where(kept, y - x, np.nan)
    limit = np.nanmax(abs(errors))
    assert result.pearson == pytest.approx(np.corrcoef(x[kept], y[kept])[0, 1], abs=1e-12)
    assert result.autocorrelation == pytest.approx(literal_autocorrelation(errors), abs=1e-12)
    assert result.histogram == np.histogram(errors[kept], 33, (-limit, limit))[0].tolist()
    assert result.histogram_limit == limit


@pytest.mark.parametrize("shape", [(5,), (17,), (33,), (40, 50), (2**16 + 3,), (65, 66, 67)], ids=str)
def test_agree_with_their_definitions(shape, device):
    original = waves(shape, "float64")
    decoded = original + np.sin(np.arange(original.size).reshape(shape) / 3) / 9 + 0.02
    assert_as_defined(metrics(original, decoded, device), original, decoded)


def test_leave_out_pairs_that_are_not_finite(device):
    original = waves((3000,), "float64")
    decoded = original + np.random.default_rng(0).normal(0, 0.1, 3000)
    original[3::17] = decoded[3::17] = np.nan
    original[100], decoded[200], decoded[300] = -np.inf, np.inf, np.nan
    assert_as_defined(metrics(original, decoded, device), original, decoded)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_dtype_gives_what_float64_gives_on_the_cpu(dtype, device):
    expected = metrics(*quantised((9, 20, 21)), "cpu", costly=COSTLY)
    assert None not in dict(expected).values()
    assert_close(metrics(*quantised((9, 20, 21), dtype), device, costly=COSTLY), expected)


@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [
        ("f4", 2.0**-149, 0),
        ("f8", 2.0**-1074, 0),
        ("f8", 2.0**1017, 0),
        ("f8", 1, 2.0**52),
        ("f4", 1, 2.0**23),
    ],
)
def test_do_not_depend_on_unit_or_offset(dtype, factor, offset, device):
    fields = quantised((40, 50))
    moved = ((each * factor + offset).astype(dtype) for each in fields)
    result, expected = metrics(*moved, device, costly=COSTLY), metrics(*fields, "cpu", costly=COSTLY)
    assert_close(result, expected, "pearson", "autocorrelation", "histogram", "spectrum_error")


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [("i8", 1_700_000_000 * 10**9), ("i8", -(2**63) + 9), ("i8", 2**63 - 99), ("u8", 2**64 - 99)],
)
def test_integers_that_float64_cannot_hold_lose_nothing(dtype, offset, device):
    fields = quantised((9, 20, 21), "int64")
    moved = ((each.astype(object) + offset).astype(dtype) for each in fields)
    result = metrics(*moved, device, costly=COSTLY)
    # At this offset the luminance term of SSIM is 1 already, and float64 is still exact.
    expected = metrics(*(each + np.copysign(2.0**50, float(offset)) for each in fields), "cpu", costly=COSTLY)
    assert result.histogram_limit == 3
    assert_close(result, expected)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_small_errors_of_integers_that_span_their_type_are_exact(dtype, device):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    original = random.integers(limits.min + 128, limits.max - 128, 5000, dtype)
    errors = random.integers(-128, 129, 5000)
    result = metrics(original, (original.astype(object) + errors).astype(dtype), device)
    expected = metrics(np.zeros(5000), errors.astype("f8"), "cpu")
    assert result.histogram_limit == 128
    assert_close(result, expected, "histogram", "autocorrelation")


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_errors_of_integers_do_not_wrap_around(dtype, device):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    result = metrics(np.array([low, high, high], dtype), np.array([high, low, low], dtype), device)
    assert (result.histogram_limit, result.histogram) == (2.0**64, [2, *[0] * 31, 1])


@pytest.mark.parametrize("offset", [30, -90])
def test_ssim_of_integers_keeps_their_means(offset, device):
    fields = [each + offset for each in quantised((20, 21), "int64")]
    expected = metrics(*(each.astype("f8") for each in fields), "cpu", costly=["ssim"])
    assert_close(metrics(*fields, device, costly=["ssim"]), expected, "ssim")


@pytest.mark.parametrize(
    ("asked", "limit", "bins"),
    [
        (2, 2, [8, 16, 24, 24]),
        (1, 1, [0, 16, 32, 32]),
        (0, 1, [0, 16, 32, 32]),
        (math.inf, 1, [0, 16, 32, 32]),
    ],
)
def test_the_histogram_spans_the_limit_or_else_every_error(asked, limit, bins, device):
    result = metrics(np.zeros(4), np.array([-1.0, 0, 1, 1]), device, asked)
    assert (result.histogram_limit, result.histogram) == (limit, np.bincount(bins, minlength=33).tolist())


def test_an_exact_copy(device):
    original = waves((20, 21))
    result = metrics(original, original.copy(), device, 0, COSTLY)
    assert (result.pearson, result.ssim, result.spectrum_error, result.autocorrelation) == (1, 1, 0, None)
    assert (result.histogram_limit, result.histogram[16], sum(result.histogram)) == (0, 420, 420)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1, 1), (30, 31)], ids=str)
@pytest.mark.parametrize("value", [0.0, 0.1, 5e-324, -1.7e308])
def test_a_constant_field_has_no_correlation_or_spectrum(value, shape, device):
    original = np.full(shape, value)
    result = metrics(original, original.copy(), device, 0, COSTLY)
    assert (result.pearson, result.autocorrelation, result.spectrum_error, result.ssim) == (
        None,
        None,
        None,
        1,
    )


def test_a_field_decoded_to_a_constant(device):
    result = metrics(waves((30, 31)), np.full((30, 31), 0.1, "f4"), device, costly=COSTLY)
    assert result.pearson is None
    assert set(result.spectrum_deviations) == {-1}


@pytest.mark.parametrize("size", [0, 50])
def test_nothing_is_defined_without_a_finite_pair(size, device):
    assert metrics(np.ones(size), np.full(size, np.nan), device, costly=COSTLY) == Metrics()


def test_autocorrelation_ends_at_the_first_lag_without_pairs(device):
    original = np.array([0, 0, 0, np.nan, np.nan, np.nan, np.nan, 0])
    assert len(metrics(original, np.arange(8.0), device).autocorrelation) == 2


def test_garbage_gives_a_record_that_survives_json(device):
    original = waves((30, 31), "float64")
    garbage = np.random.default_rng(0).integers(0, 2**64, (30, 31), "u8").view("f8")
    result = metrics(original, garbage, device, costly=COSTLY)
    assert abs(result.pearson) < 0.2
    assert result.spectrum_error == math.inf
    assert Metrics.model_validate_json(result.model_dump_json()) == result


@pytest.mark.parametrize("costly", [(), ("ssim",), ("spectrum",)])
def test_costly_metrics_are_computed_only_on_request(costly):
    result = metrics(*quantised((100,)), "cpu", costly=costly)
    assert (result.ssim is not None) == ("ssim" in costly)
    assert (result.spectrum_error is not None) == ("spectrum" in costly)


def test_repeat_exactly_and_make_a_small_record(device):
    fields = quantised((520, 520), "float32")
    first, second = (metrics(*fields, device, costly=COSTLY) for _ in range(2))
    assert first == second
    assert len(first.model_dump_json()) < 1500


def test_memory_on_the_cpu_does_not_grow_with_the_field():
    def peak(size):
        fields = quantised((size,), "float32")
        tracemalloc.start()
        try:
            metrics(*fields, "cpu", costly=["ssim"])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2**21) < 1.1 * peak(2**18)


@pytest.mark.gpu
def test_the_gpu_needs_no_field_sized_memory(cupy):
    original, decoded = (cupy.asarray(np.resize(each, 2**24)) for each in quantised((999,), "float32"))
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        result = metrics(original, decoded, "gpu", 4, ["ssim"])
    assert sum(result.histogram) == original.size
    assert 0 < pool.total_bytes() < original.nbytes / 8
