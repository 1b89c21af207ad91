"""Settings, panels, legends and rendering. Nothing here touches pyplot or the caller's rcParams."""

import contextlib
import functools
import io
import itertools
import logging
import math
import os
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import ScaledTranslation, blended_transform_factory
from PIL import Image

from compressors.arrays import divide_up
from harness.errors import UsageError
from harness.report.figures.text_layout import (
    TEXT_POINTS,
    broken_title,
    close_lines,
    inches,
    line_inches,
    wrapped,
)
from harness.report.marks import Row
from harness.report.style import CodecStyle, Style

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)

# These come with matplotlib, so a figure is the same on every machine. STIX is a Times.
_SANS, _SERIF = "DejaVu Sans", "STIXGeneral"
_LEGEND_HANDLE_INCHES = 0.42
_PLACES: dict[str, Any] = {"top": "outside upper center", "bottom": "outside lower center"}
_PLACES |= {"right": "outside right upper", "inside": "best"}
_SETTINGS: dict[str, Any] = {
    **{"font.family": _SANS, "font.size": TEXT_POINTS, "text.hinting": "none"},
    **{"pdf.fonttype": 42, "ps.fonttype": 42},  # publishers refuse matplotlib's usual Type 3
    **{"axes.titlesize": "medium", "axes.titlepad": 6.5, "axes.titley": 1, "axes.labelpad": 2},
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


_TEMPLATE_SETTINGS = {
    "font.family": [_SERIF, _SANS],
    "font.size": 8,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
}
_NAMES_STAY_TEXT = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}
_GENERATED: dict[str, Any] = {"facecolor": "white", "edgecolor": "#555555", "hatch": "\\" * 8, "linewidth": 0}


@functools.lru_cache(8)
def _users_settings(path: str, _changed: float) -> dict[Any, Any]:
    own = dict(matplotlib.rc_params_from_file(path, fail_on_error=True, use_default_template=False))
    return own | ({"font.family": [*own["font.family"], _SANS]} if "font.family" in own else {})


@contextlib.contextmanager
def settings_of(style: Style) -> Iterator[None]:
    try:
        own = _users_settings(style.style, os.stat(style.style).st_mtime) if style.style else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"report.style: cannot use {style.style}: {error}") from None
    template = _TEMPLATE_SETTINGS if style.template else {}
    with matplotlib.style.context(["default", _SETTINGS | template | own | _NAMES_STAY_TEXT]):
        yield


def paper_settings(draw: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """The function runs under the settings of the `Style` among its arguments."""

    @functools.wraps(draw)
    def styled(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        styles = (each for each in (*arguments, *options.values()) if isinstance(each, Style))
        with settings_of(next(styles, Style())):
            return draw(*arguments, **options)

    return styled


@dataclass(frozen=True)
class Trace:
    """A line of a panel, with the pool and the marks of each of its points."""

    axes: Axes
    points: Sequence[Row]
    signs: Sequence[str]
    x: list[float]
    y: list[float]
    joined: bool


class PaperFigure(Figure):
    """Keeps its fonts wherever it is drawn or saved. What qualifies its results is in `caption`."""

    def __init__(self, style: Style, height: float) -> None:
        super().__init__(figsize=(style.inches, height), layout="constrained")
        FigureCanvasAgg(self)
        self.style = style
        self.notes: list[str] = []
        self.traces: list[Trace] = []
        self.has_generated = False

    @property
    def caption(self) -> str:
        return " ".join(dict.fromkeys(self.notes))

    def draw(self, renderer: RendererBase) -> None:
        with settings_of(self.style):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with settings_of(self.style):
            super().savefig(*arguments, **options)


def figure_of(axes: Axes) -> PaperFigure:
    assert isinstance(axes.figure, PaperFigure)
    return axes.figure


def mark_generated(axes: Axes, start: float = 0, end: float = 1) -> None:
    """A hatched strip above that share of the panel."""
    figure = figure_of(axes)
    above = figure.dpi_scale_trans + ScaledTranslation(0, 1, axes.transAxes)  # type: ignore[arg-type]
    where = blended_transform_factory(axes.transAxes, above)
    figure.add_artist(
        Rectangle((start, 0.008), end - start, 0.04, transform=where, in_layout=False, **_GENERATED)
    )
    figure.has_generated = True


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
    figure = PaperFigure(style, rows * height)
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[divmod(panel, columns)]) for panel in range(panels)]


