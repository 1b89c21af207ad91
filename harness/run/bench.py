"""What runs inside a worker: it holds one field, and measures cases on it."""

import time
from functools import partial
from typing import Any

import numpy as np

from compressors import Codec, Kind, Plan
from compressors.arrays import Array, Device, move
from compressors.container import Header
from compressors.value_range import ValueRange, value_range
from harness.data import Field
from harness.measure.costs import Costs, measure_preparation
from harness.measure.machine import copy_bandwidth
from harness.measure.matching import Knob, Match, match_target
from harness.measure.metrics import compute_metrics
from harness.measure.quality import compare
from harness.measure.round_trip import RoundTrip, measure_round_trip, run_once
from harness.measure.transfers import transfer_seconds
from harness.sweep.cases import Case
from harness.sweep.schema import Sweep
from harness.sweep.values import Bound


class Bench:
    """A field on one device."""

    def __init__(self, field: Field, data: Array, device: Device) -> None:
        self.field, self.data, self.device = field, move(data, device, alignment=256), device
        self._copy_gb_s = copy_bandwidth(device)
        self._range: ValueRange = value_range(self.data)
        self._checksum = _checksum(self.data)
        self._raw_transfer: tuple[float, float] | None = None

    def measure(self, case: Case, sweep: Sweep) -> dict[str, Any]:
        """The measured fields of the case's record."""
        match = self._match(case, case.bound) if case.bound and case.bound.is_target else None
        found = match.setting if match else None
        codec, bound = self._configure(case, found)
        costs = measure_preparation(partial(self._prepare, codec, bound), self.data)
        trip = measure_round_trip(
            lambda: self._prepare(*self._configure(case, found)), self.data, self._range, sweep.timing
        )
        if _checksum(self.data) != self._checksum:
            raise RuntimeError("the codec changed its input")

        quality, violation = trip.quality, trip.quality.violation(codec.kind, bound)
        started = time.perf_counter()
        limit = bound if bound is not None and not violation else quality.max_error
        metrics = compute_metrics(self.data, trip.decoded, self._range, limit, sweep.metrics)
        metrics_seconds = trip.quality_seconds + time.perf_counter() - started
        return {
            "status": "violated" if violation else "ok",
            "reason": violation,
            "copy_gb_s": self._copy_gb_s,
            "gpu_state": trip.gpu_state,
            "value_range": self._range.scaled(1),
            "abs_bound": bound,
            "effective_bound": trip.effective_bound,
            "match": match,
            "compressed_bytes": self._stream_size(case, codec, bound, trip.payload_bytes),
            "compress": trip.compress,
            "decompress": trip.decompress,
            "costs": self._with_transfers(costs, trip) if self.device == "gpu" else costs,
            "max_error": quality.max_error,
            "nrmse": quality.nrmse,
            "psnr": quality.psnr,
            "metrics": metrics,
            "metrics_seconds": metrics_seconds,
        }

    def _configure(self, case: Case, found: float | None) -> tuple[Codec, float | None]:
        """The codec and its absolute bound. `found` is a searched relative bound or rate."""
        codec = case.codec.create()
        if case.bound is None:
            return codec, None
        if codec.kind is Kind.FIXED_RATE:
            return case.codec.create(**{codec.rate_option: found}), None
        if case.bound.mode == "abs":
            return codec, case.bound.value
        return codec, self._range.scaled(found or case.bound.value)

    def _prepare(self, codec: Codec, bound: float | None) -> Plan:
        return codec.prepare(self.field.shape, self.field.dtype, bound, self.device)

    def _stream_size(self, case: Case, codec: Codec, bound: float | None, payload_bytes: int) -> int:
        header = Header.describing(case.codec.name, codec, self.field.shape, self.field.dtype, bound)
        return header.stream_size(payload_bytes)

    def _match(self, case: Case, target: Bound) -> Match:
        def achieve(setting: float) -> float:
            codec, bound = self._configure(case, setting)
            with self._prepare(codec, bound) as plan:
                decoded = plan.new_array()
                size = run_once(plan, self.data, plan.new_buffer(), decoded)
            if target.mode == "psnr":
                return compare(self.data, decoded, self._range).psnr
            return self.field.nbytes / self._stream_size(case, codec, bound, size)

        if case.codec.kind is Kind.FIXED_RATE:
            codec = case.codec.create()
            allowed = codec.Options.model_fields[codec.rate_option].annotation
            return match_target(target, Knob.rate(target, 8 * self.field.dtype.itemsize, allowed), achieve)
        return match_target(target, Knob.relative_bound(target), achieve)

    def _with_transfers(self, costs: Costs, trip: RoundTrip) -> Costs:
        self._raw_transfer = self._raw_transfer or transfer_seconds(trip.decoded, self.field.nbytes)
        seconds = *self._raw_transfer, *transfer_seconds(trip.buffer, trip.payload_bytes)
        names = (f"{way}_{what}_seconds" for what in ("raw", "compressed") for way in ("upload", "download"))
        return costs.model_copy(update=dict(zip(names, seconds, strict=True)))


def _checksum(data: Array) -> int:
    return int(data.reshape(-1).view(f"u{data.itemsize}").sum(dtype=np.uint64))
