"""Ways of using a codec that must give no worse a result than a plain round trip does."""

import contextlib
import ctypes
import gc
import mmap
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

import compressors
from compressors.arrays import Array, Device, array_module, move
from compressors.bounds import Bound, ValueRange
from compressors.stream.container import unpack
from compressors.stream.payloads import fewest_options
from compressors.verify import Verifier, compare
from harness.check.inputs import CodecUnderTest, Sample, ordinary_sample
from harness.check.round_trips import Outcome, does_not_apply, fails, holds, try_sample, watch_round_trip
from harness.measure.timer import stream_problem

_HEAD_START_SECONDS = 0.05
_ROUNDS = 3
_FEWEST_PLANS, _MOST_PLANS, _SECONDS_PER_ROUND = 4, 100, 0.4
_TRIPS_PER_PLAN = 3
_HOST_NOISE_BYTES = 2**18
_PROCESS_MEMORY = Path("/proc/self/statm")


def tolerance(tested: CodecUnderTest, sample: Sample) -> float:
    """The bound, or the error of a plain round trip if that is more. Bytes need not be reproducible."""
    bound = tested.bound(sample) or Bound("abs", 0.0)
    scale = float(np.abs(sample.values).max()) if bound.mode == "pw_rel" else 1.0
    return max(bound.value * scale, try_sample(tested, sample).error)


def largest_error(original: Array, decoded: Array) -> float:
    return compare(original, decoded, ValueRange(0, 0)).max_error


def check_reuse(tested: CodecUnderTest) -> Outcome:
    """The benchmark calls one plan many times."""
    sample = ordinary_sample(tested)
    shuffled = np.random.default_rng(0).permutation(sample.values.ravel()).reshape(sample.shape)
    turns = [sample, replace(sample, values=shuffled), sample]
    allowed = [tolerance(tested, each) for each in turns]
    with tested.prepare(sample) as plan:
        for turn, each in enumerate(turns):
            if (error := watch_round_trip(tested, plan, each).error) > allowed[turn]:
                return fails(f"array {turn + 1} through one plan came back with an error of {error:.3g}")
    return holds()


def check_alignment(tested: CodecUnderTest) -> Outcome:
    sample = ordinary_sample(tested)
    allowed = tolerance(tested, sample)
    with tested.prepare(sample) as plan:
        error = watch_round_trip(tested, plan, sample, least_aligned=True).error
        where = f"with data aligned to {plan.alignment} bytes"
    return fails(f"an error of {error:.3g} {where}") if error > allowed else holds(where)


