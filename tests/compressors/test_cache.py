"""What is kept between calls: that it is reused, bounded, released, and never shared by two calls."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
import pytest

import compressors
from compressors import Codec, CodecError, CodecOptions, Kind, Plan
from compressors.arrays import as_bytes, move
from compressors.cuda import kernel
from compressors.stream import cache
from tests.helpers import assert_within_bound, compress_with_guard, decompress_with_guard, waves

COPY = f"{__name__}:Copy"
DATA = np.arange(100, dtype="f4")


class CopyPlan(Plan):
    is_closed = False

    def encode(self, data, buffer):
        assert not self.is_closed
        Copy.on_encode(self)
        buffer[:] = as_bytes(data)

    def payload_size(self):
        return self.job.nbytes

    def decode(self, payload, out):
        as_bytes(out)[:] = payload

    def close(self):
        assert not self.is_closed
        self.is_closed = True


class CopyOptions(CodecOptions):
    note: Any = None


class Copy(Codec):
    Options = CopyOptions
    kind = Kind.ERROR_BOUNDED
    devices = ("cpu",)
    plans: ClassVar[list]

    @staticmethod
    def on_encode(plan):
        pass

    def make_plan(self, job):
        self.plans.append(plan := CopyPlan(job, job.nbytes))
        plan.codec = self
        return plan


@pytest.fixture(autouse=True)
def plans(monkeypatch):
    monkeypatch.setattr(Copy, "plans", [], raising=False)
    monkeypatch.setattr(cache, "_cache", cache._Cache())
    gc.disable()
    yield Copy.plans
    gc.enable()
    compressors.clear_cache()
    assert all(plan.is_closed for plan in Copy.plans)


def compress(data=DATA, bound=1.0, **options):
    return compressors.compress(data, COPY, abs_bound=bound, **options)


def test_repeated_calls_prepare_once(plans):
    streams = [compress(DATA + step) for step in range(3)]
    for step, stream in enumerate(streams):
        assert (compressors.decompress(stream, codec=COPY) == DATA + step).all()
    assert len(plans) == 2


def test_calls_that_take_turns_end_up_with_their_plans(plans):
    for _ in range(9):
        for bound in (1, 2, 3):
            compress(bound=bound)
    assert len(plans) <= 6


def test_bounds_that_never_repeat_neither_pile_up_nor_displace_the_rest(plans):
    for bound in (1, 2, 1):
        compress(bound=bound)
    for bound in range(3, 3 * cache.MOST_PLANS):
        compress(bound=bound)
    made = len(plans)
    compress()
    assert (compressors.cache_info().plans, len(plans)) == (2, made)


@pytest.mark.parametrize(
    "change",
    [
        {"data": DATA.reshape(10, 10)},
        {"data": DATA.view("i4")},
        {"data": DATA.astype(">f4")},
        {"bound": 2},
        {"note": [True]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_plan_serves_only_its_own_job(plans, change):
    compress(note=[1])
    compress(**{"note": [1]} | change)
    assert len(plans) == 2


def test_an_option_that_is_changed_in_place_is_noticed(plans):
    compress(note=(note := [1]))
    note.append(2)
    compress(note=note)
    assert len(plans) == 2


def test_options_that_cannot_be_compared_keep_nothing(plans):
    compress(note=lambda: 0)
    assert plans[0].is_closed


def test_the_limits_hold(plans, monkeypatch):
    def kept(rounds=2):
        for bound in [*range(1, 7)] * rounds:
            compress(bound=bound)
        assert compressors.cache_info().plans == sum(not plan.is_closed for plan in plans)
        return compressors.cache_info()[:2]

    assert kept() == (6, 6 * DATA.nbytes)
    monkeypatch.setattr(cache, "MOST_PLANS", 4)
    assert kept() == (4, 4 * DATA.nbytes)
    compressors.set_cache_limit(3 * DATA.nbytes - 1)
    assert kept(0) == kept() == (2, 2 * DATA.nbytes)
    compressors.set_cache_limit(0)
    assert kept(0) == kept() == (0, 0)


@pytest.mark.parametrize("limit", [-1, float("nan"), "1GiB", None])
def test_bad_limit(limit):
    with pytest.raises(CodecError, match="number of bytes"):
        compressors.set_cache_limit(limit)


@pytest.mark.parametrize("release", [compressors.clear_cache, gc.collect])
def test_release(plans, release):
    compress()
    assert not plans[0].is_closed
    release()
    assert plans[0].is_closed


def test_a_plan_in_use_is_not_released(monkeypatch):
    monkeypatch.setattr(Copy, "on_encode", lambda plan: [compressors.clear_cache(), gc.collect()])
    assert compress() == compress()


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("cudaErrorMemoryAllocation: out of memory")])
def test_idle_plans_make_way_when_memory_runs_out(plans, monkeypatch, error):
    def fail_unless_alone(plan):
        if sum(not each.is_closed for each in plans) > 1 or plan.job.abs_bound == 4:
            raise error

    for bound in (1, 2, 1):
        compress(bound=bound)
    monkeypatch.setattr(Copy, "on_encode", fail_unless_alone)
    compress(bound=3)
    with pytest.raises(type(error)):
        compress(bound=4)


def test_a_plan_that_failed_is_not_used_again(plans, monkeypatch):
    monkeypatch.setattr(Copy, "on_encode", lambda plan: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        compress()
    assert plans[0].is_closed


def test_calls_at_one_time_share_no_plan_and_no_codec(plans, monkeypatch):
    meeting, used = threading.Barrier(3), []
    monkeypatch.setattr(Copy, "on_encode", lambda plan: [used.append(plan), meeting.wait(60)])
    with ThreadPoolExecutor(3) as pool:
        for _ in range(3):
            assert len(set(pool.map(compress, [DATA] * 3))) == 1
            assert len({each.codec for each in used[-3:]}) == 3
    assert len(plans) == 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_its_parents_plans_alone(plans):
    compress()
    if not (child := os.fork()):
        try:
            compress()
            compressors.clear_cache()
            os._exit([plan.is_closed for plan in plans] != [False, True])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["cuszp", "cuszi"])
def test_threads_on_their_own_streams_hand_each_other_plans_and_results(cupy, codec):
    fields = [waves((9, 40, 50)) * scale for scale in range(1, 9)]

    def on_a_new_stream(call):
        with cupy.cuda.Stream(non_blocking=True):
            return call()

    def compress_one(field):
        return on_a_new_stream(lambda: compressors.compress(move(field, "gpu"), codec, abs_bound=1e-2))

    with ThreadPoolExecutor(4) as pool:
        streams = list(pool.map(compress_one, fields))
        decoded = pool.map(lambda each: on_a_new_stream(lambda: compressors.decompress(each)), streams)
        for field, stream, values in zip(fields, streams, decoded, strict=True):
            assert bytes(stream) == compressors.compress(field, codec, abs_bound=1e-2, device="cpu")
            assert_within_bound(field, values, 1e-2)


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["cuszp", "cuszi"])
def test_a_plan_keeps_its_kernels_loaded(monkeypatch, codec):
    monkeypatch.setattr(kernel, "_kernel", kernel._kernel.__wrapped__)
    with compressors.create(codec).prepare((field := waves((9, 40, 50))).shape, "f4", 1e-2, "gpu") as plan:
        gc.collect()
        assert_within_bound(field, decompress_with_guard(plan, compress_with_guard(plan, field)), 1e-2)


@pytest.mark.gpu
def test_the_callers_own_allocation_frees_idle_plans(cupy):
    data, pool = move(waves((32, 64, 64)), "gpu"), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        compressors.compress(data, "cuszi", abs_bound=1e-2)
        assert data.nbytes < compressors.cache_info().plan_bytes <= pool.used_bytes()
        pool.set_limit(size=(limit := pool.total_bytes()))
        cupy.empty(limit, np.uint8)
    assert compressors.cache_info().plans == 0


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["nvcomp-ans", "nvcomp-gdeflate"])
def test_a_stream_holds_nothing_of_the_array_before(codec):
    noise, field = np.random.default_rng(0).random(2**16, "f4"), waves((2**16,))
    expected = compressors.compress(field, codec)
    compressors.compress(noise, codec)
    assert compressors.compress(field, codec) == expected
