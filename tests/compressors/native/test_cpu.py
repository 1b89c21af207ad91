"""The C++ code: it agrees with the NumPy code under every instruction set and any number of threads."""

import ctypes
import ctypes.util
import hashlib
import itertools
import json
import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import compressors
from compressors.native import library
from compressors.stream import container
from tests.compressors.native.inputs import (
    DTYPES,
    HARD_INPUTS,
    SETTINGS,
    assert_twins_agree,
    bound_for,
    prepare,
    shapes_for,
    varied_fields,
)
from tests.compressors.native.test_frozen import FROZEN, READ_ONLY
from tests.helpers import compress_with_guard, decompress_with_guard, in_full, waves

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="there is no compiler to build the C++")

MAIN = ["tiled", "lossless", "spline", "lorenzo"]
BOTH_TYPES = ["float32", *in_full("float64")]
# The NumPy code is slow, so only these are compared in every run, besides every shape in mode `tiled`.
QUICK = [(each, "ragged") for each in ("lossless", "pointwise", "spline", "lorenzo", "signs")]
QUICK += [("outlier", "line"), ("spline", "line")]


def with_threads(setting, data, threads):
    name, options = SETTINGS[setting]
    codec = compressors.create(name, **options, threads=threads)
    return codec.prepare(data.shape, data.dtype, device="cpu", **bound_for(setting, 1e-3))


def test_library_was_built():
    """A build that fails leaves the NumPy code, which the other tests would then compare with nothing."""
    assert "portable" in library.implementations()


@pytest.mark.parametrize("dtype", BOTH_TYPES)
@pytest.mark.parametrize(
    ("setting", "shape"),
    [
        pytest.param(each, shape, marks=[] if each == "tiled" or (each, shape) in QUICK else pytest.mark.full)
        for each in SETTINGS
        for shape in shapes_for(each)
    ],
)
def test_varied_fields(setting, shape, dtype):
    for name, data, bound in varied_fields(shapes_for(setting)[shape], dtype):
        assert_twins_agree(data, bound, setting, name, "cpu")


@pytest.mark.parametrize(
    "setting", [*(each for each in SETTINGS if "_once" not in each), *in_full("spline_once")]
)
def test_hard_inputs(setting):
    for name, (data, bound) in HARD_INPUTS.items():
        assert_twins_agree(data, bound, setting, name, "cpu")


@pytest.mark.parametrize("dtype", BOTH_TYPES)
def test_cuszp_chooses_the_same_geometry(dtype):
    narrow = ((700, width) for width in (*range(2, 18), 33, 100))
    for shape in (*narrow, *itertools.product((1, 3, 9, 34), repeat=3), (), (2, 3, 1, 20, 30), (300, 2, 3)):
        assert_twins_agree(waves(shape, dtype), 1e-3, "tiled", shape, "cpu")


@pytest.mark.parametrize("dtype", BOTH_TYPES)
@pytest.mark.parametrize("setting", ["spline", "lorenzo"])
def test_cuszi_cuts_any_shape_alike(setting, dtype):
    """Every shape of brick along every axis, rows of several tiles, and rows that end within a vector."""
    thin = (5, 6, 1100), (5, 2200), (70, 2, 150), (150, 70, 2), (2, 700, 3), (700, 2, 2), (3, 2, 1, 20, 30)
    narrow = (9, 300, 4), (18, 130, 15), (2100, 9)  # these are turned
    for shape in (*thin, *narrow, (5,), (2, 3), (3, 3, 3), (17, 33, 65)):
        data = waves(shape, dtype)
        data.ravel()[7::997] = np.nan
        assert_twins_agree(data, 1e-3, setting, shape, "cpu")


