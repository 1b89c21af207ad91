"""The kernels and their NumPy twin write the same bytes and decode to the same bits."""

import numpy as np
import pytest

import compressors
from tests.compressors.cuszp.inputs import DTYPES, MODES, SHAPES, varied_fields
from tests.compressors.cuszp.test_bound import HARD_INPUTS
from tests.helpers import compress_with_guard, decompress_with_guard, waves

pytestmark = pytest.mark.gpu

VARIANTS = [("tiled", name) for name in SHAPES] + [(mode, "line") for mode in MODES[1:]]


def assert_twins_agree(data, bound, mode, name="", blocks=None):
    codec = compressors.create("cuszp", mode=mode)
    on_cpu, on_gpu = (codec.prepare(data.shape, data.dtype, bound, device) for device in ("cpu", "gpu"))
    on_gpu._encoder_blocks = blocks or on_gpu._encoder_blocks
    payload = compress_with_guard(on_cpu, data)
    for _ in range(3):  # launches alternate in how they mark the ledger
        assert compress_with_guard(on_gpu, data).get().tobytes() == payload.tobytes(), name
    decoded = decompress_with_guard(on_cpu, payload)
    assert decompress_with_guard(on_gpu, payload).tobytes() == decoded.tobytes(), name


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("mode", "shape"), VARIANTS)
def test_varied_fields(mode, shape, dtype):
    for name, data, bound in varied_fields(SHAPES[shape], dtype):
        assert_twins_agree(data, bound, mode, name)


@pytest.mark.parametrize("mode", MODES)
def test_hard_inputs(mode):
    for name, (data, bound) in HARD_INPUTS.items():
        assert_twins_agree(data, bound, mode, name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_more_tiles_than_the_gpu_holds_blocks(dtype):
    data = waves((203, 230, 251), dtype)
    data[50:90] = 0
    data[120:130] = np.random.default_rng(0).normal(0, 1e12, data[120:130].shape)
    assert_twins_agree(data, 1e-3, "tiled")


@pytest.mark.parametrize(
    ("mode", "dtype"), [("tiled", "float32"), ("tiled", "float64"), ("outlier", "float32")]
)
def test_two_blocks_take_every_tile(mode, dtype):
    """Their pools wrap round and fill up, on an array that is small enough for the sanitizers."""
    for name, data, bound in varied_fields((27, 32, 127), dtype):
        assert_twins_agree(data, bound, mode, name, blocks=2)


@pytest.mark.parametrize("width", [*range(2, 18), 33, 100])
def test_every_narrow_layout(width):
    assert_twins_agree(waves((1500, width)), 1e-3, "tiled")
