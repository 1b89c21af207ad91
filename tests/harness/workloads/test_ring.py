import signal
import time

import numpy as np
import pytest

from harness.results.folder import read_workload_records
from harness.workloads import SkipError
from harness.workloads.ring.circuit import Slice, block_of, choose_buffers, weight
from tests.harness.workloads.conftest import WorkloadProject
from tests.helpers import waves

BLOCK_BYTES, BOUND = 24 * 32 * 4, 0.0625


@pytest.fixture(scope="module")
def four_ranks(tmp_path_factory):
    project = WorkloadProject(tmp_path_factory.mktemp("ring"))
    project.sweep(
        "{name: ring, ring_size: [1, 2, 3, 4], depth: 3}",
        "{name: fickle, fault: [prepare, encode, decode, drift]}, {name: moody, fault: [segfault, none]}, "
        "cuszp, levels, {name: sloppy, excess: [0.99, 3]}, nvcomp-lz4",
    )
    project.output = project.run(status=1, **project.on_ranks(4))
    return project


def rows_of(project, codec, options=""):
    """For the rings of 2 and of 4."""
    rows = project.workload_rows()
    rows = rows[(rows.codec == codec) & rows.options.str.contains(options) & rows.ring_size.isin([2, 4])]
    assert list(rows.ring_size) == [2, 4]
    return rows


@pytest.mark.full
def test_baseline_is_exact_and_each_rank_holds_its_share(four_ranks):
    rows = four_ranks.workload_rows().query("codec == 'uncompressed' and status == 'ok'")
    assert list(rows.ring_size) == [1, 2, 4]
    assert list(rows.slice_bytes) == [3 * BLOCK_BYTES / size for size in (1, 2, 4)]
    assert list(rows.sent_bytes) == [0, BLOCK_BYTES, 3 * BLOCK_BYTES]
    assert list(rows.memory_bytes - rows.slice_bytes) == [count * BLOCK_BYTES for count in (1, 2, 3)]
    assert list(rows.sum_seconds.notna()) == [True, True, False]
    assert (rows.result_error <= rows.rounding).all()
    assert (rows.rounding < 1e-5).all()
    assert set(zip(rows.ranks, rows.hosts, rows.gpus, rows.buffers_used, strict=True)) == {(4, 1, 0, "host")}


@pytest.mark.parametrize(("codec", "options"), [("moody", "none"), ("cuszp", ""), ("levels", "")])
@pytest.mark.full
def test_every_kind_of_codec_sends_less(four_ranks, codec, options):
    rows = rows_of(four_ranks, codec, options)
    assert list(rows.status) == ["ok", "ok"]
    sent = (rows.ring_size - 1) * BLOCK_BYTES / rows.ratio
    np.testing.assert_allclose(rows.sent_bytes, sent, rtol=0.25)
    assert (rows.ratio > 1.5).all()
    assert (rows.speedup > 0).all()
    assert (rows.result_error > rows.rounding).all() == (codec != "moody")
    assert rows.guarantee.isna().all() == (codec == "levels")


@pytest.mark.full
def test_guarantee_is_reached_when_every_value_errs_the_same_way(four_ranks):
    rows = rows_of(four_ranks, "sloppy", "0.99")
    assert list(rows.status) == ["ok", "ok"]
    np.testing.assert_allclose(rows.result_error, 0.99 * rows.guarantee, rtol=1e-3)
    assert (rows.guarantee <= [2 * BOUND, 3 * BOUND]).all()


@pytest.mark.parametrize(
    ("codec", "options", "status", "reason"),
    [
        ("fickle", "prepare", "failed", "on rank 1, RuntimeError: no plan"),
        ("fickle", "encode", "failed", "on rank 1, RuntimeError: no payload"),
        ("fickle", "decode", "failed", "on rank 1, RuntimeError: no values"),
        ("fickle", "drift", "violated", "the result is off by"),
        ("moody", "segfault", "failed", "its plain round trip failed: its process died of signal 11"),
        ("sloppy", "3", "violated", "an error 3 times the bound of 0.0625"),
        ("nvcomp-lz4", "", "skipped", "GPU|CUDA|CuPy"),
    ],
)
@pytest.mark.full
def test_faulty_codec_gives_a_record(four_ranks, codec, options, status, reason):
    rows = rows_of(four_ranks, codec, options)
    assert list(rows.status) == [status] * 2
    assert rows.reason.str.contains(reason).all()


