"""What a metric declares, and what a record keeps of it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import pydantic

from harness.sweep.schema import Better


class Column(pydantic.BaseModel, frozen=True, extra="forbid"):
    """All that a report needs to know of one number."""

    label: str = ""
    """For titles and axes. By default, the column's name."""
    better: Better | None = None
    """`zero` is for a signed number. With None, no codec is ranked."""
    nines: bool = False
    """Whether it approaches 1 from below, so that its distance from 1 is what counts."""
    mean: bool = False
    """Whether a data set gets the mean over its fields, though it has a worst."""


# Records hold these whatever the sweep asks for, beside `metrics` and not in it.
OF_THE_VERIFIER = {
    "max_error": Column(label="Largest error", better="lower"),
    "nrmse": Column(label="NRMSE", better="lower"),
    "psnr": Column(label="PSNR (dB)", better="higher"),
    "max_pw_rel_error": Column(label="Largest pointwise-relative error", better="lower"),
    "sign_change_share": Column(label="Share of signs and zeros lost", better="lower"),
}
# Records of the first release have these without their descriptions.
RELEASED = {
    "pearson": Column(label="Pearson correlation", better="higher", nines=True),
    "ssim": Column(label="SSIM", better="higher", nines=True, mean=True),
    "spectrum_error": Column(label="Error of the power spectrum", better="lower"),
}


@dataclass(frozen=True)
class Metric:
    function: Callable[..., Any]
    column: Column = field(default_factory=Column)
    columns: Mapping[str, Column] = field(default_factory=dict)
    """For a function that returns several numbers, by their keys. The others are like `column`."""
    takes: Literal["numpy", "device", "pairs"] = "numpy"

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.function(*arguments, **options)


def metric(
    *,
    columns: Mapping[str, Column] | None = None,
    takes: Literal["numpy", "device", "pairs"] = "numpy",
    **column: Any,
) -> Callable[[Callable[..., Any]], Metric]:
    """Describes a function `(original, decoded)`. The further arguments are those of `Column`.

    With `takes="device"` it gets CuPy arrays where the codec ran on a GPU. gpress's own take one `Pairs`.
    """
    if takes not in ("numpy", "device", "pairs"):
        raise ValueError(f"takes is 'numpy' or 'device', not {takes!r}")
    return lambda function: Metric(function, Column(**column), columns or {}, takes)


def owner_of(column: str, names: Iterable[str]) -> str | None:
    """A metric's columns have its name, or that name, `_` and a key."""
    return max((name for name in names if f"{column}_".startswith(f"{name}_")), key=len, default=None)


class Source(pydantic.BaseModel, frozen=True):
    """One metric's part in a record."""

    entry: dict[str, Any] = {}
    """As the sweep file gave it. Empty for gpress's own."""
    columns: dict[Annotated[str, pydantic.Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")], Column] = {}
    """Their names become those of files."""
    problem: str = ""
    """Why it gave no number."""
    dependencies: dict[str, str] = {}
    """What a plugin loaded, each with a stamp of its state."""


class Metrics(pydantic.BaseModel):
    """None stands for not computed, or undefined for this field. Every other column is an extra field."""

    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings", extra="allow")
    __pydantic_extra__: dict[str, float | None] = pydantic.Field(init=False)

    pearson: float | None = None
    autocorrelation: list[float] | None = None
    """Of the signed error, at lags 1, 2, ..."""
    histogram: list[int] | None = None
    """Of the signed error, in equal bins from -histogram_limit to +histogram_limit."""
    histogram_limit: float | None = None
    ssim: float | None = None
    spectrum_error: float | None = None
    """The largest relative error of the power in any band of wavenumbers."""
    spectrum_wavenumbers: list[float] | None = None
    """The centre of each band, in cycles per sample."""
    spectrum_deviations: list[float] | None = None
    """The decoded field's power over the original's, less 1, in each band."""
    sources: dict[str, Source] = {}
    """By the metric's name."""

    @property
    def columns(self) -> dict[str, Column]:
        released = {name: each for name, each in RELEASED.items() if getattr(self, name) is not None}
        return released | {name: each for own in self.sources.values() for name, each in own.columns.items()}

    @property
    def problems(self) -> list[str]:
        return [f"the metric {name} {own.problem}" for name, own in self.sources.items() if own.problem]

    def without(self, names: Collection[str]) -> Self:
        gone = {*names, *(column for name in names for column in self.sources.get(name, Source()).columns)}
        kept = {name: value for name, value in self if name not in gone}
        return self.model_validate(
            kept | {"sources": {k: v for k, v in self.sources.items() if k not in names}}
        )

    def merged(self, newer: "Metrics") -> Self:
        values = {name: value for name, value in newer if value is not None or name in newer.columns}
        return self.model_validate(dict(self) | values | {"sources": self.sources | newer.sources})
