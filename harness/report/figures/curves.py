"""Figures of curves and points: rate against distortion, the Pareto front, transfer time, and the error."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.report.figures.canvas import (
    few_ticks,
    grid_of,
    label_axes,
    log_scale,
    new_figure,
    panels_across,
    paper_settings,
    set_titles,
)
from harness.report.figures.series import (
    Legend,
    absences,
    at_one_bound,
    hardware,
    measured_cases,
    naming,
    require,
    title_of,
    unbounded,
    with_series,
    withheld,
)
from harness.report.pooling import (
    bounds_in,
    break_even_gb_s,
    codec_seconds,
    pooled,
    pooling_notes,
    rows,
)
from harness.report.style import Style
from harness.results.frame import DIRECTIONS
from harness.sweep.report_settings import Direction

_WIDEST_LINEAR_RANGE = 12


@paper_settings()
def rate_distortion(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """PSNR against bit rate, with one point for each bound. Higher and further left is better."""
    return _curves(frame, style or Style(), "psnr")


@paper_settings()
def rate_ssim(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """SSIM against bit rate, with one point for each bound. The scale is logarithmic in 1 − SSIM."""
    return _curves(frame, style or Style(), "ssim")


def _curves(frame: pd.DataFrame, style: Style, metric: str) -> Figure:
    cases = with_series(measured_cases(frame, style), join_rates=True)
    pools = pooled(cases, within=["data"])
    with np.errstate(divide="ignore"):
        pools["height"] = pools["psnr"] if metric == "psnr" else -np.log10(1 - pools["ssim"].clip(upper=1))
    known = pools["height"].gt(-math.inf)
    shown = pools[known & ~pools["flattered"]]
    needs = "a lossy codec" if metric == "psnr" else "a lossy codec, and `metrics: ssim` in the sweep"
    shown = require(shown[shown["data"].isin(shown.loc[shown["kind"] != "lossless", "data"])], needs)

    figure, panels = new_figure(style, shown["data"].nunique(), lines=shown["series"].nunique(), tall=True)
    rates = shown.groupby("data")["bit_rate"]
    logarithmic = (rates.max() / rates.min()).max() > _WIDEST_LINEAR_RANGE
    legend = Legend("size")
    for axes, (_, own) in zip(panels, shown.groupby("data", sort=False), strict=True):
        top = _scale_heights(axes, own["height"], metric)
        for _, curve in own.sort_values("bit_rate").groupby("series", sort=False):
            for exact, part in curve.groupby(curve["height"] == math.inf):
                how = {"linestyle": ""} if exact else {}
                legend.plot(
                    axes, rows(part), part["bit_rate"], part["height"].clip(upper=top), markevery=1, **how
                )
        if logarithmic:
            log_scale(axes, "x")
        else:
            axes.set_xlim(0, 1.07 * own["bit_rate"].max())
            few_ticks(axes)
    set_titles(figure, panels, list(shown["data"].unique()))
    label_axes(panels, "Bit rate (bits/value)", "PSNR (dB)" if metric == "psnr" else "SSIM")
    notes = [*pooling_notes(shown), *absences(cases), *withheld(pools)]
    notes += naming(f"Points with no {metric.upper()} to show:", pools.loc[~known, "series"])
    return legend.finish(figure, notes)


def _scale_heights(axes: Axes, heights: "pd.Series[float]", metric: str) -> float:
    """Returns the height at which exact results are drawn: on a line of their own, above the scale."""
    finite = heights[heights < math.inf]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    span = max(high - low, 1.0)
    low -= (span - (high - low)) / 2
    named = (_psnr_ticks if metric == "psnr" else _ssim_ticks)(low - 0.05 * span, low + 1.05 * span)
    ticks, labels = (list(named), list(named.values())) if len(finite) else ([], [])
    top = low + span
    if len(finite) < len(heights):
        top += 0.2 * span
        ticks, labels = [*ticks, top], [*labels, "∞" if metric == "psnr" else "1"]
        axes.axhline(top - 0.1 * span, color="#888888", linewidth=0.5, linestyle=":")
    axes.set_yticks(ticks, labels)
    axes.set_ylim(low - 0.07 * span, top + 0.07 * span)
    return float(top)


def _psnr_ticks(low: float, high: float) -> dict[float, str]:
    ticks = ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    return {tick: f"{tick:g}" for tick in ticks if low <= tick <= high}


def _ssim_ticks(low: float, high: float) -> dict[float, str]:
    """Heights are in nines: 2 is an SSIM of 0.99."""
    steps, stride = (5, 2, 1) if high - low < 3 else (1,), math.ceil((high - low) / 6)
    return {
        height: f"{1 - step * 10**-nines:.{nines}f}" if nines <= 5 else f"1−{step}e-{nines}"
        for nines in range(0, math.ceil(high) + 2, stride)
        for step in steps
        if low <= (height := nines - math.log10(step)) <= high
    }


_FRONT_COLOUR = "#999999"


def _front_of(pools: pd.DataFrame, speed: str) -> pd.DataFrame:
    """From the slowest to the fastest."""
    by_speed = pools[pools["ranked"]].sort_values([speed, "ratio"], ascending=False)
    return by_speed[by_speed["ratio"] > by_speed["ratio"].cummax().shift(fill_value=0)][::-1]


@paper_settings()
def pareto(frame: pd.DataFrame, style: Style | None = None, direction: Direction = "compress") -> Figure:
    """Ratio against throughput, per data set and bound. The front joins those that none beats in both."""
    style, speed = style or Style(), f"{direction}_gb_s"
    cases = with_series(measured_cases(frame, style))
    pools = pooled(cases)
    shown = require(pools[pools[speed].notna() & ~pools["flattered"]], "a case with a time and a fair ratio")
    bounds, groups = bounds_in(shown), dict(list(shown.groupby(["data", "at"])))
    keys = [(data, at) for data in shown["data"].unique() for at in bounds if (data, at) in groups]
    aligned = 1 < len(bounds) <= panels_across(style) and len(keys) > len(bounds)
    figure, panels = new_figure(style, len(keys), len(bounds) if aligned else None)
    legend = Legend("size", direction, joined=False)
    for axes, key in zip(panels, keys, strict=True):
        for pool in rows(groups[key]):
            legend.plot(axes, [pool], [pool[speed]], [pool["ratio"]])
        log_scale(axes, "x", 4)
        log_scale(axes, "y")
        if len(front := _front_of(groups[key], speed)):  # carried to the edges, around all that it beats
            speeds, ratios = list(front[speed]), list(front["ratio"])
            x, y = [axes.get_xlim()[0], *speeds, speeds[-1]], [ratios[0], *ratios, axes.get_ylim()[0]]
            axes.plot(x, y, color=_FRONT_COLOUR, drawstyle="steps-pre", zorder=1)
    set_titles(figure, panels, [", ".join(key) for key in keys])
    label_axes(panels, f"{direction.capitalize()}ion (GB/s)", "Compression ratio")
    legend.others["Pareto front"] = Line2D([], [], color=_FRONT_COLOUR)
    notes = [
        *hardware(cases),
        *pooling_notes(shown),
        *absences(cases),
        *withheld(pools),
    ]
    notes += naming("Untimed:", pools.loc[pools[speed].isna(), "series"])
    return legend.finish(figure, notes)


_POINTS = 49


@paper_settings()
def transfer_time(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The time to compress, send and decompress, one after the other, against the link's bandwidth, at one
    bound. Compressing pays where a curve lies below that of sending the raw data.
    """
    style = style or Style()
    cases = with_series(at_one_bound(measured_cases(frame, style)))
    pools = pooled(cases, within=["data"])
    pools["seconds"] = codec_seconds(pools)
    shown = require(
        pools[pools["seconds"].notna() & ~pools["flattered"]], "a case with both times and a fair ratio"
    )
    groups = [own for _, own in shown.groupby("data", sort=False)]
    figure, panels = new_figure(style, len(groups), lines=shown["series"].nunique(), tall=True)
    legend = Legend("size", *DIRECTIONS)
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
        log_scale(axes, "x", int(1.9 * style.inches / grid_of(panels)[1]) + 1)
        log_scale(axes, "y", 6, (least / 3, 1.6 * axes.dataLim.ymax), powers=True)
    set_titles(figure, panels, list(map(title_of, groups)))
    label_axes(panels, "Link bandwidth (GB/s)", "Total time (s)")
    legend.others["sent raw"] = Line2D([], [], color="black", linestyle="--", linewidth=1.1)
    notes = [
        *hardware(cases),
        *pooling_notes(shown),
        *absences(cases),
        *withheld(pools),
        *unbounded(shown),
    ]
    notes += naming("Untimed:", pools.loc[pools["seconds"].isna(), "series"])
    return legend.finish(figure, notes)


