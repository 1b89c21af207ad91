"""Finds text in a figure that overlaps other text or a panel, or leaves the page."""

import itertools

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def layout_faults(figure):
    canvas, drawn, draw = FigureCanvasAgg(figure), {}, Text.draw
    figure.set_dpi(150)
    figure.draw_without_rendering()
    figure.set_layout_engine(None)

    def note(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[id(text)] = text, text.get_window_extent(renderer).padded(-0.5)

    Text.draw = note
    try:
        canvas.draw()
    finally:
        Text.draw = draw
    assert drawn

    page = figure.bbox
    faults = [
        f"{text.get_text()!r} leaves the page"
        for text, box in drawn.values()
        if not (page.contains(*box.min) and page.contains(*box.max))
    ]
    for (one, box), (other, other_box) in itertools.combinations(drawn.values(), 2):
        if box.overlaps(other_box):
            faults.append(f"{one.get_text()!r} overlaps {other.get_text()!r}")
    for axes, (text, box) in itertools.product(figure.axes, drawn.values()):
        if axes.axison and text not in axes.texts and box.overlaps(axes.bbox):
            faults.append(f"{text.get_text()!r} lies on a panel")
    return faults


def points_without_ticks(figure):
    """The markers in view that lack a tick on one side."""
    faults = []
    for axes in figure.axes:
        marked = [
            each
            for each in axes.lines
            if each.get_marker() != "None" and each.get_transform() is axes.transData
        ]
        for line, (at, axis) in itertools.product(marked, enumerate((axes.xaxis, axes.yaxis))):
            ticks, (low, high) = axis.get_majorticklocs(), axis.get_view_interval()
            for value in line.get_xydata()[:, at]:
                slack = 1e-6 * abs(value)
                if low <= value <= high and not ticks[0] - slack <= value <= ticks[-1] + slack:
                    faults.append((axis.get_label_text(), value))
    return faults
