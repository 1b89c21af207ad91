"""Slices of the original, the reconstructions and their errors."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from harness.report import marks
from harness.report.figures import canvas, scales, text_layout
from harness.report.figures.series import (
    NothingToDrawError,
    absences,
    hatch,
    measured_cases,
    require,
    with_series,
)
from harness.report.marks import marks_of, naming
from harness.report.pooling import rows
from harness.report.style import Style
from harness.report.table import as_power, digits
from harness.results.slices import Slices

_MARGIN_INCHES = 0.85  # the row labels and the colour bars
_TALLEST = 1.2
_CLIPPED_PERCENT = 0.2
_ZOOM = 6
_SKEWED = 30  # the largest value over the median, from which the scale is logarithmic
_UNLIKE_ERRORS = 10  # the ratio between codecs' largest errors, from which their scale is logarithmic


def most_codecs(style: Style) -> int:
    return max(2, int((style.inches - _MARGIN_INCHES) / 1.0) - 1)


def with_slices(cases: pd.DataFrame) -> pd.DataFrame:
    return cases[cases["slices"].notna()] if "slices" in cases else cases[:0]


def on_one_scale(cases: pd.DataFrame) -> list[str]:
    """The slices that set the error's scale. Pages share them as the column `on_scale`."""
    cut = with_slices(cases)
    return list(cut.loc[~cut["far_broken"], "slices"]) or list(cut["slices"])


@canvas.paper_settings
def slices(
    frame: pd.DataFrame, style: Style | None = None, zoom: tuple[int, int, int] | None = None
) -> Figure:
    """One plane of the original and of each reconstruction, the marked square enlarged, and the absolute
    error. The ratio and the PSNR are those of the whole field.
    """
    style = style or Style()
    cases = measured_cases(frame, style)
    first = require(
        with_slices(cases), "the slices folder that a run writes for fields with two axes or more"
    ).iloc[0]
    cases = with_series(
        cases[(cases[["data", "field", "bound_name"]] == first[["data", "field", "bound_name"]]).all(axis=1)]
    )
    shown = rows(with_slices(cases))
    saved = [Slices.read(Path(case["slices"])) for case in shown]
    if len({each.where for each in saved}) > 1:
        raise NothingToDrawError("it needs slices that were all cut at the same plane")
    errors = list(map(_error, saved))
    with np.errstate(invalid="ignore"):  # of signalling NaNs
        original, decoded = saved[0].original.astype(float), [each.decoded.astype(float) for each in saved]
    planes, value_label = scaled_values([original, *decoded])
    window = zoom_window(planes[0], zoom)
    if turned := original.shape[0] > _TALLEST * original.shape[1]:
        planes, errors, window = [each.T for each in planes], [each.T for each in errors], window[::-1]

    side = min((style.inches - _MARGIN_INCHES) / len(planes) - 0.08, 1.7)
    shape = max(planes[0].shape[0] / planes[0].shape[1], 0.45)
    titles = ["Original", *(_title(case, side) for case in shown)]
    top = max(title.count("\n") + 1 for title in titles) * text_layout.line_inches()
    figure = canvas.PaperFigure(style, side * (2 * shape + 1) + top + 0.3)
    if style.legend != "right":  # a few columns stay together, in the middle of a wide page
        used = min((len(planes) * (side + 0.15) + _MARGIN_INCHES) / style.inches, 1)
        figure.set_layout_engine("constrained", rect=((1 - used) / 2, 0, used, 1))
    grid = figure.subplots(3, len(planes), height_ratios=[shape, 1, shape])
    limits, zoom_limits = value_limits(planes[0], _CLIPPED_PERCENT), value_limits(planes[0][window], 0)
    colours, keys = "viridis", dict[str, Artist]()
    if limits[0] < 0 < limits[1]:  # a signed field
        reach = max(-limits[0], limits[1])
        colours, limits, zoom_limits = "RdBu_r", (-reach, reach), (-reach, reach)
    for column, plane in enumerate(planes):
        whole = show_plane(grid[0, column], plane, colours, Normalize(*limits))
        corner = window[1].start - 0.5, window[0].start - 0.5
        for colour, thickness in (("black", 1.3), ("white", 0.6)):
            square = Rectangle(
                corner, *plane[window].shape[::-1], fill=False, edgecolor=colour, linewidth=thickness
            )
            grid[0, column].add_patch(square)
        grid[0, column].set_title(
            titles[column], fontweight="bold" if column and shown[column - 1]["ours"] else "normal"
        )
        enlarged = show_plane(grid[1, column], plane[window], colours, Normalize(*zoom_limits))
        if first["origin"] == "generated":
            canvas.mark_generated(grid[0, column])
    error_scale = scale_of_errors(
        [_error(Slices.read(Path(path))) for path in first.get("on_scale") or on_one_scale(cases)]
    )
    signs = [(case["series"], marks_of(case, "size", "psnr")) for case in shown]
    for axes, error, (_, own) in zip(grid[2, 1:], errors, signs, strict=True):
        wrong = show_plane(axes, error, "magma_r", error_scale)
        keys |= _flag(axes, own)
    grid[2, 0].axis("off")
    grid[0, 0].set_ylabel("Slice")
    grid[1, 0].set_ylabel("Zoom")
    for row, image, label in ((0, whole, value_label), (1, enlarged, value_label), (2, wrong, "|Error|")):
        colour_bar(figure, grid[row, -1], image, label)
    notes = [
        f"{first['data']}, {first['field']}{saved[0].where}{' transposed' * turned}, {first['bound_name']}.",
        "Values and errors are in the field's units.",
    ]
    notes += naming(
        "No slices were saved for", cases.loc[cases["measured"] & cases["slices"].isna(), "series"]
    )
    return canvas.finish(figure, keys, [*notes, *absences(cases), *marks.attributed(signs)])


