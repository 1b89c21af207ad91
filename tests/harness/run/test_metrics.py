"""Users' metrics in a whole run."""

import pytest

from harness.results.folder import read_records
from tests.command import Command

QOI = """
import os, time
from helper import FACTOR

def enstrophy(original, decoded): return FACTOR * abs(decoded - original).max()
def crash(original, decoded): os.abort()
def hang(original, decoded): time.sleep(600)
def wrong(original, decoded): return original[99, 99]
def max(original, decoded): return {"error": 0}
"""


@pytest.fixture
def project(project):
    (project.folder / "qoi.py").write_text(QOI)
    (project.folder / "helper.py").write_text("FACTOR = 2")
    return project


def write(project, *names, more=""):
    metrics = ", ".join(f"./qoi.py:{name}" for name in names)
    project.write("cuszp", more=f"bounds: {{abs: 0.01}}\nmetrics: [bias, {metrics}]\n{more}")


def test_a_metric_that_fails_costs_nothing_else_and_an_edit_repeats_no_timing(project):
    write(project, "wrong", "crash", "max", "enstrophy", more="report: {figures: []}")
    printed, row = project.run(), project.rows().iloc[0]
    for problem in (
        "wrong raised IndexError",
        "crash gave no result",
        "max would replace the column max_error",
    ):
        assert f"the metric {problem}" in printed
        assert problem in row.metric_problems
        assert problem in (project.out / "tables/problems.csv").read_text()
    assert (row.status, row.enstrophy) == ("ok", pytest.approx(2 * row.max_error))
    assert 0 < abs(row.bias) < row.max_error
    assert (project.out / "tables/enstrophy.tex").exists()
    assert "helper.py" in (project.out / "provenance.json").read_text()

    (before,) = read_records(project.out)
    (project.folder / "helper.py").write_text("FACTOR = 30")
    write(project, "enstrophy")
    project.run()
    (after,) = read_records(project.out)
    assert after.metrics.enstrophy == pytest.approx(30 * row.max_error)
    assert (after.compress, after.metrics.bias) == (before.compress, before.metrics.bias)
    assert (after.metric_names, after.metrics.problems) == (("bias", "enstrophy"), [])


@pytest.mark.full
def test_the_folders_sweep_runs_and_an_unchanged_metric_is_not_computed_again(project):
    with (project.folder / "helper.py").open("a") as helper:
        helper.write("\nprint('helper imported')")
    write(project, "enstrophy")
    assert project.run().count("helper imported") == 2  # to check the sweep, and in the worker
    assert project.run().count("helper imported") == 1
    arguments = ["run", "sweep.yaml", "--out", "../again"]
    project.finish(Command(arguments, project.out, project.environment), 0)
    assert read_records(project.folder / "again")[0].metrics.enstrophy == pytest.approx(
        project.rows().enstrophy[0]
    )


@pytest.mark.full
def test_a_metric_that_hangs_meets_the_time_limit(project):
    write(project, "hang", "enstrophy", more="time_limit: 5")
    assert "the metric hang gave no result: it passed the time limit of 5 s" in project.run()
    assert project.rows().enstrophy[0] > 0
