"""The `report:` section of a sweep file."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

import pydantic

from compressors.errors import did_you_mean
from harness.sweep.values import Bounds, NamedEntry, OneOrMore, Section, as_list

FigureName: TypeAlias = Literal[
    "throughput",
    "rate-distortion",
    "rate-ssim",
    "pareto",
    "slices",
    "error-distribution",
    "error-autocorrelation",
    "time-steps",
    "time-split",
    "input-size",
    "chunk-size",
    "speed-up",
    "transfer-time",
    "kernels",
    "sections",
    "random-access",
    "spectrum",
]
TableName: TypeAlias = Literal[
    "throughput",
    "floor",
    "ratio",
    "ratio-range",
    "psnr",
    "ssim",
    "means",
    "compliance",
    "kernels",
    "counters",
    "random-access",
    "memory",
    "spectrum",
]
Direction: TypeAlias = Literal["compress", "decompress"]

_PER_INCH = {"": 1.0, "in": 1.0, "cm": 2.54, "mm": 25.4, "pt": 72.27}
_NARROWEST, _WIDEST = 3, 14
_OWN_KEYS = {"direction": "pareto", "zoom": "slices", "option": "chunk-size", "baseline": "speed-up"}


def _one_of(choices: Any, what: str) -> pydantic.BeforeValidator:
    def choose(value: Any) -> str:
        name = re.sub(r"[_ ]", "-", str(value).strip().lower())
        if name not in get_args(choices):
            raise ValueError(f"unknown {what}. {did_you_mean(name, get_args(choices))}")
        return name

    return pydantic.BeforeValidator(choose)


def parse_width(value: Any) -> Any:
    text = str(value).strip().lower()
    if text in ("single", "double"):
        return text
    length = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?)\s*(in|cm|mm|pt|)", text)
    if not length or not _NARROWEST <= (inches := float(length[1]) / _PER_INCH[length[2]]) <= _WIDEST:
        raise ValueError(
            f"write single, double, or {_NARROWEST} to {_WIDEST} inches, as in 3.5in, 12.2cm or 252pt"
        )
    return inches


Width = Annotated[Literal["single", "double"] | float, pydantic.BeforeValidator(parse_width)]
_AsList = pydantic.BeforeValidator(lambda value: None if value is None else as_list(value))


class FigureEntry(NamedEntry):
    name: Annotated[FigureName, _one_of(FigureName, "figure")]
    width: Width | None = None
    datasets: OneOrMore[str] | None = None
    fields: OneOrMore[str] | None = None
    codecs: OneOrMore[str] | None = None
    bounds: Bounds | None = None

    direction: Annotated[Direction, _one_of(Direction, "direction")] | None = None
    zoom: tuple[pydantic.NonNegativeInt, pydantic.NonNegativeInt, pydantic.PositiveInt] | None = None
    """The first row and column of a square, and its side."""
    option: str | None = None
    baseline: str | None = None

    @pydantic.model_validator(mode="after")
    def _has_no_key_of_another(self) -> Self:
        for key in self.arguments:
            if _OWN_KEYS[key] != self.name:
                raise ValueError(f"{key} applies only to {_OWN_KEYS[key]}; remove it")
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        """For the function that draws it."""
        return {key: value for key in _OWN_KEYS if (value := getattr(self, key)) is not None}


class Plane(Section):
    """Where a run cuts its slices from a volume."""

    axis: Annotated[int, pydantic.Field(ge=0, le=2)] = 0
    index: pydantic.NonNegativeInt | None = None
    """By default, the middle."""


class ReportSettings(Section):
    title: str | None = None
    width: Width = "double"
    order: Annotated[tuple[str, ...], pydantic.BeforeValidator(as_list)] = ()
    labels: dict[str, Annotated[str, pydantic.Field(min_length=1)]] = pydantic.Field(default_factory=dict)
    figures: Annotated[Annotated[list[FigureEntry], pydantic.Field(max_length=100)] | None, _AsList] = None
    """By default, all that the records allow."""
    tables: Annotated[list[Annotated[TableName, _one_of(TableName, "table")]] | None, _AsList] = None
    pages: Annotated[int, pydantic.Field(ge=1, le=100)] = 4
    """The most that one figure is spread over."""
    plane: Plane = Plane()

    @property
    def figure_entries(self) -> list[FigureEntry]:
        if self.figures is None:
            return [FigureEntry(name=name) for name in get_args(FigureName)]
        return self.figures
