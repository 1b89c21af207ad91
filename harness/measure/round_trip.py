"""Times a plan in both directions, and verifies what it gives back."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from compressors import Plan
from compressors.arrays import Array, array_module, as_bytes, device_of
from compressors.bounds import ValueRange
from compressors.verify import Quality, compare
from harness.measure.gpu_state import GpuState, gpu_state
from harness.measure.timer import Timing, time_call
from harness.sweep.schema import TimingSettings

_STALE_BYTE = 0xA5


@dataclass(frozen=True)
class RoundTrip:
    payload_bytes: int
    effective_bound: float | None
    compress: Timing
    decompress: Timing
    gpu_state: GpuState | None
    quality: Quality
    quality_seconds: float
    buffer: Array
    decoded: Array


def measure_round_trip(
    prepare: Callable[[], Plan], data: Array, value_range: ValueRange, settings: TimingSettings
) -> RoundTrip:
    """`prepare` must make a new codec each time, so that the plan which is verified has never compressed."""
    with prepare() as plan:
        buffer, decoded = plan.new_buffer(), plan.new_array()
        plan.settle()
        compress = time_call(plan, lambda: plan.compress(data, buffer), plan.payload_size, settings)
        size = checked_payload_size(plan)
        payload = isolate_payload(buffer, size)
        plan.settle()
        decompress = time_call(plan, lambda: plan.decompress(payload, decoded), plan.wait, settings)
        state = gpu_state() if plan.job.device == "gpu" else None

    poison(decoded, data)
    with prepare() as reader:
        reader.settle()
        reader.decompress(payload, decoded)
        reader.wait()
    started = time.perf_counter()
    quality = compare(data, decoded, value_range)
    seconds = time.perf_counter() - started
    return RoundTrip(
        size, plan.effective_bound, compress, decompress, state, quality, seconds, buffer, decoded
    )


def run_once(plan: Plan, data: Array, buffer: Array, decoded: Array) -> int:
    """An untimed round trip. Returns the payload's size."""
    plan.settle()
    plan.compress(data, buffer)
    size = plan.payload_size()
    plan.decompress(buffer[:size], decoded)
    plan.wait()
    return size


def checked_payload_size(plan: Plan) -> int:
    size = int(plan.payload_size())
    if not 0 <= size <= plan.max_payload_bytes:
        raise RuntimeError(f"it reports {size} bytes, but its payloads are at most {plan.max_payload_bytes}")
    return size


def isolate_payload(buffer: Array, size: int) -> Array:
    """Overwrites the rest, so that a decoder which reads past the reported size cannot find its data."""
    buffer[size:] = _STALE_BYTE
    return buffer[:size]


def poison(out: Array, original: Array) -> None:
    """Makes every value wrong, so that one which the decoder skips cannot pass."""
    xp = array_module(device_of(out))
    if out.dtype.kind == "f":
        out.fill(np.nan)
        xp.copyto(out, out.dtype.type(0), where=xp.isnan(original))
    else:
        xp.invert(as_bytes(original), out=as_bytes(out))
