import subprocess
import sys

import numpy as np
import pytest

import compressors
from compressors import CodecError, DeviceStream
from compressors.arrays import move
from compressors.bounds import Bound
from compressors.cuda import gpu_problem
from compressors.errors import did_you_mean
from compressors.stream.container import Header, unpack
from tests.helpers import assert_within_bound, compress_with_guard, span, waves


def test_stream_describes_itself():
    data = waves((20, 30, 40), "float64")
    stream = compressors.compress(data, "CUSZP", rel_bound=1e-3, mode="outlier")
    assert unpack(stream)[0] == Header(
        "cuszp", {"mode": "outlier"}, data.shape, data.dtype, Bound("abs", 1e-3 * span(data))
    )
    assert_within_bound(data, compressors.decompress(stream), 1e-3 * span(data))


def test_range_leaves_out_what_is_not_finite(device):
    data = move(np.float32([np.nan, 2, -np.inf, 12, np.inf]), device)
    assert unpack(bytes(compressors.compress(data, rel_bound=0.5)))[0].bound.value == 5


@pytest.mark.parametrize(
    ("values", "bound"),
    [(np.float64([1.5e308, -1.5e308]), 3e305), (np.float32([0, 2**-140]), 2**-140 / 1000)],
)
def test_extreme_ranges(values, bound, device):
    header, _ = unpack(bytes(compressors.compress(move(values, device), rel_bound=1e-3)))
    assert header.bound.value == pytest.approx(bound, rel=1e-12, abs=0)


@pytest.mark.parametrize("value", [0.1, -0.0, np.nan, np.inf])
def test_constant_field_comes_back_exactly(value, device):
    data = np.full((70, 90), value, "f4")
    decoded = compressors.decompress(compressors.compress(move(data, device), rel_bound=1e-2))
    assert move(decoded, "cpu").tobytes() == data.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 5)])
def test_empty_and_scalar_arrays(shape, device):
    decoded = compressors.decompress(compressors.compress(move(np.ones(shape), device), rel_bound=1e-2))
    np.testing.assert_array_equal(move(decoded, "cpu"), np.ones(shape), strict=True)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-1, 1::3],
        lambda x: x.T,
        lambda x: x.ravel()[1:],
        lambda x: x.ravel()[1:-11].reshape(7, 12),
    ],
)
def test_memory_layout_changes_nothing(view, device):
    data = np.arange(96, dtype="f4").reshape(8, 12)
    expected = compressors.compress(view(data).copy(), abs_bound=0.1, device="cpu")
    assert bytes(compressors.compress(view(move(data, device)), abs_bound=0.1)) == expected


