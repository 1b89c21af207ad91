"""The `report:` section of a sweep file."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, get_args

import pydantic

from compressors.errors import did_you_mean
from compressors.options import locate
from harness.errors import UsageError
from harness.sweep.values import Bounds, NamedEntry, OneOrMore, Section, as_list

FigureName: TypeAlias = Literal[
    "bars",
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
    "chunk-shape",
    "ablation",
    "speed-up",
    "transfer-time",
    "kernels",
    "sections",
    "random-access",
    "spectrum",
]
TableName: TypeAlias = Literal[
    "gains",
    "bd-rate",
    "ablation",
    "throughput",
    "host-to-host",
    "chunk-shape",
    "floor",
    "ratio",
    "ratio-range",
    "stored-ratio",
    "criteria",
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
Metric: TypeAlias = Literal["ratio", "compress", "decompress"]
Dimension: TypeAlias = Literal["dataset", "field", "codec", "device", "bound", "metric"]
Template: TypeAlias = Literal["ieee", "acm"]
LegendPlace: TypeAlias = Literal["top", "bottom", "right", "inside", "none"]
Scale: TypeAlias = Literal["linear", "log"]

_PER_INCH = {"": 1.0, "in": 1.0, "cm": 2.54, "mm": 25.4, "pt": 72.27}
_NARROWEST, _WIDEST, _LOWEST, _TALLEST = 3, 14, 1, 9
_OWN_KEYS = {
    "direction": ["pareto"],
    "zoom": ["slices"],
    "option": ["chunk-size", "ablation"],
    "baseline": ["speed-up"],
    "metrics": ["bars", "ablation"],
}
# The axes that hold numbers, where they are not "yx". The first is the one that holds the results.
_NUMERIC_AXES = {"bars": "y", "chunk-shape": "y", "ablation": "y", "throughput": "x", "speed-up": "x"}
_NUMERIC_AXES |= {"time-split": "", "slices": "", "kernels": "", "sections": ""}


def _dashed(value: Any) -> str:
    return re.sub(r"[_ ]", "-", str(value).strip().lower())


def _one_of(choices: Any, what: str) -> pydantic.BeforeValidator:
    def choose(value: Any) -> str:
        if (name := _dashed(value)) not in get_args(choices):
            raise ValueError(f"unknown {what}. {did_you_mean(name, get_args(choices))}")
        return name

    return pydantic.BeforeValidator(choose)


def _list_of(count: int, form: str) -> pydantic.BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != count:
            raise ValueError(f"write {form}")
        return value

    return pydantic.BeforeValidator(check)


def _inches(value: Any, least: float, most: float) -> float | None:
    length = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d+)?)\s*(in|cm|mm|pt|)", str(value).strip().lower())
    return inches if length and least <= (inches := float(length[1]) / _PER_INCH[length[2]]) <= most else None


def parse_width(value: Any) -> Any:
    if (text := str(value).strip().lower()) in ("single", "double"):
        return text
    if not (inches := _inches(value, _NARROWEST, _WIDEST)):
        raise ValueError(
            f"write single, double, or {_NARROWEST} to {_WIDEST} inches, as in 3.5in, 12.2cm or 252pt"
        )
    return inches


def _parse_height(value: Any) -> float:
    if not (inches := _inches(value, _LOWEST, _TALLEST)):
        raise ValueError(f"write {_LOWEST} to {_TALLEST} inches, as in 2in, 5cm or 140pt")
    return inches


def _parse_colour(value: Any) -> str:
    from matplotlib.colors import is_color_like, to_hex

    if not (isinstance(value, str) and is_color_like(value)):
        raise ValueError("write a name such as teal, or '#0072B2' in quotes")
    return to_hex(value)


def _file_stem(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", name):
        raise ValueError("write a name of letters, digits, - and _, with no folder and no ending")
    return name


Width = Annotated[Literal["single", "double"] | float, pydantic.BeforeValidator(parse_width)]
_Text = Annotated[str, pydantic.Field(min_length=1)]
_Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(as_list)]
_Colours = dict[str, Annotated[str, pydantic.BeforeValidator(_parse_colour)]]
_Legend = Annotated[LegendPlace, _one_of(LegendPlace, "place")]
_Dimensions = Annotated[
    list[Annotated[Dimension, _one_of(Dimension, "kind of row or column")]], pydantic.BeforeValidator(as_list)
]
_Limits = Annotated[
    tuple[pydantic.FiniteFloat | None, pydantic.FiniteFloat | None],
    _list_of(2, "[least, greatest], as in [0, 50] or [null, 50]"),
]
_Zoom = Annotated[
    tuple[pydantic.NonNegativeInt, pydantic.NonNegativeInt, pydantic.PositiveInt],
    _list_of(3, "[row, column, side], as in [200, 120, 64]"),
]
_AsList = pydantic.BeforeValidator(lambda value: None if value is None else as_list(value))


class Entry(NamedEntry):
    """What a table and a figure both take."""

    name: str
    metric: str | None = None
    """The column that it shows, if it is a metric's table or rate curve. Its name usually says that."""
    file: Annotated[str, pydantic.AfterValidator(_file_stem)] | None = None
    caption: _Text | None = None
    width: Width | None = None
    datasets: OneOrMore[str] | None = None
    fields: OneOrMore[str] | None = None
    codecs: OneOrMore[str] | None = None
    bounds: Bounds | None = None
    option: str | None = None

    _noun: ClassVar[str]
    _standard: ClassVar[tuple[str, ...]]
    _of_a_metric: ClassVar[str]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _finds_its_metric(cls, data: Any) -> Any:
        """Whether there is such a metric is known only from the sweep's metrics, or from the records."""
        data = {"name": data} if isinstance(data, str) and "," not in data else data
        if not isinstance(data, dict) or not isinstance(name := data.get("name"), str) or data.get("metric"):
            return data
        name = _dashed(name) if _dashed(name) in cls._standard else name.strip()
        found = re.fullmatch(cls._of_a_metric + r"([A-Za-z][\w-]*)", name, re.ASCII)
        is_metric = found and (name not in cls._standard or found[1] == "ssim")
        return data | {"name": name, "metric": found[1].replace("-", "_") if found and is_metric else None}

    @pydantic.field_validator("name")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in cls._standard and not re.fullmatch(
            cls._of_a_metric + r"[A-Za-z][\w-]*", name, re.ASCII
        ):
            raise ValueError(f"unknown {cls._noun}. {did_you_mean(_dashed(name), cls._standard)}")
        return name