_WIDEST_SHOWN = 4  # times the bound
_HIGHEST_LINEAR = 4


@paper_settings()
def error_distribution(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The density of the signed error, as a share of the bound. Errors spread evenly within it give 0.5."""

    def draw(axes: Axes, cases: pd.DataFrame, legend: Legend) -> None:
        for position, case in enumerate(rows(cases)):
            counts, reach = np.array(case["histogram"], float), case["histogram_limit"] / case["abs_bound"]
            edges = np.linspace(-reach, reach, len(counts) + 1)
            density = counts / counts.sum() / np.diff(edges)
            legend.plot(
                axes,
                [case],
                (edges[:-1] + edges[1:]) / 2,
                density,
                markevery=(position % 4, 4),
            )
        reach = min((cases["histogram_limit"] / cases["abs_bound"]).max(), _WIDEST_SHOWN)
        axes.set(xlim=(-1.05 * reach, 1.05 * reach), ylim=(0, 1.1 * (peak := axes.dataLim.ymax)))
        if peak > _HIGHEST_LINEAR:  # a sparse field, most of whose errors are zero
            log_scale(axes, "y", limits=(peak / 1000, 2 * peak))
        few_ticks(axes)

    return _per_field(frame, style or Style(), "histogram", draw, "Error / bound", "Probability density")


@paper_settings()
def error_autocorrelation(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The autocorrelation of the error along the fastest axis. White noise gives 0 at every lag."""

    def draw(axes: Axes, cases: pd.DataFrame, legend: Legend) -> None:
        axes.axhline(0, color="#888888", linewidth=0.5)
        for position, case in enumerate(rows(cases)):
            values = case["autocorrelation"]
            legend.plot(
                axes,
                [case],
                range(1, len(values) + 1),
                values,
                markevery=(position % min(2, len(values)), 2),
            )
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, -0.02), max(high, 0.1))
        few_ticks(axes, integer=True)

    return _per_field(
        frame, style or Style(), "autocorrelation", draw, "Lag (values)", "Error autocorrelation"
    )


