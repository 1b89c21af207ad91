"""The one interface that every workload implements, and workloads by name."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic

from compressors import CodecError, CodecOptions
from compressors.arrays import FLOATS, Array, Device, array_module, device_of
from compressors.codec import source_hash
from compressors.registry import load_plugin, plugin_names
from harness.data import Field
from harness.measure.timer import Timing, device_seconds, host_seconds, sample_until_steady
from harness.sweep.schema import TimingSettings
from harness.workloads.compression import Compression
from harness.workloads.ranks import Ranks

Count = Annotated[int, pydantic.Field(ge=1, le=2**16)]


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
        return sample_until_steady(lambda: device_seconds(call, stream), self.timing)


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


ENTRY_POINT_GROUP = "gpress.workloads"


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
