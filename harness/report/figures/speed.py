"""Throughput, beside the memory floor."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from harness.report import marks
from harness.report.drawing.bars import (
    FLOOR_COLOUR,
    Bar,
    bar_panels,
    direction_keys,
    draw_pairs,
    fit_linear_scale,
    most_columns,
    write,
)
from harness.report.drawing.canvas import even_share, finish, paper_settings
from harness.report.drawing.lettering import LINE_INCHES
from harness.report.drawing.notes import absences, hardware
from harness.report.drawing.panels import grid_of, label_axes
from harness.report.drawing.series import look_of, measured_cases, require, with_series
from harness.report.pooling import Row, bounds_in, marks_of, pooled, pooling_notes, rows
from harness.report.style import Style
from harness.report.table import digits
from harness.results.frame import DIRECTIONS


@paper_settings()
def throughput(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """Throughput in both directions, per data set and bound. Whiskers are as long as the interquartile
    range. The grey bar is the memory floor: the speed at which the device copies the original and compressed
    bytes.
    """
    style = style or Style()
    cases = with_series(measured_cases(frame, style))
    pools, tried = pooled(cases), cases[cases["status"] != "skipped"]
    require(pools.dropna(subset=[f"{each}_gb_s" for each in DIRECTIONS], how="all"), "a case that was timed")
    names, bounds = list(tried["series"].unique()), bounds_in(tried)
    present = set(zip(tried["data"], tried["at"], strict=True))
    keys = [(data, at) for data in tried["data"].unique() for at in bounds if (data, at) in present]
    columns = min(len(bounds) if len(bounds) > 1 else len(keys), most_columns(style))
    if len(bounds) == 1:
        columns = even_share(len(keys), columns)
    figure, panels, room = bar_panels(style, names, [", ".join(key) for key in keys], columns)

    found = {(pool["data"], pool["at"], pool["series"]): pool for pool in rows(pools)}
    statuses = cases.groupby(["data", "at", "series"])["status"].first().to_dict()
    bars = [
        [
            bar
            for row, name in enumerate(names)
            if (*key, name) in found
            for bar in _pair(row, found[*key, name])
        ]
        for key in keys
    ]
    floors = {key: pool["original_bytes"] / pool["floor_seconds"] / 1e9 for key, pool in found.items()}
    floors = {key: floor for key, floor in floors.items() if math.isfinite(floor)}
    _draw_on_scales(figure, dict(zip(keys, zip(panels, bars, strict=True), strict=True)), floors, room)
    for axes, key in zip(panels, keys, strict=True):
        start = axes.get_xlim()[0]
        for row, name in enumerate(names):
            if (*key, name) in floors:
                axes.barh(row, floors[*key, name] - start, 0.84, start, color=FLOOR_COLOUR, zorder=0)
            elif (*key, name) not in found:
                write(axes, start, row, statuses.get((*key, name), "not run"))
    notes = [
        *hardware(cases),
        *pooling_notes(pools),
        *absences(cases),
        *marks.explained(bar.label for own in bars for bar in own),
    ]
    return finish(figure, direction_keys() | {"memory floor": Patch(color=FLOOR_COLOUR)}, notes)


def _draw_on_scales(
    figure: Figure,
    panels: dict[tuple[str, str], tuple[Axes, list[Bar]]],
    floors: dict[tuple[str, str, str], float],
    room: float,
) -> None:
    """A logarithmic scale hides differences, so a data set that needs one does not impose it on the rest."""

    def bars_of(sets: list[str]) -> list[Bar]:
        return [bar for (data, _), (_, own) in panels.items() if data in sets for bar in own]

    def floors_of(sets: list[str]) -> list[float]:
        return [floor for key, floor in floors.items() if key[0] in sets]

    every = list(dict.fromkeys(data for data, _ in panels))
    timed = [data for data in every if any(math.isfinite(bar.value) for bar in bars_of([data]))]
    wide = [data for data in timed if not fit_linear_scale(bars_of([data]), floors_of([data]))]
    groups = [wide, [data for data in every if data not in wide]] if 0 < len(wide) < len(timed) else [every]
    labels: dict[Axes, str] = {}
    for sets in groups:
        own, bars = zip(*(panel for key, panel in panels.items() if key[0] in sets), strict=True)
        logarithmic = draw_pairs(own, bars, room, floors_of(sets))
        labels |= dict.fromkeys(own, "GB/s (log scale)" if logarithmic else "Throughput (GB/s)")
    grid = [axes for axes, _ in panels.values()]
    if len(set(labels.values())) == 1:
        label_axes(grid, labels[grid[0]])
    else:
        for axes, label in labels.items():
            axes.set_xlabel(label)
        figure.set_figheight(figure.get_figheight() + (grid_of(grid)[0] - 1) * LINE_INCHES)


def _pair(row: int, pool: Row) -> list[Bar]:
    def bar(direction: str) -> Bar:
        gb_s = pool[f"{direction}_gb_s"]
        label = (
            digits(gb_s) + marks_of(pool, direction) if math.isfinite(gb_s) else f"untimed{marks_of(pool)}"
        )
        return Bar(row, direction, look_of(pool).colour, gb_s, label, pool[f"{direction}_spread"])

    return [bar(direction) for direction in DIRECTIONS]
