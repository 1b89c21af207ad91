"""The metrics that some cases have, each as its records describe it."""

import math
from collections.abc import Collection
from functools import partial
from typing import get_args

import pandas as pd

from compressors.errors import did_you_mean
from harness.errors import UsageError
from harness.measure.metrics.interface import OF_THE_VERIFIER, RELEASED, Column, Metrics, owner_of
from harness.sweep.report_settings import FigureName, ReportSettings, TableName

_SHOWN_ANYWAY = ("max_error", "nrmse", "psnr", "ssim")  # by a table and a figure that every report has


def described(cases: pd.DataFrame) -> dict[str, Column]:
    """Every metric's column that they may have."""
    columns = OF_THE_VERIFIER | RELEASED
    for metrics in cases.get("metrics", ()):
        if isinstance(metrics, Metrics):
            columns |= metrics.columns
    return columns


def description(cases: pd.DataFrame, name: str) -> Column:
    return described(cases).get(name, Column(label=name))


def values_of(cases: pd.DataFrame, name: str) -> "pd.Series[float]":
    """NaN where there is none. The records come first, since a report's own column may have that name."""
    held = [dict(each) if isinstance(each, Metrics) else {} for each in cases.get("metrics", ())]
    if any(name in each for each in held) and name not in Metrics.model_fields:
        return pd.Series([each.get(name) for each in held], cases.index, float)
    column = cases.get(name, pd.Series(math.nan, cases.index))
    return pd.to_numeric(column, errors="coerce").astype(float)


def further_metrics(cases: pd.DataFrame) -> list[str]:
    """Those that get a table and a rate curve by default."""
    names = (name for name in described(cases) if name not in _SHOWN_ANYWAY)
    return [name for name in names if values_of(cases, name).notna().any()]


def merit(column: Column, value: float) -> float:
    """Higher is better."""
    return value if column.better == "higher" else -abs(value) if column.better == "zero" else -value


def is_mean(column: Column) -> bool:
    return column.mean or not column.better


def with_quality(cases: pd.DataFrame, name: str) -> pd.DataFrame:
    """Adds that metric as `quality`, which `pooled` then combines."""
    column, values = description(cases, name), values_of(cases, name)
    cases = cases.assign(
        quality=values, has_quality=values.notna().groupby([cases["data"], cases["field"]]).transform("any")
    )
    return cases if is_mean(column) else cases.assign(quality_merit=values.map(partial(merit, column)))


def printed(column: Column, value: float) -> str:
    """With enough digits to tell good results apart."""
    if column.nines and abs(value) <= 1:
        nines = math.floor(-math.log10(1 - value)) if value < 1 else 0
        return f"{value:.{max(5, nines + 2)}f}"
    return f"{value:.3g}" if column.better in ("lower", "zero") or abs(value) < 1e-3 else f"{value:.6g}"


def needs(name: str) -> str:
    if name in ("pearson", *OF_THE_VERIFIER):
        return f"a case for which {name} is defined"
    return "`metrics: ssim` in the sweep" if name == "ssim" else f"a metric in the sweep that gives {name}"


def check_entries(settings: ReportSettings, metrics: Collection[str]) -> None:
    """A table or curve must be a standard one, or be of a column of one of these metrics."""
    names = list(dict.fromkeys([*metrics, *OF_THE_VERIFIER, *RELEASED]))
    kinds = ("table", settings.tables, TableName, ""), ("figure", settings.figures, FigureName, "rate-")
    for noun, entries, standard, prefix in kinds:
        for position, entry in enumerate(entries or ()):
            if entry.metric and not owner_of(entry.metric, names):
                choices = dict.fromkeys([*get_args(standard), *(prefix + name for name in names)])
                hint = did_you_mean(entry.name, choices)
                raise UsageError(
                    f"report.{noun}s[{position}].name: unknown {noun}. {hint} (got {entry.name!r})"
                )
