import json

import numpy as np
import pytest

from harness.errors import UsageError
from harness.report.cases import workload_cases
from harness.report.style import Style
from harness.report.workloads import rendered_study, studies_of, workload_tables
from harness.results.folder import read_workload_records
from harness.run.planning import plan_work, plan_workloads
from harness.sweep.loading import load_sweep
from tests.harness.workloads.conftest import WorkloadProject

MATRIX = "%%MatrixMarket matrix coordinate real general\n2 96 2\n1 1 3\n2 96 {}\n"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Run twice, with the matrix changed in between."""
    project = WorkloadProject(tmp_path_factory.mktemp("spmm"))
    np.save(project.folder / "counts.npy", np.arange(9))
    project.sweep(
        "{name: spmm, matrix: a.mtx, vectors: [2, 8]}, scale, ring",
        "{name: cuszp, label: '=1+$x_1$'}, {name: levels, bounds: {ratio: 4}}, {name: sloppy, excess: 1.005}",
        datasets="{path: field.npy}, {path: counts.npy}",
    )
    project.runs = []
    for value in (-5, -7):
        (project.folder / "a.mtx").write_text(MATRIX.format(value))
        project.printed = project.run()
        project.runs.append(project.workload_rows())
    return project


@pytest.mark.full
def test_each_codec_runs_beside_a_baseline(finished):
    rows = finished.runs[0].query("workload == 'spmm' and field == 'field'")
    assert list(rows.codec) == ["uncompressed", "cuszp", "levels", "sloppy"] * 2
    assert list(rows.status) == ["ok", "ok", "ok", "violated"] * 2
    assert list(rows.vectors) == [2] * 4 + [8] * 4
    baselines = rows.set_index("case_id").loc[rows.baseline_id]
    assert list(baselines.memory_bytes) == list(rows.vectors * 96 * 4)
    np.testing.assert_allclose(rows.speedup, baselines.seconds.to_numpy() / rows.seconds)
    np.testing.assert_allclose(rows.memory_saved, 1 - rows.memory_bytes / baselines.memory_bytes.to_numpy())
    np.testing.assert_allclose(rows.guarantee, [0, 5 * 0.0625, np.nan, 5 * 0.0625] * 2)
    assert rows.label.iloc[1] == "'=1+$x_1$"
    info = json.loads((finished.out / "workloads" / "runs" / f"{rows.run_id.iloc[0]}.json").read_text())
    assert info["machines"][0]["cpu"] == rows.device_name.iloc[0]


def test_plugin_gets_the_rate_that_was_matched_on_the_field(finished):
    row = finished.runs[0].query("workload == 'scale' and codec == 'levels' and field == 'field'").iloc[0]
    trip = finished.rows().query("codec == 'levels' and field == 'field'").iloc[0]
    assert (row.status, row.max_error, row.input_bytes) == ("ok", trip.max_error, trip.original_bytes)


def test_cases_that_cannot_run_say_why(finished):
    rows = finished.runs[0]
    assert rows.query("workload == 'ring' and field == 'field'").reason.str.contains("mpiexec -n").all()
    reasons = rows.query("workload == 'spmm' and field == 'counts'").reason
    assert "spmm takes float32, float64, not int64" in set(reasons)


def test_only_what_changed_runs_again(finished):
    before, after = (rows.query("status != 'skipped'") for rows in finished.runs)
    assert list(before.run_id == after.run_id) == list(after.workload == "scale")
    assert set(after.matrix_norm.dropna()) == {7}
    assert "Moved 8 earlier rows, replaced or no longer in the sweep, to out/workloads/" in finished.printed


def test_tables_and_figures_need_neither_the_plugin_nor_the_data(finished):
    cases = workload_cases(read_workload_records(finished.out), Style())
    studies = studies_of(cases)
    tables, figures = workload_tables(cases, studies), [rendered_study(each, Style()) for each in studies]
    assert [each.name for each in figures] == ["workload-spmm-1", "workload-scale-1"]
    assert all(each.pdf.startswith(b"%PDF") for each in figures)
    rows = {each.name: [dict(zip(each.header, row, strict=True)) for row in each.cells] for each in tables}
    measured = finished.runs[1].query("workload == 'spmm' and field == 'field'")
    np.testing.assert_allclose(
        [row["GFLOP/s"].value for row in rows["workload-spmm-1-time"]], measured.gflop_s
    )
    errors = rows["workload-spmm-1-memory-and-error"][:4]
    assert [row["Error"].marks for row in errors] == ["", "", "", "!"]
    assert [row["Guarantee"].text for row in errors] == ["0", "4.38e-01", "none", "4.38e-01"]
    row = rows["workload-scale-1-time"][1]
    assert (row["Codec"].text, row["Input, MB"].value) == ("=1+$x_1$, abs 6.25e-2", pytest.approx(0.003072))
    assert "spmm on field field, CPU: time" in (finished.out / "report.html").read_text()
    assert {row["Status"].text for row in rows["workload-problems"]} == {"skipped", "violated"}


def test_malformed_matrix_stops_the_run_before_it_starts(project):
    (project.folder / "a.mtx").write_text(MATRIX.format("1,5"))
    project.sweep("{name: spmm, matrix: a.mtx, vectors: 2}", "moody")
    assert "sweep.yaml: workloads[0] (spmm): matrix a.mtx: line 4, '2 96 1,5'" in project.run(status=2)
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("spm", "Did you mean 'spmm'"),
        ("{name: ring, ringsize: 2}", "Did you mean 'ring_size'"),
        ("{name: ring, ring_size: [2, 0]}", "ring_size = 0"),
        ("{name: ring, ring_size: yes}", "ring_size = 'yes'"),
        ("{name: spmm, matrix: }", "option matrix is empty"),
        ("{name: spmm, matrix: b.mtx}", "matrix b.mtx: .* No such file"),
        ("{name: spmm, matrix: a.mtx, vectors: 9}", "gives 8 vectors .* the 96 columns of a.mtx, not 9"),
        ("{name: spmm, matrix: a.mtx, grid: [4, 4]}", "16 cells, but a.mtx has 96 columns"),
        ("{name: spmm, matrix: a.mtx, vectors: 2}", "holds 1e.60, too much for the float32"),
        ("{name: spmm, matrix: a.mtx, stencil: 5}", "matrix or stencil, not both"),
        ("{name: spmm, stencil: 7}", "has 5 or 9 points, not 7"),
        ("{name: spmm, grid: 25x4}", "gives 0 vectors"),
        (f"{{name: spmm, vectors: {[1] * 40}, panel: {[1] * 40}}}", "1,600 settings, above the limit"),
    ],
)
def test_mistake_is_named(project, entry, message):
    (project.folder / "a.mtx").write_text(MATRIX.format("1e60"))
    project.sweep(entry, "cuszp")
    file = load_sweep(str(project.folder / "sweep.yaml"))
    with pytest.raises(UsageError, match=rf"sweep.yaml: workloads\[0\] .*{message}"):
        plan_workloads(file, [each.field for each in plan_work(file)])


@pytest.mark.parametrize(("name", "count"), [("ring", 4), ("spmm", 28)])
def test_shipped_sweep_is_sound(name, count):
    file = load_sweep(name)
    assert len(plan_workloads(file, [each.field for each in plan_work(file)])) == count
