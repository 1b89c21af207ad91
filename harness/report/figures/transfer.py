"""Where the time goes when data is moved."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from harness.report import marks
from harness.report.drawing.bars import bar_panels, most_columns, write
from harness.report.drawing.canvas import even_share, finish, new_figure, paper_settings
from harness.report.drawing.legend import Legend
from harness.report.drawing.lettering import SMALL_POINTS, inches
from harness.report.drawing.log_axis import log_scale
from harness.report.drawing.notes import absences, hardware, naming, unbounded, withheld
from harness.report.drawing.panels import grid_of, label_axes, set_titles
from harness.report.drawing.series import at_one_bound, measured_cases, require, title_of, with_series
from harness.report.link import break_even_gb_s, codec_seconds
from harness.report.pooling import marks_of, pooled, pooling_notes, rows
from harness.report.style import Style
from harness.report.table import digits
from harness.results.frame import DIRECTIONS

# In greys, since colours stand for codecs.
_STAGES = {
    "upload": ("upload_raw_seconds", "#e2e2e2", ""),
    "compression": ("compress_seconds", "#3a3a3a", ""),
    "decompression": ("decompress_seconds", "#ffffff", "///////"),
    "download": ("download_raw_seconds", "#9c9c9c", ""),
}
_POINTS = 49


@paper_settings()
def time_split(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The shares of uploading the data from pinned host memory, compressing it, decompressing it and
    downloading the result, at one bound. The total stands beside each bar.
    """
    style, columns = style or Style(), [column for column, _, _ in _STAGES.values()]
    cases = with_series(at_one_bound(measured_cases(frame, style)))
    pools = pooled(cases)
    shown = require(pools.dropna(subset=columns), "a codec that runs on a GPU under this harness's timer")
    shown = shown.assign(total=shown[columns].sum(axis=1))
    shown["label"] = [
        f"{digits(1e3 * pool['total'])} ms{marks_of(pool, *DIRECTIONS)}" for pool in rows(shown)
    ]
    names, groups = list(shown["series"].unique()), [own for _, own in shown.groupby("data", sort=False)]
    across = even_share(len(groups), most_columns(style))
    figure, panels, room = bar_panels(style, names, list(map(title_of, groups)), across)
    end = 100 / (1 - min(0.6, (max(inches(label, SMALL_POINTS) for label in shown["label"]) + 0.05) / room))
    for axes, own in zip(panels, groups, strict=True):
        places, left = [names.index(name) for name in own["series"]], np.zeros(len(own))
        for column, colour, hatch in _STAGES.values():
            share = (100 * own[column] / own["total"]).to_numpy()
            axes.barh(places, share, 0.62, left, color=colour, hatch=hatch, edgecolor="black")
            left = left + share
        labels = dict(zip(places, own["label"], strict=True))
        for place in range(len(names)):
            write(axes, 100 * (place in labels), place, labels.get(place, "no result"))
        axes.set(xlim=(0, end), xticks=[0, 50, 100])
        axes.spines["bottom"].set_bounds(0, 100)
    label_axes(panels, "Share of time (%)")
    notes = [*hardware(cases), *pooling_notes(shown), *absences(cases), *marks.explained(shown["label"])]
    notes += unbounded(shown)
    notes += naming("No copies were timed for", pools.drop(index=shown.index)["series"])
    keys = {
        name: Patch(facecolor=colour, hatch=hatch, edgecolor="black")
        for name, (_, colour, hatch) in _STAGES.items()
    }
    return finish(figure, keys, notes)


@paper_settings()
def transfer_time(frame: pd.DataFrame, style: Style | None = None) -> Figure:
    """The time to compress, send and decompress, one after the other, against the link's bandwidth, at one
    bound. Compressing pays where a curve lies below that of sending the raw data.
    """
    style = style or Style()
    cases = with_series(at_one_bound(measured_cases(frame, style)))
    pools = pooled(cases, within=["data"])
    pools["seconds"] = codec_seconds(pools)
    shown = require(
        pools[pools["seconds"].notna() & ~pools["flattered"]], "a case with both times and a fair ratio"
    )
    groups = [own for _, own in shown.groupby("data", sort=False)]
    figure, panels = new_figure(style, len(groups), lines=shown["series"].nunique(), tall=True)
    legend = Legend("size", *DIRECTIONS)
    for axes, own in zip(panels, groups, strict=True):
        # A curve levels off at the codec's own speed, and crosses the raw line below that.
        speeds, evens = own["original_bytes"] / own["seconds"] / 1e9, break_even_gb_s(own, own["seconds"])
        last = math.ceil(math.log10(2 * speeds.max()))
        first = math.floor(math.log10(evens.where(evens > 0, speeds).min() / 2))
        gb_s = np.logspace(min(max(first, last - 6), last - 4), last, _POINTS)
        # Every curve is for all of the data, should a codec have completed only a part.
        size = own["original_bytes"].max()
        least = (own["seconds"] * size / own["original_bytes"]).min()
        for position, pool in enumerate(rows(own)):
            seconds = (
                (pool["seconds"] + pool["compressed_bytes"] / gb_s / 1e9) * size / pool["original_bytes"]
            )
            legend.plot(axes, [pool], gb_s, seconds, markevery=(5 * position % 12, 12))
        axes.plot(gb_s, size / gb_s / 1e9, color="black", linestyle="--", linewidth=1.1)
        log_scale(axes, "x", int(1.9 * style.inches / grid_of(panels)[1]) + 1)
        log_scale(axes, "y", 6, (least / 3, 1.6 * axes.dataLim.ymax), powers=True)
    set_titles(figure, panels, list(map(title_of, groups)))
    label_axes(panels, "Link bandwidth (GB/s)", "Total time (s)")
    legend.others["sent raw"] = Line2D([], [], color="black", linestyle="--", linewidth=1.1)
    notes = [
        *hardware(cases),
        *pooling_notes(shown),
        *absences(cases),
        *withheld(pools),
        *unbounded(shown),
    ]
    notes += naming("Untimed:", pools.loc[pools["seconds"].isna(), "series"])
    return legend.finish(figure, notes)
