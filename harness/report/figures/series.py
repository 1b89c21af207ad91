"""From cases to the series of one figure: their names, their legend, and the notes of its caption."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from compressors import Kind
from harness.report import marks
from harness.report.cases import prepared
from harness.report.figures import canvas
from harness.report.marks import WITHHELD_NOTE, Row, marks_of, naming
from harness.report.names import setting_names
from harness.report.pooling import bounds_in, pooling_notes
from harness.report.style import CodecStyle, Style

LABELS = {
    "ratio": "Compression ratio",
    "psnr": "PSNR (dB)",
    "compress": "Compression (GB/s)",
    "decompress": "Decompression (GB/s)",
}
LIMIT_LINE: dict[str, Any] = {"color": "#444444", "linewidth": 0.5}


class NothingToDrawError(ValueError):
    """The cases lack what a figure needs, and the message says what that is."""


def require(frame: pd.DataFrame, needs: str) -> pd.DataFrame:
    if frame.empty or ("measured" in frame and not frame["measured"].any()):
        raise NothingToDrawError(f"it needs {needs}")
    return frame


def measured_cases(frame: pd.DataFrame, style: Style) -> pd.DataFrame:
    """With the other cases of the same data sets, which a figure has to account for."""
    return require(prepared(frame, style), "a case that was measured")


def with_series(
    cases: pd.DataFrame, along: str = "", join_rates: bool = False, models: bool = True
) -> pd.DataFrame:
    """Adds `series`, the name in this figure.

    Settings that differ only in the option `along` are one series, and with `join_rates` so are those
    of a fixed-rate codec. Otherwise a setting keeps its name and its `variant` in every figure.
    """
    rates = join_rates & (cases["kind"] == Kind.FIXED_RATE)
    joined = pd.Series(setting_names(cases["family"], cases["numbers"].mask(rates, "{}"), along), cases.index)
    several = cases[cases["measured"]].groupby("device")["model"].nunique().gt(1) & models
    shown_models = cases["model"].where(cases["device"].isin(several.index[several]), "")
    devices = shown_models.mask(cases["beside_gpus"], ("CPU, " + shown_models).str.removesuffix(", "))
    series = cases["setting"].mask(rates | bool(along), joined) + (" (" + devices + ")").where(
        devices != "", ""
    )
    per_model = cases.groupby("family")["variant"].transform("max") + 1
    later = shown_models.groupby(cases["device"], dropna=False).transform(lambda own: pd.factorize(own)[0])
    variant = cases["variant"].groupby(series).transform("min") + later.astype(int) * per_model
    return cases.assign(series=series, variant=variant)


def memory_limit(pool: Row) -> float:
    """The memory floor as a throughput, or NaN."""
    return float(pool["original_bytes"] / pool["floor_seconds"] / 1e9) if pool["floor_seconds"] else math.nan


def label_place(value: float, spread: float, limit: float) -> float:
    """Past a bar's whisker, and past the memory limit too if that would cross the label."""
    end = value * (1 + spread / 2) if spread > 0 else value
    return limit if 0.68 * limit < end < limit else end


