"""The two kinds of case, a round trip and a workload: what identifies one, and which calls measure it."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from compressors import logarithm
from compressors.arrays import Device, round_up
from harness.data import Field
from harness.measure.breakdown import region_shapes
from harness.measure.metrics.registry import is_built_in
from harness.results.record import BASELINE, Layout, Record, WorkloadRecord, identity
from harness.run import in_worker
from harness.run.in_worker import Availability, Measured
from harness.run.planning import FieldWork, WorkloadSetting
from harness.sweep.cases import Case
from harness.sweep.codec_entry import CodecSetting
from harness.sweep.schema import Sweep
from harness.sweep.values import shape_text

Fields: TypeAlias = dict[str, Any]
"""Some of the fields of a record."""

_MOST_PADDING = 16
_OF_THE_DATA = (
    *("dataset", "field", "origin", "mirrored", "citation", "path"),
    *("shape", "dtype", "stored_dtype", "original_bytes", "device"),
)
_OF_THE_CODEC = (
    *("codec", "label", "codec_version", "implementation", "kind", "options"),
    *("bound_mode", "bound", "abs_bound", "effective_bound", "match", "value_range", "range_doubt"),
    *("criteria", "wrapper"),
)


@dataclass(frozen=True)
class RoundTripCase:
    field: Field
    path: str | None
    case: Case
    repeat: int = 0
    """How many earlier cases of the field differ from it only in their label. Each is measured."""
    sliced: bool = False

    record_type: ClassVar[type[Record]] = Record
    uses_ranks: ClassVar[bool] = False

    @property
    def folder(self) -> Path:
        return self.case.codec.folder

    def examination(self) -> Callable[[], Availability] | Availability:
        if self.field.skip_reason:
            return Availability(skip_reason=self.field.skip_reason)
        shape, chunks = self.field.shape, self.case.chunks
        if chunks and len(chunks) != len(shape):
            reason = f"chunks of {shape_text(chunks)} do not have the {len(shape)} axes of the field"
            return Availability(skip_reason=reason)
        if chunks and math.prod(map(round_up, shape, chunks)) > _MOST_PADDING * math.prod(shape):
            reason = (
                f"chunks of {shape_text(chunks)} would pad the field to over {_MOST_PADDING} times its size"
            )
            return Availability(skip_reason=reason)
        plugins = frozenset(each.name for each in self.case.metrics if not is_built_in(each))
        return partial(
            in_worker.examine_codec, self.case.codec, chunks or shape, self.field.dtype, plugins, bool(chunks)
        )

    def description(self, fingerprint: str, found: Availability, sweep: Sweep) -> Fields:
        field, (setting, bound) = self.field, (self.case.codec, self.case.bound)
        measurement_id = identity(
            (field.name, fingerprint),
            (setting.name, setting.version, found.version, setting.options, bound, self.repeat),
            (found.device, found.device_name, found.toolchain, sweep.timing.model_dump()),
            *self._beyond_the_bound(),
            *[{"chunks": self.case.chunks}] * bool(self.case.chunks),
            *filter(None, [found.implementation]),
        )
        return {
            "case_id": identity(measurement_id, field.dataset, field.origin, setting.label),
            "measurement_id": measurement_id,
            "dataset": field.dataset,
            "field": field.name,
            "origin": field.origin,
            "mirrored": field.mirrored,
            "citation": field.citation,
            "path": self.path,
            "shape": field.shape,
            "dtype": field.dtype.name,
            "stored_dtype": None if field.stored_dtype is None else field.stored_dtype.name,
            "original_bytes": field.nbytes,
            "chunks": self.case.chunks,
            "codec": setting.name,
            "label": setting.label,
            "codec_version": setting.version or found.version,
            "implementation": found.implementation,
            "kind": setting.kind,
            "options": setting.options,
            "device": "gpu" if found.foreign_gpu else found.device,
            "device_name": found.device_name,
            "bound_mode": bound and bound.mode,
            "bound": bound.value if bound and not self.case.conditions else None,
            "criteria": ", ".join(map(str, self.case.conditions)) or None,
        }

    def _beyond_the_bound(self) -> list[Any]:
        """What else decides the results. Other cases keep the identity that they have in older folders."""
        if self.case.conditions:
            return [self.case.conditions, [each.as_typed for each in self.case.metrics], logarithm.version()]
        return [logarithm.version()] if self.case.bound and self.case.bound.mode == "pw_rel" else []

    def measurement(self, device: Device, sweep: Sweep) -> Callable[[], Measured]:
        return partial(in_worker.measure_round_trip, self.case, self.field, device, sweep, self.sliced)

    def additions(
        self, record: Record, device: Device, sweep: Sweep, has_slices: bool
    ) -> Iterator[tuple[str, Callable[[], Measured]]]:
        """What the sweep asks for and the record lacks, each with the call that adds it."""
        where = self.case, self.field, device
        if record.metrics and self.sliced and not has_slices:
            yield "slices", partial(in_worker.add_slices, *where, record, sweep)
        if not record.compress or record.timed_by != "gpress":  # the others need a plan that works
            return
        if sweep.host_to_host and not record.host_compress:
            yield "host-to-host times", partial(in_worker.add_host_times, *where, record, sweep.timing)
        if self.case.chunks:  # the rest describe the plan of one array
            return
        if sweep.profile and record.counters is None:
            yield "counters", partial(in_worker.add_counters, *where, record)
        timed = {region.shape for region in record.regions or ()}
        if shapes := [each for each in region_shapes(sweep.random_access, record.shape) if each not in timed]:
            yield (
                "times of random access",
                partial(in_worker.add_regions, *where, record, shapes, sweep.timing),
            )
        if sweep.profile and device == "gpu" and record.kernels is None:
            yield "kernel times", partial(in_worker.add_kernels, *where, record, sweep.timing)


@dataclass(frozen=True)
class WorkloadCase:
    setting: WorkloadSetting
    field: Field
    codec: CodecSetting | None  # None for the baseline
    round_trip: Record
    """The codec's on the whole field. For a baseline, any on that field and device."""

    record_type: ClassVar[type[Record]] = WorkloadRecord
    sliced: ClassVar[bool] = False

    @property
    def uses_ranks(self) -> bool:
        return self.setting.workload.uses_ranks

    @property
    def loads_users_code(self) -> bool:
        return bool(self.codec and (self.round_trip.dependencies or self.codec.options.get("path")))

    @property
    def folder(self) -> Path:
        return self.setting.workload.folder.absolute()

    def examination(self) -> Callable[[], Availability] | Availability:
        """What the round trip and the declarations settle needs no call."""
        trip, workload = self.round_trip, self.setting.workload
        if self.codec and trip.status == "skipped":
            return Availability(skip_reason=trip.reason)
        if (dtype := self.field.dtype.name) not in workload.dtypes:
            return Availability(
                skip_reason=f"{self.setting.name} takes {', '.join(workload.dtypes)}, not {dtype}"
            )
        # A crash or a hang cost the round trip one worker. On the ranks it would end the job.
        if trip.device is None or (self.codec and trip.status == "failed"):
            return Availability(failure=f"its plain round trip failed: {trip.reason}")
        if self.codec and not trip.verified:
            return Availability(skip_reason="it gives no stream that an application could use")
        return partial(in_worker.examine_workload, workload, trip.device)

    def description(self, fingerprint: str, found: Availability, sweep: Sweep) -> Fields:
        setting, field, trip, workload = self.setting, self.field, self.round_trip, self.setting.workload
        measurement_id = identity(
            (field.name, fingerprint, setting.name, setting.version, setting.options),
            (
                trip.device,
                found.device_name,
                found.toolchain,
                repr(found.placement),
                sweep.timing.model_dump(),
            ),
        )
        case_id = baseline_id = identity(measurement_id, field.dataset, field.origin)
        if self.codec:  # it is measured again whenever its round trip is
            measurement_id = identity(measurement_id, trip.measurement_id, trip.run_id)
            case_id = identity(baseline_id, trip.case_id)
        return {
            "codec": BASELINE,
            "label": BASELINE.capitalize(),
            **{name: getattr(trip, name) for name in _OF_THE_DATA + _OF_THE_CODEC * bool(self.codec)},
            "case_id": case_id,
            "measurement_id": measurement_id,
            "baseline_id": baseline_id,
            "device_name": found.device_name,
            "placement": found.placement,
            "workload": setting.name,
            "workload_options": setting.options,
            "workload_version": setting.version,
            "layout": Layout(
                axis=workload.axis,
                headings=dict(workload.headings),
                time_note=workload.time_note,
                memory_note=workload.memory_note,
            ),
        }

    def measurement(self, device: Device, sweep: Sweep) -> Callable[[], Measured]:
        return partial(
            in_worker.measure_workload, self.setting.workload, self.codec, self.round_trip, device, sweep
        )

    def additions(
        self, record: Record, device: Device, sweep: Sweep, has_slices: bool
    ) -> Iterator[tuple[str, Callable[[], Measured]]]:
        return iter(())


