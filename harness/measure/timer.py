"""The one timer for every codec: its clocks, and how often it samples them."""

import bisect
import math
import statistics
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pydantic

from compressors import Plan
from compressors.arrays import Array, array_module
from harness.sweep.schema import TimingSettings

_MAX_SAMPLES = 1000
_NOISY_SPREAD = 0.05
_FEWEST_FOR_A_SPREAD = 3
# For normal samples, the median's standard error is this × the interquartile range / √count.
_MEDIAN_ERROR_PER_SPREAD = 0.929


class Timing(pydantic.BaseModel, frozen=True):
    seconds: float
    """The median."""
    spread: float
    """The interquartile range, as a share of the median."""
    samples: int
    noisy: bool
    wall_seconds: float
    """On the host's clock, until the result and its size are known there."""


def sample_until_steady(sample: Callable[[], float], settings: TimingSettings) -> Timing:
    """The caller has warmed up already."""
    deadline = time.perf_counter() + settings.max_seconds
    ordered: list[float] = []
    while True:
        bisect.insort(ordered, sample())
        count, spread = len(ordered), _spread(ordered)
        steady = _MEDIAN_ERROR_PER_SPREAD * spread / math.sqrt(count) <= settings.precision
        if count >= settings.min_samples and (steady or count >= _MAX_SAMPLES):
            break
        if time.perf_counter() > deadline:
            break
    return timing_of(ordered)


def timing_of(ordered: list[float]) -> Timing:
    count, median, spread = len(ordered), _quantile(ordered, 0.5), _spread(ordered)
    noisy = spread > _NOISY_SPREAD or count < _FEWEST_FOR_A_SPREAD
    return Timing(seconds=median, spread=spread, samples=count, noisy=noisy, wall_seconds=median)


def _spread(ordered: list[float]) -> float:
    median = _quantile(ordered, 0.5)
    return (_quantile(ordered, 0.75) - _quantile(ordered, 0.25)) / median if median else 0.0


def _quantile(ordered: list[float], share: float) -> float:
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


# Writing the cache once would do. Writing more keeps the GPU busy while the host queues the timed
# work, so that the time Python takes to make a call is not charged to the codec's kernels.
_CACHE_MULTIPLE = 4


@cache
def _buffer(device_id: int) -> Array:
    cupy = array_module("gpu")
    return cupy.empty(_CACHE_MULTIPLE * cupy.cuda.Device(device_id).attributes["L2CacheSize"], np.uint8)


def flush_l2(stream: Any) -> None:
    buffer = _buffer(array_module("gpu").cuda.Device().id)
    buffer.data.memset_async(0, buffer.size, stream)


def host_seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def event_seconds(call: Callable[[], object], stream: Any) -> float:
    """Between two events on `stream`, which must be the one that the call queues its work on."""
    cuda = array_module("gpu").cuda
    start, stop = cuda.Event(), cuda.Event()
    start.record(stream)
    call()
    stop.record(stream)
    stop.synchronize()
    return float(cuda.get_elapsed_time(start, stop)) / 1000


def device_seconds(call: Callable[[], object], stream: Any) -> float:
    """By events, from a cold cache.

    No kernel holds the stream until the work is queued, as nvbench's does: that would deadlock a
    codec that synchronises.
    """
    flush_l2(stream)
    return event_seconds(call, stream)


def wall_seconds(call_and_wait: Callable[[], object], stream: Any) -> float:
    """As the caller feels it: from an idle GPU until the host has the result."""
    flush_l2(stream)
    stream.synchronize()
    return host_seconds(call_and_wait)


_WALL_SAMPLES = 3


def time_call(
    plan: Plan, call: Callable[[], object], wait: Callable[[], object], settings: TimingSettings
) -> Timing:
    """`call` starts one direction of the plan, and `wait` returns once the host has its outcome."""

    def call_and_wait() -> None:
        call()
        wait()

    call_and_wait()  # loads code and fills pools that a first call alone would pay for
    if plan.job.device == "cpu":
        return sample_until_steady(lambda: host_seconds(call_and_wait), settings)
    timing = sample_until_steady(lambda: device_seconds(call, plan.stream), settings)
    walls = [wall_seconds(call_and_wait, plan.stream) for _ in range(min(_WALL_SAMPLES, timing.samples))]
    return timing.model_copy(update={"wall_seconds": statistics.median(walls)})


_STAGING_BYTES = 2**28  # longer copies go through it piece by piece
_SAMPLES = 3


@cache
def _staging() -> Any:
    return array_module("gpu").cuda.alloc_pinned_memory(_STAGING_BYTES)


def transfer_seconds(scratch: Array, nbytes: int) -> tuple[float, float]:
    """To upload and to download so many bytes. The start of `scratch` is overwritten."""
    stream, host = array_module("gpu").cuda.get_current_stream(), _staging().ptr
    pieces = [
        (scratch.data + at, min(nbytes - at, _STAGING_BYTES)) for at in range(0, nbytes, _STAGING_BYTES)
    ]

    def upload() -> None:
        for memory, size in pieces:
            memory.copy_from_host_async(host, size, stream)

    def download() -> None:
        for memory, size in pieces:
            memory.copy_to_host_async(host, size, stream)

    up, down = (
        statistics.median(event_seconds(copy, stream) for _ in range(_SAMPLES)) for copy in (upload, download)
    )
    return up, down
