"""The kernels and the CPU's code write the same bytes and decode to the same bits."""

import functools
import itertools

import numpy as np
import pytest

from compressors.cuda import kernel, nvrtc
from tests.compressors.native.inputs import (
    DTYPES,
    HARD_INPUTS,
    MODES,
    PREDICTORS,
    QUANTISERS,
    SETTINGS,
    assert_twins_agree,
    shapes_for,
    varied_fields,
)
from tests.compressors.native.limits import AIMS
from tests.helpers import waves

pytestmark = pytest.mark.gpu

VARIANTS = [(mode, shape) for mode in SETTINGS for shape in shapes_for(mode)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("mode", "shape"), VARIANTS)
def test_varied_fields(mode, shape, dtype):
    for name, data, bound in varied_fields(shapes_for(mode)[shape], dtype):
        assert_twins_agree(data, bound, mode, name)


@pytest.mark.parametrize("architecture", ["75", "80"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("mode", "shape"),
    [
        *(("tiled", shape) for shape in ("aligned", "ragged", "narrow", "triples", "line")),
        *((mode, "line") for mode in MODES[1:]),
        *itertools.product(QUANTISERS, ("aligned", "triples")),
        *itertools.product(PREDICTORS, ("ragged", "plane", "line")),
    ],
)
def test_code_for_older_gpus(mode, shape, dtype, architecture, cupy, monkeypatch):
    """The driver compiles their PTX for this GPU. Turing has no asynchronous copies or warp reductions."""
    if int(cupy.cuda.Device().compute_capability) < int(architecture):
        pytest.skip("this GPU is older")
    loaded = []

    def older_code(source, _):
        loaded.append(nvrtc.compile_source(source, architecture, "ptx"))
        return loaded[-1]

    monkeypatch.setattr(kernel, "compile_source", older_code)
    monkeypatch.setattr(kernel, "_code", {})
    monkeypatch.setattr(kernel, "_kernel", functools.cache(kernel._kernel.__wrapped__))
    shape, rng = shapes_for(mode)[shape], np.random.default_rng(0)
    with np.errstate(all="ignore"):
        aimed = [(aim.__name__, *aim(rng, shape, np.dtype(dtype), None)) for aim in AIMS]
    for name, data, bound in (*varied_fields(shape, dtype), *aimed):
        assert_twins_agree(data, bound, mode, name)
    assert loaded
    assert all(f".target sm_{architecture}".encode() in code for code in loaded)


@pytest.mark.parametrize("mode", SETTINGS)
def test_hard_inputs(mode):
    for name, (data, bound) in HARD_INPUTS.items():
        assert_twins_agree(data, bound, mode, name)


@pytest.mark.parametrize("mode", ["tiled", *QUANTISERS, *PREDICTORS])
@pytest.mark.parametrize("dtype", DTYPES)
def test_more_tiles_than_the_gpu_holds_blocks(dtype, mode):
    data = waves((203, 230, 251), dtype)
    data[50:90] = 0
    data[120:130] = np.random.default_rng(0).normal(0, 1e12, data[120:130].shape)
    assert_twins_agree(data, 1e-3, mode)


@pytest.mark.parametrize(
    ("mode", "dtype"), [*itertools.product(["tiled", *QUANTISERS], DTYPES), ("outlier", "float32")]
)
def test_two_blocks_take_every_tile(mode, dtype):
    """Their pools wrap round and fill up, on an array that is small enough for the sanitizers."""
    for name, data, bound in varied_fields((27, 32, 127), dtype):
        assert_twins_agree(data, bound, mode, name, blocks=2)


@pytest.mark.parametrize("width", [*range(2, 18), 33, 100])
@pytest.mark.parametrize("mode", ["tiled", "lossless"])
def test_every_narrow_layout(mode, width):
    """With sets of slots, which the decoder looks up by place."""
    data = waves((1500, width)) - 3
    assert_twins_agree(data, 1e-3, mode)
    assert_twins_agree(np.where(data > 1, np.nan, data * (data > -1)), 1e-3, mode)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("frequencies", list(itertools.permutations((0.05, 0.3, 1))))
def test_every_order_of_axes(frequencies, dtype):
    data = np.sin(np.indices((37, 40, 70)) * np.reshape(frequencies, (3, 1, 1, 1))).sum(axis=0)
    assert_twins_agree(data.astype(dtype), 1e-3, "spline")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(70001,), (16385,), (9000, 3), (8193, 4), (4, 6150), (5000, 2, 2)])
def test_stages_of_several_levels(shape, dtype):
    """An array with one long axis has them."""
    data = waves(shape, dtype)
    for bound in (1e-2, 1e-6):
        assert_twins_agree(np.where(data > 3.99, np.nan, data), bound, "spline")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("smoothest", range(3))
def test_last_point_alone_in_its_tile(smoothest, dtype):
    frequencies = np.where(np.arange(3) == smoothest, 0.2, 0.3).reshape(3, 1, 1, 1)
    assert_twins_agree(
        np.sin(np.indices((33, 49, 65)) * frequencies).sum(axis=0).astype(dtype), 1e-3, "spline"
    )


@pytest.mark.parametrize("mode", PREDICTORS)
def test_small_and_thin_shapes(mode):
    for shape in itertools.product((1, 2, 4, 5, 17, 34), repeat=3):
        assert_twins_agree(waves(shape), 1e-2, mode, shape)
