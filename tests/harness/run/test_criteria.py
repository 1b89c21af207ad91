"""Conditions and pointwise bounds, from the sweep file to the report."""

import pytest

METRIC = "def worst(x, y):\n    return {} * float(abs(x - y).max())\n"


def test_conditions_and_pointwise_bounds_reach_the_tables(project):
    (project.folder / "mine.py").write_text(METRIC.format(1))
    bounds = "bounds: {pw_rel: 1e-2, require: {worst: '<= 0.01', pearson: '> 0.9'}}"
    more = f"{bounds}\nmetrics: [./mine.py:worst]\nreport: {{figures: [], tables: [ratio, criteria]}}"
    project.write("cuszi, zstd, {name: zstd, label: never, bounds: {require: 'pearson > 1'}}", more=more)
    project.run()
    rows = project.rows()
    assert list(rows.bound_mode.fillna("")) == ["pw_rel", "require", "", "require", "require"]
    assert list(rows.wrapper.fillna("")) == ["log", "", "", "", ""]
    assert list(rows.match_met.dropna()) == [True, True, False]
    assert rows.criteria[1] == "worst <= 0.01, pearson > 0.9"
    assert 0.009 < rows.worst[1] <= 0.01
    assert 0.9 < rows.excess[0] <= 1
    tables = (project.out / "tables.md").read_text()
    for text in ("pw\\_rel 1e-2", "logarithmic wrapper", "(rel ", "none passes", "criteria not met"):
        assert text in tables


@pytest.mark.full
def test_an_edited_metric_is_searched_again_and_one_that_raises_costs_only_its_cases(project):
    more = "bounds: {abs: 0.1, require: {worst: '<= 0.01'}}\nmetrics: [./mine.py:worst]"
    project.write("cuszp", more=more)
    found = []
    for factor in (1, 1, 100):
        (project.folder / "mine.py").write_text(METRIC.format(factor))
        project.run()
        found.append(project.rows().iloc[1])
    assert found[0].run_id == found[1].run_id
    assert found[2].abs_bound < found[0].abs_bound / 50
    (project.folder / "mine.py").write_text(METRIC.format("1 / 0"))
    project.run(status=1)
    rows = project.rows()
    assert list(rows.status) == ["ok", "failed"]
    assert "the metric worst raised ZeroDivisionError" in rows.reason[1]
