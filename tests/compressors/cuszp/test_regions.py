import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

import compressors
from compressors.arrays import move
from compressors.native.cuszp.plan import Window
from tests.compressors.native.inputs import SETTINGS, bound_for
from tests.compressors.native.limits import random_bits
from tests.helpers import compress_with_guard, waves

SHAPES = [(19, 70, 90), (3, 1, 7, 40, 64), (200, 333), (40, 50, 3), (300, 5, 5), (30011,), ()]


def awkward_field(shape, dtype):
    """With outliers, and with constant and raw stretches."""
    data = waves(shape, dtype).reshape(-1)
    data[::997] = np.nan
    data[: data.size // 5] = 1
    data[data.size // 2 :] -= 3
    data[-data.size // 5 :] = random_bits(np.random.default_rng(0), data.shape, data.dtype)[-data.size // 5 :]
    return data.reshape(shape)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("setting", "dtype"),
    [("tiled", "f4"), ("tiled", "f8"), ("outlier", "f4"), ("lossless", "f8"), ("pointwise", "f4")],
)
def test_any_region_equals_that_part_of_the_whole(shape, setting, dtype, device):
    options = SETTINGS[setting][1] | bound_for(setting, 1e-3)
    stream = compressors.compress(move(awkward_field(shape, dtype), device), **options)
    whole = move(compressors.decompress(stream), "cpu")

    @settings(derandomize=True, deadline=None, max_examples=12, database=None)
    @given(arrays.basic_indices(shape))
    def check(region):
        np.testing.assert_array_equal(
            move(compressors.decompress(stream, region), "cpu"), whole[region], strict=True
        )

    check()


@pytest.mark.parametrize(
    ("shape", "region", "most_tiles"),
    [
        ((64, 128, 128), np.s_[8:16, 32:64, 64:96], 1),
        ((64, 128, 128), np.s_[:, 5, 5], 8),
        ((64, 128, 128), np.s_[::40], 32),
        ((4, 64, 64, 64), np.s_[:, 9], 16),
        ((1024, 1024), np.s_[100:120, 500:510], 1),
        ((2**20,), np.s_[500000:500100], 1),
    ],
)
def test_only_the_tiles_around_a_region_are_read(shape, region, most_tiles, monkeypatch):
    plan = compressors.create("cuszp").prepare(shape, "f4", 1e-3, "cpu")
    payload, read, tiles_of = compress_with_guard(plan, waves(shape)), [], Window.tiles
    monkeypatch.setattr(Window, "tiles", lambda *both: read.extend(tiles := tiles_of(*both)) or tiles)
    assert np.abs(plan.decompress_region(payload, region) - waves(shape)[region]).max() <= 1e-3
    assert 0 < len(read) <= most_tiles < plan.geometry.tiles / 3


@pytest.mark.parametrize("region", [9, (0, 0, 0), [1, 2], 1.5, np.s_[::0], (..., ...)])
def test_bad_region_is_refused(region):
    with pytest.raises(compressors.CodecError, match=r"axis|axes"):
        compressors.decompress(compressors.compress(waves((9, 9)), abs_bound=1), region)


@pytest.mark.gpu
def test_codec_without_random_access_gives_regions_too():
    data = waves((30, 40))
    stream = compressors.compress(data, "nvcomp-lz4")
    np.testing.assert_array_equal(compressors.decompress(stream, np.s_[::-2, 7]), data[::-2, 7])
    assert compressors.decompress(stream, np.s_[5:5]).shape == (0, 40)
