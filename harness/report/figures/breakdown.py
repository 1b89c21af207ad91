"""Figures that look inside a case: its kernels, its payload's sections, random access and the spectrum."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from harness.report import breakdown, marks
from harness.report.figures import canvas, scales, series, text_layout
from harness.report.marks import Row, marks_of, naming
from harness.report.pooling import rows
from harness.report.style import Style
from harness.report.table import digits
from harness.results.frame import DIRECTIONS

_PANEL_INCHES = 3.0  # the least width of a bar, with its key in two columns
_BAR_INCHES, _KEY_LINE_INCHES, _FRAME_INCHES = 0.17, 0.115, 0.1
_MOST_ROWS, _SMALLEST_SHARE = 7, 0.005
_REGION_TIMES = {"seconds": "timed call", "kernel_seconds": "kernels alone"}
# In greys, since colours stand for codecs. Each bar has a key of its own.
_PAINTS = [
    ("#3a3a3a", ""),
    ("#c9c9c9", ""),
    ("#ffffff", "///////"),
    ("#858585", ""),
    ("#ffffff", "xxxxxx"),
    ("#c9c9c9", "\\" * 7),
    ("#ffffff", "......"),
]


@dataclass(frozen=True)
class Stack:
    title: str
    parts: Mapping[str, float]
    rest: tuple[str, float]
    """What the parts leave of the whole. It is drawn empty."""
    pool: Row
    signs: str

    def shares(self) -> dict[str, float]:
        """Of the parts that are drawn. The smallest are joined."""
        whole = sum(self.parts.values()) + self.rest[1]
        shares = {name: size / whole for name, size in self.parts.items() if size}
        largest = sorted(shares, key=shares.__getitem__, reverse=True)[: len(_PAINTS) - 1]
        small = [name for name in shares if name not in largest or shares[name] < _SMALLEST_SHARE]
        if len(small) > 1:
            shares[f"{len(small)} others"] = sum(shares.pop(name) for name in small)
        return shares


def _stacks_across(style: Style) -> int:
    return 2 if style.inches >= 2 * _PANEL_INCHES else 1


def most_codecs(style: Style, result: str) -> int:
    """On a page of `kernels`, where each has two bars, or of `sections`."""
    return _MOST_ROWS * _stacks_across(style) // (2 if result == "kernels" else 1)


def _draw_stacks(style: Style, stacks: Sequence[Stack], cases: pd.DataFrame, notes: list[str]) -> Figure:
    columns = min(_stacks_across(style), len(stacks))
    keys = [len(stack.shares()) + 1 for stack in stacks]
    heights = [
        _BAR_INCHES + _KEY_LINE_INCHES * math.ceil(max(keys[at : at + columns]) / 2) + 0.04
        for at in range(0, len(stacks), columns)
    ]
    figure, panels = canvas.new_figure(style, len(stacks), columns, float(np.mean(heights)) + _FRAME_INCHES)
    grid = panels[0].get_gridspec()
    assert grid is not None
    grid.set_height_ratios(heights)
    room = style.inches / columns - 0.15
    legend: dict[str, Artist] = {}
    for position, (axes, stack) in enumerate(zip(panels, stacks, strict=True)):
        axes.set(xlim=(0, 1), ylim=(heights[position // columns], 0))
        axes.set_axis_off()
        _draw_stack(axes, stack, room)
        if stack.pool["origin"] == "generated":
            canvas.mark_generated(axes)
        # The segments have hatches of their own, so a ring at the bar's start shows its signs.
        legend |= series.ring(axes, [0.03], [_BAR_INCHES / 2], [stack.signs], fillstyle="full", mfc="white")
    canvas.set_titles(figure, panels, [stack.title for stack in stacks], room / 1.1)
    for axes, stack in zip(panels, stacks, strict=True):
        axes.title.set_fontweight("bold" if stack.pool["ours"] else "normal")
    notes = [
        *notes,
        *series.unbounded(cases),
        *marks.attributed((each.pool["series"], each.signs) for each in stacks),
    ]
    # Panels name their data set only if there are several.
    return canvas.finish(figure, legend, notes, series.title_of(cases) * (cases["data"].nunique() == 1))


def _draw_stack(axes: Axes, stack: Stack, room: float) -> None:
    """The y axis is in inches."""
    shares = stack.shares()
    segments = list(zip(shares.items(), _PAINTS, strict=False))
    segments.append(((stack.rest[0], max(1 - sum(shares.values()), 0)), ("#ffffff", "")))
    left, lines, swatch = 0.0, math.ceil(len(segments) / 2), 0.16 / room
    for number, ((name, share), (colour, hatch)) in enumerate(segments):
        x, y = number // lines / 2, _BAR_INCHES + 0.04 + _KEY_LINE_INCHES * (number % lines + 0.5)
        for box in (((left, 0), share, _BAR_INCHES), ((x, y - 0.04), swatch, 0.08)):
            axes.add_patch(Rectangle(*box, facecolor=colour, hatch=hatch, edgecolor="black", clip_on=False))
        label = text_layout.wrapped(name, room / 2 - 0.5, text_layout.SMALL_POINTS, most_lines=1)
        text = f"{label} {100 * share:.{0 if share >= 0.0995 else 1}f}%"
        axes.text(x + 1.25 * swatch, y, text, fontsize="small", va="center", in_layout=False)
        left += share


def _chosen(frame: pd.DataFrame, style: Style, column: str) -> tuple[pd.DataFrame, list[Row], list[str]]:
    """The cases at one bound, the pools that have this result, and notes on all that has not."""
    every = series.measured_cases(frame, style)
    having = series.require(breakdown.having(every, column), breakdown.NEEDS[column])
    cases = series.with_series(series.at_one_bound(having))
    pools = breakdown.pools_of(cases)
    return cases, pools, [*breakdown.mean_notes(pools), *series.absences(cases, every)]


def _name(pool: Row, cases: pd.DataFrame) -> str:
    place = series.title_of(cases[cases["data"] == pool["data"]])
    return f"{place}: " * (cases["data"].nunique() > 1) + str(pool["series"])


@canvas.paper_settings
def kernels(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """Each kernel's share of a call, in the order of first launch, at one bound. The kernels are traced apart
    from the timed samples. What they leave of the timed call lies between kernels.
    """
    style = style or Style()
    cases, pools, notes = _chosen(frame, style, "kernels")
    stacks = []
    for pool in pools:
        for direction in DIRECTIONS:
            call = breakdown.Call.of(pool, direction)
            title = f"{_name(pool, cases)}, {direction}ion: {digits(1e6 * call.seconds)} µs"
            stacks.append(
                Stack(
                    title,
                    call.kernel_seconds,
                    (breakdown.BETWEEN, call.between),
                    pool,
                    marks_of(pool, direction),
                )
            )
    notes = [*series.hardware(cases), *notes, *breakdown.overlap_notes(pools)]
    return _draw_stacks(style, stacks, cases, notes)


@canvas.paper_settings
def sections(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The share of the stream that each section of the payload takes, as the codec reports it, at one bound.
    The rest is the header, and whatever the codec does not account for.
    """
    style = style or Style()
    cases, pools, notes = _chosen(frame, style, "sections")
    stacks = []
    for pool in pools:
        parts = breakdown.section_bytes(pool)
        title = f"{_name(pool, cases)}: {digits(pool['bit_rate'])} bits per value"
        rest = max(pool["compressed_bytes"] / pool["fields"] - sum(parts.values()), 0)
        stacks.append(Stack(title, parts, ("rest", rest), pool, marks_of(pool, "size")))
    return _draw_stacks(style, stacks, cases, notes)