@pytest.mark.full
def test_rings_that_make_no_sense_are_skipped(four_ranks):
    rows = four_ranks.workload_rows().query("codec == 'cuszp'")
    assert list(rows.status) == ["skipped", "ok", "skipped", "ok"]
    assert "a ring of 3 needs a multiple of 3 ranks, and the job has 4" in set(rows.reason)
    assert "ring on field field, CPU" in four_ranks.output


@pytest.mark.full
def test_hang_and_crash_on_a_rank_end_the_job_with_a_record(project):
    def run():
        job = project.start(**project.on_ranks(2))
        try:
            job.communicate(timeout=120)
        finally:
            job.terminate()
        assert job.returncode
        return [record.reason for record in read_workload_records(project.out)]

    project.sweep("ring", "{name: fickle, fault: [hang, crash, none]}", "time_limit: 3")
    overrun = "it passed the time limit of 3 s"
    assert run() == ["", overrun]
    for _ in range(2):  # the first time, the job might only have been stopped
        *_, last = reasons = run()
        assert len(reasons) == 3
        assert last.startswith("the job ended during this case")
    assert run() == ["", overrun, last, ""]


@pytest.mark.gpu
def test_ranks_share_a_gpu(project):
    project.use_gpu()
    np.save(project.folder / "field.npy", waves((41, 50, 61)))
    project.sweep("{name: ring, ring_size: [2, 4], depth: 3, buffers: [auto, pinned]}", "cuszp, nvcomp-lz4")
    project.run(**project.on_ranks(4))
    rows = project.workload_rows()
    assert list(rows.status) == ["ok"] * 12
    assert set(zip(rows.device, rows.gpus, strict=True)) == {("gpu", 1)}
    assert set(rows[rows.buffers == "pinned"].buffers_used) == {"pinned"}
    assert list(rows.pinned_bytes > 0) == list(rows.buffers_used == "pinned")
    assert list(rows.result_error > rows.rounding) == [False, True, False] * 4


@pytest.mark.parametrize(("depth", "parts"), [(1, 4), (3, 2), (5, 3), (4, 4)])
def test_slices_make_up_the_weighted_sums(depth, parts):
    field, ranks = waves((7, 5), "float64"), 6
    slices = [Slice(field, depth, position, parts) for position in range(parts)]
    for source in range(ranks):
        for part in slices:
            assert part.error(field, ranks) > 0.1  # until the last block is in
            part.fold(block_of(field, source, ranks), source)
    weights = [[weight(row, source) for source in range(ranks)] for row in range(depth)]
    blocks = [np.roll(field, source * 7 // ranks, 0).ravel() for source in range(ranks)]
    np.testing.assert_allclose(
        np.concatenate([part.values for part in slices]), np.dot(weights, blocks).ravel()
    )
    assert max(part.error(field, ranks) for part in slices) < 1e-13


@pytest.mark.parametrize(
    ("wanted", "awareness", "chosen"),
    [
        ("auto", [True, True], "device"),
        ("auto", [True, False], "pinned"),
        ("auto", [None, None], "pinned"),
        ("device", [None, None], "device"),
        ("pinned", [True, True], "pinned"),
    ],
)
def test_device_buffers_go_only_to_an_mpi_that_takes_them(wanted, awareness, chosen):
    assert choose_buffers(wanted, "gpu", awareness) == chosen
    with pytest.raises(SkipError, match="not CUDA-aware"):
        choose_buffers("device", "gpu", [*awareness, False])


@pytest.mark.full
def test_ctrl_c_ends_the_job_while_rank_0_waits_for_another(project):
    project.sweep("ring", "{name: fickle, fault: hang}", more="time_limit: 40")
    job = project.start(**project.on_ranks(2))
    while not (project.folder / "hanging").exists():
        assert job.poll() is None
        time.sleep(0.05)
    job.send_signal(signal.SIGINT)
    assert "Traceback" not in "".join(job.communicate())
    baseline, stopped = read_workload_records(project.out)
    assert (baseline.status, stopped.status) == ("ok", "failed")
    assert not stopped.is_reusable(retry_failed=False, time_limit=40)
