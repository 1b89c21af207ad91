import os
import re
import resource
import signal
import time
from functools import partial

import numpy as np
import pytest

from harness.results.folder import read_records
from tests.helpers import wait_until, waves

STALLING = (
    "{name: moody, level: [1, 2]}, {name: moody, level: 3, fault: hang, unless: cured}, "
    "{name: moody, level: 4}"
)


def levels_run(project):
    return [level for _, _, level in project.take_calls()]


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(") ")[2][0] != "Z"
    except FileNotFoundError:
        return False


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
def test_stopped_run_goes_on_where_it_was(project, number, status):
    project.write(STALLING)
    process = project.start()
    project.wait_for_call("hang")
    while len(read_records(project.out)) < 2:
        time.sleep(0.05)
    worker = project.take_calls()[-1][0]
    if number == signal.SIGTERM:  # a batch system signals every process of the job
        os.kill(worker, number)
    process.send_signal(number)
    project.finish(process, status)
    wait_until(lambda: not is_alive(worker))

    (project.folder / "cured").touch()
    assert "2 of them from earlier runs" in project.run()
    assert levels_run(project) == [3, 4]
    assert list(project.rows().status) == ["ok"] * 4


@pytest.mark.parametrize(
    "codec",
    [
        "{name: moody, fault: spawn}",
        "{name: command, kind: lossless, compress: [sh, -c, 'sleep 99 & echo $! > child; wait', {stream}]}",
    ],
)
def test_nothing_that_a_codec_started_outlives_a_killed_run(project, codec):
    project.write(codec)
    process, note = project.start(), project.folder / "child"
    wait_until(lambda: note.exists() and note.read_text())
    process.kill()
    project.finish(process, -9)
    wait_until(lambda: not is_alive(int(note.read_text())))


def test_two_runs_cannot_write_one_folder(project):
    project.write(STALLING)
    first = project.start()
    project.wait_for_call("hang")
    assert "another run is writing" in project.run(status=2)
    first.terminate()
    project.finish(first, 143)


def test_full_disk_and_the_half_line_it_leaves(project):
    project.write(
        "{name: moody, level: [1, 2, 3, 4, 5, 6]}", f"{{path: field.npy, citation: {'x' * 10_000}}}"
    )
    project.environment["PYTHONDONTWRITEBYTECODE"] = "1"  # Python would leave .pyc files cut short
    limit = 40_000  # for every file. The citation makes the records outgrow all others
    output = project.run(
        status=2, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert "cannot write out/results.jsonl" in output
    written = (project.out / "results.jsonl").read_bytes()
    assert (len(written), written.endswith(b"\n")) == (limit, False)

    project.take_calls()
    project.run()
    assert 1 < levels_run(project)[0] == written.count(b"\n") + 1
    assert len(read_records(project.out)) == 6


def test_edits_never_reuse_a_stale_row_and_lose_none(project):
    def run(codecs="{name: moody, level: [1, 2]}", more=""):
        project.write(codecs, more=more)
        project.run()
        assert len(project.rows()) == (project.out / "results.jsonl").read_text().count("\n") == 2
        return levels_run(project)

    assert run() == [1, 2]
    assert run("{name: moody, level: [2, 3]}", "time_limit: 99") == [3]
    assert run() == []
    assert run(more="timing: {min_samples: 2}") == [1, 2]
    project.environment["MOODY_VERSION"] = "2"
    assert run() == [1, 2]
    before = (project.folder / "field.npy").stat()
    np.save(project.folder / "field.npy", -waves((24, 32)))
    os.utime(project.folder / "field.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == [1, 2]


def test_failed_cases_are_retried_on_request_only(project):
    project.write("moody, {name: moody, level: 2, fault: segfault, unless: cured}")
    project.run(status=1)
    (project.folder / "cured").touch()
    project.take_calls()
    project.run(status=1)
    assert levels_run(project) == []
    project.run("--retry-failed")
    assert levels_run(project) == [2]


@pytest.mark.full
def test_longer_time_limit_gives_failed_cases_another_try(project):
    codecs = "moody, {name: moody, level: 2, fault: hang, unless: cured}"
    project.write(codecs, more="time_limit: 2")
    project.run(status=1)
    (project.folder / "cured").touch()
    project.take_calls()
    project.write(codecs, more="time_limit: 100")
    assert "Moved 1 earlier row, replaced or" in project.run()
    assert levels_run(project) == [2]


def test_last_record_needs_no_line_end(project):
    project.write("moody")
    project.run()
    records = project.out / "results.jsonl"
    records.write_text(records.read_text().rstrip())
    project.write("{name: moody, level: [1, 2]}")
    assert "1 of them from earlier runs" in project.run()


@pytest.mark.parametrize("name", ["results.jsonl", "results.csv"])
def test_someone_elses_results_are_left_alone(project, name):
    project.write("moody")
    project.out.mkdir()
    (project.out / name).write_text('{"mine":1}')
    assert name in project.run(status=2)
    assert (project.out / name).read_text() == '{"mine":1}'


def test_dry_run_lists_cases_and_writes_nothing(project):
    project.write("moody, nvcomp-lz4")
    assert "1 to run, 0 to keep from earlier runs, 1 to skip" in project.run("--dry-run")
    assert not project.out.exists()
    assert levels_run(project) == []
    project.run()
    project.write("{name: moody, level: [1, 2]}, nvcomp-lz4")
    lines = project.run("--dry-run").splitlines()[:3]
    assert [line.split()[0] for line in lines] == ["keep", "run", "skip"]
    assert [re.findall(r"\w+=\w+", line) for line in lines] == [["level=1"], ["level=2"], []]


@pytest.mark.parametrize(
    ("line", "message"), [("{]", "line 1 is damaged"), ('{"record_version": 99}', "upgrade gpress")]
)
def test_unreadable_record_stops_the_run_and_is_left_alone(project, line, message):
    project.write("moody")
    project.out.mkdir()
    (project.out / "results.jsonl").write_text(line + "\n")
    assert message in project.run(status=2)
    assert (project.out / "results.jsonl").read_text() == line + "\n"
