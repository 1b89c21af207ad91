"""Figures of curves and points: rate against distortion, the Pareto front, transfer time, and the error."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from compressors import Kind
from harness.report import marks, quality
from harness.report.figures import canvas, scales, series, text_layout
from harness.report.marks import marks_of, naming
from harness.report.pooling import bounds_in, break_even_gb_s, codec_seconds, pooled, pooling_notes, rows
from harness.report.style import Style
from harness.results.frame import DIRECTIONS
from harness.sweep.report_settings import Direction

_WIDEST_LINEAR_RANGE = 12  # of bit rates
_WIDEST_LINEAR_METRIC, _LABEL_INCHES = 100, 1.7
_WIDEST_SHOWN = 4  # times the bound
_HIGHEST_LINEAR = 4  # of densities
_POINTS = 49
_FRONTS: dict[str, dict[str, Any]] = {
    "Pareto front": {"color": "#999999"},
    "uncertain: too few samples": {"color": "#999999", "linestyle": ":"},
}
_ELSEWHERE: dict[str, Any] = {"color": "#aaaaaa", "marker": ".", "linestyle": "", "zorder": 1.5}


@canvas.paper_settings
def rate_distortion(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """PSNR against bit rate, with one point for each bound. Higher and further left is better."""
    return _curves(frame, style or Style(), "psnr")


@canvas.paper_settings
def rate_ssim(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """SSIM against bit rate, with one point for each bound. The scale is logarithmic in 1 − SSIM."""
    return _curves(frame, style or Style(), "ssim")


@canvas.paper_settings
def rate_metric(frame: pd.DataFrame, metric: str, style: Style | None = None) -> Figure:
    """The metric against bit rate, with one point for each bound."""
    return _curves(frame, style or Style(), metric)


def _pointwise_apart(cases: pd.DataFrame) -> pd.DataFrame:
    """Pointwise bounds spend the bits elsewhere, so no line joins them to a codec's other results."""
    pointwise = cases["bound_mode"] == "pw_rel"
    apart = pointwise & (~pointwise).groupby(cases["series"]).transform("any")
    taken = cases.groupby("family")["variant"].transform("max") + 1
    return cases.assign(
        series=cases["series"].mask(apart, cases["series"] + ", pw_rel"),
        variant=cases["variant"] + apart * taken,
    )


def _curves(frame: pd.DataFrame, style: Style, metric: str) -> Figure:
    cases = _pointwise_apart(series.with_series(series.measured_cases(frame, style), join_rates=True))
    column, is_psnr = quality.description(cases, metric), metric == "psnr"
    # These two scales end in a line of their own for exact results.
    scale = "psnr" if is_psnr else "nines" if column.nines and "y" not in style.scale else None
    pools = pooled(cases if is_psnr else quality.with_quality(cases, metric), within=["data"])
    values = pools["psnr" if is_psnr else "quality"]
    values, label = (values.abs(), f"|{column.label}|") if column.better == "zero" else (values, column.label)
    with np.errstate(divide="ignore"):
        heights = -np.log10(1 - values.clip(upper=1)) if scale == "nines" else values
    pools = pools.assign(height=heights, described=pd.Series([column] * len(pools), pools.index, object))
    known = heights.gt(-math.inf) & (heights.lt(math.inf) | bool(scale))
    of_lossy = heights[known & (pools["kind"] != "lossless")]
    wide = not scale and of_lossy.min() > 0 and of_lossy.max() > _WIDEST_LINEAR_METRIC * of_lossy.min()
    on_scale = known
    if not scale and style.scale.get("y", "log" if wide else "linear") == "log":
        on_scale = heights > 0
    shown = pools[known & on_scale & ~pools["ratio_withheld"]]
    lossy = shown.loc[shown["kind"] != "lossless", "data"]
    needs = "a lossy codec" + f", and {quality.needs(metric)}" * (not is_psnr)
    shown = series.require(shown[shown["data"].isin(lossy)], needs)

    figure, panels = canvas.new_figure(
        style, shown["data"].nunique(), lines=shown["series"].nunique(), tall=True
    )
    rates = shown.groupby("data")["bit_rate"]
    logarithmic = (rates.max() / rates.min()).max() > _WIDEST_LINEAR_RANGE
    legend = series.Legend("size", *["psnr"] * is_psnr)
    for axes, (_, own) in zip(panels, shown.groupby("data", sort=False), strict=True):
        top = _scale_heights(axes, own["height"], scale) if scale else None
        for _, curve in own.sort_values("bit_rate").groupby("series", sort=False):
            for exact, part in curve.groupby(curve["height"] == math.inf):
                how = {"linestyle": ""} if exact else {}
                legend.plot(
                    axes, rows(part), part["bit_rate"], part["height"].clip(upper=top), markevery=1, **how
                )
        if not scale:
            scales.set_scale(axes, "y", wide, 6)
        limits = None if scales.is_logarithmic(axes, "x", logarithmic) else (0, 1.03 * own["bit_rate"].max())
        scales.set_scale(axes, "x", logarithmic, limits=limits)
    canvas.set_titles(figure, panels, list(shown["data"].unique()))
    canvas.label_axes(
        panels, "Bit rate (bits/value)", text_layout.wrapped(label, _LABEL_INCHES, most_lines=2)
    )
    notes = [*pooling_notes(shown), *series.absences(cases), *series.withheld(pools)]
    notes += naming("No lossy result to draw for", pools.loc[~pools["data"].isin(lossy), "data"])
    notes += naming(
        f"Points with no {'PSNR' if is_psnr else column.label} to show:", pools.loc[~known, "series"]
    )
    notes += naming("Points at 0 or below lie off the scale:", pools.loc[known & ~on_scale, "series"])
    if not is_psnr and (shown["fields"] > 1).any():
        notes.append(
            f"A point is {'the mean over fields' if quality.is_mean(column) else 'of the worst field'}."
        )
    return legend.finish(figure, notes)


