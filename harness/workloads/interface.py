"""The one interface that every workload implements, what it is given for a case, and workloads by name."""

import contextlib
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic

from compressors import CodecError, CodecOptions, Plan
from compressors.arrays import FLOATS, Array, Device, array_module, device_of
from compressors.bounds import Bound
from compressors.codec import source_hash
from compressors.registry import load_plugin, plugin_names
from compressors.verify import Verifier
from harness.data import Field
from harness.errors import SkipError
from harness.measure.costs import measure_preparation
from harness.measure.timer import Timing, device_seconds, host_seconds, sample_until_steady
from harness.results.record import Record
from harness.sweep.codec_entry import CodecSetting
from harness.sweep.schema import TimingSettings
from harness.workloads.ranks import Ranks

Count = Annotated[int, pydantic.Field(ge=1, le=2**16)]
ENTRY_POINT_GROUP = "gpress.workloads"


@dataclass(frozen=True)
class Packed:
    """What became of one array."""

    original_bytes: int
    compressed_bytes: int
    max_error: float
    violation: str


class Compression(contextlib.ExitStack):
    """Takes the bound or rate of the codec's plain round trip on the field. Its plans end with the case."""

    def __init__(self, setting: CodecSetting, round_trip: Record) -> None:
        super().__init__()
        self._setting, self._round_trip = setting, round_trip
        self._bound = round_trip.pointwise_bound or Bound.absolute(round_trip.abs_bound)
        self.account: list[Packed] = []
        self.in_process = True

    def prepare(self, like: Array) -> Plan:
        """A plan for arrays like this one."""
        return self.enter_context(self._new_plan(like))

    def pack(self, plan: Plan, data: Array) -> Array:
        """Untimed: the payload of `data`, verified and entered in the case's ratio and error.

        A workload packs, once, every array that it holds or sends compressed.
        """
        verifier = Verifier(data)
        payload = verifier.compress(plan, plan.new_buffer()).copy()
        with self._new_plan(data) as reader:
            quality = verifier.compare(verifier.decompress(reader, payload, plan.new_array()))
        assert self._round_trip.kind
        violation = quality.violation(self._round_trip.kind, self._bound)
        self.account.append(Packed(data.nbytes, payload.size, quality.max_error, violation))
        return payload

    @property
    def max_error(self) -> float:
        """Of all that was packed."""
        return max((each.max_error for each in self.account), default=0.0)

    def scratch_bytes(self, data: Array) -> int:
        """The GPU memory that a plan for `data` holds. What a CPU codec takes is not known, and is 0."""
        if device_of(data) == "cpu":
            return 0
        costs = self._round_trip.costs
        # Where it can be had, the round trip's result is better: no other rank was allocating meanwhile.
        if not costs or data.shape != self._round_trip.shape:
            costs = measure_preparation(partial(self._new_plan, data), data, self._setting.name)
        return costs.scratch_bytes or 0

    def _new_plan(self, like: Array) -> Plan:
        codec, match = self._setting.create(), self._round_trip.match
        if match and match.setting is not None and self._bound is None:
            codec = self._setting.create(**{codec.rate_option: match.setting})
        self.in_process = codec.in_process
        if problem := codec.unsupported(like.shape, like.dtype):
            raise SkipError(problem)
        return codec.plan_for(like, self._bound, device_of(like))


def on_callers_stream(plan: Plan) -> bool:
    return plan.job.device == "gpu" and plan.stream.ptr == array_module("gpu").cuda.get_current_stream().ptr


def decompress_in_order(plan: Plan, payload: Array, out: Array) -> None:
    """Work that is queued afterwards finds `out` complete. The host waits only where that takes it."""
    if on_callers_stream(plan):
        plan.decompress(payload, out)
    else:
        plan.settle()
        plan.decompress(payload, out)
        plan.wait()


class WorkloadOptions(CodecOptions):
    """The base of a workload's typed options. A list in the sweep file sweeps one."""


@dataclass(frozen=True)
class Trial:
    """What a workload is given for one case."""

    data: Array
    """The field, on the codec's device. It must not be changed."""
    compression: Compression | None
    """None for the baseline."""
    timing: TimingSettings
    ranks: Ranks | None = None
    """For a workload that `uses_ranks`."""

    @property
    def device(self) -> Device:
        return device_of(self.data)

    def time(self, call: Callable[[], object]) -> Timing:
        """Warms up and repeats. On the GPU, `call` only has to queue its work on the current stream."""
        if self.ranks:
            return self.ranks.time(call, self.device, self.timing)
        call()
        if self.device == "cpu":
            return sample_until_steady(lambda: host_seconds(call), self.timing)
        stream = array_module("gpu").cuda.get_current_stream()
        return sample_until_steady(lambda: device_seconds(call, stream), self.timing, "gpu")


@dataclass(frozen=True)
class Outcome:
    """Over ranks, the largest of each number is kept, and the figures of rank 0."""

    time: Timing
    memory_bytes: int
    result_error: float
    """The largest difference from the exact answer."""
    gain: float
    """An error of e in every compressed value moves the exact answer by at most gain × e."""
    rounding: float
    """The most that the workload's own arithmetic can add to that."""
    figures: Mapping[str, float | str | None] = field(default_factory=dict)


class Workload(ABC):
    """An application with one value for each of its options. It travels to other processes by pickle."""

    Options: ClassVar[type[WorkloadOptions]] = WorkloadOptions
    description: ClassVar[str] = ""
    axis: ClassVar[str | None] = None
    """The numeric option that its figure is drawn against."""
    headings: ClassVar[Mapping[str, str]] = {}
    """For those of its `figures` that its table shows. The first is also drawn."""
    time_note: ClassVar[str] = ""
    memory_note: ClassVar[str] = ""
    """For its tables: what is timed, and what memory is counted."""
    dtypes: ClassVar[tuple[str, ...]] = FLOATS
    uses_ranks: ClassVar[bool] = False
    """Whether all the job's MPI ranks call `run` together. If not, one worker process does."""

    def __init__(self, options: Any, folder: Path) -> None:
        """`folder` is where relative paths start."""
        self.options, self.folder = options, folder

    @property
    def version(self) -> str:
        """Changes whenever its code or its input files do. By default, a hash of its source file."""
        return source_hash(Path(inspect.getfile(type(self))))

    def check(self, field: Field) -> None:  # noqa: B027
        """Raises ValueError for a bad input file or a size mismatch. Called before anything runs."""

    @abstractmethod
    def run(self, trial: Trial) -> Outcome:
        """May raise SkipError."""


def workload_class(name: str) -> type[Workload]:
    loaded: type[Workload] = load_plugin(ENTRY_POINT_GROUP, name, Workload)
    return loaded


def descriptions() -> list[list[str]]:
    """Each workload's name, options and description, or the reason why it cannot be loaded."""
    rows = []
    for name in plugin_names(ENTRY_POINT_GROUP):
        try:
            workload = workload_class(name)
            rows.append([name, ", ".join(workload.Options.model_fields), workload.description])
        except CodecError as error:
            rows.append([name, "", str(error)])
    return rows