class TableEntry(Entry):
    _noun, _standard, _of_a_metric = "table", get_args(TableName), ""

    rows: _Dimensions | None = None
    columns: _Dimensions | None = None

    @pydantic.model_validator(mode="after")
    def _can_be_arranged(self) -> Self:
        if self.option and self.name != "ablation":
            raise ValueError("option applies only to ablation; remove it")
        if isinstance(self.width, float):
            raise ValueError("a table's width is single or double")
        if self.name == "compliance" and self.dimensions:
            raise ValueError("compliance has a row for each codec; remove rows and columns")
        if self.name == "bd-rate" and "bound" in self.dimensions:
            raise ValueError("bd-rate spans all bounds; remove bound from rows and columns")
        if twice := [name for name, count in Counter(self.dimensions).items() if count > 1]:
            raise ValueError(f"{twice[0]} is given twice in rows and columns")
        return self

    @property
    def dimensions(self) -> list[Dimension]:
        return [*(self.rows or ()), *(self.columns or ())]


class FigureEntry(Entry):
    _noun, _standard, _of_a_metric = "figure", get_args(FigureName), "rate[-_ ]"

    height: Annotated[float, pydantic.BeforeValidator(_parse_height)] | None = None
    scale: dict[Literal["x", "y"], Annotated[Scale, _one_of(Scale, "scale")]] = pydantic.Field(
        default_factory=dict
    )
    limits: dict[Literal["x", "y"], _Limits] = pydantic.Field(default_factory=dict)
    colours: _Colours = pydantic.Field(default_factory=dict)
    legend: _Legend | None = None

    direction: Annotated[Direction, _one_of(Direction, "direction")] | None = None
    zoom: _Zoom | None = None
    """The first row and column of a square, and its side."""
    baseline: str | None = None
    metrics: OneOrMore[Annotated[Metric, _one_of(Metric, "metric")]] | None = None

    @pydantic.field_validator("scale", "limits", mode="before")
    @classmethod
    def _is_for_the_results_axis(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        axes = _NUMERIC_AXES.get(info.data.get("name", "")) or "y"
        return value if isinstance(value, dict) else {axes[0]: value}

    @pydantic.model_validator(mode="after")
    def _has_no_key_of_another(self) -> Self:
        for key in self.arguments:
            if self.name not in _OWN_KEYS[key]:
                raise ValueError(f"{key} applies only to {' and '.join(_OWN_KEYS[key])}; remove it")
        return self

    @pydantic.model_validator(mode="after")
    def _has_those_axes(self) -> Self:
        for axis in (*self.scale, *self.limits):
            if axis not in _NUMERIC_AXES.get(self.name, "yx"):
                raise ValueError(f"the {axis} axis of {self.name} takes no scale or limits")
        if self.name in ("rate-distortion", "rate-ssim") and "y" in self.scale:
            raise ValueError(f"the y axis of {self.name} has a scale of its own; write scale: {{x: log}}")
        for axis, (low, high) in self.limits.items():
            if low is not None and high is not None and low >= high:
                raise ValueError("write limits as [least, greatest]")
            if self.scale.get(axis) == "log" and any(each is not None and each <= 0 for each in (low, high)):
                raise ValueError("the limits of a logarithmic axis must be above 0")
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
    ours: _Names = ()
    template: Annotated[Template, _one_of(Template, "template")] | None = None
    width: Width = "double"
    order: _Names = ()
    labels: dict[str, _Text] = pydantic.Field(default_factory=dict)
    colours: _Colours = pydantic.Field(default_factory=dict)
    legend: _Legend = "top"
    style: _Text | None = None
    """The path of a matplotlib style file."""
    figures: Annotated[Annotated[list[FigureEntry], pydantic.Field(max_length=100)] | None, _AsList] = None
    """By default, all that the records allow."""
    tables: Annotated[Annotated[list[TableEntry], pydantic.Field(max_length=100)] | None, _AsList] = None
    pages: Annotated[int, pydantic.Field(ge=1, le=100)] = 4
    """The most that one figure is spread over."""
    plane: Plane = Plane()

    def located(self, folder: Path) -> Self:
        """With the whole path of its style file, which starts at `folder`."""
        if not self.style:
            return self
        try:
            path = locate(self.style, folder).resolve()
        except ValueError as error:
            raise UsageError(f"report.style: {error}") from None
        if not path.is_file():
            raise UsageError(f"report.style: there is no file {path}")
        return self.model_copy(update={"style": str(path)})

    def relative_to(self, folder: Path) -> Self:
        """To be saved there, so that it can move with the project."""
        if not self.style:
            return self
        return self.model_copy(update={"style": os.path.relpath(self.style, folder.resolve())})

    @pydantic.field_validator("figures", "tables")
    @classmethod
    def _has_no_file_twice(cls, entries: list[Entry] | None) -> list[Entry] | None:
        files = Counter(entry.file.lower() for entry in entries or () if entry.file)
        if twice := [name for name, count in files.items() if count > 1]:
            raise ValueError(f"two entries have the file {twice[0]}; rename one")
        return entries

    @property
    def figure_entries(self) -> list[FigureEntry]:
        if self.figures is None:
            return [FigureEntry(name=name) for name in get_args(FigureName)]
        return self.figures
