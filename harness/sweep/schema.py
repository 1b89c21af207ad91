"""The top level of a sweep file."""

from typing import Annotated, Any, Literal, Self, TypeAlias

import pydantic

from harness.sweep.codec_entry import CodecEntry
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.report_settings import ReportSettings
from harness.sweep.values import (
    ANY_CASE,
    Bounds,
    ChunkShapes,
    NamedEntry,
    OneOrMore,
    PositiveNumber,
    Section,
    Shape,
    as_list,
)
from harness.sweep.yaml_reader import Unquoted

Better: TypeAlias = Literal["higher", "lower", "zero"]


class WorkloadEntry(NamedEntry):
    """Every key that is not declared here is an option of the workload."""

    model_config = pydantic.ConfigDict(extra="allow")

    name: str


class MetricEntry(NamedEntry):
    """Every key that is not declared here is a keyword argument of the function."""

    model_config = pydantic.ConfigDict(extra="allow")

    name: str
    column: str | None = None
    """In place of the function's name."""
    label: str | None = None
    better: Annotated[Better, ANY_CASE] | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _with_typed_options(cls, data: Any) -> Any:
        """A function has no model that would convert its arguments."""
        if not isinstance(data, dict):
            return data
        return {key: value if key in cls.model_fields else _typed(value) for key, value in data.items()}

    @property
    def as_typed(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return value.typed() if isinstance(value, Unquoted) else value


def _region_sizes(value: Any) -> list[Any]:
    if isinstance(switch := _typed(value), bool):
        return [8, 32, 128] if switch else []
    return as_list(value)


class TimingSettings(Section):
    """When to stop repeating one direction of one case."""

    min_samples: Annotated[int, pydantic.Field(ge=1)] = 10
    max_seconds: PositiveNumber = 1.0
    precision: PositiveNumber = 0.005
    """The standard error of the median, as a share of it, at which it counts as steady."""


class Sweep(Section):
    description: str = ""
    paths_from: str | None = None
    """The folder where relative paths start, if not the sweep file's own."""
    datasets: OneOrMore[DatasetEntry]
    codecs: OneOrMore[CodecEntry] = pydantic.Field(default_factory=list)
    bounds: Bounds | None = None
    chunks: ChunkShapes = (None,)
    """The shapes into which each field is cut, to be compressed as a batch."""
    workloads: Annotated[list[WorkloadEntry], pydantic.BeforeValidator(as_list)] = pydantic.Field(
        default_factory=list
    )
    timing: TimingSettings = TimingSettings()
    time_limit: PositiveNumber = 600
    """Seconds for one case, after which its worker is killed."""
    metrics: Annotated[tuple[MetricEntry, ...], pydantic.BeforeValidator(as_list)] = ()
    """Beyond those of every case."""
    profile: bool = False
    """Whether to record each kernel's time, and the codecs' counters."""
    random_access: Annotated[tuple[Shape, ...], pydantic.BeforeValidator(_region_sizes)] = ()
    """The sizes of the regions whose decoding is timed."""
    host_to_host: bool = False
    """Whether to time each case from a NumPy array to bytes and back too."""
    report: ReportSettings = ReportSettings()

    @pydantic.model_validator(mode="after")
    def _has_codecs_for_all(self) -> Self:
        if not (self.codecs or all(entry.codecs for entry in self.datasets)):
            raise ValueError("codecs: this key is missing; add it, at the top or to every data set")
        if self.workloads and not all(None in (entry.chunks or self.chunks) for entry in self.datasets):
            raise ValueError("chunks: workloads take whole fields; add `whole` to the list")
        return self
