"""A payload that is damaged behind a valid checksum gives an error or wrong values, and no more."""

import numpy as np
import pytest

import compressors
from tests.compressors.native import fuzz
from tests.compressors.native.inputs import create
from tests.helpers import assert_within_bound, compress_with_guard, decompress_with_guard, waves


@pytest.mark.parametrize("target", range(len(fuzz.TARGETS)), ids=lambda number: str(fuzz.TARGETS[number]))
def test_decoder_stays_within_its_buffers(target, device):
    """For every codec, mode, dtype and layout."""
    rounds = 8 if device == "gpu" else 1
    seeds = range(target, rounds * len(fuzz.TARGETS), len(fuzz.TARGETS))
    assert sum(fuzz.fuzz_once(seed, device)["refused"] for seed in seeds)


@pytest.mark.parametrize("mode", ["tiled", "spline", "lorenzo"])
@pytest.mark.parametrize("values", ["coded", "raw", "constant"])
def test_payload_that_is_cut_short_is_reported(values, mode, device):
    data = waves((16, 64, 64)) * np.float32(values == "coded")
    if values == "raw":
        data = np.random.default_rng(0).normal(size=data.shape).astype("f4") ** 9 * np.float32(1e25)
    plan = create(mode).prepare(data.shape, data.dtype, 1e-3, device)
    payload = compress_with_guard(plan, data)
    for length in (4, payload.size - 4, payload.size - 1):
        with pytest.raises(compressors.StreamError):
            decompress_with_guard(plan, payload[:length].copy())
    assert_within_bound(data, decompress_with_guard(plan, payload), 1e-3)