def _scale_heights(axes: Axes, heights: "pd.Series[float]", scale: str) -> float:
    """Returns the height at which exact results are drawn: on a line of their own, above the scale."""
    finite, named_ticks = heights[heights < math.inf], _psnr_ticks if scale == "psnr" else _nines_ticks
    drawn = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    named = named_ticks(*drawn)
    ticks = scales.around(sorted(named), *drawn)
    low, high = min(ticks[0], drawn[0]), max(ticks[-1], drawn[1])
    if "y" in canvas.figure_of(axes).style.limits:
        usual, values = (tuple(_from_height(each, scale) for each in own) for own in ((low, high), drawn))
        chosen = scales.chosen_limits(axes, "y", (usual[0], usual[1]), (values[0], values[1]))
        low, high = (_to_height(each, scale, high) for each in chosen)
        high = max(high, low + 0.01)
        named = named_ticks(low, high)
        ticks = [tick for tick in sorted(named) if low - 1e-9 <= tick <= high + 1e-9]
    ticks, span, top = ticks * bool(len(finite)), high - low, high
    if len(finite) < len(heights):
        top += 0.2 * span
        ticks, named = [*ticks, top], named | {top: "∞" if scale == "psnr" else "1"}
        axes.axhline(top - 0.1 * span, color="#888888", linewidth=0.5, linestyle=":")
    axes.set_yticks(ticks, [named[tick] for tick in ticks])
    axes.set_ylim(low - 0.04 * span, top + 0.04 * span)
    return float(top)


def _from_height(height: float, scale: str) -> float:
    return height if scale == "psnr" else 1 - 10**-height


def _to_height(value: float, scale: str, of_exact: float) -> float:
    return value if scale == "psnr" else -math.log10(1 - value) if value < 1 else of_exact


def _psnr_ticks(low: float, high: float) -> dict[float, str]:
    return {tick: f"{tick:g}" for tick in scales.even_ticks(low, max(high, low + 1), 7)}


def _nines_ticks(low: float, high: float) -> dict[float, str]:
    """Heights are in nines: 2 stands for 0.99."""
    steps, stride = (5, 2, 1) if high - low < 2 else (1,), max(1, math.ceil((high - low) / 5))
    return {
        nines - math.log10(step): f"{1 - step * 10**-nines:.{nines}f}" if nines <= 5 else f"1−{step}e-{nines}"
        for nines in range(0, math.ceil(high) + stride + 1, stride)
        for step in steps
    }


def _draw_front(axes: Axes, pools: pd.DataFrame, direction: Direction) -> str:
    """Carried to the edges, around all that it beats. Returns its name in the legend, if there is one."""
    rivals = pools[pools["may_lead"]]
    by_speed = rivals.sort_values([f"{direction}_gb_s", "ratio"], ascending=False)
    front = by_speed[by_speed["ratio"] > by_speed["ratio"].cummax().shift(fill_value=0)][::-1]
    if front.empty:
        return ""
    speeds, ratios = list(front[f"{direction}_gb_s"]), list(front["ratio"])
    x, y = [axes.get_xlim()[0], *speeds, speeds[-1]], [ratios[0], *ratios, axes.get_ylim()[0]]
    name = "Pareto front" if front[f"{direction}_spread"].notna().all() else "uncertain: too few samples"
    axes.plot(x, y, drawstyle="steps-pre", zorder=1, **_FRONTS[name])
    return name


