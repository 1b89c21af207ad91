"""The one timer for every codec: its clocks, how often it samples them, and when it doubts them."""

import bisect
import math
import statistics
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from compressors import Plan
from compressors.arrays import Array, Device, array_module, as_bytes
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import Source
from compressors.verify import digest
from harness.measure.gpu_state import throttling
from harness.sweep.schema import TimingSettings

_MAX_SAMPLES = 1000
_NOISY_SPREAD = 0.05
FEWEST_FOR_A_SPREAD = 3
# For normal samples, the median's standard error is this × the interquartile range / √count.
_MEDIAN_ERROR_PER_SPREAD = 0.929
_RECOVERY_SECONDS = 0.02  # after a throttled sample
_WALL_SAMPLES = 3
# Calling and waiting take the host up to about 150 µs beyond the kernels' time.
_WALL_ALLOWANCE_SECONDS = 5e-4
_HEAD_START_SECONDS = 1e-3  # for work on another stream to overtake
_SPIN = Source(Path(__file__).with_name("spin.cu"))
_CACHE_MULTIPLE = 4
_STAGING_BYTES = 2**28  # longer copies go through it piece by piece
_TRANSFER_SAMPLES = 3


class Timing(pydantic.BaseModel, frozen=True):
    seconds: float
    """The median."""
    spread: float
    """The interquartile range, as a share of the median."""
    samples: int
    noisy: bool
    wall_seconds: float
    """On the host's clock, until the result and its size are known there."""
    throttled_samples: int = 0
    """Those that were left out because the GPU had slowed down."""
    doubt: str = pydantic.Field(default="", exclude=True)
    """Why it cannot be trusted. It is stored as the record's `time_doubt`."""


def sample_until_steady(
    sample: Callable[[], float], settings: TimingSettings, device: Device = "cpu"
) -> Timing:
    """The caller has warmed up already. Throttled samples are left out, unless too few others remain."""
    deadline = time.perf_counter() + settings.max_seconds
    ordered: list[float] = []
    throttled: list[float] = []
    while not (ordered or throttled) or time.perf_counter() <= deadline:
        seconds = sample()
        if device == "gpu" and (slowdown := throttling()):
            throttled.append(seconds)
            doubt = f"the GPU was throttled in most samples ({slowdown})"
            time.sleep(_RECOVERY_SECONDS)
            continue
        bisect.insort(ordered, seconds)
        count = len(ordered)
        steady = _MEDIAN_ERROR_PER_SPREAD * _spread(ordered) / math.sqrt(count) <= settings.precision
        if count >= settings.min_samples and (steady or count >= _MAX_SAMPLES):
            break
    if throttled and len(ordered) < min(FEWEST_FOR_A_SPREAD, settings.min_samples, len(throttled)):
        return timing_of(ordered + throttled).model_copy(update={"doubt": doubt})
    return timing_of(ordered).model_copy(update={"throttled_samples": len(throttled)})


def timing_of(seconds: list[float]) -> Timing:
    ordered = sorted(seconds)
    count, median, spread = len(ordered), _quantile(ordered, 0.5), _spread(ordered)
    noisy = spread > _NOISY_SPREAD or count < FEWEST_FOR_A_SPREAD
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


def time_call(
    plan: Plan,
    call: Callable[[], object],
    wait: Callable[[], object],
    settings: TimingSettings,
    output: Array,
    call_into_output: Callable[[], object] | None = None,
) -> Timing:
    """`call` starts one direction of the plan, which writes `output`. `wait` returns once the host has
    its outcome. If `call` returns a new array instead, `call_into_output` also copies that to `output`."""

    def call_and_wait() -> None:
        call()
        wait()

    plan.settle()
    call_and_wait()  # loads code and fills pools that a first call alone would pay for
    if plan.job.device == "cpu":
        return sample_until_steady(lambda: host_seconds(call_and_wait), settings)
    timing = sample_until_steady(lambda: device_seconds(call, plan.stream), settings, "gpu")
    walls = [wall_seconds(call_and_wait, plan.stream) for _ in range(min(_WALL_SAMPLES, timing.samples))]
    doubt = stream_problem(call_into_output or call, wait, plan.stream, output) or timing.doubt
    if not doubt and min(walls) > 2 * timing.seconds + _WALL_ALLOWANCE_SECONDS:
        doubt = (
            f"the caller waits {min(walls):.3g} s for {timing.seconds:.3g} s on plan.stream, "
            "so most of the work ran outside the timed stream, or the GPU is shared"
        )
    return timing.model_copy(update={"wall_seconds": statistics.median(walls), "doubt": doubt})


def stream_problem(
    call: Callable[[], object],
    wait: Callable[[], object],
    stream: Any,
    output: Array,
    head_start: float = _HEAD_START_SECONDS,
) -> str:
    """Events see only the work that lies between them on their stream. Empty if all of the call's does.

    The stream is held up, and `output` is checksummed on it just before and just after the call's work.
    """
    finish_all_streams = array_module("gpu").cuda.Device().synchronize
    finish_all_streams()
    with stream:
        as_bytes(output).fill(0x5A)
        untouched = int(digest(output))
        spin(stream, head_start)
        before = digest(output)
    call()
    with stream:
        after = digest(output)
    wait()
    finish_all_streams()
    if int(before) != untouched:
        return "its work ran outside the timed stream: it did not wait for earlier work on plan.stream"
    if int(after) != int(digest(output)):
        return "its work ran outside the timed stream: it ended after later work on plan.stream"
    return ""


def spin(stream: Any, seconds: float) -> None:
    """Queues a kernel that holds the stream for this long."""
    with stream:
        load_kernel(_SPIN).launch(1, 1, np.uint64(round(seconds * 1e9)))


@cache
def _staging() -> Any:
    return array_module("gpu").cuda.alloc_pinned_memory(_STAGING_BYTES)


def transfer_seconds(scratch: Array, nbytes: int) -> tuple[float, float]:
    """To upload and to download so many bytes, through `scratch`, which is overwritten."""
    stream, host = array_module("gpu").cuda.get_current_stream(), _staging().ptr
    if scratch.nbytes < nbytes:
        scratch = array_module("gpu").empty(nbytes, np.uint8)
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
        statistics.median(event_seconds(copy, stream) for _ in range(_TRANSFER_SAMPLES))
        for copy in (upload, download)
    )
    return up, down
