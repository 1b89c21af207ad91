import io
import math
import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import compressors
from harness.report import figures
from harness.report.cases import prepared
from harness.report.figures import NothingToDrawError, Style, load_results
from harness.report.figures.gallery import KINDS, draw_figures, pages_of
from harness.results.frame import to_csv, to_frame
from harness.results.slices import Slices, slices_name
from harness.sweep.report_settings import FigureEntry, Plane, ReportSettings
from tests.harness.report.layout import layout_faults, points_without_ticks
from tests.harness.report.made_up import (
    FAILED,
    FILLED,
    HOSTILE,
    LOSSLESS,
    OFF_STREAM,
    UNVERIFIED,
    cases,
    record,
    sampled_once,
    save,
    study,
)
from tests.helpers import in_full

MAIN_KINDS = ["bars", "throughput", "rate-distortion", "pareto"]
EVERY_KIND = [*MAIN_KINDS, *in_full(*(name for name in KINDS if name not in MAIN_KINDS))]
STUDIES = {
    "two": (["Ours", "Theirs"], "single"),
    "fifteen": ([*HOSTILE, *(f"Codec number {number}" for number in range(10))], "double"),
}


@pytest.fixture(scope="module", params=[pytest.param("two", marks=pytest.mark.full), "fifteen"])
def results(request, tmp_path_factory):
    labels, width = STUDIES[request.param]
    records = study(labels, [HOSTILE[1]], ("Old", "New"), flaws=len(labels) > 2)
    return load_results(save(tmp_path_factory.mktemp("study"), records)), Style(width)


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(matplotlib.text.Text))


def lines(axes):
    return [np.column_stack(line.get_data()).tolist() for line in axes.lines]


@pytest.mark.parametrize("name", EVERY_KIND)
def test_nothing_overlaps_and_flaws_are_marked(results, name):
    frame, style = results
    frame = frame[(frame["dataset"] == "chunks") == (name in ("chunk-size", "ablation"))]
    if name == "chunk-shape":
        steps = frame[frame["field"].str.startswith("step")]
        shapes = steps["field"].map({"step_1": "16x64x64", "step_2": "1x1024x1024", "step_3": "128x128x128"})
        frame = steps.drop(columns="bound_name").assign(chunks=shapes, field="a")
        frame = prepared(frame, style)
    figure = KINDS[name].draw(next(pages_of(FigureEntry(name=name), frame, style)), style)
    assert layout_faults(figure) == []
    assert figure.get_figwidth() == style.inches
    assert figure.get_figheight() < 9
    assert name in ("slices", "kernels", "sections") or points_without_ticks(figure) == []
    assert "(generated)" in words(figure) + figure.caption
    assert "generated data" in words(figure)
    assert any(strip.get_hatch() for strip in figure.artists)
    assert set(words(figure)).isdisjoint("?§¶‡†✗")
    if style.width == "double" and name != "ablation":  # which shows one codec
        assert "over the bound by ≤1%" in words(figure)
        assert f"broken, by at most 1%, by {HOSTILE[1]}" in figure.caption
        assert "(CPU)" in words(figure) + figure.caption or name in ("speed-up", "kernels")
        assert (
            f"Times are self-reported by {HOSTILE[3]}" in figure.caption
            or not KINDS[name].timed
            or name in ("time-split", "transfer-time", "kernels", "random-access")
        )


def test_overlap_is_noticed():
    figure = figures.throughput(cases(record()))
    figure.text(0.5, 0.5, "stray")
    figure.text(0.5, 0.5, "word")
    assert "'stray' overlaps 'word'" in layout_faults(figure)


def test_fonts_are_embedded_and_not_type_3_wherever_a_figure_is_saved():
    before, pdf = dict(matplotlib.rcParams), io.BytesIO()
    figures.throughput(cases(record(label=r"$\unknown$"))).savefig(pdf, format="pdf")
    assert set(re.findall(rb"/Subtype /(\w*Type\d)", pdf.getvalue())) == {b"Type0", b"CIDFontType2"}
    assert b"/FontFile2" in pdf.getvalue()
    assert dict(matplotlib.rcParams) == before


def test_throughput_bars_from_a_results_csv():
    frame = pd.read_csv(
        io.BytesIO(to_csv(to_frame([record(seconds=2, spread=0.04), record(label="D", **FAILED)])))
    )
    figure = figures.throughput(frame)
    assert [bar.get_width() for bar in figure.axes[0].patches] == [2, 2]
    assert lines(figure.axes[0])[0][:2] == [[8, -0.5], [8, 0.5]]  # the memory limit
    assert figure.axes[0].collections[0].get_segments()[0][:, 0].tolist() == pytest.approx([1.96, 2.04])
    assert "failed" in [text.get_text() for text in figure.axes[0].texts]


