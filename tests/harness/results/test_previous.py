"""`gpress compare DIR`, after runs that are made up of records."""

import io
import shutil
from pathlib import Path

import pytest
from rich.console import Console

from harness.cli.compare import compare
from harness.errors import UsageError
from harness.results.folder import open_for_writing, read_records
from harness.results.previous import PREVIOUS_FILE, Snapshot, finish_run, read_previous, start_run
from harness.results.record import WorkloadRecord
from tests.harness.report.made_up import FAILED, LOSSLESS, SKIPPED, record, workload

NOT_LOADED = {"kind": None, "label": "./c.cu", "bound": None, "bound_mode": None, "device": None}


def version(number, **changes):
    usual = {"size": 100 * number, "run_id": f"run{number}", "codec_version": str(number)}
    return record(**usual | {"measurement_id": f"c{number}"} | changes)


OTHER = record(codec="d", label="D", measurement_id="d", **LOSSLESS)


@pytest.fixture
def run(tmp_path):
    """Returns whether it replaced results."""

    def write(*records, workloads=(), finish=True):
        with open_for_writing(tmp_path) as folder:
            baseline = start_run(folder)
            for each in records:
                folder.append(each)
            if not finish:
                return None
            folder.keep_only(records)
            with open_for_writing(tmp_path / "workloads", WorkloadRecord) as inner:
                inner.keep_only(workloads)
            return finish_run(folder, baseline, Snapshot(round_trips=records, workloads=workloads))

    return write


def compared(first, second=None, threshold=None, status=0):
    console = Console(file=io.StringIO(), width=250)
    assert compare(str(first), second and str(second), threshold, [], console) == status
    return " ".join(console.file.getvalue().split())


def test_a_first_run_has_no_previous_one(run, tmp_path):
    assert not run(version(1))
    assert not run(version(1))
    with pytest.raises(UsageError, match="no previous run yet"):
        compared(tmp_path)


def test_only_what_was_measured_again_is_listed(run, tmp_path):
    run(version(1), OTHER)
    assert run(version(2), OTHER)
    said = compared(tmp_path, threshold="5%", status=1)
    assert "C Ratio -50.0%" in said
    assert "D Ratio" not in said
    assert "Not measured again: 1 case of D." in said
    assert "The ratios differ in 1 of 1 case, by up to 50.0%: C." in said
    assert "C Ratio" not in compared(f"{tmp_path}:D", threshold="5%")


@pytest.mark.parametrize(
    "later",
    [
        [version(2), OTHER],
        [version(2, label="Renamed", dataset="Renamed"), OTHER],
        [version(2)],
        [version(2), OTHER, version(3, bound=0.1)],
    ],
    ids=["the same", "new labels", "fewer cases", "more cases"],
)
def test_a_run_that_replaces_nothing_keeps_the_previous_one(run, tmp_path, later):
    run(version(1), OTHER)
    run(version(2), OTHER)
    assert not run(*later)
    assert read_previous(tmp_path).round_trips == [version(1), OTHER]


def test_an_undone_edit_is_compared_with_the_edit(run, tmp_path):
    assert [run(version(number)) for number in (1, 2, 1)] == [False, True, True]
    assert "C Ratio +100.0%" in compared(tmp_path)


def test_a_resumed_run_is_compared_with_the_last_that_finished(run, tmp_path):
    run(version(1), OTHER)
    run(version(2), finish=False)
    with pytest.raises(UsageError, match="has not finished"):
        compared(tmp_path)
    run(version(3), finish=False)
    assert run(version(3), OTHER)
    assert read_previous(tmp_path).round_trips == [version(1), OTHER]


@pytest.mark.parametrize(
    ("gap", "shown"),
    [(FAILED, "failed"), (FAILED | NOT_LOADED, "failed"), (SKIPPED, "missing")],
    ids=["crash", "build", "skip"],
)
def test_a_failure_in_between_does_not_cost_the_last_measurement(run, tmp_path, gap, shown):
    run(version(1), OTHER)
    assert run(version(2, **gap), OTHER)
    assert f"C rel 1e-3 {shown}" in compared(tmp_path, threshold="5%", status=1)
    assert not run(version(3, **gap), OTHER)
    assert run(version(4), OTHER)
    assert read_previous(tmp_path).round_trips == [version(1), OTHER]
    assert not (tmp_path / ".baseline.json").exists()


def test_a_codec_that_keeps_failing_does_not_cost_another_its_previous_run(run, tmp_path):
    run(version(1), OTHER)
    for attempt in "ab":
        run(version(2), OTHER.model_copy(update=FAILED | {"run_id": attempt}))
    assert read_previous(tmp_path).round_trips == [version(1), OTHER]


@pytest.mark.parametrize(
    "changes",
    [
        {"label": "New"},
        {"options": {"block": 2}},
        {"codec": "./c2.cu"},
        {"device": "cpu"},
        {"label": "New", "options": {"b": 2}},
    ],
    ids=str,
)
def test_an_edited_codec_is_paired_under_its_new_name(run, tmp_path, changes):
    run(version(1), version(1, bound=0.1, measurement_id="e1"), OTHER)
    run(version(2, **changes), version(2, bound=0.1, measurement_id="e2", **changes), OTHER)
    assert "The ratios differ in 2 of 2 cases, by up to 50.0%" in compared(tmp_path)


def test_settings_are_not_paired_by_a_guess(run, tmp_path):
    for number in (1, 2):
        run(*(version(number, options={"level": number * each}, measurement_id=str(each)) for each in (3, 5)))
    said = compared(tmp_path)
    assert "missing in A" in said
    assert "The ratios" not in said


def test_workloads_are_compared_too(run, tmp_path):
    run(OTHER, workloads=[workload(), workload("C")])
    assert run(OTHER, workloads=[workload(), workload("C", seconds=0.5, run_id="later")])
    assert "C in ring Time +100.0%" in compared(tmp_path)


def test_a_released_folder_becomes_the_previous_run(run, tmp_path):
    shutil.copytree(Path(__file__).with_name("frozen") / "cpu", tmp_path, dirs_exist_ok=True)
    old = read_records(tmp_path)
    assert run(*(each.model_copy(update={"run_id": "new", "measurement_id": each.case_id}) for each in old))
    assert read_previous(tmp_path).round_trips == old
    assert "The ratios are equal" in compared(tmp_path)


def test_a_damaged_previous_run_is_named(run, tmp_path):
    run(version(1))
    (tmp_path / PREVIOUS_FILE).write_text("{")
    with pytest.raises(UsageError, match=f"{PREVIOUS_FILE}; remove it"):
        compared(tmp_path)


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"device_name": "Other card"}, "equal, to the byte, in all 2 cases"),
        ({"device": "cpu", "device_name": "Chip"}, "equal, to the byte, in all 2 cases"),
        ({"compressed_bytes": 10**9 + 1}, "differ in 1 of 2 cases, by up to 1.00e-07%: C."),
        (SKIPPED, "in the one case measured on both sides. B has no ratio for 1 more that A has."),
    ],
)
def test_two_folders_get_a_verdict_on_their_ratios(tmp_path, changes, verdict):
    for name, records in {
        "a": [record(), OTHER],
        "b": [record(run_id="b", **changes), OTHER.model_copy(update={"run_id": "b"})],
    }.items():
        with open_for_writing(tmp_path / name) as folder:
            folder.keep_only(records)
    assert verdict in compared(tmp_path / "a", tmp_path / "b")
    assert "The ratios" not in compared(tmp_path / "a", tmp_path / "a")
