"""From cases to the series of one figure: their names, their legend, and the notes beneath it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from compressors import Kind
from harness.report import marks
from harness.report.cases import prepared, setting_names
from harness.report.figures.canvas import finish
from harness.report.marks import WITHHELD_NOTE, Row, marks_of, naming
from harness.report.pooling import bounds_in, pooling_notes
from harness.report.style import CodecStyle, Style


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
    devices = shown_models.mask(cases["device"] == "cpu", ("CPU, " + shown_models).str.removesuffix(", "))
    series = cases["setting"].mask(rates | bool(along), joined) + (" (" + devices + ")").where(
        devices != "", ""
    )
    per_model = cases.groupby("family")["variant"].transform("max") + 1
    later = shown_models.groupby(cases["device"], dropna=False).transform(lambda own: pd.factorize(own)[0])
    variant = cases["variant"].groupby(series).transform("min") + later.astype(int) * per_model
    return cases.assign(series=series, variant=variant)


def style_of(row: Row) -> CodecStyle:
    return CodecStyle(row["style_index"], row["variant"])


def usual_bound(cases: pd.DataFrame) -> "pd.Series[str]":
    """For each case's data set, the middle one of the bounds that most codecs completed."""
    chosen = {}
    for data, own in cases[cases["measured"] & cases["bound"].notna()].groupby("data"):
        counts = own.groupby("bound_name")["setting"].nunique()
        fullest = [at for at in bounds_in(own) if counts[at] == counts.max()]
        chosen[data] = fullest[(len(fullest) - 1) // 2]
    return cases["data"].map(chosen)


def at_one_bound(cases: pd.DataFrame) -> pd.DataFrame:
    """Codecs that take no bound stay. A figure's pages share the column `usual_bound`."""
    chosen = cases["usual_bound"] if "usual_bound" in cases else usual_bound(cases)
    return cases[cases["bound"].isna() | (cases["bound_name"] == chosen)]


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
        names = (f"{name} ({count} case{'s' * (count > 1)})" for name, count in counts)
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


_RING: dict[str, Any] = {
    "markersize": 8.5,
    "fillstyle": "none",
    "linestyle": "",
    "color": "black",
    "mew": 0.6,
}
# An excess that is only rounding is marked in the legend. A ring would make it look like a fault.
_RINGED = {
    marks.FAR_BROKEN: ("o", "bound broken"),
    marks.TIME_DOUBT: ("s", "time in doubt"),
    marks.RANGE_DOUBT: ("D", "range in doubt"),
}


class Legend:
    """Draws each codec's line in its own style, and the legend that explains them."""

    def __init__(self, *about: str, joined: bool = True) -> None:
        self.about = about
        self._how: dict[str, Any] = {} if joined else {"linestyle": ""}
        self._styles: dict[str, CodecStyle] = {}
        self._marks: defaultdict[str, str] = defaultdict(str)
        self._coinciding: defaultdict[tuple[Axes, str], list[Line2D]] = defaultdict(list)
        self.others: dict[str, Artist] = {}

    def plot(
        self, axes: Axes, points: Sequence[Row], x: Iterable[float], y: Iterable[float], **how: Any
    ) -> None:
        """`points` are the cases or pools behind the line, one for each vertex or one for them all."""
        name, style = points[0]["series"], style_of(points[0])
        signs = [marks_of(point, *self.about) for point in points]
        self._styles[name] = style
        self._marks[name] += "".join(signs)
        xs, ys = list(x), list(y)
        how.setdefault("markevery", max(1, len(xs) // 12))
        (line,) = axes.plot(xs, ys, **style.line | self._how | how)
        self._coinciding[axes, " ".join(f"{value:.3g}" for value in xs + ys)].append(line)
        for sign, (marker, meaning) in _RINGED.items():
            if len(points) == len(xs) and (ringed := [at for at, own in enumerate(signs) if sign in own]):
                axes.plot([xs[at] for at in ringed], [ys[at] for at in ringed], marker=marker, **_RING)
                self.others[f"{meaning} {sign}"] = Line2D([], [], marker=marker, **_RING)

    def finish(self, figure: Figure, notes: list[str], title: str = "") -> Figure:
        for lines in self._coinciding.values():
            count = np.size(lines[0].get_xdata())
            for turn, line in enumerate(lines if len(lines) > 1 else ()):
                # They take turns at the points, or only the last one's markers would be seen.
                spacing = max(1, count // 12)
                line.set_markevery((turn * spacing % count, min(len(lines) * spacing, count)))
        entries = {
            f"{name} {marks.merged(self._marks[name])}": Line2D([], [], **style.line | self._how)
            for name, style in sorted(
                self._styles.items(), key=lambda each: (each[1].position, each[1].variant)
            )
        }
        notes = [*notes, *marks.explained(self._marks.values())]
        return finish(figure, {**entries, **self.others}, notes, title)
