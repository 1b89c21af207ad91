"""A sweep doubts its own measurements, and says why."""

import numpy as np
import pytest

from harness.measure import costs
from harness.results.folder import read_records
from tests.helpers import waves


def test_range_that_a_fill_value_sets_is_named_until_that_is_declared(project):
    np.save(project.folder / "field.npy", np.where(np.arange(32) < 4, -1e30, waves((24, 32))))
    data = "{path: field.npy}, {path: field.npy, label: declared, fill_value: -1e30}"
    project.write("cuszp, moody", data, "bounds: {rel: 1e-3}")
    printed = project.run()
    doubt, *others = (record.range_doubt for record in read_records(project.out))
    assert "set by -1e+30" in doubt
    assert others == ["", "", ""]
    assert "-1e+30" in printed
    assert "set by -1e+30" in (project.out / "report.html").read_text()


def test_wide_integers_are_judged_exactly(project):
    np.save(project.folder / "field.npy", 1_700_000_000 * 10**9 + np.arange(1000))
    project.write("coarse", more="bounds: {abs: 1}")
    project.run(status=1)
    (record,) = read_records(project.out)
    assert (record.status, record.max_error, record.value_range) == ("violated", 128, 999)


def test_time_that_a_program_prints_must_be_possible(project):
    entry = (
        "{name: command, kind: lossless, runs: 1, time_unit: s, compress_time_pattern: 'took (.*)', "
        """compress: [sh, -c, 'cp "$0" "$1"; echo took $2', {input}, {stream}, "{seconds}"], """
        "variables: {seconds: [1e-15, 1e-5, 500]}}"
    )
    project.write(entry)
    project.run()
    too_fast, possible, too_slow = (record.time_doubt for record in read_records(project.out))
    assert "less than the CPU needs to move the data" in too_fast
    assert possible == ""
    assert "it printed 500 s, but its whole process took" in too_slow


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
@pytest.mark.parametrize("shape", ["[24, 32]", "[8192, 8192]"])
def test_work_outside_the_timed_stream_is_caught_at_any_size(project, shape):
    project.use_gpu()
    faults = "own-stream, own-stream-and-wait, lazy, none, sort"
    project.write(
        f"{{name: wild, fault: [{faults}]}}, cuszp, cuszi, nvcomp-ans",
        f"{{path: field.npy, mirror: {shape}}}",
    )
    project.run(status=1)
    records = read_records(project.out)
    assert ["outside the timed stream" in each.time_doubt for each in records[:3]] == [True] * 3
    assert [each.time_doubt for each in records[3:]] == [""] * 5
    assert "changed its input" in records[4].reason


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
def test_static_workspace_counts_as_scratch_in_every_case(project):
    project.use_gpu()
    project.write("wild, hoarder", "{path: field.npy}, {path: field.npy, label: larger, mirror: [99, 99]}")
    project.run()
    rows = project.rows()
    for extra in rows.scratch_bytes[1::2].to_numpy() - rows.scratch_bytes[::2].to_numpy():
        assert 19 * 2**20 <= extra <= 21 * 2**20


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
def test_a_pool_that_grows_is_no_static_workspace(cupy):
    for _ in range(3):
        cupy.get_default_memory_pool().free_all_blocks()
        with costs.counting_static_memory("tidy", "gpu"):
            arrays = [cupy.empty(2**22 + 512, "u1") for _ in range(9)]
            arrays.clear()
    assert costs._static_bytes["tidy"] == 0