@pytest.mark.parametrize("dtype", BOTH_TYPES)
@pytest.mark.parametrize("setting", ["spline", "lorenzo"])
def test_cuszi_folds_half_empty_bricks_of_wide_codes(setting, dtype):
    random = np.random.default_rng(0)
    for shape in (700, 2), (300, 5), (90, 6, 2), (70, 3, 9), (4, 5, 100), (2, 700):
        data = random.uniform(-(2**21), 2**21, shape).astype(dtype)
        data[random.random(shape) < 0.02] = 1e20
        data.ravel()[: data.size // 2] = 0  # or it would be stored as it is
        assert_twins_agree(data, 0.5, setting, shape, "cpu")
        assert compress_with_guard(prepare(setting, shape, dtype, 0.5, "cpu"), data).size < data.nbytes


@pytest.mark.parametrize(("bound", "fits_behind"), [(1e-1, True), (1e-5, False)])
def test_cuszi_writes_a_shorter_payload_over_the_first(bound, fits_behind):
    data = np.random.default_rng(0).normal(size=(20, 32, 64)).cumsum(0).cumsum(1).cumsum(2).astype("f4")
    first, second, best = (
        compress_with_guard(prepare(setting, data.shape, "f4", bound, "cpu"), data)
        for setting in ("spline", "lorenzo", "auto")
    )
    assert second.size < first.size < data.nbytes
    assert (first.size + second.size < data.nbytes) == fits_behind
    assert best.tobytes() == second.tobytes()


@pytest.mark.full
def test_cuszi_chooses_the_same_passes_for_a_large_array():
    """From 2²² values on, a rough axis waits less readily."""
    planes = np.random.default_rng(0).normal(0, 2e-3, (130, 1, 1)).astype("f4")
    assert_twins_agree(waves((130, 128, 256)) + planes, 1e-3, "spline", device="cpu")


@pytest.mark.parametrize("code", [*library.implementations()[1:], *in_full("numpy")])
def test_cuszi_reads_its_first_format(code, monkeypatch):
    monkeypatch.setenv("GPRESS_CPU", code)
    hashes = json.loads((FROZEN / "decoded.json").read_text())
    for name in READ_ONLY:
        header, payload = container.unpack((FROZEN / f"{name}.gprs").read_bytes())
        plan = compressors.create("cuszi", **header.options).plan_for(header, header.bound, "cpu")
        assert hashlib.sha256(decompress_with_guard(plan, payload)).hexdigest() == hashes[name]


@pytest.mark.parametrize("shape", [(1_500_001,), (5, 300_001), (500_001, 3)])
def test_threads_of_cuszi_share_a_long_row(shape, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(5))
    data = waves(shape)
    one, all_ = (with_threads("spline", data, threads) for threads in (1, "all"))
    payload = compress_with_guard(one, data)
    assert compress_with_guard(all_, data).tobytes() == payload.tobytes()
    assert decompress_with_guard(all_, payload).tobytes() == decompress_with_guard(one, payload).tobytes()
    assert all_.threads() == (5, 5)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("setting", MAIN)
def test_threads_change_no_byte(setting, dtype, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(5))
    data = waves((43, 150, 251), dtype)
    data[8:20], data[30:32] = 0, np.random.default_rng(0).normal(0, 1e12, (2, 150, 251))
    one, all_ = (with_threads(setting, data, threads) for threads in (1, "all"))
    payload = compress_with_guard(one, data)
    assert compress_with_guard(all_, data).tobytes() == payload.tobytes()
    assert decompress_with_guard(all_, payload).tobytes() == decompress_with_guard(one, payload).tobytes()
    assert (one.threads(), all_.threads()) == ((1, 1), (5, 5))
    with pytest.raises(compressors.StreamError):
        decompress_with_guard(all_, payload[: payload.size // 8 * 4].copy())


@pytest.mark.parametrize(("shape", "cores", "expected"), [((64, 128, 128), 2, 2), ((16, 16, 16), 8, 1)])
def test_threads_are_limited_by_affinity_and_size(shape, cores, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    plan = with_threads("tiled", data := waves(shape), 8)
    decompress_with_guard(plan, compress_with_guard(plan, data))
    assert plan.threads() == (expected, expected)


@pytest.mark.parametrize("setting", MAIN)
def test_calls_from_several_threads(setting):
    name, options = SETTINGS[setting]

    def round_trip(seed):
        data = waves((20, 64, 64)) * np.float32(seed)
        stream = compressors.compress(data, name, device="cpu", **options, **bound_for(setting, 1e-2))
        return stream, compressors.decompress(stream, device="cpu").tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trip, range(16))) == list(map(round_trip, range(16)))


@pytest.mark.parametrize("setting", MAIN)
def test_payload_at_any_address(setting):
    data = waves((20, 64, 64))
    plan = prepare(setting, data.shape, data.dtype, 1e-3, "cpu")
    payload, odd = compress_with_guard(plan, data), np.empty(plan.max_payload_bytes + 1, np.uint8)[1:]
    plan.compress(data, odd)
    assert odd[: plan.payload_size()].tobytes() == payload.tobytes()
    plan.decompress(odd[: payload.size], out := plan.new_array())
    assert out.tobytes() == decompress_with_guard(plan, payload).tobytes()


def test_arrays_that_cannot_be_used_are_refused():
    data = waves((64, 64))
    plan = prepare("tiled", data.shape, data.dtype, 1e-3, "cpu")
    with pytest.raises(compressors.CodecError, match="read-only"):
        plan.decompress(compress_with_guard(plan, data), np.frombuffer(bytes(data), "f4").reshape(64, 64))
    with pytest.raises(compressors.CodecError, match="aligned"):
        plan.compress(np.frombuffer(b"x" + bytes(data), "f4", offset=1).reshape(64, 64), plan.new_buffer())


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the modes' numbers are those of x86")
def test_callers_rounding_mode_is_neither_used_nor_changed():
    libm, upward, data = ctypes.CDLL(ctypes.util.find_library("m")), 0x800, waves((64, 128, 128))
    plan = with_threads("tiled", data, 2)
    expected = compress_with_guard(plan, data).tobytes()
    libm.fesetround(upward)
    try:
        assert (compress_with_guard(plan, data).tobytes(), libm.fegetround()) == (expected, upward)
    finally:
        libm.fesetround(0)


def test_numpy_code_runs_without_the_library(monkeypatch, tmp_path):
    expected = compressors.compress(data := waves((40, 50)), abs_bound=1e-3, device="cpu")
    assert compressors.create("cuszp").implementation("cpu").startswith("C++")
    monkeypatch.setattr(library, "LIBRARY", tmp_path / "absent.so")
    monkeypatch.setattr(library, "implementations", library.implementations.__wrapped__)
    codec = compressors.create("cuszp")
    assert codec.implementation("cpu") == "NumPy"
    assert expected.count(compress_with_guard(codec.prepare(data.shape, "f4", 1e-3, "cpu"), data).tobytes())


def test_numpy_code_runs_if_the_library_cannot_be_loaded(monkeypatch, tmp_path):
    (broken := tmp_path / "broken.so").write_text("not a library")
    monkeypatch.setattr(library, "LIBRARY", broken)
    monkeypatch.setattr(library, "_library", library._library.__wrapped__)
    with pytest.warns(UserWarning, match=r"cannot be loaded \(.*broken.so"):
        assert library.implementations.__wrapped__() == ("numpy",)


def test_unknown_choice_of_code(monkeypatch):
    monkeypatch.setenv("GPRESS_CPU", "sse9")
    with pytest.raises(
        compressors.CodecError, match="GPRESS_CPU is 'sse9', but here it can be only numpy, port"
    ):
        compressors.create("cuszp").prepare((8,), "f4", 1e-3, "cpu")
