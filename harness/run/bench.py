"""Holds one field in memory, and turns each of its cases into a record."""

import math
from typing import Any

from compressors import Codec, Kind, UnavailableError
from compressors.arrays import Array, Device, move
from compressors.container import Header
from compressors.value_range import ValueRange, value_range
from harness.data import Field
from harness.measure.machine import copy_bandwidth, device_name
from harness.measure.quality import Quality
from harness.measure.round_trip import measure_round_trip
from harness.results.record import Record
from harness.sweep.cases import Case
from harness.sweep.schema import TimingSettings


class Bench:
    def __init__(self, field: Field, path: str | None, timing: TimingSettings) -> None:
        self._field, self._path, self._timing = field, path, timing
        self._copies: dict[Device, Array] = {}
        self._range: ValueRange | None = None

    def run(self, case: Case) -> Record:
        facts = self._describe(case)
        try:
            codec = case.codec.create()
            facts["codec_version"] = case.codec.version or codec.version
            facts["device"] = device = codec.choose_device(case.codec.device)
            if problem := codec.unsupported(self._field.shape, self._field.dtype):
                return Record(**facts, status="skipped", reason=problem)
            facts["device_name"] = device_name(device)
            return Record(**facts, **self._measure(case, codec, device))
        except UnavailableError as error:
            return Record(**facts, status="skipped", reason=error.reason)
        except Exception as error:  # whatever a codec raises, the sweep goes on
            return Record(**facts, status="failed", reason=f"{type(error).__name__}: {error}")

    def _describe(self, case: Case) -> dict[str, Any]:
        field, setting = self._field, case.codec
        return {
            "dataset": field.dataset,
            "field": field.name,
            "origin": field.origin,
            "path": self._path,
            "shape": field.shape,
            "dtype": field.dtype.name,
            "original_bytes": math.prod(field.shape) * field.dtype.itemsize,
            "codec": setting.name,
            "label": setting.label,
            "kind": setting.kind,
            "options": setting.options,
            "bound_mode": case.bound and case.bound.mode,
            "bound": case.bound and case.bound.value,
        }

    def _values_on(self, device: Device) -> tuple[Array, ValueRange]:
        if device not in self._copies:
            elsewhere = next(iter(self._copies.values()), None)
            self._copies[device] = self._field.load(device) if elsewhere is None else move(elsewhere, device)
        self._range = self._range or value_range(self._copies[device])
        return self._copies[device], self._range

    def _measure(self, case: Case, codec: Codec, device: Device) -> dict[str, Any]:
        copy_gb_s = copy_bandwidth(device)
        data, span = self._values_on(device)
        bound = None
        if case.bound:
            bound = span.scaled(case.bound.value) if case.bound.mode == "rel" else case.bound.value
        with codec.prepare(data.shape, data.dtype, bound, device) as plan:
            trip = measure_round_trip(plan, move(data, device, plan.alignment), span, self._timing)
        header = Header.describing(case.codec.name, codec, data.shape, data.dtype, bound)
        violation = _violation(codec.kind, bound, trip.quality)
        return {
            "status": "violated" if violation else "ok",
            "reason": violation,
            "copy_gb_s": copy_gb_s,
            "value_range": span.scaled(1),
            "abs_bound": bound,
            "effective_bound": plan.effective_bound,
            "compressed_bytes": header.stream_size(trip.payload_bytes),
            "compress": trip.compress,
            "decompress": trip.decompress,
            "max_error": trip.quality.max_error,
            "nrmse": trip.quality.nrmse,
            "psnr": trip.quality.psnr,
        }


def _violation(kind: Kind, bound: float | None, quality: Quality) -> str:
    if kind is Kind.LOSSLESS:
        return "" if quality.identical else "the data did not come back bit for bit"
    if quality.max_error == math.inf:
        return "a NaN or an infinity appeared, vanished or changed"
    if bound is not None and quality.max_error > bound:
        return f"the largest error is {quality.max_error:.9g}, above the bound of {bound:.9g}"
    return ""