@canvas.paper_settings
def pareto(frame: pd.DataFrame, style: Style | None = None, direction: Direction = "compress") -> Figure:
    """Ratio against throughput, per data set and bound. The front joins those that none beats in both."""
    style, speed = style or Style(), f"{direction}_gb_s"
    cases = series.with_series(series.measured_cases(frame, style))
    pools = pooled(cases)
    shown = series.require(
        pools[pools[speed].notna() & ~pools["ratio_withheld"]], "a case with a time and a fair ratio"
    )
    fair = np.array([marks.is_ranked(pool, direction) for pool in rows(shown)])
    # Fixed rates differ in their error, so the lowest would seem to beat the rest.
    shown = shown.assign(may_lead=shown["comparable"] & (shown["bound_name"] != Kind.FIXED_RATE) & fair)
    bounds, groups = bounds_in(shown), dict(list(shown.groupby(["data", "bound_name"])))
    keys = [(data, at) for data in shown["data"].unique() for at in bounds if (data, at) in groups]
    aligned = 1 < len(bounds) <= canvas.panels_across(style) and len(keys) > len(bounds)
    figure, panels = canvas.new_figure(style, len(keys), len(bounds) if aligned else None, tall=len(keys) < 4)
    legend = series.Legend("size", direction, joined=False)
    for axes, key in zip(panels, keys, strict=True):
        for pool in rows(groups[key]):
            if pool.get("on_page", True):
                legend.plot(axes, [pool], [pool[speed]], [pool["ratio"]])
            elif marks.is_ranked(pool, direction):  # a grey dot has no marks
                axes.plot(pool[speed], pool["ratio"], **_ELSEWHERE)
                legend.others["on another page"] = Line2D([], [], **_ELSEWHERE)
                trace = canvas.Trace(
                    axes, [pool], [marks_of(pool, direction)], [pool[speed]], [pool["ratio"]], False
                )
                canvas.figure_of(axes).traces.append(trace)
        scales.set_scale(axes, "x", True, 4 if len(keys) > 3 else 5)
        scales.set_scale(axes, "y", True, 7)
        if front := _draw_front(axes, groups[key], direction):
            legend.others[front] = Line2D([], [], **_FRONTS[front])
    canvas.set_titles(figure, panels, [", ".join(key) for key in keys])
    canvas.label_axes(panels, f"{direction.capitalize()}ion (GB/s)", "Compression ratio")
    notes = [*series.time_notes(cases, shown), *series.withheld(pools)]
    notes += ["Fixed rates differ in their error, so they have no front."] * (Kind.FIXED_RATE in bounds)
    notes += naming("Untimed:", pools.loc[pools[speed].isna(), "series"])
    return legend.finish(figure, notes)