def test_codec_keeps_its_style_in_any_selection():
    frame = cases(*(record(label=f"C{number}") for number in range(15)))
    looks = [(line.get_color(), line.get_marker()) for line in figures.rate_distortion(frame).axes[0].lines]
    assert len({marker for _, marker in looks}) == 15
    alone = figures.pareto(frame[frame["label"] == "C7"]).axes[0].lines[0]
    assert (alone.get_color(), alone.get_marker()) == looks[7]


def test_rates_form_one_curve_and_infinite_psnr_has_a_place():
    fixed = {"kind": "fixed-rate", "bound": None, "bound_mode": None}
    rates = [record(25 * rate, options={"rate": rate}, nrmse=10.0**-rate, **fixed) for rate in (4, 2)]
    axes = figures.rate_distortion(cases(*rates, record(200, label="L", **LOSSLESS))).axes[0]
    _, curve, ((bits, height),) = lines(axes)
    assert curve == [[4, 40], [8, 80]]
    assert (bits, height, "∞") == (16, axes.get_yticks()[-1], axes.get_yticklabels()[-1].get_text())


def test_pareto_front_leaves_out_the_beaten_and_the_broken():
    points = {"small": (10, 4), "fast": (100, 1), "beaten": (200, 2)}
    records = [record(*point, label=label) for label, point in points.items()]
    cheat = record(1, 0.5, label="cheat", status="violated", max_error=2)
    assert lines(figures.pareto(cases(*records, cheat)).axes[0])[-1][1:-1] == [[1, 40], [4, 4]]


def test_transfer_time_adds_up_and_crosses_raw_at_the_break_even():
    curve, raw = map(np.array, lines(figures.transfer_time(cases(record())).axes[0]))
    np.testing.assert_allclose(curve[:, 1], 2 + 1 / curve[:, 0])
    np.testing.assert_array_equal(curve[:, 1] < raw[:, 1], curve[:, 0] < 1.5)


def test_speed_up_is_over_the_cases_that_all_completed():
    times = {("C", "a"): 0.5, ("C", "b"): 0.01, ("D", "a"): 0.25}
    old = [record(label=label, field=field, device_name="Old") for label in "CD" for field in "ab"]
    new = [
        record(seconds=time, label=label, field=field, copy_gb_s=1e3)
        for (label, field), time in times.items()
    ]
    for baseline, gains in ((None, [2, 4]), ("card", [0.5, 0.25])):
        bars = figures.speed_up(cases(*old, *new), baseline=baseline).axes[0].patches
        assert [bar.get_width() for bar in bars] == pytest.approx(gains * 2)


@pytest.mark.parametrize(
    ("codec", "first_options"),
    [
        ("cuszp", {"mode": "tiled"}),
        ("cuszi", {"predictor": "spline", "second_pass": True}),
        ("zstd", {"level": 3}),
        ("lz4", {"level": 1}),
        ("nvcomp-snappy", {"chunk_size": 65536}),
    ],
)
def test_speed_up_pairs_the_first_releases_run_with_todays(codec, first_options):
    today = compressors.create(codec, **first_options).options.model_dump(mode="json")
    old = record(codec=codec, options=first_options, device_name="Old")
    bars = figures.speed_up(cases(old, record(seconds=0.5, codec=codec, options=today))).axes[0].patches
    assert [bar.get_width() for bar in bars] == pytest.approx([2, 2])


def test_time_steps_come_from_the_numbers_in_the_names():
    steps = [record(step, field=f"P/{step:02}") for step in (10, 2, 40)]
    figure = figures.time_steps(cases(*steps, record(field="other")))
    assert lines(figure.axes[0]) == [[[2, 200], [10, 40], [40, 10]]]


@pytest.mark.parametrize("name", EVERY_KIND)
def test_barren_results_give_a_figure_or_a_reason(name):
    constant = {"value_range": 0, "nrmse": math.inf, "psnr": -math.inf, "abs_bound": 0}
    untimed = UNVERIFIED | {"compress": None, "decompress": None, "copy_gb_s": None}
    for changes in (FAILED, untimed, constant, LOSSLESS | {"origin": "mirrored"}):
        frame = cases(*(record(field=f"t{step}", **changes) for step in range(3)))
        try:
            figure = KINDS[name].draw(frame)
            outcome = words(figure) + figure.caption
        except NothingToDrawError as error:
            outcome = str(error)
        assert outcome.startswith("it needs ") or "set" in outcome


def test_style_takes_lengths_and_renames_results_that_are_already_loaded():
    frame = cases(record(), record(label="D"), labels={"C": "Old"})
    figure = figures.throughput(frame, Style("12.7cm", order="D", labels={"C": "Ours"}))
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["D", "Ours"]
    assert figure.get_figwidth() == pytest.approx(5)
    assert "Old" in words(figures.throughput(frame))
    with pytest.raises(ValueError, match="width: write single, double"):
        Style("wide")


