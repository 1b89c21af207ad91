"""Whether memory stays flat while plans are made, used and closed."""

import contextlib
import ctypes
import gc
import mmap
import time
from pathlib import Path

from rich.filesize import decimal

from compressors.arrays import Array, array_module
from harness.check.fitting import ordinary_sample
from harness.check.outcome import Outcome, does_not_apply, fails, holds
from harness.check.samples import Sample
from harness.check.subject import Subject

_ROUNDS = 3
_FEWEST_PLANS, _MOST_PLANS, _SECONDS_PER_ROUND = 4, 100, 0.4
_TRIPS_PER_PLAN = 3
_HOST_NOISE_BYTES = 2**18
_PROCESS_MEMORY = Path("/proc/self/statm")


class _AbandonedError(Exception):
    """Ends a plan's `with` block early, as a caller's own error would."""


def check_leaks(subject: Subject) -> Outcome:
    """A leak grows in every round. A cache that fills, or another process on the GPU, does not."""
    on_gpu, sample = subject.device == "gpu", ordinary_sample(subject)
    if not on_gpu and not _PROCESS_MEMORY.exists():
        return does_not_apply("host memory is measured on Linux only")
    in_use, noise = (_device_bytes, 0) if on_gpu else (_host_bytes, _HOST_NOISE_BYTES)
    memory, data = "device memory" if on_gpu else "host memory", sample.on(subject.device)
    _use_plan(subject, sample, data, abandon=False)
    for _ in range(_ROUNDS):
        before, plans, deadline = in_use(), 0, time.monotonic() + _SECONDS_PER_ROUND
        while plans < _FEWEST_PLANS or (plans < _MOST_PLANS and time.monotonic() < deadline):
            _use_plan(subject, sample, data, abandon=plans % 4 == 1)
            plans += 1
        growth = max(now - then for now, then in zip(in_use(), before, strict=True))
        if growth <= noise:
            return holds(f"{memory} is flat over {plans} plans")
    return fails(f"{memory} grows by {decimal(growth // plans)} per plan for {sample}")


def _use_plan(subject: Subject, sample: Sample, data: Array, abandon: bool) -> None:
    with contextlib.suppress(_AbandonedError), subject.prepare(sample) as plan:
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
