"""A payload that is damaged behind a valid checksum gives an error or wrong values, and no more."""

import contextlib

import numpy as np
import pytest

import compressors
from tests.compressors.cuszp.inputs import SHAPES, varied_fields
from tests.helpers import compress_with_guard, decompress_with_guard


@pytest.mark.parametrize(
    ("mode", "shape", "dtype"),
    [("tiled", "ragged", "f4"), ("tiled", "triples", "f8"), ("outlier", "line", "f4")],
)
def test_decoder_stays_within_its_buffers(mode, shape, dtype, device):
    rng, codec = np.random.default_rng(0), compressors.create("cuszp", mode=mode)
    for _, data, bound in varied_fields(SHAPES[shape], dtype):
        plan = codec.prepare(data.shape, data.dtype, bound, device)
        sound = compress_with_guard(codec.prepare(data.shape, data.dtype, bound, "cpu"), data)
        for reach, changes in ((64, 1), (sound.size, 3), (sound.size, sound.size // 20)):
            damaged = sound.copy()
            damaged[rng.integers(min(reach, sound.size), size=changes)] = rng.integers(256, size=changes)
            for payload in (damaged, damaged[: rng.integers(sound.size) // 4 * 4].copy()):
                with contextlib.suppress(compressors.StreamError), np.errstate(all="ignore"):
                    assert decompress_with_guard(plan, payload).shape == data.shape