def test_only_the_data_set_that_needs_it_has_logarithmic_bars():
    figure = figures.throughput(
        cases(record(), record(seconds=1000, dataset="tiny"), record(dataset="x", **FAILED))
    )
    assert [axes.get_xscale() for axes in figure.axes] == ["linear", "log", "linear"]
    assert ["log" in axes.get_xlabel() for axes in figure.axes] == [False, True, False]
    assert "Failed: C (1 case)." in figure.caption
    assert layout_faults(figure) == []


@pytest.mark.parametrize("name", ["throughput", "pareto"])
def test_a_column_of_panels_has_one_bound(name):
    bounds = {"one": (1e-2, 1e-3), "two": (1e-3,), "three": (1e-2, 1e-3)}
    frame = cases(*(record(dataset=data, bound=each) for data, own in bounds.items() for each in own))
    pages = pages_of(FigureEntry(name=name), frame, Style())
    assert [list(page["data"].unique()) for page in pages] == [["one", "three"], ["two"]]


def test_only_a_bound_that_is_far_broken_gets_a_heavy_ring():
    for error, ringed in ((1.001, False), (2, True)):
        figure = figures.rate_distortion(cases(record(status="violated", max_error=error)))
        point, ring = figure.axes[0].lines
        assert ring.get_xydata().tolist() == point.get_xydata().tolist()
        assert (ring.get_markeredgewidth() > 0.5, "bound broken" in words(figure)) == (ringed, ringed)
        assert ("by at most 1%, by C." in figure.caption) == (not ringed)


def test_fixed_rates_are_not_passed_off_as_keeping_the_bound_in_the_title():
    fixed = record(label="Z", kind="fixed-rate", bound=None, bound_mode=None)
    assert "The bound does not apply to Z." in figures.transfer_time(cases(record(), fixed)).caption


@pytest.mark.parametrize(
    ("low", "high", "ticks"),
    [(-1e-4, 1e-4, {"−8·10⁻⁵", "0", "8·10⁻⁵"}), (101300, 101303, {"101301", "101302"})],
)
def test_colour_bar_ticks_are_distinct_and_in_one_notation(tmp_path, low, high, ticks):
    case, plane = record(), np.linspace(low, high, 400).reshape(20, 20)
    path = save(tmp_path, [case]) / slices_name(case.case_id, Plane())
    path.write_bytes(Slices.cut(plane, plane, Plane()).to_bytes())
    figure = figures.slices(load_results(tmp_path), Style("single"))
    assert layout_faults(figure) == []
    assert ticks <= set(words(figure).split())


def test_pages_of_slices_share_a_scale_on_which_small_errors_show(tmp_path):
    records = [record(label=label, field="step_2", bound=1e-2) for label in "ABC"]
    save(tmp_path, records)
    for each, error in zip(records, (1e-3, 0.5, 1), strict=True):
        original = np.arange(400.0).reshape(20, 20)
        cut = Slices.cut(original, original + error * (original % 2), Plane())
        (tmp_path / slices_name(each.case_id, Plane())).write_bytes(cut.to_bytes())
    style = Style("single")
    pages = list(pages_of(FigureEntry(name="slices"), load_results(tmp_path), style))
    assert len(pages) == 2
    for page in pages:
        figure = figures.slices(page, style)
        image = figure.axes[-1].images[0]
        assert image.norm([1e-4, 1e-3, 1]).tolist() == pytest.approx([0, 0.25, 1], abs=1e-6)
        assert not np.ma.is_masked(image.norm(image.get_array()))
        assert layout_faults(figure) == []


def pages(name, frame):
    return [KINDS[name].draw(page) for page in pages_of(FigureEntry(name=name), frame, Style())]


def test_pages_share_one_front_and_no_two_settings_look_alike():
    crowd = [record(100 + level, 2, label=f"C{level // 2}", options={"level": level}) for level in range(20)]
    best = [record(10, 4, label="small"), record(50, 1, label="fast")]
    fixed = record(label="Z", kind="fixed-rate", bound=None, bound_mode=None)
    frame = cases(*crowd, *best, fixed)
    drawn = pages("pareto", frame)
    assert [lines(figure.axes[0])[-1][1:-1] for figure in drawn] == [[[1, 40], [4, 8]]] * 2
    assert [len(figure.axes[1].lines) for figure in drawn] == [1, 1]  # a fixed rate has no front
    assert all(layout_faults(figure) == [] for figure in drawn)

    def styles(drawn):
        return {
            name.get_text().strip(): (line.get_color(), line.get_marker(), line.get_fillstyle())
            for figure in drawn
            for name, line in zip(figure.legends[0].texts, figure.legends[0].legend_handles, strict=True)
            if name.get_text().strip() in set(frame["setting"])
        }

    seen = styles(drawn)
    assert len(set(seen.values())) == 23
    assert len({colour for colour, _, _ in seen.values()}) == frame["family"].nunique() == 13
    assert styles(pages("transfer-time", frame)) == seen
    assert styles([figures.pareto(frame[frame["setting"] == "C3 level=7"])]).items() < seen.items()


