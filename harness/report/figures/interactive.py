"""A figure's panels as coordinates, which the page draws as SVG so that a reader can point at them."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from harness.report import marks, quality
from harness.report.figures.canvas import PaperFigure, Trace
from harness.report.marks import Row, counted
from harness.report.style import CodecStyle
from harness.report.table import digits

_RESULTS = {"ratio": "Ratio {}", "bit_rate": "{} bits/value", "psnr": "PSNR {} dB"}
_RESULTS |= {"compress_gb_s": "Compression {} GB/s", "decompress_gb_s": "Decompression {} GB/s"}
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    """As shares of the panel, from its lower left corner."""
    case: str
    signs: str
    may_lead: bool
    """Whether it may lie on the Pareto front."""


@dataclass(frozen=True)
class Codec:
    name: str
    style: CodecStyle
    marker: str
    """An SVG path around the origin."""


@dataclass(frozen=True)
class Panel:
    title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    generated: bool
    lines: list[tuple[int, bool, list[Point]]]
    """Each has its position among the codecs, and whether its points are joined."""


@dataclass(frozen=True)
class Plot:
    x_label: str
    y_label: str
    codecs: list[Codec]
    panels: list[Panel]


def plot_of(figure: PaperFigure) -> Plot:
    styles = {trace.points[0]["series"]: CodecStyle.of(trace.points[0]) for trace in figure.traces}
    names = sorted(styles, key=lambda name: (styles[name].position, styles[name].variant))
    panels = []
    for axes in figure.axes:
        traces = sorted(
            (each for each in figure.traces if each.axes is axes), key=lambda each: each.points[0]["ours"]
        )
        lines = [(names.index(each.points[0]["series"]), each.joined, _points(each)) for each in traces]
        generated = any(each.points[0]["origin"] == "generated" for each in traces)
        title = " ".join(axes.get_title().split())
        panels.append(Panel(title, _ticks(axes, axes.xaxis), _ticks(axes, axes.yaxis), generated, lines))
    codecs = [Codec(name, styles[name], _marker(styles[name])) for name in names]
    return Plot(figure.axes[-1].get_xlabel(), figure.axes[0].get_ylabel(), codecs, panels)


def _shares(axes: Axes, x: list[float], y: list[float]) -> list[list[float]]:
    shares: list[list[float]] = (axes.transScale + axes.transLimits).transform(np.c_[x, y]).round(5).tolist()
    return shares


def _ticks(axes: Axes, axis: Axis) -> list[tuple[float, str]]:
    places = list(axis.get_majorticklocs())
    labels, other = axis.get_major_formatter().format_ticks(places), [1.0] * len(places)
    shares = _shares(axes, *((places, other) if axis is axes.xaxis else (other, places)))
    along = (share[axis is axes.yaxis] for share in shares)
    return [(share, label) for share, label in zip(along, labels, strict=True) if 0 <= share <= 1]


def _points(trace: Trace) -> list[Point]:
    shares = _shares(trace.axes, trace.x, trace.y)
    return [
        Point(x, y, _described(pool, signs), signs, pool.get("may_lead", False))
        for (x, y), pool, signs in zip(shares, trace.points, trace.signs, strict=True)
    ]


def _described(pool: Row, signs: str) -> str:
    where = f"{pool['data']}, {pool['bound_name']}, {counted(pool['fields'], 'field')}"
    results = [form.format(digits(pool[name])) for name, form in _RESULTS.items() if not np.isnan(pool[name])]
    if not np.isnan(pool["quality"]):
        results.append(f"{pool['described'].label} {quality.printed(pool['described'], pool['quality'])}")
    every = [signs, marks.marks_of(pool, "size", "psnr", "compress", "decompress")]
    return "\n".join([f"{pool['setting']} ({pool['ran_on']})", where, *results, *marks.explained(every)])


def _marker(style: CodecStyle) -> str:
    marker = MarkerStyle(style.line["marker"])
    path = marker.get_path().transformed(marker.get_transform() + Affine2D().scale(1, -1))
    size = 1.9 * style.line["markersize"]
    return "".join(
        "Z" if code == Path.CLOSEPOLY else _COMMANDS[code] + " ".join(f"{size * each:.2f}" for each in values)
        for values, code in path.iter_segments(simplify=False)
    )