def test_big_endian_data_keeps_its_dtype():
    data = waves((50, 50)).astype(">f4")
    decoded = compressors.decompress(compressors.compress(data, abs_bound=1e-3))
    assert decoded.dtype == data.dtype
    assert_within_bound(data, decoded, 1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a bound"),
        ({"abs_bound": 1, "rel_bound": 1}, "not both"),
        ({"abs_bound": 0}, "positive"),
        ({"abs_bound": 10**400}, "finite"),
        ({"rel_bound": float("nan")}, "positive"),
        ({"rel_bound": "1e-3"}, "number"),
        ({"abs_bound": 1, "codec": "cuzsp"}, "Did you mean 'cuszp'"),
        ({"abs_bound": 1, "codec": "LZ-4"}, "unknown codec"),
        ({"abs_bound": 1, "mod": "plain"}, "Did you mean 'mode'"),
        ({"abs": 1}, "given as abs_bound to"),
        ({"rel": 0.1, "codec": "cuszi"}, "given as rel_bound to"),
        ({"pw_rel": 0.1, "fill_value": -9}, "given as pw_rel_bound to"),
        ({"tolerance": 1}, "given as abs_bound, rel_bound or pw_rel_bound"),
        ({"abs_bound": 1, "threads": "auto"}, "threads = 'auto': give a whole number above 0, or 'all'"),
        ({"abs_bound": 1, "threads": -1}, "or 'all'"),
        ({"abs_bound": 1, "mode": "best"}, "option mode = 'best'"),
        ({"abs_bound": 1, "device": "tpu"}, "'cpu' or 'gpu'"),
        ({"abs_bound": 1, "data": np.arange(9)}, "not int64"),
        ({"abs_bound": 1, "data": "text"}, "it takes float32"),
        ({"abs_bound": 1, "data": np.ma.ones(3)}, "mask"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(CodecError, match=message):
        compressors.compress(**{"data": waves((9,))} | arguments)


@pytest.mark.parametrize(
    ("option", "spellings"),
    [
        ("rel", ["as rel_bound to", "--rel to", "bounds: {rel: ...}"]),
        ("abs_bound", ["as abs_bound to", "--abs to", "bounds: {abs: ...}"]),
        ("pw_rel", ["as pw_rel_bound to", "--pw-rel to", "bounds: {pw_rel: ...}"]),
        ("error_bound", ["abs_bound, rel_bound or pw_rel_bound", "--abs, --rel or --pw-rel", "bounds:"]),
    ],
)
def test_a_bound_among_the_options_is_told_where_it_goes(option, spellings):
    with pytest.raises(CodecError, match=f"unknown option '{option}'. A bound is given") as caught:
        compressors.create("cuszp", **{option: 1e-3})
    assert [each for each in spellings if each not in str(caught.value)] == []


def test_bad_arguments_for_decoding_name_their_cause():
    data = waves((9,))
    stream = compressors.compress(data, abs_bound=1, device="cpu")
    with pytest.raises(CodecError, match="pass out="):
        compressors.decompress(stream, data)
    with pytest.raises(compressors.StreamError, match=r"streams\[2\]"):
        compressors.decompress_many([stream, stream, stream[:-1], stream])
    with pytest.raises(CodecError, match=r"out\[1\]"):
        compressors.decompress_many([stream, stream], out=[data, data[1:]])
    with pytest.raises(CodecError, match="not bytes"):
        compressors.ArrayList([stream])


@pytest.mark.skipif(not gpu_problem(), reason="needs a machine without a GPU")
def test_gpu_codec_says_why_it_cannot_run():
    with pytest.raises(compressors.UnavailableError) as caught:
        compressors.compress(waves((9,)), "nvcomp-lz4")
    assert gpu_problem() in str(caught.value)


def test_plan_refuses_arrays_that_it_was_not_made_for(device):
    plan = compressors.create("cuszp").prepare((8, 8), "f4", 1e-3, device)
    data, buffer = move(waves((8, 8)), device), plan.new_buffer()
    for bad_data, bad_buffer in ((data[1:], buffer), (data.T, buffer), (data, buffer[:-1]), (data, data)):
        with pytest.raises(CodecError):
            plan.compress(bad_data, bad_buffer)


def test_numpy_scalar_bound_is_the_same_as_its_float():
    data, bound = 300 + waves((64, 64), "f8"), np.float32(1e-6)
    plan = compressors.create("cuszp").prepare(np.array(data.shape), data.dtype, bound, "cpu")
    expected = unpack(compressors.compress(data, abs_bound=float(bound)))[1]
    np.testing.assert_array_equal(compress_with_guard(plan, data), expected)


def test_library_stands_alone():
    program = "import sys, compressors; compressors.compress([1.0], abs_bound=1); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "compressors.native.cuszp" in loaded.stdout.split()
    assert not {"harness", "pandas", "matplotlib"} & set(loaded.stdout.split())


@pytest.mark.gpu
def test_device_stream_stays_on_the_device(cupy):
    data = waves((30, 40, 50))
    stream = compressors.compress(cupy.asarray(data), abs_bound=1e-3)
    assert isinstance(stream, DeviceStream)
    assert isinstance(compressors.decompress(stream), cupy.ndarray)
    assert bytes(stream) == compressors.compress(data, abs_bound=1e-3, device="cpu")
    assert len(stream) == len(bytes(stream))


@pytest.mark.gpu
def test_any_dlpack_array_is_taken(cupy):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    data = waves((30, 40))
    stream = compressors.compress(Foreign(cupy.asarray(data)), abs_bound=1e-3)
    assert_within_bound(data, compressors.decompress(stream).get(), 1e-3)


@pytest.mark.parametrize("index", [True, np.True_, (0, False)])
def test_a_flag_is_no_index(index):
    with pytest.raises(compressors.CodecError, match="mask"):
        compressors.decompress(compressors.compress(waves((4, 4)), abs_bound=1, device="cpu"), index)


@pytest.mark.parametrize(
    ("word", "choices"),
    [
        ("bfloat16", ["float16", "float32"]),
        ("float8", ["float16", "int8"]),
        ("pw_rel", ["rel", "abs"]),
        ("dssim", ["ssim", "spectrum"]),
        ("sz2", ["sz3", "zfp"]),
        ("cuszx", ["cuszi", "cuszp"]),
        ("ratio-min", ["ratio", "psnr"]),
    ],
)
def test_no_hint_offers_a_name_with_another_meaning(word, choices):
    assert did_you_mean(word, choices) == f"Choose from: {', '.join(choices)}."