def check_region(tested: CodecUnderTest) -> Outcome:
    sample = ordinary_sample(tested)
    region = tuple(slice(length // 3, length - 1, 3) for length in sample.shape)
    with tested.prepare(sample) as plan:
        verifier = Verifier(sample.on(tested.device))
        payload = verifier.compress(plan, plan.new_buffer())
        whole = verifier.decompress(plan, payload, plan.new_array())
        part = plan.decompress_region(payload, region)
        plan.wait()
        same = np.array_equal(move(part, "cpu"), move(whole, "cpu")[region])
    return holds() if same else fails("a region differs from that part of the whole array")


def check_stream(tested: CodecUnderTest) -> Outcome:
    """Whether a plan's work is ordered on the stream that it names, whichever the caller's is."""
    if tested.device != "gpu":
        return does_not_apply("it runs on the CPU")
    cupy, sample = array_module("gpu"), ordinary_sample(tested)
    with cupy.cuda.Stream(non_blocking=True) as callers, tested.prepare(sample) as plan:
        data, buffer, out = sample.on("gpu"), plan.new_buffer(), plan.new_array()

        def problem_of(call: Callable[[], None], wait: Callable[[], object], output: Array) -> str:
            plan.settle()
            call()  # a first call loads code, which waits for the whole GPU
            wait()
            return stream_problem(call, wait, plan.stream, output, _HEAD_START_SECONDS)

        if problem := problem_of(partial(plan.compress, data, buffer), plan.payload_size, buffer):
            return fails(f"compressing: {problem}")
        if problem := problem_of(
            partial(plan.decompress, buffer[: plan.payload_size()], out), plan.wait, out
        ):
            return fails(f"decompressing: {problem}")
        return holds("" if plan.stream.ptr == callers.ptr else "on a stream of its own, not the caller's")


class _AbandonedError(Exception):
    """Ends a plan's `with` block early, as a caller's own error would."""


def check_leaks(tested: CodecUnderTest) -> Outcome:
    """A leak grows in every round. A cache that fills, or another process on the GPU, does not."""
    on_gpu, sample = tested.device == "gpu", ordinary_sample(tested)
    if not on_gpu and not _PROCESS_MEMORY.exists():
        return does_not_apply("host memory is measured on Linux only")
    in_use, noise = (_device_bytes, 0) if on_gpu else (_host_bytes, _HOST_NOISE_BYTES)
    memory, data = "device memory" if on_gpu else "host memory", sample.on(tested.device)
    _use_plan(tested, sample, data, abandon=False)
    for _ in range(_ROUNDS):
        before, plans, deadline = in_use(), 0, time.monotonic() + _SECONDS_PER_ROUND
        while plans < _FEWEST_PLANS or (plans < _MOST_PLANS and time.monotonic() < deadline):
            _use_plan(tested, sample, data, abandon=plans % 4 == 1)
            plans += 1
        growth = max(now - then for now, then in zip(in_use(), before, strict=True))
        if growth <= noise:
            return holds(f"{memory} is flat over {plans} plans")
    return fails(f"{memory} grows by {decimal(growth // plans)} per plan for {sample}")


def _use_plan(tested: CodecUnderTest, sample: Sample, data: Array, abandon: bool) -> None:
    with contextlib.suppress(_AbandonedError), tested.prepare(sample) as plan:
        values, buffer, out = data.copy(), plan.new_buffer(), plan.new_array()
        plan.settle()
        for _ in range(_TRIPS_PER_PLAN):
            plan.compress(values, buffer)
            payload = buffer[: plan.payload_size()]
            if abandon:
                raise _AbandonedError
            plan.decompress(payload, out)
            plan.wait()


def _device_bytes() -> tuple[int, ...]:
    """The driver sees every allocator but counts in large pages; CuPy's pool counts exactly."""
    cupy = array_module("gpu")
    gc.collect()
    cupy.cuda.Device().synchronize()
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    free, total = cupy.cuda.Device().mem_info
    return total - free, pool.used_bytes()


def _host_bytes() -> tuple[int, ...]:
    gc.collect()
    # A leak would otherwise hide in the freed pages that glibc keeps.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return (int(_PROCESS_MEMORY.read_text().split()[1]) * mmap.PAGESIZE,)


class Written(NamedTuple):
    stream: bytes
    tolerance: float


def write_stream(tested: CodecUnderTest) -> Written:
    """Another process reads it, which shows whether a stream holds all that decoding needs."""
    sample = ordinary_sample(tested)
    allowed, bound = tolerance(tested, sample), tested.bound(sample)
    options = tested.options | ({f"{bound.mode}_bound": bound.value} if bound else {})
    stream = compressors.compress(sample.values, tested.name, device=tested.device, **options)
    return Written(bytes(stream), allowed)


def check_fresh_decoding(tested: CodecUnderTest, written: Written) -> Outcome:
    return _read(tested, written, tested.device)


def check_other_device(tested: CodecUnderTest, written: Written) -> Outcome:
    other: Device = "cpu" if tested.device == "gpu" else "gpu"
    if not tested.in_process:
        return does_not_apply("the same program would run")
    if problem := tested.create().unavailable(other):
        return does_not_apply(problem)
    return _read(tested, written, other)


def _read(tested: CodecUnderTest, written: Written, device: Device) -> Outcome:
    given = fewest_options(unpack(written.stream)[0], tested.name, tested.options, device)
    decoded = compressors.decompress(written.stream, device=device, **given)
    if (error := largest_error(ordinary_sample(tested).values, decoded)) > written.tolerance:
        return fails(
            f"an error of {error:.3g}: it needs something that is not in the payload or stored_options"
        )
    return holds(f"given {', '.join(given)}" if given else "")