@canvas.paper_settings
def transfer_time(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The time to compress, send and decompress, one after the other, against the link's bandwidth, at one
    bound. Compressing pays where a curve lies below that of sending the raw data.
    """
    style = style or Style()
    every = series.measured_cases(frame, style)
    cases = series.with_series(series.at_one_bound(every))
    pools = pooled(cases, within=["data"])
    pools["seconds"] = codec_seconds(pools)
    shown = series.require(
        pools[pools["seconds"].notna() & ~pools["ratio_withheld"]],
        "a case with two trusted times and a fair ratio",
    )
    groups = [own for _, own in shown.groupby("data", sort=False)]
    figure, panels = canvas.new_figure(style, len(groups), lines=shown["series"].nunique(), tall=True)
    legend = series.Legend("size", *DIRECTIONS)
    for axes, own in zip(panels, groups, strict=True):
        # A curve levels off at the codec's own speed, and crosses the raw line below that.
        speeds, evens = own["original_bytes"] / own["seconds"] / 1e9, break_even_gb_s(own, own["seconds"])
        last = math.ceil(math.log10(2 * speeds.max()))
        first = math.floor(math.log10(evens.where(evens > 0, speeds).min() / 2))
        gb_s = np.logspace(min(max(first, last - 6), last - 4), last, _POINTS)
        # Every curve is for all of the data, should a codec have completed only a part.
        size = own["original_bytes"].max()
        least = (own["seconds"] * size / own["original_bytes"]).min()
        for position, pool in enumerate(rows(own)):
            seconds = (
                (pool["seconds"] + pool["compressed_bytes"] / gb_s / 1e9) * size / pool["original_bytes"]
            )
            legend.plot(axes, [pool], gb_s, seconds, markevery=(5 * position % 12, 12))
        axes.plot(gb_s, size / gb_s / 1e9, color="black", linestyle="--", linewidth=1.1)
        scales.set_scale(axes, "x", True, min(int(1.9 * style.inches / canvas.grid_of(panels)[1]), 7))
        scales.set_scale(axes, "y", True, 7, (least, 1.1 * axes.dataLim.ymax), powers=True)
    canvas.set_titles(figure, panels, list(map(series.title_of, groups)))
    canvas.label_axes(panels, "Link bandwidth (GB/s)", "Total time (s)")
    legend.others["sent raw"] = Line2D([], [], color="black", linestyle="--", linewidth=1.1)
    notes = [*series.time_notes(cases, shown, every), *series.withheld(pools), *series.unbounded(shown)]
    notes += naming("Untimed, or the times are in doubt:", pools.loc[pools["seconds"].isna(), "series"])
    return legend.finish(figure, notes)


@canvas.paper_settings
def error_distribution(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The density of the signed error, as a share of the bound. Errors spread evenly within it give 0.5."""

    def draw(axes: Axes, cases: pd.DataFrame, legend: series.Legend) -> None:
        for position, case in enumerate(rows(cases)):
            counts, reach = np.array(case["histogram"], float), case["histogram_limit"] / case["abs_bound"]
            edges = np.linspace(-reach, reach, len(counts) + 1)
            density = counts / counts.sum() / np.diff(edges)
            legend.plot(axes, [case], (edges[:-1] + edges[1:]) / 2, density, markevery=(position % 4, 4))
        reach = min((cases["histogram_limit"] / cases["abs_bound"]).max(), _WIDEST_SHOWN)
        scales.set_scale(axes, "x", False, 5, (-reach, reach))
        peak = axes.dataLim.ymax
        sparse = scales.is_logarithmic(axes, "y", peak > _HIGHEST_LINEAR)  # most errors of such a field are 0
        scales.set_scale(axes, "y", sparse, 5, (peak / 1000, 1.2 * peak) if sparse else (0, 1.05 * peak))

    return _per_field(frame, style or Style(), "histogram", draw, "Error / bound", "Probability density")


@canvas.paper_settings
def error_autocorrelation(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The autocorrelation of the error along the fastest axis. White noise gives 0 at every lag."""

    def draw(axes: Axes, cases: pd.DataFrame, legend: series.Legend) -> None:
        axes.axhline(0, color="#888888", linewidth=0.5)
        for position, case in enumerate(rows(cases)):
            values = case["autocorrelation"]
            legend.plot(
                axes, [case], range(1, len(values) + 1), values, markevery=(position % min(2, len(values)), 2)
            )
        axes.update_datalim([(1, 0), (1, 0.1)])
        scales.set_scale(axes, "y", most_ticks=6)
        scales.set_scale(axes, "x", most_ticks=4, integer=True)

    return _per_field(
        frame, style or Style(), "autocorrelation", draw, "Lag (values)", "Error autocorrelation"
    )


def _per_field(
    frame: pd.DataFrame,
    style: Style,
    column: str,
    draw: Callable[[Axes, pd.DataFrame, series.Legend], None],
    *labels: str,
) -> Figure:
    every = series.measured_cases(frame, style)
    needs = "an error-bounded codec that left some error, at a bound that is not pointwise"
    cases = series.require(series.not_pointwise(every[every["bound"].notna() & (column in every)]), needs)
    cases = series.at_one_bound(cases)
    usable = cases[column].notna() & (cases["abs_bound"] > 0) & (cases["histogram_limit"] > 0)
    by_data = series.require(cases[usable], needs).groupby("data")
    chosen = {data: series.usual_field(own) for data, own in by_data}
    cases = series.with_series(cases.assign(usable=usable)[cases["field"] == cases["data"].map(chosen)])
    shown = [own for _, own in cases[cases["usable"]].groupby("data", sort=False)]

    figure, panels = canvas.new_figure(style, len(shown), lines=max(map(len, shown)))
    legend = series.Legend()
    for axes, own in zip(panels, shown, strict=True):
        draw(axes, own, legend)
    canvas.set_titles(figure, panels, [series.title_of(own, own["field"].iloc[0]) for own in shown])
    canvas.label_axes(panels, *labels)
    notes = series.absences(cases, every)
    notes += naming(
        "Exact, unverified or without a bound:", cases.loc[cases["measured"] & ~cases["usable"], "series"]
    )
    return legend.finish(figure, notes)