def finish(
    figure: Figure,
    legend: Mapping[str, CodecStyle | Artist],
    notes: Sequence[str] = (),
    title: str = "",
    bold: Collection[str] = (),
) -> Figure:
    """Adds the legend, and makes the figure taller by it. The notes go into the caption."""
    assert isinstance(figure, PaperFigure)
    figure.notes[:0] = notes
    place, width = figure.style.legend, figure.get_figwidth() - 0.1
    legend = {**legend, **({"generated data": Patch(**_GENERATED)} if figure.has_generated else {})}
    if title and not (legend and place == "top"):
        lines = figure.suptitle(wrapped(title, width), fontsize="medium").get_text().count("\n") + 1.3
        figure.set_figheight(figure.get_figheight() + lines * line_inches())
    for axes in figure.axes:
        close_lines([axes.title, axes.yaxis.label, *axes.get_xticklabels(), *axes.get_yticklabels()])
    if legend and place != "none":
        beside = place in ("right", "inside")
        room = min(width / 3 + _LEGEND_HANDLE_INCHES if beside else width, 3.3) - _LEGEND_HANDLE_INCHES
        names = [wrapped(name, room / (1.15 if name in bold else 1)) for name in legend]
        handles = [
            Line2D([], [], **each.line) if isinstance(each, CodecStyle) else each for each in legend.values()
        ]
        fitting = (
            count for count in range(len(names), 1, -1) if _span(names, count) + 0.15 * len(bold) <= width
        )
        columns = 1 if beside else even_share(len(names), next(fitting, 1))
        owner = figure.axes[0] if place == "inside" else figure
        box = owner.legend(handles, [" "] * len(names), loc=_PLACES[place], ncols=columns)
        for text, name, key in zip(box.get_texts(), names, legend, strict=True):
            text.set_text(name)  # a legend would drop a name that starts with an underscore
            text.set_fontweight("bold" if key in bold else "normal")
        close_lines(box.get_texts())
        box.set_title(wrapped(title, width) if place == "top" else "")
        tall = box.get_window_extent().height / figure.dpi + 0.05
        figure.set_figheight(max(figure.get_figheight(), tall) if beside else figure.get_figheight() + tall)
    elif figure.has_generated:
        figure.notes.append("A hatched strip marks generated data.")
    if figure.style.height:
        _lower_to(figure, figure.style.height)
    return figure


def _lower_to(figure: PaperFigure, asked: float) -> None:
    """As near to that height as leaves its text apart. At its own height that is so."""
    own, height = figure.get_figheight(), asked
    figure.set_figheight(height)
    while height < own and _is_crowded(figure):
        figure.set_figheight(height := min(round(height * 1.1 + 0.05, 1), own))
    if height > asked:
        _log.warning(
            "a figure is %.1f inches high, since its text overlaps at %.3g; "
            "for less, give it fewer codecs or panels, or legend: none",
            height,
            asked,
        )


def _is_crowded(figure: PaperFigure) -> bool:
    with warnings.catch_warnings(
        record=True
    ) as collapsed:  # matplotlib only warns if the panels have no room
        warnings.simplefilter("always", UserWarning)
        figure.draw_without_rendering()
    if any("collapsed" in str(each.message) for each in collapsed):
        return True
    parts: list[Artist] = [*figure.legends]
    for axes in (each for each in figure.axes if each.axison):
        low, high = sorted(axes.get_ylim())
        ticks = (each for each in axes.get_yticklabels() if low <= each.get_position()[1] <= high)
        parts += [each for each in (*ticks, axes.yaxis.label) if each.get_text()]
        if (legend := axes.get_legend()) and legend.get_window_extent().height > axes.bbox.height:
            return True
    boxes = [each.get_window_extent() for each in parts]
    return any(box.y0 < 0 or box.y1 > figure.bbox.y1 or box.count_overlaps(boxes) > 1 for box in boxes)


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
        texts = [broken_title(title, room) for title in titles]
    for axes, text in zip(panels, texts, strict=False):
        axes.set_title(text)
    lines = (
        max(text.count("\n") + 1 for text in texts[at : at + columns]) for at in range(0, len(texts), columns)
    )
    figure.set_figheight(figure.get_figheight() + sum(lines) * line_inches())


def label_axes(panels: Sequence[Axes], x: str, y: str = "") -> None:
    """On the panels at the bottom and at the left."""
    _, columns = grid_of(panels)
    for axes in panels[-columns:]:
        axes.set_xlabel(x)
    for axes in panels[::columns]:
        axes.set_ylabel(y)


_PNG_DPI = 220


@dataclass(frozen=True)
class RenderedFigure:
    name: str
    title: str
    caption: str
    """What follows the title, with the figure's own notes."""
    pdf: bytes
    png: bytes
    figure: PaperFigure

    @classmethod
    def of(cls, figure: Figure, name: str, title: str, caption: str) -> "RenderedFigure":
        assert isinstance(figure, PaperFigure)
        pdf, png, canvas = io.BytesIO(), io.BytesIO(), FigureCanvasAgg(figure)
        caption = f"{caption} {figure.caption}".strip()
        figure.set_dpi(_PNG_DPI)
        canvas.draw()  # type: ignore[no-untyped-call]
        pixels = Image.frombytes("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))  # type: ignore[no-untyped-call]
        pixels = pixels.convert("RGB")
        if not any(axes.images for axes in figure.axes):  # a palette is smaller, but would band an image
            pixels = pixels.quantize(method=Image.Quantize.FASTOCTREE)
            # That method leaves white a little grey.
            pixels.putpalette([255 if level > 252 else level for level in pixels.getpalette() or ()])
        pixels.save(png, "png", dpi=(_PNG_DPI, _PNG_DPI))
        figure.set_layout_engine(None)  # the PDF reuses that layout, which is most of the work
        figure.savefig(pdf, format="pdf", metadata={"Title": title, "Subject": caption, "CreationDate": None})
        return cls(name, title, caption, pdf.getvalue(), png.getvalue(), figure)
