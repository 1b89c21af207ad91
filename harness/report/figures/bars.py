"""Figures of horizontal bars. Codecs are named on the axis, so any number can be told apart in greyscale."""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import offset_copy

from harness.report import marks
from harness.report.figures import canvas, scales, series, text_layout
from harness.report.marks import Row, counted, marks_of, naming, some_of
from harness.report.pooling import bounds_in, pooled, rows
from harness.report.style import Style, paler
from harness.report.table import digits
from harness.results.frame import DIRECTIONS
from harness.sweep.values import matches

ROW_INCHES, FRAME_INCHES = 0.235, 0.42
_WIDEST_LINEAR_RANGE = 40
_THICKNESS = 0.42
# In greys, since colours stand for codecs.
_STAGES = {
    "upload": ("upload_raw_seconds", "#e2e2e2"),
    "compression": ("compress_seconds", "#3a3a3a"),
    "decompression": ("decompress_seconds", "#ffffff"),
    "download": ("download_raw_seconds", "#9c9c9c"),
}


@dataclass(frozen=True)
class Bar:
    row: int
    direction: str
    colour: str
    value: float
    """NaN leaves only the label."""
    label: str
    signs: str
    spread: float = 0
    limit: float = math.nan

    @property
    def end(self) -> float:
        return series.label_place(self.value, self.spread, self.limit)


def most_columns(style: Style) -> int:
    return max(1, int((style.inches - _name_room(style)) / 1.25))


def _name_room(style: Style) -> float:
    return min(1.7, 0.42 * style.inches)


def _bar_panels(
    style: Style, names: Sequence[str], titles: Sequence[str], columns: int, ours: Collection[str] = ()
) -> tuple[Figure, list[Axes], float]:
    """Also returns the least width of a panel, in inches."""
    labels = [
        text_layout.wrapped(name, _name_room(style) / (1 + 0.15 * (name in ours)), most_lines=2)
        for name in names
    ]
    figure, panels = canvas.new_figure(style, len(titles), columns, len(names) * ROW_INCHES + FRAME_INCHES)
    for position, axes in enumerate(panels):
        axes.set_ylim(len(names) - 0.5, -0.5)
        named = labels if position % columns == 0 else []
        axes.set_yticks(range(len(named)), named)
        axes.tick_params(axis="y", length=0, pad=3)
        for label, name in zip(axes.get_yticklabels(), names, strict=False):
            label.set_fontweight("bold" if name in ours else "normal")
        axes.grid(False)
    room = (style.inches - max(map(text_layout.inches, labels))) / columns - 0.2
    canvas.set_titles(figure, panels, titles, room + 0.1)  # a title may reach into the gap
    return figure, panels, room


def _fit_linear_scale(bars: Iterable[Bar], reach: Iterable[float]) -> bool:
    values = [bar.value for bar in bars if math.isfinite(bar.value)]
    return not values or max([*values, *reach]) / min(values) <= _WIDEST_LINEAR_RANGE


def _share_for_bars(labels: Iterable[str], room: float) -> float:
    """Of a panel so many inches wide, what the longest label leaves."""
    longest = max((text_layout.inches(label, text_layout.SMALL_POINTS) for label in labels), default=0)
    return 1 - min(0.6, (longest + 0.05) / room)


def _draw_pairs(
    panels: Sequence[Axes],
    bars: Sequence[Sequence[Bar]],
    room: float,
    reach: Sequence[float],
    keys: dict[str, Artist],
) -> bool:
    """On one scale that covers `reach` and the labels too. Returns whether it is logarithmic."""
    every = [bar for own in bars for bar in own]
    drawn = [bar for bar in every if math.isfinite(bar.value)]
    low = min((bar.value for bar in drawn), default=min(reach, default=1))
    high = max((bar.end for bar in drawn), default=low)
    top = max([high, *reach])
    free = _share_for_bars((bar.label for bar in drawn), room)
    logarithmic = scales.is_logarithmic(panels[0], "x", not _fit_linear_scale(every, reach))
    start = 10 ** math.floor(math.log10(low / 1.5)) if logarithmic else 0
    end = max(top * 1.02, start * (high / start) ** (1 / free) if logarithmic else high / free)
    for axes, own in zip(panels, bars, strict=True):
        for direction in DIRECTIONS:
            keys |= _draw(axes, [bar for bar in own if bar.direction == direction], direction)
        axes.update_datalim([(start, 0), (top, 0)])
        scales.set_scale(axes, "x", logarithmic, max(2, min(int(room / 0.4), 6)), (start, end))
    return logarithmic