@canvas.paper_settings
def random_access(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The time to decode a region at a random position, against its size, at one bound. A codec with no
    random access decodes the whole array for every region.
    """
    style = style or Style()
    cases, pools, notes = _chosen(frame, style, "regions")
    lines = [breakdown.regions_of(pool) for pool in pools]
    keys = [
        (data, column)
        for data in cases["data"].unique()
        for column in _REGION_TIMES
        if any(point["data"] == data and point[column] > 0 for line in lines for point in line)
    ]
    figure, panels = canvas.new_figure(style, len(keys), lines=cases["series"].nunique())
    legend = series.Legend("decompress")
    for axes, (data, column) in zip(panels, keys, strict=True):
        for line in lines:
            if points := [point for point in line if point["data"] == data and point[column] > 0]:
                sizes = [point["values"] for point in points]
                legend.plot(axes, points, sizes, [1e6 * point[column] for point in points])
        scales.set_scale(axes, "x", True, 4, powers=True)
        scales.set_scale(axes, "y", True)
    titles = [series.title_of(cases[cases["data"] == data], _REGION_TIMES[column]) for data, column in keys]
    canvas.set_titles(figure, panels, titles)
    canvas.label_axes(panels, "Region size (values)", "Time per region (µs)")
    whole = [line[0]["series"] for line in lines if line[0]["decodes_all"]]
    notes += naming("Everything is decoded by", whole, 20)
    return legend.finish(figure, [*series.hardware(cases), *notes, *series.unbounded(cases)])


@canvas.paper_settings
def spectrum(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The size of the relative error of the power in each half-octave band of wavenumber, for one field at
    one bound. Lower is better.
    """
    style = style or Style()
    every = series.measured_cases(frame, style)
    lossy = breakdown.having(every, "spectrum_deviations")
    cases = series.at_one_bound(series.require(lossy, breakdown.NEEDS["spectrum_deviations"]))
    by_data = series.with_series(cases).groupby("data", sort=False)
    shown = [own[own["field"] == series.usual_field(own)] for _, own in by_data]
    figure, panels = canvas.new_figure(style, len(shown), lines=max(map(len, shown)))
    legend = series.Legend()
    for axes, own in zip(panels, shown, strict=True):
        for position, case in enumerate(rows(own)):
            errors = np.abs(case["spectrum_deviations"])
            errors[(errors == 0) | np.isinf(errors)] = np.nan  # a logarithmic axis has no place for them
            legend.plot(axes, [case], case["spectrum_wavenumbers"], errors, markevery=(position % 2, 2))
        scales.set_scale(axes, "x", True, 4)
        scales.set_scale(axes, "y", True, powers=True)
    canvas.set_titles(figure, panels, [series.title_of(own, own["field"].iloc[0]) for own in shown])
    canvas.label_axes(panels, "Cycles per sample", "Relative power error")
    drawn = pd.concat(shown)
    return legend.finish(figure, [*series.absences(drawn, every), *series.unbounded(drawn)])