AnyCase: TypeAlias = RoundTripCase | WorkloadCase


def round_trip_cases(work: FieldWork, sliced: frozenset[int] = frozenset()) -> list[RoundTripCase]:
    """`sliced` are the numbers of the cases whose slices the report shows."""
    cases, seen = [], Counter[str]()
    for number, case in enumerate(work.cases):
        unlabelled = repr((replace(case.codec, label=""), case.bound, case.conditions, case.chunks))
        cases.append(RoundTripCase(work.field, work.path, case, seen[unlabelled], number in sliced))
        seen[unlabelled] += 1
    return cases


def workload_cases(
    settings: Sequence[WorkloadSetting], work: FieldWork, records: Sequence[Record]
) -> Iterator[WorkloadCase]:
    """`records` are of the field's round trips. Device by device, so that a baseline is close in time."""
    trips = [
        (case.codec, _where_its_arrays_are(case.codec, record))
        for case, record in zip(work.cases, records, strict=True)
        if not case.chunks
    ]
    for device, setting in itertools.product(dict.fromkeys(record.device for _, record in trips), settings):
        on_device = [(codec, record) for codec, record in trips if record.device == device]
        if device:
            yield WorkloadCase(setting, work.field, None, on_device[0][1])
        yield from (WorkloadCase(setting, work.field, *trip) for trip in on_device)


def _where_its_arrays_are(codec: CodecSetting, record: Record) -> Record:
    """A program on another maker's GPU is recorded under that GPU, but takes its arrays on the host."""
    if record.compressed_bytes and record.device == "gpu" and codec.create().foreign_gpu:
        return record.model_copy(update={"device": "cpu"})
    return record
