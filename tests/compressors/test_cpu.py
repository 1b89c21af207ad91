"""The CPU references, against the real packages."""

import itertools
import os
import sys

import netCDF4
import numpy as np
import pytest

import compressors
from compressors import CodecError, Kind, StreamError, UnavailableError
from compressors.stream.container import unpack
from harness.check.checker import Checker
from harness.check.round_trips import Verdict
from harness.run.worker import Worker
from tests.helpers import assert_within_bound, span, waves

for package in ("pysz", "zfpy", "zstandard", "lz4"):
    pytest.importorskip(package)

BOUNDS = {"sz3": 1e-3, "zfp": 1e-3, "zstd": None, "lz4": None}
# zfp shares one exponent among the values of a block, and knows no NaN.
ZFP_FAULTS = {
    *("NaN", "infinities", "fill values", "codes that overflow", "subnormals"),
    *("incompressible data", "relative bounds 1e-1 to 1e-16"),
}


@pytest.fixture(scope="module")
def checker():
    with Worker() as worker, Worker() as reader:
        yield Checker(worker, 120, reader)


@pytest.mark.parametrize(
    ("name", "faults"), [("sz3", set()), ("zfp", ZFP_FAULTS), ("zstd", set()), ("lz4", set())]
)
def test_contract(checker, name, faults):
    outcomes = dict(checker.check(checker.find(name, [], None), leaks=False))
    assert {check for check, (verdict, _) in outcomes.items() if verdict is Verdict.FAILS} == faults


@pytest.mark.parametrize("name", BOUNDS)
def test_tiny_shapes(name):
    for shape in itertools.chain(*(itertools.product((1, 2, 5), repeat=axes) for axes in (1, 2, 3, 4))):
        data = waves(shape)
        stream = compressors.compress(data, name, abs_bound=BOUNDS[name])
        assert_within_bound(data, compressors.decompress(stream), BOUNDS[name] or 0)


@pytest.mark.parametrize("name", ["sz3", "zfp"])
def test_bound_of_zero_is_exact(name):
    data = np.random.default_rng(0).lognormal(0, 20, (9, 31)).astype("f8")
    with compressors.create(name).prepare(data.shape, data.dtype, 0.0) as plan:
        buffer, out = plan.new_buffer(), plan.new_array()
        plan.compress(data, buffer)
        plan.decompress(buffer[: plan.payload_size()], out)
    np.testing.assert_array_equal(out, data)


@pytest.mark.parametrize("name", BOUNDS)
def test_payload_of_another_array_is_refused(name):
    codec, data = compressors.create(name), waves((50,))
    with codec.prepare((50,), "f4", BOUNDS[name]) as plan, codec.prepare((51,), "f4", BOUNDS[name]) as other:
        plan.compress(data, buffer := plan.new_buffer())
        for payload in (buffer[: plan.payload_size()], np.zeros(64, "u1")):
            with pytest.raises(StreamError, match="payload"):
                other.decompress(payload, other.new_array())


def test_zfp_rate_sets_the_size_and_the_kind():
    data = waves((1, 64, 64))  # the axis of length 1 must cost nothing
    stream = compressors.compress(data, "zfp", rate=6)
    assert 0 < len(stream) - data.size * 6 / 8 < 100
    assert_within_bound(data, compressors.decompress(stream), 0.5)
    assert compressors.create("zfp", rate=6).kind is Kind.FIXED_RATE
    assert compressors.create("zfp").kind is Kind.ERROR_BOUNDED
    with pytest.raises(CodecError, match="no rate"):
        compressors.create("zfp", mode="accuracy", rate=6)


def test_zfp_refuses_what_would_crash_it():
    with pytest.raises(CodecError, match=r"float32 in 1D needs a rate of at least 2\.25"):
        compressors.compress(waves((999,)), "zfp", rate=2)
    with pytest.raises(CodecError, match="up to 65536 values"):
        compressors.compress(np.zeros((2, 2, 65537), "f4"), "zfp", abs_bound=1)


@pytest.mark.parametrize(("rel", "ratio"), [(1e-2, 265.2), (1e-3, 34.64), (1e-4, 10.31)])
def test_sz3_reaches_its_own_ratio(samples, rel, ratio):
    data = np.fromfile(samples / "isabel_pressure.raw", "<f4").reshape(100, 100, 100)
    stream = compressors.compress(data, "sz3", abs_bound=rel * span(data))
    assert data.nbytes / len(stream) == pytest.approx(ratio, rel=0.01)


def test_missing_package_gives_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "zfpy", None)
    with pytest.raises(UnavailableError, match=r"pip install 'gpress\[cpu\]'"):
        compressors.compress(waves((9,)), "zfp", abs_bound=1)


@pytest.mark.parametrize(("name", "module"), [("zstd", "zstandard"), ("lz4", "lz4.frame")])
@pytest.mark.parametrize(("dtype", "size"), [("u1", 5), ("f8", 1), ("f8", 3), ("f4", 70_000), ("c8", 9)])
def test_shuffle_groups_the_bytes_by_their_place_in_a_value(name, module, dtype, size):
    data = np.arange(size).astype(dtype)
    stream = compressors.compress(data, name, shuffle=True)
    width = data.real.itemsize
    assert sys.modules[module].decompress(unpack(stream)[1]) == data.view("u1").reshape(-1, width).T.tobytes()
    np.testing.assert_array_equal(compressors.decompress(stream), data)
    assert unpack(compressors.compress(data, name))[0].options == {}


def test_shuffled_zstd_reaches_the_ratio_that_users_get(samples):
    with netCDF4.Dataset(samples / "cesm_ts.nc") as file:
        data = np.asarray(file["TS"][:])
    ratios = [data.nbytes / len(compressors.compress(data, "zstd", shuffle=each)) for each in (False, True)]
    assert ratios[0] < 1.4 < 1.79 < ratios[1]  # they move with the release of zstd


def test_zstd_reports_only_threads_that_have_a_core_and_work(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    for asked, mebibytes, ran in [(1, 8, 1), (8, 8, 3), ("all", 3, 2), (2, 1, 1)]:
        data = np.zeros(mebibytes * 2**20, "u1")  # level 1 has a window of 512 KiB
        with compressors.create("zstd", level=1, threads=asked).prepare(data.shape, data.dtype) as plan:
            plan.compress(data, buffer := plan.new_buffer())
            plan.decompress(buffer[: plan.payload_size()], out := np.ones_like(data))
            assert plan.threads() == (ran, 1)
        assert not out.any()
