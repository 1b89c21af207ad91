"""One workload with one codec on one field: what identifies it, and what is known before it runs."""

from dataclasses import dataclass
from typing import Any

from harness.data import Field
from harness.results.record import BASELINE, Layout, Record, identity
from harness.sweep.codec_entry import CodecSetting
from harness.sweep.schema import TimingSettings
from harness.workloads.on_site import Site
from harness.workloads.planning import WorkloadSetting

_OF_THE_DATA = {
    *("dataset", "field", "origin", "mirrored", "citation", "path"),
    *("shape", "dtype", "original_bytes", "device"),
}
_OF_THE_CODEC = {
    *("codec", "label", "codec_version", "kind", "options"),
    *("bound_mode", "bound", "abs_bound", "effective_bound", "match"),
}


@dataclass(frozen=True)
class WorkloadCase:
    setting: WorkloadSetting
    field: Field
    codec: CodecSetting | None  # None for the baseline
    round_trip: Record
    """The codec's on the whole field. For a baseline, any on that field and device."""

    def description(self, fingerprint: str, site: Site, timing: TimingSettings) -> dict[str, Any]:
        """Its identity covers all that could change a figure, and the names under which it is reported."""
        setting, field, workload = self.setting, self.field, self.setting.workload
        baseline_id = identity(
            (field.dataset, field.name, field.origin, fingerprint),
            (setting.name, setting.version, setting.options),
            (self.round_trip.device, site.device_name, repr(site.placement), timing.model_dump()),
        )
        kept = _OF_THE_DATA | _OF_THE_CODEC if self.codec else _OF_THE_DATA
        return {
            "codec": BASELINE,
            "label": BASELINE.capitalize(),
            **{name: getattr(self.round_trip, name) for name in kept},
            "case_id": identity(baseline_id, self.round_trip.case_id) if self.codec else baseline_id,
            "baseline_id": baseline_id,
            "device_name": site.device_name,
            "placement": site.placement,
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

    def obstacle(self, site: Site) -> dict[str, Any] | None:
        """The status and reason of a case that need not be tried."""
        trip, dtypes = self.round_trip, self.setting.workload.dtypes
        if self.codec and trip.status == "skipped":
            return {"status": "skipped", "reason": trip.reason}
        if self.field.dtype.name not in dtypes:
            reason = f"{self.setting.name} takes {', '.join(dtypes)}, not {self.field.dtype.name}"
            return {"status": "skipped", "reason": reason}
        if site.skip_reason:
            return {"status": "skipped", "reason": site.skip_reason}
        # A crash or a hang cost the round trip one worker. On the ranks it would end the job.
        if self.codec and trip.status == "failed":
            return {"status": "failed", "reason": f"its plain round trip failed: {trip.reason}"}
        if self.codec and not trip.verified:
            return {"status": "skipped", "reason": "it gives no stream that an application could use"}
        return {"status": "failed", "reason": site.failure} if site.failure else None
