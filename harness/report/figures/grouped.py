"""Grouped bars: the data sets along x, and their mean last."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import offset_copy

from harness.report import claims, marks
from harness.report.claims import METRICS, OVERALL, about
from harness.report.figures import canvas, scales, series, text_layout
from harness.report.marks import MOST_NAMED, Row, marks_of, naming
from harness.report.pooling import bounds_in, pooled, rows
from harness.report.style import CodecStyle, Style, paler
from harness.report.table import digits
from harness.sweep.report_settings import Metric

_LEAST_BAR_INCHES, _LABELLED_BAR_INCHES, _AXIS_INCHES = 0.045, 0.105, 0.55
_LEAST_GROUP_INCHES = 0.6
_WIDEST_LINEAR_RANGE = 40
_LIMIT_NOTE = "The memory limit is the speed of copying the original and the smallest compressed bytes."
_MEAN = "Geo. mean"
_NO_RESULT: dict[str, Any] = {"marker": "x", "markersize": 3, "mew": 0.6, "color": "black", "linestyle": ""}


@dataclass(frozen=True)
class _Bar:
    value: float
    """NaN if there is none to draw."""
    signs: str = ""
    spread: float = math.nan
    limit: float = math.nan


@dataclass(frozen=True)
class _Panel:
    metric: Metric
    title: str
    groups: dict[str, dict[str, _Bar]]
    """By data set, or OVERALL, and then by series."""


def most_groups(style: Style, codecs: int) -> int:
    """How many data sets fit beside their mean."""
    return max(2, int((style.inches - _AXIS_INCHES) / _group_inches(codecs)) - 1)


def _group_inches(codecs: int) -> float:
    return max((codecs + 1) * _LEAST_BAR_INCHES, _LEAST_GROUP_INCHES)


@canvas.paper_settings
def grouped_bars(
    frame: pd.DataFrame, style: Style | None = None, metrics: Sequence[Metric] = METRICS
) -> Figure:
    """Higher is better. The whiskers of a speed are as long as its interquartile range."""
    style = style or Style()
    cases = series.with_series(series.measured_cases(frame, style))
    pools, tried = pooled(cases), cases[cases["status"] != "skipped"]
    found = {(pool["data"], pool["bound_name"], pool["series"]): pool for pool in rows(pools)}
    bounds = bounds_in(tried[tried["bound"].notna()]) or [""]
    panels, notes = [], []
    for metric in dict.fromkeys(metrics):
        for bound in bounds:
            own = tried[tried["bound"].isna() | (tried["bound_name"] == bound)]
            groups: dict[str, dict[str, _Bar]] = {}
            for key in own[["data", "bound_name", "series"]].drop_duplicates().itertuples(False, None):
                groups.setdefault(key[0], {})[key[2]] = _bar(found.get(key), metric)
            panels.append(_Panel(metric, bound * (len(bounds) > 1), groups | _means(groups)))
    notes += [f"At {bounds[0]}."] * bool(len(bounds) == 1 and bounds[0])
    if bounds[0]:
        notes += naming("Lossless:", tried.loc[tried["kind"] == "lossless", "series"], MOST_NAMED)
    notes += ["The last group is the geometric mean of the others."] * (tried["data"].nunique() > 1)
    notes += [*series.time_notes(cases, pools), *series.unbounded(pools), *series.withheld(pools)]
    return _drawn(style, tried, panels, notes)


def _bar(pool: Row | None, metric: Metric) -> _Bar:
    if pool is None:
        return _Bar(math.nan)
    signs = marks_of(pool, about(metric))
    if metric == "ratio":
        return _Bar(math.nan if pool["ratio_withheld"] else pool["ratio"], signs)
    value = math.nan if marks.TIME_DOUBT in signs else pool[f"{metric}_gb_s"]
    limit = series.memory_limit(pool) if pool["device"] == "gpu" else math.nan  # a CPU's is far out of reach
    return _Bar(value, signs, pool[f"{metric}_spread"], limit)


def _means(groups: Mapping[str, Mapping[str, _Bar]]) -> dict[str, dict[str, _Bar]]:
    """A codec that lacks a data set has none, or it would gain by the gap."""
    means = {}
    for name in dict.fromkeys(name for own in groups.values() for name in own):
        own = [each.get(name, _Bar(math.nan)) for each in groups.values()]
        value, limit = (
            math.exp(statistics.fmean(math.log(getattr(bar, part)) for bar in own))
            for part in ("value", "limit")
        )
        means[name] = _Bar(value, marks.merged(bar.signs for bar in own), limit=limit)
    return {OVERALL: means} if len(groups) > 1 else {}


@canvas.paper_settings
def ablation(
    frame: pd.DataFrame,
    style: Style | None = None,
    option: str | None = None,
    metrics: Sequence[Metric] = METRICS,
) -> Figure:
    """Settings that differ in one option alone, by geometric means over the fields and bounds that all of
    them completed.
    """
    style, needs = (
        style or Style(),
        f"a codec that completed a case with several values of {option or 'an option'}",
    )
    studies = claims.ablations(series.measured_cases(frame, style), option)
    study = studies[0] if studies else None
    common = series.require(claims.completed_by_all(study.cases) if study else frame[:0], needs)
    assert study
    common = common.assign(series=f"{study.option}=" + common["value"])
    panels = []
    for metric in dict.fromkeys(metrics):
        groups: dict[str, dict[str, _Bar]] = {}
        for (data, name), own in claims.by_data(common, "series").items():
            mean = claims.mean_of(own, metric)
            if data != OVERALL or common["data"].nunique() > 1:
                value = math.nan if marks.TIME_DOUBT in mean.marks else mean.value
                groups.setdefault(data, {})[name] = _Bar(value, mean.marks)
        panels.append(_Panel(metric, "", groups))
    notes = [
        f"The settings are {', '.join(common['setting'].unique())}.",
        *naming("At", bounds_in(common), 9),
    ]
    notes += [f"{marks.counted(len(study.cases) - len(common), 'case')} did not count."] * (
        len(common) < len(study.cases)
    )
    return _drawn(style, common, panels, [*notes, *series.hardware(common), *series.withheld(common)])


def _drawn(style: Style, cases: pd.DataFrame, panels: list[_Panel], notes: list[str]) -> Figure:
    panels = [
        each for each in panels if any(bar.value > 0 for own in each.groups.values() for bar in own.values())
    ]
    if not panels:
        raise series.NothingToDrawError("it needs a case with a trusted time or a fair ratio")
    styles = {row["series"]: CodecStyle.of(row) for row in rows(cases.drop_duplicates("series"))}
    most = max(len(each.groups) for each in panels)
    bounds = list(dict.fromkeys(each.title for each in panels))
    metrics = list(dict.fromkeys(each.metric for each in panels))
    across = int(style.inches / max(most * _group_inches(len(styles)) + _AXIS_INCHES, 1.6))
    full = len(panels) == len(bounds) * len(metrics)
    columns = next((count for count in (len(bounds), len(metrics)) if full and 1 < count <= across), 1)
    bounds_across = columns == len(bounds) <= across and columns > 1
    if not bounds_across:
        panels.sort(key=lambda each: bounds.index(each.title))
    figure, grid = canvas.new_figure(style, len(panels), columns, 1.6 if len(panels) == columns else 1.25)
    room = (style.inches / columns - _AXIS_INCHES) / most
    generated = set(cases.loc[cases["origin"] == "generated", "data"])
    keys: dict[str, Artist] = {name: Patch(**_paint(each)) for name, each in styles.items()}
    for position, (axes, panel) in enumerate(zip(grid, panels, strict=True)):
        keys |= _draw_panel(
            axes, panel, styles, room, [each for each in panels if each.metric == panel.metric]
        )
        names = [
            _MEAN if data == OVERALL else text_layout.wrapped(data, room - 0.03) for data in panel.groups
        ]
        below = panels[position + columns :][:1]
        shown = not below or list(below[0].groups) != list(panel.groups)
        axes.set_xticks(range(len(names)), names if shown else [""] * len(names))
        axes.set_ylabel(
            series.LABELS[panel.metric].replace(" ", "\n", len(panels) > columns)
            * (not bounds_across or position % columns == 0)
        )
        for at, data in enumerate(panel.groups):
            if data in generated:
                canvas.mark_generated(axes, at / len(names), (at + 1) / len(names))
    if len(bounds) > 1:
        canvas.set_titles(figure, grid, [each.title for each in panels[: columns if bounds_across else None]])
    signs = [
        (name, bar.signs) for each in panels for own in each.groups.values() for name, bar in own.items()
    ]
    notes += ["A codec that lacks a data set has no mean."] * ("no result" in keys and most > 1)
    notes += [_LIMIT_NOTE] * ("memory limit" in keys)
    figure.set_figheight(figure.get_figheight() + 2 * text_layout.line_inches())
    ours = cases.loc[cases["ours"], "series"]
    return canvas.finish(figure, keys, [*notes, *marks.attributed(signs)], bold=set(ours))


def _paint(style: CodecStyle) -> dict[str, Any]:
    colour = paler(style.colour, (0, 0.55, 0.28, 0.8)[style.variant % 4])
    return {"facecolor": colour, "edgecolor": "black", "linewidth": 0.8 if style.ours else 0.25}


def _highest_limit(group: Mapping[str, _Bar]) -> float:
    return max((bar.limit for bar in group.values() if bar.limit > 0), default=0)


def _draw_panel(
    axes: Axes, panel: _Panel, styles: Mapping[str, CodecStyle], room: float, alike: Sequence[_Panel]
) -> dict[str, Artist]:
    """On the scale of the panels that are `alike`. Returns what the legend has to explain."""
    width = min(1 / (len(styles) + 1), 0.3 / room)
    placed = [
        (at + (slot - (len(styles) - 1) / 2) * width, bars[name], style)
        for at, bars in enumerate(panel.groups.values())
        for slot, (name, style) in enumerate(styles.items())
        if name in bars
    ]
    drawn, keys = [each for each in placed if each[1].value > 0], dict[str, Artist]()
    patches = axes.bar([x for x, _, _ in drawn], [bar.value for _, bar, _ in drawn], width)
    above = offset_copy(axes.transData, canvas.figure_of(axes), 0.4, 1.5, "points")
    labelled = width * room >= _LABELLED_BAR_INCHES
    highest = list(map(_highest_limit, panel.groups.values()))
    for patch, (x, bar, style) in zip(patches, drawn, strict=True):
        patch.set(**_paint(style))
        keys |= series.hatch(patch, bar.signs)
        if labelled:
            top, upright = series.label_place(bar.value, bar.spread, highest[round(x)]), width * room > 0.26
            how: dict[str, Any] = {
                "transform": above,
                "rotation": 0 if upright else 90,
                "ha": "center",
                "va": "bottom",
            }
            axes.text(x, top, digits(bar.value), fontsize="small", in_layout=False, **how)
    if spreads := [(x, bar.value, bar.spread / 2) for x, bar, _ in drawn if bar.spread > 0]:
        whiskers = ((x, value * max(1 - half, 0.1), value * (1 + half)) for x, value, half in spreads)
        axes.vlines(*zip(*whiskers, strict=True), color="black", linewidth=0.6)
    if limits := [(limit, at - 0.48, at + 0.48) for at, limit in enumerate(highest) if limit]:
        axes.hlines(*zip(*limits, strict=True), **series.LIMIT_LINE, zorder=0.9)
        keys["memory limit"] = Line2D([], [], **series.LIMIT_LINE)
    if missing := [x for x, bar, _ in placed if not bar.value > 0]:
        axes.plot(missing, [0.04] * len(missing), transform=axes.get_xaxis_transform(), **_NO_RESULT)
        keys["no result"] = Line2D([], [], **_NO_RESULT)
    if OVERALL in panel.groups:
        axes.axvline(len(panel.groups) - 1.5, color="#888888", linewidth=0.5, linestyle=":")
    axes.set_xlim(-0.5, len(panel.groups) - 0.5)
    axes.tick_params(axis="x", length=0, pad=3)
    axes.grid(False, axis="x")

    groups = [own for each in alike for own in each.groups.values()]
    every = [(bar, _highest_limit(own)) for own in groups for bar in own.values() if bar.value > 0]
    values = [bar.value for bar, _ in every]
    high = max(series.label_place(bar.value, bar.spread, limit) for bar, limit in every)
    top = max(*values, *(limit for _, limit in every))
    free = 0.76 if labelled else 0.98
    axes.update_datalim([(0, top)])
    if scales.is_logarithmic(axes, "y", top / min(values) > _WIDEST_LINEAR_RANGE):
        start = 10 ** math.floor(math.log10(min(values) / 1.5))
        axes.update_datalim([(0, start)])
        scales.set_scale(axes, "y", True, 5, (start, max(top, start * (high / start) ** (1 / free))))
    else:
        scales.set_scale(axes, "y", False, 5, (0, max(top, high / free)))
    return keys