def test_pages_pool_the_same_fields():
    records = [record(label=f"C{number}", field=field) for number in range(22) for field in "ab"]
    frame = cases(*records[:-1], record(label="C21", field="b", **FAILED))
    assert ["Those are 1 of 2" in figure.caption for figure in pages("rate-distortion", frame)] == [
        True,
        True,
    ]


@pytest.mark.parametrize(("doubt", "said"), [(OFF_STREAM, "time in doubt"), (FILLED, "range in doubt")])
def test_doubted_point_is_ringed_and_off_the_front(doubt, said):
    figure = figures.pareto(cases(record(), record(1, 0.5, label="D", **doubt)))
    assert lines(figure.axes[0])[-1][1:-1] == [[4, 4]]
    assert said in words(figure)


def test_front_of_unknown_noise_is_not_drawn_as_certain():
    figure = figures.pareto(cases(record(**sampled_once(1))))
    assert figure.axes[0].lines[-1].get_linestyle() == ":"
    assert "too few samples" in words(figure)


def test_doubted_times_get_no_bar_and_no_curve():
    frame = cases(record(), record(seconds=1e-5, label="D"))
    figure = figures.throughput(frame)
    assert max(bar.get_width() for bar in figure.axes[0].patches) == 4
    assert "in doubt" in words(figure)
    assert "Times that cannot be trusted: D." in figure.caption
    assert "in doubt" in words(figures.throughput(frame[1:]))
    assert "in doubt: D." in figures.transfer_time(frame).caption
    assert [len(axes.patches) for axes in figures.grouped_bars(frame).axes] == [2, 1, 1]


def test_figures_name_what_they_leave_out():
    steps = [record(field=f"t{step}") for step in range(3)]
    frame = cases(*steps, record(label="L", dataset="exact", **LOSSLESS), record(label="D", bound=0.1))
    assert "Nothing to draw here for D, exact." in figures.time_steps(frame).caption
    assert "No lossy result to draw for exact." in figures.rate_distortion(frame).caption
    gallery = draw_figures(frame, ReportSettings(figures=["time-steps"]), Style())
    assert gallery.left_out == ["time-steps: it has nothing of D, exact."]


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_results_of_the_first_release_draw_and_keep_their_columns(name):
    folder = Path(__file__).parents[1] / "results" / "frozen" / name
    frame, flat = load_results(folder), pd.read_csv(folder / "results.csv")
    assert "time_doubt" not in flat
    assert not frame["time_doubted"].any()
    assert words(figures.pareto(flat)) == words(figures.pareto(frame))
    for old, new in (("at", "bound_name"), ("on", "ran_on"), ("flattered", "ratio_withheld")):
        assert list(frame[old]) == list(frame[new])


@pytest.mark.parametrize(("legend", "count"), [("right", 9), pytest.param("top", 9, marks=pytest.mark.full)])
def test_a_figure_that_is_too_low_for_its_text_grows_and_says_so(legend, count, caplog):
    frame = cases(*(record(10 + each, label=f"Codec {each}", psnr=40 + 5 * each) for each in range(count)))
    figure = figures.rate_distortion(frame, Style("single", height=1, legend=legend))
    assert not layout_faults(figure)
    assert 1 < figure.get_figheight() < 2.2
    assert "its text overlaps at 1;" in caplog.text


@pytest.mark.parametrize("draw", [figures.error_distribution, figures.error_autocorrelation])
def test_figures_of_the_error_pass_over_pointwise_bounds(draw):
    metrics = {"histogram": [1, 2, 1], "histogram_limit": 1, "autocorrelation": [0.5, 0.1]}
    pointwise = [
        record(bound_mode="pw_rel", bound=each, abs_bound=None, metrics=metrics) for each in (1e-2, 1e-3)
    ]
    assert "set, a, rel 1e-3" in words(draw(cases(record(metrics=metrics), *pointwise)))
    with pytest.raises(NothingToDrawError, match="not pointwise"):
        draw(cases(*pointwise))


def test_each_data_set_shows_only_its_own_chunk_shapes():
    shapes = {"a": [None, (8, 8), (2, 2)], "b": [(4, 4, 4), None]}
    figure = figures.chunk_shape(
        cases(*(record(dataset=name, chunks=each) for name in "ab" for each in shapes[name]))
    )
    ticks = [[text.get_text() for text in axes.get_xticklabels()] for axes in figure.axes]
    assert ticks == [["2x2", "8x8", "whole"], ["4x4x4", "whole"]] * 3
