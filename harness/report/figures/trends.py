"""How results change with the time step, the size of the input, and the size or shape of a chunk."""

import json
import math
import re
from collections.abc import Callable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.report.figures import canvas, scales, series
from harness.report.marks import naming, omitted
from harness.report.names import option_text
from harness.report.pooling import of_several_chunk_shapes, pooled, pooled_by_chunk_shape, rows
from harness.report.style import Style
from harness.results.frame import DIRECTIONS

_METRICS = ["ratio", "psnr", *(f"{each}_gb_s" for each in DIRECTIONS)]
_SPEEDS = [f"{each}_gb_s" for each in DIRECTIONS]
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)", re.DOTALL)
_FEWEST_POINTS = 3
_WIDEST_LINEAR_RANGE = 8


def in_series(cases: pd.DataFrame) -> pd.DataFrame:
    """The fields of one shape whose names differ only in their last number, which becomes `x`."""
    parts = {name: _NUMBERED.fullmatch(name) for name in cases["field"].unique()}
    numbered = cases.assign(
        x=cases["field"].map({name: float(part[2]) for name, part in parts.items() if part}),
        stem=cases["field"].map({name: f"{part[1]}*{part[3]}" for name, part in parts.items() if part}),
    ).dropna(subset="x")
    return numbered[numbered.groupby(["data", "stem", "shape"])["x"].transform("nunique") >= _FEWEST_POINTS]


def of_several_sizes(cases: pd.DataFrame) -> pd.DataFrame:
    sizes = cases.groupby("data")["original_bytes"]
    return cases[sizes.transform("max") >= 2 * sizes.transform("min")]


def sweeping(cases: pd.DataFrame, option: str = "chunk_size") -> pd.DataFrame:
    """The codecs that ran with several values of a numeric option, which becomes `x`."""
    values = {numbers: json.loads(numbers).get(option, math.nan) for numbers in cases["numbers"].unique()}
    cases = cases.assign(x=cases["numbers"].map(values).astype(float)).dropna(subset="x")
    return cases[cases.groupby(["data", "family"])["x"].transform("nunique") > 1]


