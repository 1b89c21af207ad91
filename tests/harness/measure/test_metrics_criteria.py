"""DSSIM, the Kolmogorov-Smirnov test, bias and gradient error."""

import tracemalloc

import netCDF4
import numpy as np
import pytest
from scipy import stats

from compressors.arrays import NUMBERS
from harness.measure.metrics import kolmogorov, pairs
from tests.harness.measure.test_metrics import metrics, quantised

NAMES = ("dssim", "ks", "bias", "gradient")
COLUMNS = ("dssim", "ks", "ks_p", "bias", "gradient_error")


def results(original, decoded, device):
    found = metrics(original, decoded, device, costly=NAMES)
    return {name: getattr(found, name) for name in COLUMNS}


def fields(shape, masked=False):
    """Smooth, with a flat part, and rounded more coarsely in later planes."""
    *planes, i, j = np.indices(shape, sparse=True)
    original = np.maximum(np.sin(i / 7 + sum(planes)) * np.cos(j / 11) + j / 90, -0.3).astype("float32")
    step = 0.01 * (1 + sum(planes))
    decoded = (np.rint(original / step) * step + 0.001).astype("float32")
    if masked:
        for each in (original, decoded):
            np.copyto(each, np.nan, where=((i - 20) ** 2 + (j - 9) ** 2 < 150) | ((i * j) % 13 == 5))
    return original, decoded


@pytest.fixture
def small_tiles(monkeypatch):
    """Small fields then span several tiles along every axis, and several intervals of the KS test."""
    monkeypatch.setattr(pairs, "_TILE_SIZES", {"cpu": 600, "gpu": 600})
    monkeypatch.setattr(pairs, "_TILE_ROWS", 20)
    monkeypatch.setattr(kolmogorov, "_SORTED_AT_ONCE", 2000)


# What ldcpy 0.20 gives as ssim_fp, with the first of three axes as the vertical one.
LDCPY = {
    ((11, 11), False): 0.9997449003,
    ((45, 70), False): 0.9985967277,
    ((45, 70), True): 0.9986668954,
    ((3, 45, 70), True): 0.9941566075,
    ((7, 12, 13), False): 0.0021856801,
}


@pytest.mark.parametrize(("shape", "masked"), LDCPY, ids=str)
def test_dssim_is_ldcpys(shape, masked, device, small_tiles):
    found = metrics(*fields(shape, masked), device, costly=["dssim"]).dssim
    assert found == pytest.approx(LDCPY[shape, masked], abs=1e-8)


def test_dssim_of_the_samples_is_ldcpys(samples, device):
    def least(path, name, part=...):
        with netCDF4.Dataset(samples / path) as file:
            x = file[name][:].filled(np.nan).astype("float32")
        step = 2e-3 * float(np.nanmax(x) - np.nanmin(x))
        y = (np.rint(x / np.float64(step)) * step).astype("float32")
        return metrics(x[part], y[part], device, costly=["dssim"]).dssim

    assert least("cesm_ts.nc", "TS", 0) == pytest.approx(0.9806313787, abs=1e-8)
    assert least("pop_ocean.nc", "t") == pytest.approx(0.9613690847, abs=1e-8)


def test_dssim_is_of_the_worst_plane_that_has_values(device):
    original, decoded = fields((2, 2, 20, 30))
    original[0, 1] = decoded[0, 1] = np.nan
    original[1, 0] = decoded[1, 0] = 7
    planes = [results(original[at], decoded[at], device)["dssim"] for at in np.ndindex(2, 2)]
    assert planes[1:3] == [None, 1]
    whole = results(original[:, None], decoded[:, None], device)["dssim"]
    assert whole == pytest.approx(min(planes[0], planes[3]), abs=1e-12)


@pytest.mark.parametrize("shape", [(500,), (10, 50), (20, 20, 3)], ids=str)
def test_dssim_is_undefined_where_no_window_fits(shape, device):
    assert results(*quantised(shape), device)["dssim"] is None


@pytest.mark.filterwarnings("ignore:ks_2samp")
@pytest.mark.parametrize("shape", [(2, 3), (45, 70), (100, 100), (5, 45, 70)], ids=str)
@pytest.mark.parametrize("kind", ["rounded", "masked", "noisy", "mostly zero", "apart"])
def test_ks_bias_and_gradient_error_are_as_defined(shape, kind, device, small_tiles):
    x, y = (each.astype(float) for each in fields(shape, kind == "masked"))
    if kind == "noisy":
        y = x + np.random.default_rng(0).normal(0, 1e-3, shape)
    elif kind == "mostly zero":
        x, y = np.where(x > np.quantile(x, 0.7), x, 0), np.where(y > np.quantile(x, 0.8), y, -0.0)
    elif kind == "apart":
        y += 10
    test = stats.ks_2samp(x[~np.isnan(x)], y[~np.isnan(y)])
    of_errors, of_values = (
        sum(np.nansum(np.diff(each, axis=k) ** 2) for k in range(x.ndim)) for each in (y - x, x)
    )
    found = metrics(x, y, device, costly=NAMES[1:])
    assert (found.ks, found.ks_p) == pytest.approx((test.statistic, test.pvalue), rel=1e-9, abs=0)
    assert found.bias == pytest.approx(np.nanmean(y - x), rel=1e-9)
    assert found.gradient_error == pytest.approx(np.sqrt(of_errors / of_values), rel=1e-9)


def test_an_exact_copy_is_perfect(device):
    original, _ = fields((45, 70), masked=True)
    perfect = {"dssim": 1, "ks": 0, "ks_p": 1, "bias": 0, "gradient_error": 0}
    assert results(original, original, device) == perfect
    constant = np.full((12, 12), 3.0)
    assert results(constant, constant, device) == perfect | {"gradient_error": None}
    assert results(constant * np.nan, constant * np.nan, device) == dict.fromkeys(COLUMNS)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_dtype_gives_what_float64_gives_on_the_cpu(dtype, device):
    expected = results(*quantised((2, 20, 21)), "cpu")
    assert results(*quantised((2, 20, 21), dtype), device) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("dtype", "power"), [("float32", -140), ("float64", -1000), ("float64", 1019)])
def test_the_unit_changes_only_the_bias(dtype, power, device):
    arrays = [each - each.max() / 2 for each in quantised((20, 21))]
    expected = results(*arrays, "cpu")
    expected["bias"] *= 2.0**power
    found = results(*((each * 2.0**power).astype(dtype) for each in arrays), device)
    assert found == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.full
def test_memory_on_the_cpu_is_less_than_one_field(monkeypatch):
    monkeypatch.setattr(kolmogorov, "_SORTED_AT_ONCE", 2**16)
    original = np.random.default_rng(0).random((2048, 4096), "float32")
    original[:1024] = 0
    decoded = original * 1.001
    results(*quantised((20, 21)), "cpu")  # imports
    tracemalloc.start()
    try:
        results(original, decoded, "cpu")
        assert tracemalloc.get_traced_memory()[1] < original.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu_on_a_field_of_many_tiles(cupy):
    arrays = fields((2, 1100, 1500), masked=True)
    assert results(*arrays, "gpu") == pytest.approx(results(*arrays, "cpu"), rel=1e-9)