def _flag(axes: Axes, signs: str) -> dict[str, Artist]:
    """A hatched strip below the panel, if it has a sign that a picture shows."""
    strip = Rectangle((0, -0.08), 1, 0.06, transform=axes.transAxes, facecolor="white", clip_on=False)
    if keys := hatch(strip, signs):
        axes.add_artist(strip)
    return keys


def _error(saved: Slices) -> NDArray[Any]:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.abs(saved.decoded.astype(float) - saved.original.astype(float)))


def _title(case: dict[str, Any], room: float) -> str:
    room /= 1.06 if case["ours"] else 1  # it is in bold, and may reach into the gap
    psnr = "∞" if case["psnr"] == math.inf else f"{case['psnr']:.1f}"
    parts = [case["series"], f"{digits(case['ratio'])}×, {psnr} dB"]
    return "\n".join(text_layout.wrapped(part, room, most_lines=4) for part in parts)


def scaled_values(planes: list[NDArray[Any]]) -> tuple[list[NDArray[Any]], str]:
    finite = planes[0][np.isfinite(planes[0])]
    if finite.size and finite.min() > 0 and finite.max() > _SKEWED * np.median(finite):
        return [np.log10(np.maximum(plane, finite.min())) for plane in planes], "log₁₀ value"
    return planes, "Value"


def value_limits(plane: NDArray[Any], clipped_percent: float) -> tuple[float, float]:
    finite = plane[np.isfinite(plane)]
    for percent in (clipped_percent, 0) if finite.size else ():
        low, high = np.percentile(finite, [percent, 100 - percent])
        if low < high:
            return low, high
    value = float(finite[0]) if finite.size else 0.0
    return value - (abs(value) or 1), value + (abs(value) or 1)


def scale_of_errors(errors: list[NDArray[Any]]) -> Normalize:
    """One for all codecs, on which the best one's error can still be seen."""
    peaks = [float(error.max(initial=0, where=np.isfinite(error))) for error in errors]
    peaks = [peak for peak in peaks if peak > 0] or [1.0]
    if max(peaks) < _UNLIKE_ERRORS * min(peaks):
        return Normalize(0, max(peaks))
    return LogNorm(min(peaks) / _UNLIKE_ERRORS, max(peaks))


def zoom_window(plane: NDArray[Any], zoom: tuple[int, int, int] | None) -> tuple[slice, slice]:
    """By default, a square that varies more than three quarters of those that vary at all."""
    if zoom:
        row, column, side = zoom
        if row + side > plane.shape[0] or column + side > plane.shape[1]:
            raise NothingToDrawError(f"it needs a zoom that lies within the slice of {list(plane.shape)}")
    else:
        side = min(max(max(plane.shape) // _ZOOM, 8), *plane.shape)
        squares = np.lib.stride_tricks.sliding_window_view(plane, (side, side))[:: side // 2, :: side // 2]
        with np.errstate(invalid="ignore", over="ignore"):
            spreads = np.nan_to_num(squares.std(axis=(2, 3)), posinf=0)
        varying = np.count_nonzero(spreads > 1e-3 * spreads.max())
        chosen = np.argsort(-spreads, axis=None)[varying // 4]
        row, column = (int(each) * (side // 2) for each in np.unravel_index(chosen, spreads.shape))
    return slice(row, row + side), slice(column, column + side)


def show_plane(axes: Axes, plane: NDArray[Any], colours: str, scale: Normalize) -> AxesImage:
    palette = colormaps[colours].with_extremes(bad="#bbbbbb")
    if isinstance(scale, LogNorm):  # which would take an error of zero for a missing value
        plane = np.maximum(plane, scale.vmin or 0)
    image = axes.imshow(plane, palette, scale, interpolation="nearest")
    axes.set(xticks=[], yticks=[], aspect="equal" if plane.shape[1] <= 10 * plane.shape[0] else "auto")
    axes.spines[:].set(visible=True, linewidth=0.4)
    return image


def colour_bar(figure: Figure, beside: Axes, image: AxesImage, label: str) -> None:
    rows, columns = image.get_size()
    height = max(1.0, 0.45 * columns / rows) if beside.get_aspect() == 1 else 1.0
    axes = beside.inset_axes((1.05, 0.5 - 0.45 * height, 0.06, 0.9 * height))
    if isinstance(image.norm, LogNorm):
        bar = figure.colorbar(
            image,
            axes,
            ticks=scales.log_ticks(*image.get_clim(), 4),
            format=ticker.FuncFormatter(as_power),
        )
        bar.minorticks_off()
    else:
        low, high = image.get_clim()
        reach = max(abs(low), abs(high))
        # One notation for all ticks. A narrow range far from zero needs all its digits.
        powers = not 1e-3 <= reach < 1e5 and high - low > reach / 10
        form = ticker.FuncFormatter(as_power) if powers else "{x:.7g}"
        bar = figure.colorbar(image, axes, ticks=ticker.MaxNLocator(3), format=form)
    bar.set_label(label)
    axes.grid(False)