@canvas.paper_settings
def time_steps(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """Ratio, PSNR and throughput over the time steps of a series, at one bound."""
    style = style or Style()
    needs = f"{_FEWEST_POINTS} fields of one shape whose names differ only in a number"
    every = series.measured_cases(frame, style)
    cases = series.with_series(series.at_one_bound(series.require(in_series(every), needs)))
    groups = [own for _, own in cases.groupby(["data", "stem"], sort=False) if own["measured"].any()]
    lossy = (cases["measured"] & (cases["kind"] != "lossless")).any()
    metrics = [each for each in _METRICS if each != "psnr" or lossy]
    titles = [series.title_of(own, *own["stem"][:1] if cases["stem"].nunique() > 1 else ()) for own in groups]
    notes = [*series.hardware(cases), *series.absences(cases, every)]
    return _trends(
        style,
        groups,
        titles,
        metrics,
        "Time step",
        lambda axes: scales.set_scale(axes, "x", False, 4, integer=True),
        notes,
    )


@canvas.paper_settings
def input_size(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """Throughput against the size of the input, at one bound."""
    style = style or Style()
    every = series.measured_cases(frame, style)
    cases = series.require(of_several_sizes(every), "a data set with fields of several sizes")
    cases = series.with_series(series.at_one_bound(cases))
    by_size = cases.assign(data=cases["data"] + " " + cases["original_bytes"].astype(str))
    pools = pooled(by_size)
    pools = pools.assign(
        x=pools["original_bytes"] / pools["fields"] / 1e6, data=pools["data"].str.rpartition(" ")[0]
    )
    groups = [own for _, own in pools.groupby("data", sort=False)]
    notes = series.time_notes(cases, pools, every)
    titles = list(map(series.title_of, groups))
    return _trends(
        style,
        groups,
        titles,
        _SPEEDS,
        "Input size (MB)",
        lambda axes: scales.set_scale(axes, "x", True, 4),
        notes,
    )


@canvas.paper_settings
def chunk_size(frame: pd.DataFrame, style: Style | None = None, option: str = "chunk_size") -> Figure:
    """Ratio and throughput against the value of one option, at one bound."""
    style = style or Style()
    every = series.measured_cases(frame, style)
    cases = series.require(sweeping(every, option), f"a codec with several values of {option}")
    cases = series.with_series(series.at_one_bound(cases), along=option)
    pools = sweeping(pooled(cases), option)
    series.require(pools, f"a codec that completed several values of {option}")
    values = sorted(pools["x"].unique())
    unit = option_text(option, 1024).removeprefix("1") == "KiB"
    pools["x"] /= 1024 if unit else 1

    def scale(axes: Axes) -> None:
        wide = values[0] > 0 and values[-1] / values[0] >= _WIDEST_LINEAR_RANGE
        ticks = sorted(pools["x"].unique())
        if scales.is_logarithmic(axes, "x", wide) and all(math.frexp(tick)[0] == 0.5 for tick in ticks):
            scales.set_scale(axes, "x", True, ticks=[*ticks[: -1 : math.ceil(len(ticks) / 5)], ticks[-1]])
        else:
            scales.set_scale(axes, "x", wide, 4)

    groups = [own for _, own in pools.groupby("data", sort=False)]
    label = option.replace("_", " ").capitalize() + " (KiB)" * unit
    notes = series.time_notes(cases, pools, every)
    notes += naming("Only one value was completed by", omitted(cases[cases["measured"]], pools))
    return _trends(
        style, groups, list(map(series.title_of, groups)), ["ratio", *_SPEEDS], label, scale, notes
    )


@canvas.paper_settings
def chunk_shape(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """Ratio and throughput against the shape of the chunks that the fields were cut into, at one bound."""
    style = style or Style()
    every = series.measured_cases(frame, style)
    cases = series.require(of_several_chunk_shapes(every), "a data set with several `chunks`")
    cases = cases.assign(usual_bound=series.usual_bound(cases.assign(data=cases["uncut"])))
    cases = series.with_series(series.at_one_bound(cases))
    pools = pooled_by_chunk_shape(cases)
    # Each data set has a stretch of the x axis to itself, since it may have shapes of its own.
    shapes = pools[["data", "chunks"]].drop_duplicates().sort_values("data", kind="stable")
    pools = pools.merge(shapes.assign(x=range(len(shapes))))

    def scale(axes: Axes) -> None:
        first, last = map(round, axes.dataLim.intervalx)
        axes.set_xticks(range(first, last + 1), list(shapes["chunks"].iloc[first : last + 1]), rotation=90)
        axes.set_xlim(first - 0.3, last + 0.3)

    groups = [pools[pools["data"] == each] for each in cases["uncut"].unique() if each in set(pools["data"])]
    titles, notes = list(map(series.title_of, groups)), series.time_notes(cases, pools, every)
    return _trends(style, groups, titles, ["ratio", *_SPEEDS], "Chunk shape", scale, notes)


def _drawable(cases: pd.DataFrame, metric: str) -> "pd.Series[float]":
    values = cases[metric].astype(float).mask(cases["ratio_withheld"] & (metric == "ratio"))
    return values.where(values.abs() < math.inf)


def _spans_widely(values: "pd.Series[float]") -> bool:
    return bool(values.max() / values.min() > _WIDEST_LINEAR_RANGE)


def _trends(
    style: Style,
    groups: list[pd.DataFrame],
    titles: list[str],
    metrics: list[str],
    x_label: str,
    scale_x: Callable[[Axes], None],
    notes: list[str],
) -> Figure:
    """One panel for each group and metric. Several groups lie side by side if they fit."""
    across = 1 < len(groups) <= canvas.panels_across(style)
    keys = [(group, metric) for group in range(len(groups)) for metric in metrics]
    if across:
        keys.sort(key=lambda key: metrics.index(key[1]))
    lines = max(own.loc[own["ratio"].notna(), "series"].nunique() for own in groups)
    if (
        not across and len(keys) % 2 and canvas.panels_across(style, lines) < 3
    ):  # two to a row would leave a hole
        figure, panels = canvas.new_figure(style, len(keys), columns=1, height=1.45)
    else:
        figure, panels = canvas.new_figure(style, len(keys), len(groups) if across else None, lines=lines)
    legend = series.Legend()
    exact: list[str] = []
    every = pd.concat(groups)
    for axes, (group, metric) in zip(panels, keys, strict=True):
        own, legend.about = groups[group], ("size" if metric == "ratio" else metric.removesuffix("_gb_s"),)
        values = _drawable(own, metric)
        exact += list(own.loc[own[metric] == math.inf, "series"])
        for _, unsorted in own.groupby("series", sort=False):
            line = unsorted.sort_values("x")
            if values[line.index].notna().any():
                legend.plot(axes, rows(line), line["x"], values[line.index])
        axes.update_datalim([(own["x"].min(), 1), (own["x"].max(), 1)], updatey=False)
        scale_x(axes)
        wide = metric != "psnr" and any(_spans_widely(_drawable(each, metric)) for each in groups)
        from_zero = metric != "psnr" and values.notna().any()
        scales.set_scale(axes, "y", wide, limits=(0, 1.05 * values.max()) if from_zero else None)
    canvas.label_axes(panels, x_label)
    for position, (axes, (_, metric)) in enumerate(zip(panels, keys, strict=True)):
        if not across or position % canvas.grid_of(panels)[1] == 0:
            axes.set_ylabel(series.LABELS[metric.removesuffix("_gb_s")])
    if len(groups) > 1:
        canvas.set_titles(
            figure, panels, [titles[group] for group, _ in keys[: len(groups) if across else None]]
        )
    notes = [*notes, *naming("Infinite PSNR, which is not drawn:", exact), *series.unbounded(every)]
    untimed = every["ratio"].notna() & every[_SPEEDS].isna().any(axis=1)
    notes += naming("Untimed:", every.loc[untimed, "series"])
    notes += series.withheld(every) if "ratio" in metrics else []
    return legend.finish(figure, notes, titles[0] * (len(groups) == 1))
