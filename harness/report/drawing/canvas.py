"""Makes and finishes figures. Nothing here touches pyplot or the caller's rcParams."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from compressors.arrays import divide_up
from harness.report.drawing.lettering import FONT, LINE_INCHES, SMALL_POINTS, TEXT_POINTS, inches, wrapped
from harness.report.style import Look, Style

_LEGEND_HANDLE_INCHES = 0.42
_LONGEST_NOTE_INCHES = 5
_SETTINGS: dict[str, Any] = {
    **{"font.family": FONT, "font.size": TEXT_POINTS, "text.parse_math": False, "text.hinting": "none"},
    **{"pdf.fonttype": 42, "ps.fonttype": 42},  # publishers refuse matplotlib's usual Type 3
    **{"axes.titlesize": TEXT_POINTS, "axes.titlepad": 4, "axes.titley": 1, "axes.labelpad": 2},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.linewidth": 0.6, "axes.axisbelow": True},
    **{"axes.grid": True, "grid.color": "#e4e4e4", "grid.linewidth": 0.4, "axes.formatter.useoffset": False},
    **{f"{axis}tick.labelsize": 6.5 for axis in "xy"},
    **{
        f"{axis}tick.major.{key}": size
        for axis in "xy"
        for key, size in (("size", 2), ("width", 0.6), ("pad", 2))
    },
    **{"lines.linewidth": 0.9, "savefig.dpi": 300, "patch.linewidth": 0.4, "hatch.linewidth": 0.4},
    **{"legend.frameon": False, "legend.columnspacing": 1.0, "legend.handletextpad": 0.5},
    **{"legend.labelspacing": 0.3, "legend.borderaxespad": 0.3, "legend.borderpad": 0.2},
}


@contextlib.contextmanager
def paper_settings() -> Iterator[None]:
    """Draw inside this. As `@paper_settings()`, it covers a whole function."""
    with matplotlib.style.context(["default", _SETTINGS]):
        yield


class PaperFigure(Figure):
    """Keeps its fonts wherever it is drawn or saved."""

    def draw(self, renderer: RendererBase) -> None:
        with paper_settings():
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with paper_settings():
            super().savefig(*arguments, **options)


def panels_across(style: Style, lines: int = 0) -> int:
    """A panel with many lines in it needs more room."""
    return max(1, int(style.inches / (1.6 if lines <= 7 else 2.3)))


def even_share(count: int, most: int) -> int:
    """How many go in each row or page, so that the fewest are used and they are about equally full."""
    return divide_up(count, divide_up(count, most))


def new_figure(
    style: Style,
    panels: int = 1,
    columns: int | None = None,
    height: float | None = None,
    lines: int = 0,
    tall: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Panels fill rows from the left. `height` is that of one row in inches, with its labels.

    `tall` is for curves that lie close together.
    """
    if columns is None:
        columns = even_share(panels, panels_across(style, lines))
    rows = math.ceil(panels / columns)
    height = height or min(
        2.3, max(2.1 if tall else 1.6, 0.72 * style.inches / columns), max(1.45, 5.8 / rows)
    )
    figure = PaperFigure(figsize=(style.inches, rows * height), layout="constrained")
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[divmod(panel, columns)]) for panel in range(panels)]


def finish(
    figure: Figure, legend: Mapping[str, Look | Artist], notes: Sequence[str] = (), title: str = ""
) -> Figure:
    """Adds a legend above the panels and notes below them, and makes the figure taller by both."""
    width, added = figure.get_figwidth() - 0.1, 0.0
    if legend:
        names = [wrapped(name, min(width, 3.3) - _LEGEND_HANDLE_INCHES) for name in legend]
        handles = [
            Line2D([], [], **each.line) if isinstance(each, Look) else each for each in legend.values()
        ]
        columns = next(
            count for count in range(len(names), 0, -1) if count == 1 or _span(names, count) <= width
        )
        columns = even_share(len(names), columns)
        box = figure.legend(handles, [" "] * len(names), loc="outside upper center", ncols=columns)
        box.set_title(title and wrapped(title, width))
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set_text(name)  # a legend would drop a name that starts with an underscore
        added += box.get_window_extent().height / figure.dpi + 0.05
    if notes:
        shortened = (wrapped(each, _LONGEST_NOTE_INCHES, SMALL_POINTS, most_lines=2) for each in notes)
        note = wrapped(" ".join(shortened), width, SMALL_POINTS, most_lines=100)
        figure.supxlabel(note, x=0.05 / width, ha="left", fontsize=SMALL_POINTS, color="#333333")
        added += (note.count("\n") + 1) * LINE_INCHES * SMALL_POINTS / TEXT_POINTS + 0.05
    figure.set_figheight(figure.get_figheight() + added)
    return figure


def _span(names: list[str], columns: int) -> float:
    """The width of a legend. matplotlib fills it column by column, the longer ones first."""
    shortest, longer = divmod(len(names), columns)
    starts = [column * shortest + min(column, longer) for column in range(columns + 1)]
    widest = (max(map(inches, names[start:end])) for start, end in itertools.pairwise(starts))
    return sum(widest) + columns * _LEGEND_HANDLE_INCHES
