"""The speed-up from one GPU to another."""

import math
import statistics

import pandas as pd
from matplotlib.figure import Figure

from harness.report import marks
from harness.report.drawing.bars import (
    Bar,
    bar_panels,
    direction_keys,
    draw_pairs,
    most_columns,
    write,
)
from harness.report.drawing.canvas import finish, paper_settings
from harness.report.drawing.notes import absences, naming
from harness.report.drawing.panels import label_axes
from harness.report.drawing.series import NothingToDrawError, look_of, measured_cases, require, with_series
from harness.report.pooling import marks_of, rows, some_of
from harness.report.style import Style
from harness.report.table import digits
from harness.results.frame import DIRECTIONS
from harness.sweep.values import matches


@paper_settings()
def speed_up(frame: pd.DataFrame, style: Style | None = None, baseline: str | None = None) -> Figure:
    """Each codec's throughput on each GPU, over its throughput on the baseline GPU: the geometric mean over
    the fields and bounds that all the codecs of its kind completed on all their GPUs.
    """
    style = style or Style()
    cases = measured_cases(frame, style)
    cases = with_series(require(cases[cases["device"] == "gpu"], "runs on two models of GPU"), models=False)
    timed = cases[cases["measured"] & cases[[f"{each}_gb_s" for each in DIRECTIONS]].notna().any(axis=1)]
    models = list(timed["model"].unique())
    named = [model for model in models if not baseline or matches(model, [baseline, f"*{baseline}*"])]
    if len(models) < 2 or not named:
        raise NothingToDrawError(
            f"it needs runs on two models of GPU{f', one of them {baseline}' if baseline else ''}"
        )
    models.remove(base := named[0])
    pairs = timed[timed["model"] != base].merge(
        timed[timed["model"] == base], on=["data", "field", "at", "series"], suffixes=("", "_base")
    )
    rival = pairs.groupby(["series", "model"]).ngroup()
    takers = rival.groupby([pairs["data"], pairs["field"], pairs["at"]]).transform("size")
    common = require(
        pairs[takers == rival.groupby(pairs["kind"]).transform("nunique")], "a case that ran on every GPU"
    )

    names = list(cases["series"].unique())
    figure, panels, room = bar_panels(style, names, models, min(len(models), most_columns(style)))
    groups = {key: rows(own) for key, own in common.groupby(["model", "series"])}
    bars = [
        [
            _gain(row, groups[model, name], each)
            for row, name in enumerate(names)
            if (model, name) in groups
            for each in DIRECTIONS
        ]
        for model in models
    ]
    logarithmic = draw_pairs(panels, bars, room, [1])
    for axes, model in zip(panels, models, strict=True):
        axes.plot([1, 1], [-0.5, len(names) - 0.5], color="#bbbbbb", linewidth=0.6, zorder=0)
        for row, name in enumerate(names):
            if (model, name) not in groups:
                write(axes, axes.get_xlim()[0], row, "not on both")
    label_axes(panels, "Speed-up (×, log)" if logarithmic else "Speed-up (×)")
    count = common.groupby(["data", "field", "at"]).ngroups
    notes = [
        f"Against {base}.",
        f"Geometric means over the {count} cases in {some_of(common['data'])} that all completed.",
    ]
    notes += naming(
        "The version differs too for",
        common.loc[common["codec_version"].fillna("") != common["codec_version_base"].fillna(""), "series"],
    )
    notes += [*absences(cases), *marks.explained(bar.label for own in bars for bar in own)]
    return finish(figure, direction_keys(), notes)


def _gain(row: int, pairs: list[dict[str, float]], direction: str) -> Bar:
    gains = [pair[f"{direction}_gb_s"] / pair[f"{direction}_gb_s_base"] for pair in pairs]
    bases = [
        {name.removesuffix("_base"): pair[name] for name in pair if name.endswith("_base")} for pair in pairs
    ]
    gain = math.exp(statistics.fmean(map(math.log, gains)))
    signs = marks.merged(marks_of(case, direction) for case in (*pairs, *bases))
    return Bar(
        row,
        direction,
        look_of(pairs[0]).colour,
        gain,
        (digits(gain) if math.isfinite(gain) else "untimed") + signs,
    )
