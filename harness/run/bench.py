"""What runs inside a worker: it holds one field, and measures cases on it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from compressors import BoundError, Codec, Kind, Plan
from compressors.arrays import Array, Device, move
from compressors.bounds import Bound, ValueRange, value_range
from compressors.external.command import Command
from compressors.stream.container import Header
from compressors.verify import compare
from harness.data import Field
from harness.measure.costs import TRANSFERS, Costs, measure_preparation
from harness.measure.machine import copy_bandwidth
from harness.measure.matching import Knob, Match, match_target
from harness.measure.metrics import compute_metrics
from harness.measure.programs import ProgramTrip, measure_program
from harness.measure.round_trip import RoundTrip, measure_round_trip, run_once
from harness.measure.timer import transfer_seconds
from harness.sweep.cases import Case
from harness.sweep.schema import Sweep

Inspect: TypeAlias = Callable[[Array, Array], None]


class Bench:
    """A field on one device."""

    def __init__(self, field: Field, data: Array, device: Device) -> None:
        self.field, self.data, self.device = field, move(data, device, alignment=256), device
        self._copy_gb_s = copy_bandwidth(device)
        self._range: ValueRange = value_range(self.data)
        self._checksum = _checksum(self.data)
        self._raw_transfer: tuple[float, float] | None = None

    def measure(self, case: Case, sweep: Sweep, inspect: Inspect | None = None) -> dict[str, Any]:
        """The measured fields of the case's record. `inspect` sees the original and the reconstruction."""
        if reason := _cannot_match(case):
            return {"status": "skipped", "reason": reason}
        try:
            return self._measure(case, sweep, inspect)
        except BoundError as error:
            return {"status": "skipped", "reason": str(error)}

    def _measure(self, case: Case, sweep: Sweep, inspect: Inspect | None) -> dict[str, Any]:
        match = self._match(case, case.bound) if case.bound and case.bound.is_target else None
        configure = partial(self._configure, case, match.setting if match else None)
        codec, bound = configure()
        costs = None
        trip: RoundTrip | ProgramTrip
        if isinstance(codec, Command):
            trip = self._run_program(codec, bound, codec.recipe.runs)
            figures = _self_reported(trip)
        else:
            costs = measure_preparation(partial(self._prepare, codec, bound), self.data)
            trip = measure_round_trip(
                lambda: self._prepare(*configure()), self.data, self._range, sweep.timing
            )
            figures = {"gpu_state": trip.gpu_state, "effective_bound": trip.effective_bound}
        if _checksum(self.data) != self._checksum:
            raise RuntimeError("the codec changed its input")

        figures |= self._judge(trip, codec.kind, bound, sweep)
        if inspect and trip.decoded is not None:
            inspect(self.data, trip.decoded)
        if costs and isinstance(trip, RoundTrip) and self.device == "gpu":
            costs = self._with_transfers(costs, trip)
        return figures | {
            "status": "violated" if figures["reason"] else "ok",
            "copy_gb_s": None if codec.foreign_gpu else self._copy_gb_s,
            "value_range": self._range.scaled(1),
            "abs_bound": bound,
            "match": match,
            "compressed_bytes": self._stream_size(case, codec, bound, trip.payload_bytes),
            "compress": trip.compress,
            "decompress": trip.decompress,
            "costs": costs,
        }

    def _judge(
        self, trip: RoundTrip | ProgramTrip, kind: Kind, bound: float | None, sweep: Sweep
    ) -> dict[str, Any]:
        if (quality := trip.quality) is None:
            return {}
        started, violation = time.perf_counter(), quality.violation(kind, Bound.absolute(bound))
        limit = bound if bound is not None and not violation else quality.max_error
        return {
            "reason": violation,
            "max_error": quality.max_error,
            "nrmse": quality.nrmse,
            "psnr": quality.psnr,
            "metrics": compute_metrics(self.data, trip.decoded, self._range, limit, sweep.metrics),
            "metrics_seconds": trip.quality_seconds + time.perf_counter() - started,
        }

    def _run_program(self, codec: Command, bound: float | None, runs: int) -> ProgramTrip:
        job = codec.job_for(self.field.shape, self.field.dtype, Bound.absolute(bound), self.device)
        return measure_program(codec, job, self.data, self._range, runs)

    def _untimed(self, codec: Codec, bound: float | None) -> tuple[int, Array | None]:
        """The payload's size and the reconstruction."""
        if isinstance(codec, Command):
            trip = self._run_program(codec, bound, runs=1)
            return trip.payload_bytes, trip.decoded
        with self._prepare(codec, bound) as plan:
            decoded = plan.new_array()
            return run_once(plan, self.data, plan.new_buffer(), decoded), decoded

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
        header = Header.describing(
            case.codec.name, codec, self.field.shape, self.field.dtype, Bound.absolute(bound)
        )
        return header.stream_size(payload_bytes)

    def _match(self, case: Case, target: Bound) -> Match:
        def achieve(setting: float) -> float:
            codec, bound = self._configure(case, setting)
            size, decoded = self._untimed(codec, bound)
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
        return costs.model_copy(update=dict(zip(TRANSFERS, seconds, strict=True)))


def _cannot_match(case: Case) -> str | None:
    if not (case.bound and case.bound.mode == "psnr"):
        return None
    if isinstance(codec := case.codec.create(), Command) and not codec.recipe.writes_output:
        return "it writes no output, so its PSNR cannot be matched"
    return None


def _self_reported(trip: ProgramTrip) -> dict[str, Any]:
    """Its own verdict counts only where there is no output for us to judge."""
    claim = f"its own check printed: {trip.claimed_violation}" if trip.claimed_violation else ""
    return {"timed_by": "self-reported", "verified": trip.verified, "reason": claim}


def _checksum(data: Array) -> int:
    return int(data.reshape(-1).view(f"u{data.itemsize}").sum(dtype=np.uint64))
