"""Times a plan in both directions, and verifies what it gives back."""

import time
from dataclasses import dataclass

import numpy as np

from compressors import Plan
from compressors.arrays import Array, array_module, as_bytes, device_of
from compressors.value_range import ValueRange
from harness.measure.quality import Quality, compare
from harness.measure.sampling import Timing
from harness.measure.timer import time_call
from harness.sweep.schema import TimingSettings

_STALE_BYTE = 0xA5


@dataclass(frozen=True)
class RoundTrip:
    payload_bytes: int
    compress: Timing
    decompress: Timing
    quality: Quality
    quality_seconds: float
    buffer: Array
    decoded: Array


def measure_round_trip(
    plan: Plan, data: Array, value_range: ValueRange, settings: TimingSettings
) -> RoundTrip:
    buffer, decoded = plan.new_buffer(), plan.new_array()
    plan.settle()
    compress = time_call(plan, lambda: plan.compress(data, buffer), plan.payload_size, settings)
    size = plan.payload_size()
    if not 0 <= size <= plan.max_payload_bytes:
        raise RuntimeError(f"it reports {size} bytes, but its payloads are at most {plan.max_payload_bytes}")

    # A decoder that reads past the reported size must not find its data there.
    buffer[size:] = _STALE_BYTE
    payload = buffer[:size]
    plan.settle()
    decompress = time_call(plan, lambda: plan.decompress(payload, decoded), plan.wait, settings)

    poison(decoded, data)
    plan.settle()
    plan.decompress(payload, decoded)
    plan.wait()
    started = time.perf_counter()
    quality = compare(data, decoded, value_range)
    return RoundTrip(size, compress, decompress, quality, time.perf_counter() - started, buffer, decoded)


def run_once(plan: Plan, data: Array, buffer: Array, decoded: Array) -> int:
    """An untimed round trip. Returns the payload's size."""
    plan.settle()
    plan.compress(data, buffer)
    size = plan.payload_size()
    plan.decompress(buffer[:size], decoded)
    plan.wait()
    return size


def poison(out: Array, original: Array) -> None:
    """Makes every value wrong, so that one which the decoder skips cannot pass."""
    xp = array_module(device_of(out))
    if out.dtype.kind == "f":
        out.fill(np.nan)
        xp.copyto(out, out.dtype.type(0), where=xp.isnan(original))
    else:
        xp.invert(as_bytes(original), out=as_bytes(out))
