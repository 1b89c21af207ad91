"""What is stored of one case. Reports are made from these alone."""

import hashlib
import json
import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar

import pydantic

from compressors import Kind
from compressors.arrays import Device
from compressors.bounds import Bound
from harness.data import Origin
from harness.measure.breakdown import KernelTime, RegionTime
from harness.measure.costs import Costs
from harness.measure.gpu_state import GpuState
from harness.measure.matching import Match
from harness.measure.metrics.interface import Metrics
from harness.measure.timer import Timing

RECORD_VERSION = 1

Status: TypeAlias = Literal["ok", "violated", "failed", "skipped"]

# Codecs that round carelessly miss their bound by a hair. Such rows are `violated`, but comparable.
TOLERATED_EXCESS = 1.01
BASELINE = "uncompressed"


class Record(pydantic.BaseModel):
    # JSON has no infinity, and the PSNR of an exact reconstruction is infinite.
    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    record_version: Annotated[int, pydantic.Field(le=RECORD_VERSION)] = RECORD_VERSION
    case_id: str
    measurement_id: str | None = None
    """Of all that decides its results. `case_id` also covers the names under which they are reported."""
    dependencies: dict[str, str] = {}
    """What a plugin loaded, each with a stamp of its state."""
    run_id: str
    status: Status
    reason: str = ""
    time_limit: float | None = None
    """None for a failure that was not the codec's own, and so is never reused."""

    dataset: str
    field: str
    origin: Origin
    mirrored: bool = False
    """Generated and unverified data keep their origin when they are mirrored."""
    citation: str | None = None
    path: str | None = None
    """As it was typed in the sweep file."""
    shape: tuple[int, ...]
    dtype: str
    stored_dtype: str | None = None
    """The type in the file, if the values were unpacked or widened to `dtype`."""
    original_bytes: int
    chunks: tuple[int, ...] | None = None
    """The shape of the chunks that it was cut into. Sizes and times are then those of the whole batch."""
    value_range: float | None = None
    range_doubt: str = ""
    """Why the range looks as if a fill value had set it. Relative bounds and the PSNR depend on it."""

    codec: str
    label: str
    codec_version: str | None = None
    implementation: str | None = None
    """Which of its forms ran, such as the C++ or the NumPy code of a native codec on a CPU."""
    kind: Kind | None = None
    options: dict[str, Any] = {}
    device: Device | None = None
    device_name: str | None = None
    threads: int | None = None
    decompress_threads: int | None = None
    """The CPU threads that compressed, and those that decompressed, if the codec says."""
    copy_gb_s: float | None = None
    gpu_state: GpuState | None = None
    """Just after the timing."""

    bound_mode: str | None = None
    bound: float | None = None
    criteria: str | None = None
    """The conditions of a `require` bound, which has no number."""
    abs_bound: float | None = None
    effective_bound: float | None = None
    """The bound that the codec really worked to, which may be tighter than the absolute or pointwise one."""
    wrapper: str | None = None
    """`log` if it reached a pointwise bound through the logarithmic wrapper, which its times include."""
    match: Match | None = None

    compressed_bytes: int | None = None
    compress: Timing | None = None
    decompress: Timing | None = None
    host_compress: Timing | None = None
    host_decompress: Timing | None = None
    """From a NumPy array to a stream's bytes and back, by the host's clock."""
    timed_by: Literal["gpress", "self-reported"] = "gpress"
    time_doubt: str = ""
    """Why its times cannot be trusted. They are then never ranked."""
    costs: Costs | None = None
    kernels: dict[str, list[KernelTime]] | None = None
    """By direction, in the order of their first launch. From a run apart from the timed samples."""
    counters: dict[str, float] | None = None
    """What the codec reports of its payload. Names that end in `_bytes` are the payload's sections."""
    regions: list[RegionTime] | None = None

    verified: bool = True
    """False if the codec gave no stream and output to measure. The size is then its own claim."""
    max_error: float | None = None
    max_pw_rel_error: float | None = None
    sign_change_share: float | None = None
    """Of the finite values, those that changed sign, became zero or stopped being zero."""
    nrmse: float | None = None
    psnr: float | None = None
    metrics: Metrics | None = None
    metric_names: tuple[str, ...] = ()
    """Those that were asked for."""
    metrics_seconds: float | None = None

    @property
    def pointwise_bound(self) -> Bound | None:
        """The one that was asked for, or that a search ended at."""
        if self.bound_mode == "pw_rel" and self.bound:
            return Bound("pw_rel", self.bound)
        return self.match.pointwise_bound if self.match else None

    @property
    def excess(self) -> float | None:
        """The largest error as a multiple of the bound."""
        if (bound := self.pointwise_bound) and self.max_pw_rel_error is not None:
            return self.max_pw_rel_error / bound.value
        if self.max_error is None or self.abs_bound is None:
            return None
        if self.abs_bound == 0:
            return math.inf if self.max_error else 0.0
        return self.max_error / self.abs_bound

    def has_metric(self, name: str, built_in: bool) -> bool:
        if source := self.metrics and self.metrics.sources.get(name):
            return not source.problem and built_in != bool(source.entry)
        return built_in and name in self.metric_names  # as in records of the first release

    def with_metrics(self, newer: Metrics) -> Self:
        names = tuple(sorted({*self.metric_names, *newer.sources}))
        return self.model_copy(
            update={"metrics": (self.metrics or Metrics()).merged(newer), "metric_names": names}
        )

    def without_metrics(self, names: Iterable[str]) -> Self:
        if not (self.metrics and (gone := set(names))):
            return self
        kept = tuple(name for name in self.metric_names if name not in gone)
        return self.model_copy(update={"metrics": self.metrics.without(gone), "metric_names": kept})

    def is_reusable(self, retry_failed: bool, time_limit: float) -> bool:
        """A skipped case is cheap to look at again, and a failed one may have lacked time."""
        if self.status == "failed":
            return not retry_failed and self.time_limit == time_limit
        return self.status != "skipped"

    def is_fault(self, strict: bool) -> bool:
        """Whether this case makes the run's exit status 1."""
        if any(region.wrong for region in self.regions or ()):
            return True
        if self.status == "violated":
            return strict or self.excess is None or self.excess > TOLERATED_EXCESS
        return self.status == "failed"