def _draw(axes: Axes, bars: list[Bar], direction: str) -> dict[str, Artist]:
    shift = _THICKNESS / 2 * (1 if direction == "decompress" else -1)
    drawn, keys = [bar for bar in bars if math.isfinite(bar.value)], dict[str, Artist]()
    places = [bar.row + shift for bar in drawn]
    for patch, bar in zip(axes.barh(places, [bar.value for bar in drawn], _THICKNESS), drawn, strict=True):
        patch.set(**_paint(direction, bar.colour))
        keys |= series.hatch(patch, bar.signs)
    spans = [[bar.value * max(1 + side * bar.spread / 2, 0.1) for bar in drawn] for side in (-1, 1)]
    if any(bar.spread for bar in drawn):
        axes.hlines(places, spans[0], spans[1], color="black", linewidth=0.7)
    for bar in bars:
        _write(axes, bar.end, bar.row + shift, bar.label)
    return keys


def _write(axes: Axes, x: float, y: float, text: str) -> None:
    """To the right of that point, or of the axis if `x` is NaN."""
    x, where = (0, axes.get_yaxis_transform()) if math.isnan(x) else (x, axes.transData)
    beside = offset_copy(where, canvas.figure_of(axes), 2, -0.4, "points")
    axes.text(x, y, text, transform=beside, fontsize="small", va="center", in_layout=False)


def _paint(direction: str, colour: str) -> dict[str, Any]:
    return {"facecolor": colour if direction == "compress" else paler(colour, 0.7), "edgecolor": colour}


def _direction_keys() -> dict[str, Artist]:
    return {f"{each}ion": Patch(**_paint(each, "#555555")) for each in DIRECTIONS}


def _ours(cases: pd.DataFrame) -> set[str]:
    return set(cases.loc[cases["ours"], "series"])


def _attributed(names: Sequence[str], bars: Iterable[Iterable[Bar]]) -> list[str]:
    return marks.attributed((names[bar.row], bar.signs) for own in bars for bar in own)


