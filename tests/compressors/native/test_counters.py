"""The native codecs' counters describe their payloads, and are the same on both devices."""

import numpy as np
import pytest

from compressors import CodecError
from compressors.arrays import move
from tests.compressors.native.inputs import DTYPES, SETTINGS, prepare, shapes_for, varied_fields
from tests.helpers import waves


def counters(setting, data, bound, device="cpu"):
    with prepare(setting, data.shape, data.dtype, bound, device) as plan:
        data, buffer = move(data, device), plan.new_buffer()
        plan.compress(data, buffer)
        size, found = plan.payload_size(), plan.counters()
    sections = [value for name, value in found.items() if name.endswith("_bytes")]
    assert min(sections) >= 0
    assert sum(sections) == size
    return found


@pytest.mark.parametrize("dtype", DTYPES)
def test_cuszp_outliers_take_the_bytes_that_the_format_gives_them(dtype, device):
    data = waves((4096,), dtype)
    plain = counters("plain", data, 0.01, device)
    assert (plain["outlier_share"], plain["outlier_bytes"], plain["raw_bytes"]) == (0, 0, 0)
    # In one sheet: the fill twice in one patch, and three literals in two patches.
    data[[3, 9, 40, 41, 100]] = np.nan, np.nan, np.inf, 1e30, -np.inf
    found = counters("plain", data, 0.01, device)
    assert found["outlier_share"] == 5 / 4096
    assert found["outlier_bytes"] == (3 + 1) * data.itemsize + 4 * (2 + 1 + 2)
    assert found["directory_bytes"] == 2 * 32 // data.itemsize * found["index_bytes"] // 8


def test_cuszp_counts_the_outliers_of_raw_and_constant_tiles(device):
    noise = np.frombuffer(np.random.default_rng(0).bytes(2**15), "f4").reshape(8, 32, 32)
    raw = counters("tiled", noise, 0.0, device)
    assert (raw["outlier_share"], raw["raw_bytes"]) == (1, noise.nbytes)
    constant = counters("tiled", np.full_like(noise, np.nan), 0.1, device)
    assert (constant["outlier_share"], constant["constant_bytes"]) == (1, constant["index_bytes"] // 2)


@pytest.mark.parametrize("predictor", ["spline", "lorenzo"])
def test_cuszi_counts_its_exact_values(predictor, device):
    data = waves((19, 21, 59))
    assert counters(predictor, data, 0.01, device)["outlier_share"] == 0
    data[5, 7, [1, 21, 57]] = np.nan
    found = counters(predictor, data, 0.01, device)
    assert (found["outlier_share"], found["raw_bytes"]) == (3 / data.size, 0)
    assert (found["anchor_bytes"] > 0) == (predictor == "spline")
    noise = np.random.default_rng(0).normal(size=(20, 30)).astype("f4")
    assert counters(predictor, noise, 0.0, device)["raw_bytes"] == noise.nbytes


@pytest.mark.parametrize("setting", ["tiled", "outlier", "spline"])
def test_sections_add_up_on_any_data(setting):
    for _, data, bound in varied_fields((9, 20, 35), "float32"):
        assert 0 <= counters(setting, data, bound)["outlier_share"] <= 1


def test_plan_does_not_keep_the_arrays_for_its_counters(device):
    with prepare("tiled", (64,), "f4", 0.1, device) as plan:
        with pytest.raises(CodecError, match="compress first"):
            plan.counters()
        plan.compress(move(waves((64,)), device), buffer := plan.new_buffer())
        assert plan.payload_size() <= buffer.size
        with pytest.raises(CodecError, match="keep its array"):
            plan.counters()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("setting", "shape"), [(each, shape) for each in SETTINGS for shape in shapes_for(each)]
)
def test_devices_agree(setting, shape, dtype):
    for name, data, bound in varied_fields(shapes_for(setting)[shape], dtype):
        assert counters(setting, data, bound, "gpu") == counters(setting, data, bound), name
