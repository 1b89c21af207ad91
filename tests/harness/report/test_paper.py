"""Figures as an author sets them, and `evaluation.tex` under both templates."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex

from harness.errors import UsageError
from harness.report import figures
from harness.report.figures import Style, load_results
from harness.report.figures.gallery import draw_figures, pages_of
from harness.report.paper import figure_float
from harness.report.writing import write_report
from harness.results.folder import read_records
from harness.results.slices import Slices, slices_name
from harness.sweep.loading import load_report_settings, load_sweep, shipped_sweeps
from harness.sweep.report_settings import FigureEntry, Plane, ReportSettings
from tests.harness.report.layout import layout_faults
from tests.harness.report.made_up import FAILED, HOSTILE, cases, record, save, study

REPORTS = Path(__file__).parents[3] / "reports"


def drawn(frame, **section):
    settings = ReportSettings(**section)
    return draw_figures(frame, settings, Style.of(settings)).figures


def test_grouped_bars_end_with_the_mean_and_hatch_a_broken_bound():
    ours = [record(100, dataset="one"), record(25, dataset="two")]
    gap = [
        record(label="D", dataset="one", status="violated", max_error=2),
        record(label="D", dataset="two", **FAILED),
    ]
    figure = figures.grouped_bars(cases(*ours, *gap), metrics=["ratio"])
    (axes,) = figure.axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["one", "two", "Geo. mean"]
    assert [bar.get_height() for bar in axes.patches] == pytest.approx([4, 4, 16, 8])
    assert [bool(bar.get_hatch()) for bar in axes.patches] == [False, True, False, False]
    assert "A codec that lacks a data set has no mean." in figure.caption


def test_ablation_figure_has_a_bar_for_each_value():
    records = [record(size, options={"fast": fast}) for fast, size in ((True, 100), (False, 50))]
    figure = figures.ablation(cases(*records), option="fast")
    assert [bar.get_height() for bar in figure.axes[0].patches] == pytest.approx([4, 8])
    assert [name.get_text() for name in figure.legends[0].texts] == ["fast=on", "fast=off"]


def test_ours_comes_first_in_bold_and_in_a_colour_of_its_own():
    frame = cases(record(), record(50, label="D"))
    figure = figures.rate_distortion(frame, Style(ours="D"))
    assert [(name.get_text(), name.get_weight()) for name in figure.legends[0].texts] == [
        ("D", "bold"),
        ("C", "normal"),
    ]
    ours, theirs = figure.legends[0].legend_handles
    assert ours.get_linewidth() > theirs.get_linewidth()
    assert (ours.get_color(), theirs.get_color()) == ("#E3120B", "#0072B2")


def test_entry_sets_size_axes_colours_legend_and_caption(tmp_path):
    (tmp_path / "own.mplstyle").write_text("axes.facecolor: ivory\ntext.usetex: True\n")
    entry = {"name": "pareto", "file": "front", "caption": "50% less", "width": "single", "height": "5.08cm"}
    entry |= {"scale": {"x": "linear"}, "limits": [1, 6], "colours": {"D": "teal"}, "legend": "none"}
    frame = cases(record(), record(50, label="D", timed_by="self-reported"))
    (made,) = drawn(frame, template="ieee", style=str(tmp_path / "own.mplstyle"), figures=[entry])
    (axes,) = made.figure.axes
    assert made.figure.get_size_inches().tolist() == pytest.approx([252 / 72.27, 2])
    assert (axes.get_xscale(), axes.get_ylim(), made.figure.legends) == ("linear", (1, 6), [])
    assert (axes.lines[1].get_color(), to_hex(axes.get_facecolor())) == ("#008080", "#fffff0")
    assert b"STIXGeneral" in made.pdf
    latex = figure_float(made)
    assert "\\begin{figure}\n" in latex
    for part in (
        "{figures/front.pdf}",
        r"\caption{50\% less. On Card.",
        "self-reported by D.",
        "cut off part",
    ):
        assert part in latex


@pytest.mark.parametrize("place", ["bottom", "right"])
def test_legend_elsewhere_overlaps_nothing(place):
    frame = cases(record(), record(50, label="D"))
    assert layout_faults(figures.pareto(frame, Style("single", template="acm", legend=place))) == []


def test_style_file_that_is_wrong_is_named(tmp_path):
    (tmp_path / "own.mplstyle").write_text("font.size: huge\n")
    with pytest.raises(UsageError, match=r"report\.style: cannot use"):
        figures.pareto(cases(record()), Style(style=str(tmp_path / "own.mplstyle")))


def test_signed_field_has_one_diverging_scale_and_first_slices_are_of_different_codecs(tmp_path):
    records = [record(options={"mode": mode}) for mode in "wxyz"] + [record(label="D", codec="d")]
    save(tmp_path, records)
    plane = np.linspace(-1, 3, 400).reshape(20, 20)
    for each in records:
        (tmp_path / slices_name(each.case_id, Plane())).write_bytes(
            Slices.cut(plane, plane, Plane()).to_bytes()
        )
    page = next(pages_of(FigureEntry(name="slices"), load_results(tmp_path), Style()))
    assert list(page["setting"]) == ["C mode=w", "D"]
    whole, zoom = (axes.images[0] for axes in figures.slices(page).axes[:4:3])
    assert (whole.cmap.name, zoom.cmap.name, whole.norm(0)) == ("RdBu_r", "RdBu_r", 0.5)
    assert whole.get_clim() == zoom.get_clim()


def test_lone_reconstruction_stands_beside_the_original_on_a_wide_page(tmp_path):
    case, plane = record(), np.linspace(-1, 3, 800).reshape(20, 40)
    path = save(tmp_path, [case]) / slices_name(case.case_id, Plane())
    path.write_bytes(Slices.cut(plane, plane, Plane()).to_bytes())
    figure = figures.slices(load_results(tmp_path), Style("double"))
    assert layout_faults(figure) == []
    original, decoded = (axes.get_window_extent() for axes in figure.axes[:2])
    assert 0 < decoded.x0 - original.x1 < original.width / 3


def test_shipped_sweeps_draw_curves_of_seven_bounds():
    for name in shipped_sweeps():
        sweep = load_sweep(name).sweep
        if any(entry.name in ("rate-distortion", "rate-ssim") for entry in sweep.report.figure_entries):
            assert len(sweep.bounds.expand()) >= 7, name


def _has(document_class):
    found = (
        shutil.which("pdflatex") and subprocess.run(["kpsewhich", document_class], capture_output=True).stdout
    )
    return pytest.mark.skipif(not found, reason=f"needs pdflatex and {document_class}")


@pytest.mark.full
@pytest.mark.parametrize(
    "template",
    [pytest.param("ieee", marks=_has("IEEEtran.cls")), pytest.param("acm", marks=_has("acmart.cls"))],
)
@pytest.mark.parametrize("sweep", ["side-by-side", "cuszp-paper", "two codecs"])
def test_evaluation_compiles_with_no_overfull_box(tmp_path, sweep, template):
    if sweep == "two codecs":
        records = [each for each in study(HOSTILE[1:3], HOSTILE[3:4]) if each.dataset == HOSTILE[3]]
        settings = ReportSettings(ours=HOSTILE[1], title=HOSTILE[1], figures=["bars", "rate-distortion"])
    else:
        records, settings = read_records(REPORTS / sweep), load_report_settings(sweep)
    write_report(records, [tmp_path], settings.model_copy(update={"template": template}), tmp_path)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "evaluation.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|too large", done.stdout), done.stdout
    pages = dict(
        re.findall(r"\\newlabel\{tab:([\w-]+)\}\{\{.*?\}\{(\d+)\}", (tmp_path / "evaluation.aux").read_text())
    )
    every = re.findall(
        r"\\newlabel\{(?:tab|fig):[\w-]+\}\{\{.*?\}\{(\d+)\}", (tmp_path / "evaluation.aux").read_text()
    )
    last = int(re.search(r"\((\d+) pages?", done.stdout)[1])
    assert {1, *map(int, every)} == set(range(1, last + 1))  # no page is blank
    if sweep == "side-by-side":
        assert pages["means"] == pages["ratio"] == pages["throughput"]