def _per_field(
    frame: pd.DataFrame,
    style: Style,
    column: str,
    draw: Callable[[Axes, pd.DataFrame, Legend], None],
    *labels: str,
) -> Figure:
    cases = measured_cases(frame, style)
    needs = "an error-bounded codec that left some error"
    cases = at_one_bound(require(cases[cases["bound"].notna() & (column in cases)], needs))
    usable = cases[column].notna() & (cases["abs_bound"] > 0) & (cases["histogram_limit"] > 0)
    chosen = {}
    for data, own in require(cases[usable], needs).groupby("data"):
        counts = own.groupby("field", sort=False).size()
        fullest = counts.index[counts == counts.max()]
        chosen[data] = fullest[len(fullest) // 2]
    cases = with_series(cases.assign(usable=usable)[cases["field"] == cases["data"].map(chosen)])
    shown = [own for _, own in cases[cases["usable"]].groupby("data", sort=False)]

    figure, panels = new_figure(style, len(shown), lines=max(map(len, shown)))
    legend = Legend()
    for axes, own in zip(panels, shown, strict=True):
        draw(axes, own, legend)
    set_titles(figure, panels, [title_of(own, own["field"].iloc[0]) for own in shown])
    label_axes(panels, *labels)
    notes = absences(cases)
    notes += naming(
        "Exact, unverified or without a bound:", cases.loc[cases["measured"] & ~cases["usable"], "series"]
    )
    return legend.finish(figure, notes)