@canvas.paper_settings
def throughput(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """Both directions, per data set and bound. Whiskers are as long as the interquartile range. The memory
    limit is the speed at which the device copies the original and the compressed bytes.
    """
    style = style or Style()
    cases = series.with_series(series.measured_cases(frame, style))
    pools, tried = pooled(cases), cases[cases["status"] != "skipped"]
    series.require(
        pools.dropna(subset=[f"{each}_gb_s" for each in DIRECTIONS], how="all"), "a case that was timed"
    )
    names, bounds = list(tried["series"].unique()), bounds_in(tried)
    present = set(zip(tried["data"], tried["bound_name"], strict=True))
    keys = [(data, at) for data in tried["data"].unique() for at in bounds if (data, at) in present]
    columns = min(len(bounds) if len(bounds) > 1 else len(keys), most_columns(style))
    if len(bounds) == 1:
        columns = canvas.even_share(len(keys), columns)
    figure, panels, room = _bar_panels(style, names, [", ".join(key) for key in keys], columns, _ours(tried))

    found = {(pool["data"], pool["bound_name"], pool["series"]): pool for pool in rows(pools)}
    statuses = cases.groupby(["data", "bound_name", "series"])["status"].first().to_dict()
    bars = [
        [bar for at, name in enumerate(names) if (own := found.get((*key, name))) for bar in _pair(at, own)]
        for key in keys
    ]
    floors = {key: limit for key, pool in found.items() if math.isfinite(limit := series.memory_limit(pool))}
    legend, generated = _direction_keys(), set(tried.loc[tried["origin"] == "generated", "data"])
    _draw_on_scales(
        figure, dict(zip(keys, zip(panels, bars, strict=True), strict=True)), floors, room, legend
    )
    for axes, key in zip(panels, keys, strict=True):
        limits = np.repeat([floors.get((*key, name), math.nan) for name in names], 2)
        if np.isfinite(limits).any():
            axes.plot(limits, np.arange(1, 2 * len(names) + 1) // 2 - 0.5, **series.LIMIT_LINE, zorder=0.9)
            legend["memory limit"] = Line2D([], [], **series.LIMIT_LINE)
        for row, name in enumerate(names):
            if (*key, name) not in found:
                _write(axes, math.nan, row, statuses.get((*key, name), "not run"))
        if key[0] in generated:
            canvas.mark_generated(axes)
    return canvas.finish(figure, legend, [*series.time_notes(cases, pools), *_attributed(names, bars)])


def _draw_on_scales(
    figure: Figure,
    panels: dict[tuple[str, str], tuple[Axes, list[Bar]]],
    floors: dict[tuple[str, str, str], float],
    room: float,
    legend: dict[str, Artist],
) -> None:
    """A logarithmic scale hides differences, so a data set that needs one does not impose it on the rest."""

    def bars_of(sets: list[str]) -> list[Bar]:
        return [bar for (data, _), (_, own) in panels.items() if data in sets for bar in own]

    def floors_of(sets: list[str]) -> list[float]:
        return [floor for key, floor in floors.items() if key[0] in sets]

    every = list(dict.fromkeys(data for data, _ in panels))
    timed = [data for data in every if any(math.isfinite(bar.value) for bar in bars_of([data]))]
    wide = [data for data in timed if not _fit_linear_scale(bars_of([data]), floors_of([data]))]
    groups = [wide, [data for data in every if data not in wide]] if 0 < len(wide) < len(timed) else [every]
    labels: dict[Axes, str] = {}
    for sets in groups:
        own, bars = zip(*(panel for key, panel in panels.items() if key[0] in sets), strict=True)
        logarithmic = _draw_pairs(own, bars, room, floors_of(sets), legend)
        labels |= dict.fromkeys(own, "GB/s (log scale)" if logarithmic else "Throughput (GB/s)")
    grid = [axes for axes, _ in panels.values()]
    if len(set(labels.values())) == 1:
        canvas.label_axes(grid, labels[grid[0]])
    else:
        for axes, label in labels.items():
            axes.set_xlabel(label)
        figure.set_figheight(
            figure.get_figheight() + (canvas.grid_of(grid)[0] - 1) * text_layout.line_inches()
        )


def _bar(
    row: int, case: Row, direction: str, value: float, signs: str, spread: float = 0, limit: float = math.nan
) -> Bar:
    """A time in doubt gets no bar, which would set the scale for all."""
    label = digits(value) if math.isfinite(value) else "untimed"
    if marks.TIME_DOUBT in signs:
        value, label = math.nan, "in doubt"
    return Bar(
        row, direction, case["colour"], value, label, signs, 0 if math.isnan(spread) else spread, limit
    )


def _pair(row: int, pool: Row) -> list[Bar]:
    return [
        _bar(
            row,
            pool,
            each,
            pool[f"{each}_gb_s"],
            marks_of(pool, each),
            pool[f"{each}_spread"],
            series.memory_limit(pool),
        )
        for each in DIRECTIONS
    ]


@canvas.paper_settings
def speed_up(frame: pd.DataFrame, style: Style | None = None, baseline: str | None = None) -> Figure:
    """Each codec's throughput on each GPU, over its throughput on the baseline GPU: the geometric mean over
    the fields and bounds that all the codecs of its kind completed on all their GPUs.
    """
    style = style or Style()
    every = series.measured_cases(frame, style)
    cases = series.with_series(
        series.require(every[every["device"] == "gpu"], "runs on two models of GPU"), models=False
    )
    timed = cases[cases["measured"] & cases[[f"{each}_gb_s" for each in DIRECTIONS]].notna().any(axis=1)]
    models = list(timed["model"].unique())
    named = [model for model in models if not baseline or matches(model, [baseline, f"*{baseline}*"])]
    if len(models) < 2 or not named:
        raise series.NothingToDrawError(
            f"it needs runs on two models of GPU{f', one of them {baseline}' if baseline else ''}"
        )
    models.remove(base := named[0])
    pairs = timed[timed["model"] != base].merge(
        timed[timed["model"] == base], on=["data", "field", "bound_name", "series"], suffixes=("", "_base")
    )
    rival = pairs.groupby(["series", "model"]).ngroup()
    takers = rival.groupby([pairs["data"], pairs["field"], pairs["bound_name"]]).transform("size")
    common = series.require(
        pairs[takers == rival.groupby(pairs["kind"]).transform("nunique")], "a case that ran on every GPU"
    )

    names = list(cases["series"].unique())
    figure, panels, room = _bar_panels(
        style, names, models, min(len(models), most_columns(style)), _ours(cases)
    )
    groups = {key: rows(own) for key, own in common.groupby(["model", "series"])}
    bars = [
        [
            _gain(row, groups[model, name], each)
            for row, name in enumerate(names)
            if (model, name) in groups
            for each in DIRECTIONS
        ]
        for model in models
    ]
    legend = _direction_keys()
    logarithmic = _draw_pairs(panels, bars, room, [1], legend)
    for axes, model in zip(panels, models, strict=True):
        axes.plot([1, 1], [-0.5, len(names) - 0.5], color="#bbbbbb", linewidth=0.6, zorder=0)
        for row, name in enumerate(names):
            if (model, name) not in groups:
                _write(axes, math.nan, row, "not on both")
        if (common["origin"] == "generated").any():
            canvas.mark_generated(axes)
    canvas.label_axes(panels, "Speed-up (×, log)" if logarithmic else "Speed-up (×)")
    count = common.groupby(["data", "field", "bound_name"]).ngroups
    notes = [f"Against {base}."]
    notes.append(
        f"Geometric means over the {counted(count, 'case')} in {some_of(common['data'])} that all completed."
    )
    changed = common["codec_version"].fillna("") != common["codec_version_base"].fillna("")
    notes += naming("The version differs too for", common.loc[changed, "series"])
    notes += [*series.absences(cases, every), *_attributed(names, bars)]
    return canvas.finish(figure, legend, notes)


def _gain(row: int, pairs: list[dict[str, float]], direction: str) -> Bar:
    gains = [pair[f"{direction}_gb_s"] / pair[f"{direction}_gb_s_base"] for pair in pairs]
    bases = [
        {name.removesuffix("_base"): pair[name] for name in pair if name.endswith("_base")} for pair in pairs
    ]
    gain = math.exp(statistics.fmean(map(math.log, gains)))
    signs = marks.merged(marks_of(case, direction) for case in (*pairs, *bases))
    return _bar(row, pairs[0], direction, gain, signs)


@canvas.paper_settings
def time_split(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The shares of uploading the data from pinned host memory, compressing it, decompressing it and
    downloading the result, at one bound. The total stands beside each bar.
    """
    style, columns = style or Style(), [column for column, _ in _STAGES.values()]
    every = series.measured_cases(frame, style)
    cases = series.with_series(series.at_one_bound(every))
    pools = pooled(cases)
    needs = "a codec that runs on a GPU under this harness's timer, with times that are not in doubt"
    shown = series.require(pools[~pools["time_doubted"]].dropna(subset=columns), needs)
    shown = shown.assign(total=shown[columns].sum(axis=1))
    shown["label"] = [f"{digits(1e3 * total)} ms" for total in shown["total"]]
    shown["signs"] = [marks_of(pool, *DIRECTIONS) for pool in rows(shown)]
    keys: dict[str, Artist] = {
        name: Patch(facecolor=colour, edgecolor="black") for name, (_, colour) in _STAGES.items()
    }
    names, groups = list(shown["series"].unique()), [own for _, own in shown.groupby("data", sort=False)]
    across = canvas.even_share(len(groups), most_columns(style))
    figure, panels, room = _bar_panels(style, names, list(map(series.title_of, groups)), across, _ours(shown))
    end = 100 / _share_for_bars(shown["label"], room)
    for axes, own in zip(panels, groups, strict=True):
        places, left = [names.index(name) for name in own["series"]], np.zeros(len(own))
        for column, colour in _STAGES.values():
            share = (100 * own[column] / own["total"]).to_numpy()
            patches = axes.barh(places, share, 0.62, left, color=colour, edgecolor="black")
            for patch, signs in zip(patches, own["signs"], strict=True):
                keys |= series.hatch(patch, signs)
            left = left + share
        if (own["origin"] == "generated").any():
            canvas.mark_generated(axes, 0, 100 / end)
        labels = dict(zip(places, own["label"], strict=True))
        for place in range(len(names)):
            _write(axes, 100 * (place in labels), place, labels.get(place, "no result"))
        axes.set(xlim=(0, end), xticks=[0, 50, 100])
        axes.spines["bottom"].set_bounds(0, 100)
    canvas.label_axes(panels, "Share of time (%)")
    notes = [
        *series.time_notes(cases, shown, every),
        *marks.attributed(zip(shown["series"], shown["signs"], strict=True)),
    ]
    notes += series.unbounded(shown)
    notes += naming("No copies were timed for", pools.loc[pools[columns].isna().any(axis=1), "series"])
    notes += naming("Not drawn, as the times are in doubt:", pools.loc[pools["time_doubted"], "series"])
    return canvas.finish(figure, keys, notes)
