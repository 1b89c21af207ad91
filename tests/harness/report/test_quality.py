"""Each metric's table and rate curve, from its records alone."""

import pytest

from harness.report import figures
from harness.report.figures.gallery import draw_figures
from harness.report.latex import to_latex
from harness.report.style import Style
from harness.report.tables import build_tables
from harness.results.frame import to_csv
from harness.sweep.report_settings import ReportSettings
from tests.harness.report.made_up import HOSTILE, LOSSLESS, cases, record, save


def having(name, value, column=None, **changes):
    source = {"entry": {"name": f"qoi.py:{name}"}, "columns": {name: {"label": name} | (column or {})}}
    return record(metrics={name: value, "sources": {name: source}}, **changes)


def table_of(frame, name):
    return next(each for each in build_tables(frame) if each.name == name)


@pytest.mark.parametrize(
    ("column", "values", "best"),
    [
        ({}, [-1, 1.5], []),
        ({"better": "higher"}, [-3, 1], ["B"]),
        ({"better": "lower"}, [1, 2], ["A"]),
        ({"better": "zero"}, [-3, 2], ["B"]),
        ({"better": "lower", "mean": True}, [-1, 1.5], ["A"]),
    ],
)
def test_fields_are_pooled_and_codecs_ranked_as_the_record_says(column, values, best):
    # The report has a column `variant` of its own, and no codec has a value for the field c.
    results = {"A": (1, -3, None), "B": (2, 1, None)}
    records = [
        having("variant", value, column, label=label, field=field)
        for label, own in results.items()
        for field, value in zip("abc", own, strict=True)
    ]
    table = table_of(cases(*records), "variant")
    assert [row[-1].value for row in table.cells] == values
    assert [row[1].text for row in table.cells if row[-1].rank == 1] == best
    assert "Left out, as it has no value there: set c." in table.notes


def test_a_field_that_only_one_codec_lacks_is_not_passed_over():
    results = [("A", "a", 0.9), ("A", "b", None), ("B", "a", 0.9999999), ("B", "b", 0.99999982)]
    column = {"better": "higher", "nines": True}
    frame = cases(*(having("q", value, column, label=label, field=field) for label, field, value in results))
    assert [row[-1].text for row in table_of(frame, "q").cells] == ["no value", "0.99999982"]


def test_the_metrics_of_every_case_have_tables_and_curves():
    frame = cases(record(max_pw_rel_error=2, sign_change_share=0.52, metrics={"pearson": 0.9}))
    for name, value in (("max_pw_rel_error", 2), ("sign_change_share", 0.52), ("pearson", 0.9)):
        assert table_of(frame, name).cells[0][-1].value == value
    assert figures.rate_metric(frame, "sign_change_share").traces[0].y == [0.52]


def test_a_curve_takes_the_scale_that_its_values_need():
    def drawn(values, column, *more):
        own = (having("q", x, column, bound=10.0**-n, size=10 * n) for n, x in enumerate(values, 1))
        figure = figures.rate_metric(cases(*own, *more), "q")
        return figure.axes[0].get_yscale(), figure.traces[0].y, figure.caption

    assert drawn([-5, 3], {})[:2] == ("linear", [-5, 3])
    assert drawn([0.9, 0.999], {"nines": True})[1] == pytest.approx([1, 3])
    scale, heights, caption = drawn(
        [-1, 1e-4], {"better": "zero"}, having("q", 0, {"better": "zero"}, label="L", **LOSSLESS)
    )
    assert (scale, heights) == ("log", [1, 1e-4])
    assert "off the scale: L" in caption


@pytest.mark.full
def test_a_metric_takes_no_file_of_another_table_or_figure():
    frame = cases(having("distortion", 1), having("means", 2, label="D"), having("problems", 3, label="E"))
    drawn = {each.name: each.title for each in draw_figures(frame, ReportSettings(), Style()).figures}
    assert (drawn["rate-distortion"], drawn["rate-distortion-2"]) == ("Rate-distortion", "distortion")
    tables = {each.name: each.title for each in build_tables(frame)}
    assert (tables["means-2"], tables["problems-2"]) == ("means", "problems")


@pytest.mark.parametrize("name", ["quality", "bound_name", "in_common", "time_seconds"])
def test_a_metric_may_have_a_name_that_the_report_uses(name):
    assert table_of(cases(having(name, 0.5)), name).cells[0][-1].value == 0.5


def test_a_loaded_frame_has_the_column(tmp_path):
    frame = figures.load_results(save(tmp_path, [having("quality", 0.5)]))
    assert list(frame["quality"]) == [0.5]
    assert figures.rate_distortion(frame).traces[0].y == [40]


def test_a_label_stays_text():
    frame = cases(having("q", 1, {"label": HOSTILE[0] + HOSTILE[1]}))
    table = table_of(frame, "q")
    assert r"\input{" not in to_latex(table, None)
    assert ",=cmd" not in table.to_csv()
    assert b"cmd" not in to_csv(frame)
    figures.rate_metric(frame, "q").draw_without_rendering()


def test_pointwise_bounds_have_a_curve_of_their_own():
    records = [record(size, bound=1 / size) for size in (10, 30)]
    pointwise = [record(size, bound=1 / size, bound_mode="pw_rel", abs_bound=None) for size in (20, 40)]
    traces = figures.rate_distortion(cases(*records, *pointwise)).traces
    drawn = [(each.points[0]["series"], each.points[0]["variant"], each.x) for each in traces]
    assert drawn == [("C", 0, [0.8, 2.4]), ("C, pw_rel", 1, [1.6, 3.2])]
    assert figures.rate_distortion(cases(*pointwise)).traces[0].points[0]["series"] == "C"


def test_the_table_of_criteria_shows_a_plugins_column():
    found = {"bound_mode": "require", "bound": None, "match": {"setting": 0.01, "met": True, "trials": 9}}
    records = [
        having("snr", snr, label=label, size=size, criteria="snr >= 40", **found)
        for label, size, snr in (("A", 20, 41), ("B", 10, 42))
    ]
    table = table_of(cases(*records), "criteria")
    assert (table.header[-1], [row[-1].value for row in table.cells]) == ("snr", [42, 41])


def test_a_searched_pointwise_bound_is_shown_and_judged_as_one():
    match = {"setting": 0.05, "option": "pw_rel", "met": True, "trials": 30}
    found = {"bound_mode": "require", "bound": None, "abs_bound": None, "criteria": "psnr > 1"}
    searched = record(**found, match=match, max_pw_rel_error=0.025, effective_bound=0.03)
    assert searched.excess == 0.5
    assert [str(cell) for cell in table_of(cases(searched), "criteria").cells[0][4:6]] == [
        "pw_rel 0.05",
        "4.00‡",
    ]
