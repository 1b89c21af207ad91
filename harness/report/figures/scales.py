"""The scale, limits and ticks of an axis. Every point has a tick on either side."""

import itertools
import math
from collections.abc import Iterable
from typing import Literal, TypeAlias

from matplotlib import ticker
from matplotlib.axes import Axes

from harness.report.figures.canvas import figure_of
from harness.report.table import as_power

Which: TypeAlias = Literal["x", "y"]

_STEPS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))
_MARGIN = 0.035


def is_logarithmic(axes: Axes, which: Which, by_default: bool) -> bool:
    return figure_of(axes).style.scale.get(which, "log" if by_default else "linear") == "log"


def set_scale(
    axes: Axes,
    which: Which,
    logarithmic: bool = False,
    most_ticks: int = 5,
    limits: tuple[float, float] | None = None,
    integer: bool = False,
    powers: bool = False,
    ticks: list[float] | None = None,
) -> None:
    """Call it after plotting. The axis covers `limits` and what is drawn within them.

    The style's scale and limits prevail. Ticks are plain numbers if those are short and `powers` is not set.
    """
    logarithmic = is_logarithmic(axes, which, logarithmic)
    drawn = _drawn(axes, which, logarithmic)
    if limits and logarithmic and limits[0] <= 0:
        limits = None
    low, high = (max(drawn[0], limits[0]), min(drawn[1], limits[1])) if limits else drawn
    if logarithmic:
        ticks = ticks or _log_ticks_around(min(low, high), high, most_ticks, powers)
        margin = (ticks[-1] / ticks[0]) ** _MARGIN
        start, end = ticks[0] / margin, ticks[-1] * margin
    else:
        ticks = around(
            even_ticks(*(limits or drawn), most_ticks, integer), 0 if limits and not limits[0] else low, high
        )
        margin = (ticks[-1] - ticks[0]) * _MARGIN
        start, end = ticks[0] - margin, ticks[-1] + margin
    if limits:
        start, end = min(ticks[0], limits[0]), max(ticks[-1], limits[1])
    if which in figure_of(axes).style.limits:
        start, end = chosen_limits(axes, which, (start, end), drawn, logarithmic)
        ticks = (
            log_ticks(start, end, most_ticks) if logarithmic else even_ticks(start, end, most_ticks, integer)
        )
    axis = axes.xaxis if which == "x" else axes.yaxis
    if logarithmic:
        axes.set(**{f"{which}scale": "log"})
        short = all(1e-3 <= tick < 1e5 for tick in ticks)
        close = len(ticks) > 1 and ticks[-1] < 2 * ticks[0]  # they need all their digits
        axis.set_major_formatter("{x:g}" if close or (short and not powers) else as_power)
        axis.set_minor_locator(ticker.NullLocator())
    axes.set(**{f"{which}lim": (start, end)})
    axis.set_major_locator(ticker.FixedLocator(ticks))


def chosen_limits(
    axes: Axes, which: Which, usual: tuple[float, float], drawn: tuple[float, float], positive: bool = False
) -> tuple[float, float]:
    """The style's, where it has any that the axis can take. The caption says if they hide something."""
    figure = figure_of(axes)
    low, high = figure.style.limits.get(which, (None, None))
    start = usual[0] if low is None or (positive and low <= 0) else low
    end = usual[1] if high is None or (positive and high <= 0) else high
    if start >= end:  # one limit lies past all that is drawn
        start, end = (
            (start, start + (abs(start) or 1)) if high is None else (end - abs(end) / 2 - (not end), end)
        )
    if start > max(drawn[0], usual[0]) or end < min(drawn[1], usual[1]):
        figure.notes.append("The limits of an axis cut off part of what is drawn.")
        for text in axes.texts:
            text.set_clip_on(True)
    return start, end


def _drawn(axes: Axes, which: Which, positive: bool) -> tuple[float, float]:
    box = axes.dataLim
    low, high = (box.intervalx if which == "x" else box.intervaly).tolist()
    if positive and low <= 0:
        low = float(box.minposx if which == "x" else box.minposy) / 1.5
    return (low, high) if -math.inf < low <= high < math.inf else (1.0, 10.0)


def around(ticks: Iterable[float], low: float, high: float) -> list[float]:
    """From the last tick that is not above `low` to the first that is not below `high`, and at least two."""
    every = list(ticks)
    slack = 1e-9 * min(abs(low), abs(high))
    first = max((at for at, tick in enumerate(every[:-1]) if tick <= low + slack), default=0)
    last = min(
        (at for at, tick in enumerate(every) if tick >= high - slack and at > first), default=len(every)
    )
    return every[first : last + 1]


def even_ticks(low: float, high: float, most: int, integer: bool = False) -> list[float]:
    """Round numbers that reach past both ends."""
    if high - low <= 1e-6 * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    ticks = ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer).tick_values(low, high)
    return [float(tick) for tick in ticks]


def _series(low: float, high: float, steps: Iterable[float], stride: int = 1) -> list[float]:
    first, last = math.floor(math.log10(low) / stride) - 1, math.ceil(math.log10(high) / stride) + 1
    return [step * 10.0 ** (stride * decade) for decade in range(first, last + 1) for step in steps]


def _log_ticks_around(low: float, high: float, most: int, powers: bool) -> list[float]:
    """The finest whose labels stay apart."""
    if high / low < 1.6:
        return around(even_ticks(low / 1.02, high * 1.02, min(most, 3)), low / 1.02, high * 1.02)
    finer = (_series(low, high, steps) for steps in (() if powers and high / low > 10 else _STEPS))
    coarser = (_series(low, high, [1], stride) for stride in itertools.count(1))
    return next(
        ticks
        for ticks in (around(each, low, high) for each in itertools.chain(finer, coarser))
        if min(math.log(b / a) for a, b in itertools.pairwise(ticks)) * (most + 0.5)
        >= math.log(ticks[-1] / ticks[0])
    )


def log_ticks(low: float, high: float, most: int) -> list[float]:
    """Within these limits."""
    if high / low < 4:
        return [tick for tick in even_ticks(low, high, most) if low <= tick <= high]
    finer = (_series(low, high, steps) for steps in _STEPS)
    coarser = (_series(low, high, [1], stride) for stride in itertools.count(2))
    within = ([tick for tick in each if low <= tick <= high] for each in itertools.chain(finer, coarser))
    return next(ticks for ticks in within if len(ticks) <= most)
