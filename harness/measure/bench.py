"""Measures cases on one field: a codec's size, its times in both directions, its error and its costs."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

from compressors import Batch, BoundError, Codec, CodecError, Kind, Plan
from compressors.arrays import Array, Device, move
from compressors.bounds import Bound
from compressors.errors import ContractError
from compressors.stream.container import Header
from compressors.verify import Verifier, has_wrong_values
from harness.measure.breakdown import KernelTime, RegionTime, checked_counters, time_kernels, time_region
from harness.measure.chunks import Chunks
from harness.measure.costs import TRANSFERS, Costs, counting_static_memory, measure_preparation
from harness.measure.machine import copy_bandwidth
from harness.measure.matching import POINTWISE, POINTWISE_BELOW, Knob, Match, loosest_passing, match_target
from harness.measure.metrics.registry import (
    ALWAYS,
    MetricError,
    compute_metrics,
    is_built_in,
    measure_columns,
    name_of,
)
from harness.measure.round_trips import (
    RoundTrip,
    chunked_round_trip,
    run_program,
    time_from_host,
    time_round_trip,
)
from harness.measure.timer import Timing, transfer_seconds
from harness.sweep.cases import Case
from harness.sweep.conditions import Condition
from harness.sweep.schema import MetricEntry, Sweep, TimingSettings

Inspect: TypeAlias = Callable[[Array, Array], None]
"""Sees the original and the reconstruction."""

# How far a true time can lie below the memory floor. Data in the L2 cache moves faster than a copy does,
# and the CPU's floor is that of one thread with nothing in its caches.
_MOST_FLOOR_SHARE = {"gpu": 2, "cpu": 10 * (os.cpu_count() or 1)}


def _wrapper_doubt(codec: Codec, bound: Bound | None) -> str:
    if codec.foreign_gpu and codec.wrapper_for(bound):
        return f"its times include logarithms that were taken on the CPU, not on the {codec.foreign_gpu}"
    return ""


class Bench:
    """A field on one device."""

    def __init__(self, data: Array, device: Device) -> None:
        self.data, self.device = move(data, device, alignment=256), device
        self.verifier = Verifier(self.data)
        self._raw_transfer: tuple[float, float] | None = None
        self._chunks: Chunks | None = None

    def measure(self, case: Case, sweep: Sweep, inspect: Inspect | None = None) -> dict[str, Any]:
        """The measured fields of the case's record."""
        try:
            return self._measure(case, sweep, inspect)
        except BoundError as error:
            self.verifier.check_input()
            return {"status": "skipped", "reason": str(error)}
        except MetricError as error:
            return {"status": "failed", "reason": f"the conditions cannot be tested: {error}"}

    def revisit(self, case: Case, match: Match | None) -> Array:
        """The reconstruction of a case that was measured earlier, from one untimed round trip."""
        return self._untimed(case, *self._configure(case, match)).decoded

    def host_times(
        self, case: Case, match: Match | None, settings: TimingSettings, is_sound: bool
    ) -> dict[str, Timing]:
        """If the codec `is_sound`, so must this round trip be."""
        codec, bound = self._configure(case, match)
        chunks = self._cut(case) if case.chunks else None
        on_host = move(chunks.verifier.data if chunks else self.data, "cpu")
        arrays = chunks.listed(on_host).arrays if chunks else [on_host]
        with self._prepare_batch(case, codec, bound) if chunks else self._prepare(codec, bound) as coder:
            times, decoded = time_from_host(coder, self._header(case, codec, bound), arrays, settings)
        (chunks or self).verifier.check_input()
        if is_sound and any(map(partial(has_wrong_values, kind=codec.kind, bound=bound), arrays, decoded)):
            raise RuntimeError("by way of the host, it did not keep its guarantee")
        return times

    def counters(self, case: Case, match: Match | None) -> tuple[dict[str, float], list[str]]:
        """And what is wrong with those that are left out."""
        with self._compressed(case, match) as (plan, _, payload):
            return checked_counters(plan.counters(), payload.size)

    def kernels(
        self, case: Case, match: Match | None, settings: TimingSettings
    ) -> dict[str, list[KernelTime]]:
        with self._compressed(case, match) as (plan, buffer, payload):
            calls = {
                "compress": partial(plan.compress, self.data, buffer),
                "decompress": partial(plan.decompress, payload.copy(), plan.new_array()),
            }
            plan.settle()
            return time_kernels(plan, calls, settings)

    def regions(
        self, case: Case, match: Match | None, shapes: Iterable[tuple[int, ...]], settings: TimingSettings
    ) -> list[RegionTime]:
        with self._compressed(case, match) as (plan, _, payload):
            decoded = self.verifier.decompress(plan, payload, plan.new_array())
            return [time_region(plan, payload, decoded, shape, settings) for shape in shapes]

    @contextlib.contextmanager
    def _compressed(self, case: Case, match: Match | None) -> Iterator[tuple[Plan, Array, Array]]:
        """A plan for a case that was measured earlier, its buffer, and the payload in that."""
        with self._prepare(*self._configure(case, match)) as plan:
            buffer = plan.new_buffer()
            yield plan, buffer, self.verifier.compress(plan, buffer)
        self.verifier.check_input()

    def _measure(self, case: Case, sweep: Sweep, inspect: Inspect | None) -> dict[str, Any]:
        copy_gb_s, match, costs = copy_bandwidth(self.device), None, None
        if case.chunks:
            self._cut(case)  # now, or its memory would count as the codec's
        with counting_static_memory(case.codec.name, self.device):
            if case.bound and case.bound.is_target:
                match = self._match(case, case.bound)
            configure = partial(self._configure, case, match)
            codec, bound = configure()
        if case.chunks:
            trip = chunked_round_trip(
                lambda: self._prepare_batch(case, *configure()), self._cut(case), sweep.timing
            )
        elif codec.in_process:
            costs = measure_preparation(partial(self._prepare, codec, bound), self.data, case.codec.name)
            trip = time_round_trip(lambda: self._prepare(*configure()), self.verifier, sweep.timing)
        else:
            trip = run_program(codec, self.verifier, bound, self.device, timed=True)

        measured: dict[str, Any] = {**trip.details, **trip.timings}
        if trip.decoded is not None:  # a program's own verdict counts only where there is none of ours
            measured |= self._judge(trip.decoded, codec.kind, bound, (*case.metrics, *sweep.metrics))
            if inspect:
                inspect(self.data, trip.decoded)
        status = "violated" if measured["reason"] else "ok"
        if match and case.conditions:  # judged again, since a codec need not repeat itself
            if unmet := self._unmet(case, trip.decoded, case.conditions):
                opening = "only the search passed" if match.met else "no setting meets the conditions"
                verdict = (
                    f"{opening}; at the {'same' if match.met else 'tightest'} setting, {' and '.join(unmet)}"
                )
                measured["reason"] = "; ".join(filter(None, [measured["reason"], verdict]))
            match = match.model_copy(update={"met": not unmet})
        size = self._stream_size(case, codec, bound, trip.payload_bytes)
        floor = None if codec.foreign_gpu else (self.data.nbytes + size) / copy_gb_s / 1e9
        return measured | {
            "status": status,
            "copy_gb_s": floor and copy_gb_s,
            "value_range": self.verifier.value_range.scaled(1),
            "range_doubt": "" if codec.kind is Kind.LOSSLESS else self._range_doubt(),
            "abs_bound": bound and bound.value_if("abs"),
            "wrapper": codec.wrapper_for(bound),
            "match": match,
            "compressed_bytes": size,
            "time_doubt": self._time_doubt(trip.timings, floor) or _wrapper_doubt(codec, bound),
            "costs": costs and self._with_transfers(costs, trip),
        }

    def _judge(
        self, decoded: Array, kind: Kind, bound: Bound | None, metrics: Collection[MetricEntry]
    ) -> dict[str, Any]:
        """Each plugin's metric gets a later call of its own, so that a crash there costs nothing else."""
        started, quality = time.perf_counter(), self.verifier.compare(decoded)
        asked, limit = (
            list(filter(is_built_in, metrics)),
            max(quality.max_error, (bound and bound.value_if("abs")) or 0.0),
        )
        return {
            "reason": quality.violation(kind, bound),
            "max_error": quality.max_error,
            "max_pw_rel_error": quality.max_pw_rel_error,
            "sign_change_share": quality.sign_change_share,
            "nrmse": quality.nrmse,
            "psnr": quality.psnr,
            "metrics": compute_metrics(
                self.data, decoded, self.verifier.value_range, limit, [*ALWAYS, *asked]
            ),
            "metric_names": sorted(set(map(name_of, asked))),
            "metrics_seconds": time.perf_counter() - started,
        }

    def _range_doubt(self) -> str:
        doubt = self.verifier.range_doubt
        return doubt and f"{doubt}. If that marks missing data, give it as fill_value; if not, use abs bounds"

    def _time_doubt(self, timings: dict[str, Timing], floor: float | None) -> str:
        for direction, timing in timings.items():
            if timing.doubt:
                return f"{direction}ing: {timing.doubt}"
            if floor and floor > _MOST_FLOOR_SHARE[self.device] * timing.seconds:
                return (
                    f"{direction}ing: {timing.seconds:.3g} s is less than the {self.device.upper()} needs "
                    f"to move the data; a plain copy takes {floor:.3g} s"
                )
        return ""

    def _configure(self, case: Case, match: Match | None) -> tuple[Codec, Bound | None]:
        """The codec, and its bound as it is given it."""
        return self._at(
            case, match.setting if match else None, pointwise=bool(match and match.pointwise_bound)
        )

    def _at(self, case: Case, found: float | None, pointwise: bool = False) -> tuple[Codec, Bound | None]:
        """`found` is a searched bound or rate."""
        codec = case.codec.create()
        if case.bound is None or codec.kind is Kind.LOSSLESS:
            return codec, None
        if codec.kind is Kind.FIXED_RATE:
            return case.codec.create(**{codec.rate_option: found}), None
        bound = Bound("pw_rel" if pointwise else "rel", found) if found else case.bound
        return codec, bound.within(self.verifier.value_range)

    def _prepare(self, codec: Codec, bound: Bound | None) -> Plan:
        return codec.plan_for(self.data, bound, self.device)

    def _cut(self, case: Case) -> Chunks:
        """Cases come in the order of their chunk shapes, so only the last is kept."""
        assert case.chunks
        if not self._chunks or self._chunks.like.shape != case.chunks:
            self._chunks = None
            self._chunks = Chunks(self.data, case.chunks)
        return self._chunks

    def _prepare_batch(self, case: Case, codec: Codec, bound: Bound | None) -> Batch:
        chunks = self._cut(case)
        return codec.make_batch(codec.plan_for(chunks.like, bound, self.device), chunks.count)

    def _untimed(self, case: Case, codec: Codec, bound: Bound | None) -> RoundTrip:
        if case.chunks:
            return chunked_round_trip(partial(self._prepare_batch, case, codec, bound), self._cut(case), None)
        if not codec.in_process:
            return run_program(codec, self.verifier, bound, self.device, timed=False)
        with self._prepare(codec, bound) as plan:
            payload = self.verifier.compress(plan, plan.new_buffer())
            return RoundTrip(payload.size, self.verifier.decompress(plan, payload, plan.new_array()), {}, {})

    def _stream_size(self, case: Case, codec: Codec, bound: Bound | None, payload_bytes: int) -> int:
        """Every chunk is a stream of its own, with a header."""
        count = self._cut(case).count if case.chunks else 1
        return count * self._header(case, codec, bound).stream_size(0) + payload_bytes

    def _header(self, case: Case, codec: Codec, bound: Bound | None) -> Header:
        return Header.describing(
            case.codec.name, codec, case.chunks or self.data.shape, self.data.dtype, bound
        )

    def _match(self, case: Case, target: Bound) -> Match:
        def achieve(setting: float) -> float:
            codec, bound = self._at(case, setting)
            trip = self._untimed(case, codec, bound)
            if target.mode == "psnr":
                return self.verifier.compare(trip.decoded).psnr
            return int(self.data.nbytes) / self._stream_size(case, codec, bound, trip.payload_bytes)

        codec = case.codec.create()
        if target.mode != "ratio" and not codec.writes_output:
            what = "conditions cannot be tested" if case.conditions else "PSNR cannot be matched"
            raise BoundError(f"it writes no output, so its {what}")
        if codec.kind is Kind.LOSSLESS:
            return Match(met=False, trials=0)  # until its round trip has been judged
        knob, option = Knob.relative_bound(target), None
        if codec.kind is Kind.FIXED_RATE:
            allowed = getattr(codec.Options.model_fields.get(codec.rate_option), "annotation", float)
            knob, option = Knob.rate(target, 8 * self.data.itemsize, allowed), codec.rate_option
        if case.conditions and not option:
            return self._search_bounds(case, knob)
        match = self._search(case, knob) if case.conditions else match_target(target, knob, achieve)
        return match.model_copy(update={"option": option})

    def _search_bounds(self, case: Case, knob: Knob) -> Match:
        """A pointwise bound may serve where a share of the range must be very tight, or loses a mask."""
        try:
            first = self._search(case, knob)
        except BoundError:
            if pointwise := self._search_pointwise(case):
                return pointwise
            raise
        size = self._size_if_sound(case, first)
        if size < math.inf and (first.setting or 0) >= POINTWISE_BELOW:
            return first
        if not (pointwise := self._search_pointwise(case)):
            return first
        best = pointwise if self._size_if_sound(case, pointwise) < size else first
        return best.model_copy(update={"trials": first.trials + pointwise.trials})

    def _search_pointwise(self, case: Case) -> Match | None:
        """None if the codec takes no such bound for this field."""
        try:
            match = self._search(case, Knob.pointwise_bound(), pointwise=True)
        except ContractError:
            raise
        except (CodecError, RuntimeError):
            return None
        return match.model_copy(update={"option": POINTWISE})

    def _size_if_sound(self, case: Case, match: Match) -> float:
        """Infinite unless it passed, and keeps NaN and infinities, which most metrics leave out."""
        if not match.met:
            return math.inf
        codec, bound = self._configure(case, match)
        trip = self._untimed(case, codec, bound)
        if self.verifier.compare(trip.decoded).max_error == math.inf:
            return math.inf
        return self._stream_size(case, codec, bound, trip.payload_bytes)

    def _search(self, case: Case, knob: Knob, pointwise: bool = False) -> Match:
        conditions = list(case.conditions)

        def passes(setting: float) -> bool:
            decoded = self._untimed(case, *self._at(case, setting, pointwise)).decoded
            for position, condition in enumerate(conditions):
                if self._unmet(case, decoded, [condition]):
                    conditions.insert(0, conditions.pop(position))  # it is likely to fail the next too
                    return False
            return True

        return loosest_passing(knob, passes)

    def _unmet(self, case: Case, decoded: Array, conditions: Collection[Condition]) -> list[str]:
        """Why each fails that does. Where a metric is undefined, only an exact copy passes."""
        columns = {each.column for each in conditions}
        values = measure_columns(columns, self.verifier, decoded, case.metrics, case.codec.folder)
        unmet = []
        for condition in conditions:
            if (value := values[condition.column]) is None:
                if not self.verifier.compare(decoded).identical:
                    unmet.append(f"{condition.column} is undefined")
            elif not condition.holds(value):
                unmet.append(f"{condition} fails with {value:.8g}")
        return unmet

    def _with_transfers(self, costs: Costs, trip: RoundTrip) -> Costs:
        """The reconstruction is overwritten."""
        if self.device == "cpu":
            return costs
        self._raw_transfer = self._raw_transfer or transfer_seconds(trip.decoded, self.data.nbytes)
        seconds = *self._raw_transfer, *transfer_seconds(trip.decoded, trip.payload_bytes)
        return costs.model_copy(update=dict(zip(TRANSFERS, seconds, strict=True)))