def usual_bound(cases: pd.DataFrame) -> "pd.Series[str]":
    """For each case's data set, the middle one of the bounds that most codecs completed."""
    chosen = {}
    for data, own in cases[cases["measured"] & cases["bound"].notna()].groupby("data"):
        counts = own.groupby("bound_name")["setting"].nunique()
        fullest = [at for at in bounds_in(own) if counts[at] == counts.max()]
        chosen[data] = fullest[(len(fullest) - 1) // 2]
    return cases["data"].map(chosen)


def usual_field(cases: pd.DataFrame) -> str:
    """Of one data set, the middle one of the fields that have the most cases."""
    counts = cases.groupby("field", sort=False).size()
    fullest = counts.index[counts == counts.max()]
    return str(fullest[len(fullest) // 2])


def at_one_bound(cases: pd.DataFrame) -> pd.DataFrame:
    """Codecs that take no bound stay. A figure's pages share the column `usual_bound`."""
    chosen = cases["usual_bound"] if "usual_bound" in cases else usual_bound(cases)
    return cases[cases["bound"].isna() | (cases["bound_name"] == chosen)]


def not_pointwise(cases: pd.DataFrame) -> pd.DataFrame:
    """For figures of the error as a share of one absolute bound."""
    return cases[cases["bound_mode"] != "pw_rel"]


def title_of(frame: pd.DataFrame, *fields: str) -> str:
    """Of a panel that shows one data set at no more than one bound."""
    bounds = frame.loc[frame["bound"].notna(), "bound_name"]
    telling = [name for name in fields if name != frame["dataset"].iloc[0]]
    return ", ".join([frame["data"].iloc[0], *telling, *bounds[:1]])


def hardware(cases: pd.DataFrame) -> list[str]:
    """For a figure of times."""
    return naming("On", cases[cases["measured"]].sort_values("device", ascending=False)["model"])


def absences(cases: pd.DataFrame, every: pd.DataFrame | None = None) -> list[str]:
    """The cases that were not measured, and what the figure did not choose from `every`."""
    notes = []
    if every is not None:
        notes += naming("Nothing to draw here for", marks.omitted(every[every["measured"]], cases))
    for status, own in cases[~cases["measured"]].groupby("status"):
        counts = own["series"].value_counts(sort=False).items()
        names = (f"{name} ({marks.counted(count, 'case')})" for name, count in counts)
        notes += naming(f"{str(status).capitalize()}:", names)
    return notes


def time_notes(cases: pd.DataFrame, pools: pd.DataFrame, every: pd.DataFrame | None = None) -> list[str]:
    return [*hardware(cases), *pooling_notes(pools), *absences(cases, every)]


def withheld(pools: pd.DataFrame) -> list[str]:
    """For a figure of sizes."""
    return [WITHHELD_NOTE] if pools["ratio_withheld"].any() else []


def unbounded(cases: pd.DataFrame) -> list[str]:
    """For a figure whose titles name a bound, which a fixed-rate codec beside the others does not keep."""
    done = cases[cases["ratio"].notna()]
    fixed = done.loc[(done["kind"] == Kind.FIXED_RATE) & done["bound"].isna(), "family"]
    return naming("The bound does not apply to", fixed) if done["bound"].notna().any() else []


_RING: dict[str, Any] = {"markersize": 9, "fillstyle": "none", "linestyle": "", "color": "black", "mew": 0.8}
# How a picture shows a sign: its words, its ring around a point and its hatch on a bar. The first that
# applies gives the hatch. An excess that is only rounding is faint, lest it look like a fault.
_SHOWN: dict[str, tuple[str, dict[str, Any], str]] = {
    marks.FAR_BROKEN: ("bound broken", _RING | {"marker": "o"}, "xxxxxx"),
    marks.TIME_DOUBT: ("time in doubt", _RING | {"marker": "s"}, "||||||"),
    marks.RANGE_DOUBT: ("range in doubt", _RING | {"marker": "D"}, "++++++"),
    marks.MISSED: ("target missed", _RING | {"marker": "h"}, "......"),
    marks.BROKEN: ("over the bound by ≤1%", _RING | {"marker": "o", "markersize": 8, "mew": 0.4}, "//////"),
}


def ring(
    axes: Axes,
    x: Sequence[float],
    y: Sequence[float],
    signs: Sequence[str],
    colour: str = "black",
    **own: Any,
) -> dict[str, Artist]:
    """Around the points that have such a sign. Returns what the legend has to explain."""
    keys: dict[str, Artist] = {}
    for sign, (meaning, how, _) in _SHOWN.items():
        if ringed := [at for at, each in enumerate(signs) if sign in each]:
            # Faint rings are many, and their colour tells whose they are where points overlap.
            paint: dict[str, Any] = {"color": colour} if sign == marks.BROKEN else {}
            axes.plot([x[at] for at in ringed], [y[at] for at in ringed], **how | paint | own)
            keys[meaning] = Line2D([], [], **how)
    return keys


def hatch(bar: Patch, signs: str) -> dict[str, Artist]:
    """If the bar has such a sign. Returns what the legend has to explain."""
    for sign, (meaning, _, pattern) in _SHOWN.items():
        if sign in signs:
            red, green, blue, _ = to_rgba(bar.get_facecolor())
            bar.set(hatch=pattern, edgecolor="black" if 3 * red + 6 * green + blue > 3 else "#dddddd")
            return {meaning: Patch(facecolor="white", edgecolor="black", hatch=pattern)}
    return {}


class Legend:
    """Draws each codec's line in its own style, and the legend that explains them."""

    def __init__(self, *about: str, joined: bool = True) -> None:
        self.about = about
        self._how: dict[str, Any] = {} if joined else {"linestyle": ""}
        self._styles: dict[str, CodecStyle] = {}
        self._marks: defaultdict[str, str] = defaultdict(str)
        self._coinciding: defaultdict[tuple[Axes, str], list[Line2D]] = defaultdict(list)
        self._whole: list[tuple[Axes, Line2D, str]] = []
        self._generated: dict[Axes, None] = {}
        self.others: dict[str, Artist] = {}

    def plot(
        self, axes: Axes, points: Sequence[Row], x: Iterable[float], y: Iterable[float], **how: Any
    ) -> None:
        """`points` are the cases or pools behind the line, one for each vertex or one for them all."""
        name, style = points[0]["series"], CodecStyle.of(points[0])
        signs = [marks_of(point, *self.about) for point in points]
        self._styles[name] = style
        self._marks[name] += "".join(signs)
        xs, ys = list(x), list(y)
        how.setdefault("markevery", max(1, len(xs) // 12))
        (line,) = axes.plot(xs, ys, **style.line | self._how | how)
        self._coinciding[axes, " ".join(f"{value:.3g}" for value in xs + ys)].append(line)
        if points[0]["origin"] == "generated":
            self._generated[axes] = None
        if len(points) == len(xs):
            self.others |= ring(axes, xs, ys, signs, style.colour)
            joined = line.get_linestyle() != "None"
            canvas.figure_of(axes).traces.append(canvas.Trace(axes, points, signs, xs, ys, joined))
        else:
            self._whole.append((axes, line, signs[0]))

    def finish(self, figure: Figure, notes: list[str], title: str = "") -> Figure:
        for lines in self._coinciding.values():
            count = np.size(lines[0].get_xdata())
            for turn, line in enumerate(lines if len(lines) > 1 else ()):
                # They take turns at the points, or only the last one's markers would be seen.
                spacing = max(1, count // 12)
                line.set_markevery((turn * spacing % count, min(len(lines) * spacing, count)))
        for axes, line, signs in self._whole:  # every other marker of such a line is ringed
            every: Any = line.get_markevery()
            first, step = every if isinstance(every, tuple) else (0, every)
            xs, ys = np.transpose(np.asarray(line.get_xydata())[first :: 2 * step]).tolist()
            self.others |= ring(axes, xs, ys, [signs] * len(xs), str(line.get_color()))
        for axes in self._generated:
            canvas.mark_generated(axes)
        styles = sorted(self._styles.items(), key=lambda each: (each[1].position, each[1].variant))
        entries = {name: Line2D([], [], **style.line | self._how) for name, style in styles}
        notes = [*notes, *marks.attributed((name, self._marks[name]) for name in entries)]
        ours = [name for name, style in styles if style.ours]
        return canvas.finish(figure, {**entries, **self.others}, notes, title, bold=ours)
