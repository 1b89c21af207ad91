"""Takes one sample of how long a call takes."""

import time
from collections.abc import Callable
from typing import Any

from compressors.arrays import array_module
from harness.measure.cache_flush import flush_l2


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
