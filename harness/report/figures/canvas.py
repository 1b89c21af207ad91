"""Text layout, panels, axes and rendering. Nothing here touches pyplot or the caller's rcParams."""

import contextlib
import io
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import matplotlib.style
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from PIL import Image

from compressors.arrays import divide_up
from harness.report.style import CodecStyle, Style

FONT = "DejaVu Sans"  # it comes with matplotlib, so a figure is the same on every machine
TEXT_POINTS, SMALL_POINTS = 7.0, 6.0
LINE_INCHES = 1.25 * TEXT_POINTS / 72


@cache
def _font() -> FT2Font:
    return FT2Font(font_manager.findfont(font_manager.FontProperties(family=[FONT], weight="normal")))


@cache
def _ems(character: str) -> float:
    _font().set_size(100, 72)
    return _font().load_char(ord(character)).linearHoriAdvance / 65536 / 100


def literal(text: str) -> str:
    """On one line. A character that the font lacks is shown as its code point."""
    return "".join(
        each if _font().get_char_index(ord(each)) else f"[U+{ord(each):04X}]"
        for each in " ".join(text.split())
    )


def inches(text: str, points: float = TEXT_POINTS) -> float:
    """The width of its longest line."""
    return max(sum(map(_ems, line)) for line in text.split("\n")) * points / 72


def wrapped(text: str, room: float, points: float = TEXT_POINTS, most_lines: int = 3) -> str:
    """Within so many inches. What is too long loses its middle, since names tend to differ at the end."""
    lines: list[str] = []
    rest = literal(text)
    while len(lines) < most_lines - 1 and (fitting := _fitting(rest, room, points)) < len(rest):
        space = rest.rfind(" ", fitting // 3, fitting + 1)
        end = space if space > 0 else fitting
        if space > 2 and rest[space - 2] == " ":  # a footnote's sign stays with its words
            end -= 2
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    if inches(rest, points) > room:
        rest = "…" + rest[-_fitting(rest[::-1], room - inches("…", points), points) :]
    return "\n".join([*lines, rest])


def _fitting(text: str, room: float, points: float) -> int:
    """How many characters from the start, and at least one."""
    for count, character in enumerate(text):
        room -= _ems(character) * points / 72
        if room < 0:
            return max(count, 1)
    return len(text)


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
    figure: Figure, legend: Mapping[str, CodecStyle | Artist], notes: Sequence[str] = (), title: str = ""
) -> Figure:
    """Adds a legend above the panels and notes below them, and makes the figure taller by both."""
    width, added = figure.get_figwidth() - 0.1, 0.0
    if legend:
        names = [wrapped(name, min(width, 3.3) - _LEGEND_HANDLE_INCHES) for name in legend]
        handles = [
            Line2D([], [], **each.line) if isinstance(each, CodecStyle) else each for each in legend.values()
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


_AXIS_INCHES = 0.5  # beside each panel, for its ticks and label


def grid_of(panels: Sequence[Axes]) -> tuple[int, int]:
    grid = panels[0].get_gridspec()
    assert grid is not None
    return grid.get_geometry()


def set_titles(
    figure: Figure, panels: Sequence[Axes], titles: Sequence[str], room: float | None = None
) -> None:
    """The figure grows by the lines that they take."""
    _, columns = grid_of(panels)
    room = room or figure.get_figwidth() / columns - _AXIS_INCHES
    texts = [wrapped(title, room, most_lines=4) for title in titles]
    if any("\n" in text for text in texts):
        texts = [_broken_title(title, room) for title in titles]
    for axes, text in zip(panels, texts, strict=False):
        axes.set_title(text)
    lines = (
        max(text.count("\n") + 1 for text in texts[at : at + columns]) for at in range(0, len(texts), columns)
    )
    figure.set_figheight(figure.get_figheight() + sum(lines) * LINE_INCHES)


def _broken_title(title: str, room: float) -> str:
    """It breaks before its last part, the bound, rather than within it."""
    start, _, end = title.rpartition(", ")
    if not start or end.endswith(")"):
        return wrapped(title, room, most_lines=4)
    return f"{wrapped(start, room)}\n{wrapped(end, room, most_lines=2)}"


def label_axes(panels: Sequence[Axes], x: str, y: str = "") -> None:
    """On the panels at the bottom and at the left."""
    _, columns = grid_of(panels)
    for axes in panels[-columns:]:
        axes.set_xlabel(x)
    for axes in panels[::columns]:
        axes.set_ylabel(y)


def few_ticks(axes: Axes, integer: bool = False) -> None:
    """For a linear x axis, whose labels would otherwise meet in a narrow panel."""
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10], integer=integer))


def log_scale(
    axes: Axes,
    which: Literal["x", "y"],
    most_ticks: int = 5,
    limits: tuple[float, float] | None = None,
    powers: bool = False,
) -> None:
    """With few ticks, in plain numbers if those are short and `powers` is not set. Call it after plotting."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = (axes.dataLim.intervalx if which == "x" else axes.dataLim.intervaly).tolist()
    if not 0 < low <= high < math.inf:
        low, high = 1.0, 10.0
    margin = max((high / low) ** 0.07, (2.6 * low / high) ** 0.5)
    low, high = limits or (low / margin, high * margin)
    ticks = log_ticks(low, high, most_ticks)
    if powers and len(decades := [tick for tick in ticks if f"{tick:.1e}".startswith("1.0")]) > 1:
        ticks = decades
    axes.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    axis.set_major_locator(ticker.FixedLocator(ticks))
    short = all(1e-3 <= tick < 1e5 for tick in ticks)
    axis.set_major_formatter("{x:g}" if short and not powers else as_power)
    axis.set_minor_locator(ticker.NullLocator())


def log_ticks(low: float, high: float, most: int) -> list[float]:
    if high / low < 4:
        evenly = ticker.MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
        return [float(tick) for tick in evenly if low <= tick <= high]
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [tick for decade in decades for step in steps if low <= (tick := step * 10.0**decade) <= high]
        if len(ticks) <= most:
            return ticks
    stride = math.ceil(len(ticks) / most)
    return [tick for tick in ticks if round(math.log10(tick)) % stride == 0]


def as_power(value: float, _: float | None) -> str:
    if value <= 0:
        return f"−{as_power(-value, None)}" if value else "0"
    mantissa, exponent = f"{value:.2e}".split("e")
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return power if float(mantissa) == 1 else f"{float(mantissa):g}·{power}"


_PNG_DPI = 220


@dataclass(frozen=True)
class RenderedFigure:
    name: str
    title: str
    caption: str
    pdf: bytes
    png: bytes
    inches: float

    @classmethod
    def of(cls, figure: Figure, name: str, title: str, caption: str) -> "RenderedFigure":
        pdf, png, canvas = io.BytesIO(), io.BytesIO(), FigureCanvasAgg(figure)
        figure.set_dpi(_PNG_DPI)
        canvas.draw()  # type: ignore[no-untyped-call]
        pixels = Image.frombytes("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))  # type: ignore[no-untyped-call]
        pixels = pixels.convert("RGB")
        if not any(axes.images for axes in figure.axes):  # a palette is smaller, but would band an image
            pixels = pixels.quantize()
        pixels.save(png, "png", dpi=(_PNG_DPI, _PNG_DPI))
        figure.set_layout_engine(None)  # the PDF reuses that layout, which is most of the work
        figure.savefig(pdf, format="pdf", metadata={"Title": title, "CreationDate": None})
        return cls(name, title, caption, pdf.getvalue(), png.getvalue(), figure.get_figwidth())
