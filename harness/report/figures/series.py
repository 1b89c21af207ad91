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
from harness.report.marks import WITHHELD_NOTE
from harness.report.pooling import Row, bounds_in, marks_of, some_of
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
    """Adds `series`, the name in this figure, and `variant`, which tells apart the series of one codec.

    Settings that differ only in the option `along` are one series, and with `join_rates` so are those
    of a fixed-rate codec.
    """
    numbers = cases["numbers"].mask(join_rates & (cases["kind"] == Kind.FIXED_RATE), "{}")
    several = cases[cases["measured"]].groupby("device")["model"].nunique().gt(1) & models
    devices = cases["model"].where(cases["device"].isin(several.index[several]), "")
    devices = devices.mask(cases["device"] == "cpu", ("CPU, " + devices).str.removesuffix(", "))
    names = pd.Series(setting_names(cases["family"], numbers, along), cases.index)
    series = names + (" (" + devices + ")").where(devices != "", "")
    variants = series.groupby(cases["family"]).transform(lambda own: pd.factorize(own)[0])
    return cases.assign(series=series, variant=variants.astype(int))


def style_of(row: Row) -> CodecStyle:
    return CodecStyle(row["look"], row["variant"])


def at_one_bound(cases: pd.DataFrame) -> pd.DataFrame:
    """Per data set, the middle one of the bounds that most codecs completed. Codecs that take none stay."""
    done = cases[cases["measured"] & cases["bound"].notna()]
    chosen = {}
    for data, own in done.groupby("data"):
        counts = own.groupby("at")["setting"].nunique()
        fullest = [at for at in bounds_in(own) if counts[at] == counts.max()]
        chosen[data] = fullest[(len(fullest) - 1) // 2]
    return cases[cases["bound"].isna() | (cases["at"] == cases["data"].map(chosen))]


def title_of(frame: pd.DataFrame, *fields: str) -> str:
    """Of a panel that shows one data set at no more than one bound."""
    bounds = frame.loc[frame["bound"].notna(), "at"]
    telling = [name for name in fields if name != frame["dataset"].iloc[0]]
    return ", ".join([frame["data"].iloc[0], *telling, *bounds[:1]])


def naming(opening: str, names: Iterable[str]) -> list[str]:
    """A sentence that ends in the names, or none if there are none."""
    listed = some_of(names)
    return [f"{opening} {listed}."] if listed else []


def hardware(cases: pd.DataFrame) -> list[str]:
    """For a figure of times."""
    return naming("On", cases[cases["measured"]].sort_values("device", ascending=False)["model"])


def absences(cases: pd.DataFrame) -> list[str]:
    notes = []
    for status, own in cases[~cases["measured"]].groupby("status"):
        counts = own["series"].value_counts(sort=False).items()
        names = (f"{name} ({count} case{'s' * (count > 1)})" for name, count in counts)
        notes += naming(f"{str(status).capitalize()}:", names)
    return notes


def withheld(pools: pd.DataFrame) -> list[str]:
    """For a figure of sizes."""
    return [WITHHELD_NOTE] if pools["flattered"].any() else []


def unbounded(cases: pd.DataFrame) -> list[str]:
    """For a figure whose titles name a bound, which a fixed-rate codec beside the others does not keep."""
    done = cases[cases["ratio"].notna()]
    fixed = done.loc[(done["kind"] == Kind.FIXED_RATE) & done["bound"].isna(), "family"]
    return naming("The bound does not apply to", fixed) if done["bound"].notna().any() else []


_RING: dict[str, Any] = {
    **{"marker": "o", "markersize": 8.5, "fillstyle": "none", "linestyle": ""},
    **{"color": "black", "markeredgewidth": 0.6},
}


class Legend:
    def __init__(self, *about: str, joined: bool = True) -> None:
        self._about = about
        self._how: dict[str, Any] = {} if joined else {"linestyle": ""}
        self._styles: dict[str, CodecStyle] = {}
        self._marks: defaultdict[str, str] = defaultdict(str)
        self._coinciding: defaultdict[tuple[Axes, str], list[Line2D]] = defaultdict(list)
        self.others: dict[str, Artist] = {}

    def plot(
        self, axes: Axes, points: Sequence[Row], x: Iterable[float], y: Iterable[float], **how: Any
    ) -> None:
        """`points` are the cases or pools behind the line, one for each vertex or one for them all."""
        name, look = points[0]["series"], style_of(points[0])
        self._styles[name] = look
        self._marks[name] += "".join(marks_of(point, *self._about) for point in points)
        xs, ys = list(x), list(y)
        how.setdefault("markevery", max(1, len(xs) // 12))
        (line,) = axes.plot(xs, ys, **look.line | self._how | how)
        self._coinciding[axes, " ".join(f"{value:.3g}" for value in xs + ys)].append(line)
        # An excess that is only rounding is marked in the legend. A ring would make it look like a fault.
        broken = [at for at, point in enumerate(points) if point["far_broken"]]
        if broken and len(points) == len(xs):
            axes.plot([xs[at] for at in broken], [ys[at] for at in broken], **_RING)
            self.others[f"bound broken {marks.FAR_BROKEN}"] = Line2D([], [], **_RING)

    def finish(self, figure: Figure, notes: list[str], title: str = "") -> Figure:
        for lines in self._coinciding.values():
            count = np.size(lines[0].get_xdata())
            for turn, line in enumerate(lines if len(lines) > 1 else ()):
                # They take turns at the points, or only the last one's markers would be seen.
                spacing = max(1, count // 12)
                line.set_markevery((turn * spacing % count, min(len(lines) * spacing, count)))
        entries = {
            f"{name} {marks.merged(self._marks[name])}": Line2D([], [], **look.line | self._how)
            for name, look in sorted(
                self._styles.items(), key=lambda each: (each[1].position, each[1].variant)
            )
        }
        notes = [*notes, *marks.explained(self._marks.values())]
        return finish(figure, {**entries, **self.others}, notes, title)