class Placement(pydantic.BaseModel, frozen=True):
    """Of the ranks of a job."""

    ranks: int
    hosts: int
    gpus: int
    mpi: str
    cuda_aware: bool = False
    """Whether that MPI said so, on every rank."""


class Layout(pydantic.BaseModel, frozen=True):
    """What the workload declared, so that a report can be made without it."""

    axis: str | None = None
    headings: dict[str, str] = {}
    time_note: str = ""
    memory_note: str = ""


class WorkloadRecord(Record):
    """`original_bytes`, `compressed_bytes` and `max_error` are of the arrays that the workload packed."""

    workload: str
    workload_options: dict[str, Any]
    workload_version: str | None = None
    layout: Layout = Layout()
    placement: Placement | None = None
    baseline_id: str | None = None
    """The case that it is compared with. A baseline names itself."""
    in_process: bool = True
    """False if the time includes starting a program and passing it files."""

    time: Timing | None = None
    memory_bytes: int | None = None
    result_error: float | None = None
    guarantee: float | None = None
    """What the codec's bound allows of `result_error`. A fixed-rate codec guarantees nothing."""
    rounding: float | None = None
    """What the workload's own arithmetic may add."""
    figures: dict[str, int | float | str | None] = pydantic.Field(default_factory=dict)

    @property
    def is_baseline(self) -> bool:
        return self.baseline_id == self.case_id

    def is_fault(self, strict: bool) -> bool:
        """A wrong result from data that kept its bound is never tolerated."""
        return super().is_fault(strict or (self.excess or 0) <= 1)


_Model = TypeVar("_Model", bound=Record)


def identity(*parts: Any) -> str:
    """Results folders hold these, so another recipe would have every case run again."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def record_of(model: type[_Model], description: dict[str, Any], outcome: dict[str, Any]) -> _Model:
    """A plugin that reports what no record can hold fails its case, and not the run."""
    try:
        return model.model_validate(description | outcome)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
    reason = f"it reported {first['loc'][0]} = {first['input']!r}"
    return model.model_validate(description | {"status": "failed", "reason": reason})
