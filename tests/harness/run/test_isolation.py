import numpy as np
import pytest

from harness.errors import describe_error
from harness.run import in_worker
from harness.run.planning import plan_work
from harness.sweep.loading import load_sweep
from tests.helpers import span, waves

CAUSES = {
    "segfault": "signal 11 (Segmentation fault)",
    "exit": "exited with status 7",
    "hang": "time limit of 3 s",
    "raise": "RuntimeError: out of sorts (toy_codecs.py, line ",
    "memory": "need at least 9.2 kB",
}


def test_each_fault_costs_its_own_case_alone(project):
    project.write(
        f"{{name: moody, fault: [{', '.join(CAUSES)}, none], level: 1}}, {{name: moody, level: 2}}",
        more="time_limit: 3",
    )
    project.run(status=1)
    rows = project.rows()
    assert list(rows.status) == ["failed"] * 5 + ["ok"] * 2
    for reason, cause in zip(rows.reason, CAUSES.values(), strict=False):
        assert cause in reason
    workers = [pid for pid, _, _ in project.take_calls()]
    assert len(set(workers)) == 6
    assert workers[-1] == workers[-2]


def test_subtler_faults_are_named(project):
    project.write("{name: moody, fault: [orphan, withhold, babble, unstartable]}")
    project.run(status=1)
    rows = project.rows()
    assert list(rows.status) == ["failed", "failed", "failed", "skipped"]
    causes = ["status 9", "while decompressing", "effective_bound = 'tight'", "libmoody.so is missing"]
    for reason, cause in zip(rows.reason, causes, strict=True):
        assert cause in reason


@pytest.mark.parametrize("bounds", ["abs: 0.01", pytest.param("psnr: 60", marks=pytest.mark.full)])
def test_codec_that_changes_its_input_spoils_no_later_case(project, bounds):
    project.write(
        "cuszp, {name: moody, fault: [scribble, sort]}, sorter, {name: cuszp, label: again}",
        more=f"bounds: {{{bounds}}}",
    )
    project.run(status=1)
    before, *spoilers, after = project.rows().itertuples()
    assert ["changed its input" in row.reason for row in spoilers] == [True] * 3
    assert (after.ratio, after.value_range) == (before.ratio, pytest.approx(span(waves((24, 32)))))


def test_file_that_is_overwritten_during_the_run_leaves_no_row_of_the_other_data(project):
    """The first case overwrites it. The second ends the worker, so that the field must be read again."""
    original = (project.folder / "field.npy").read_bytes()
    project.write("{name: moody, fault: [overwrite, exit]}, cuszp")
    project.run(status=1)
    rows = project.rows()
    assert rows.value_range[0] == pytest.approx(span(waves((24, 32))))
    assert "its data changed while the sweep ran" in rows.reason[2]

    (project.folder / "field.npy").write_bytes(original)
    project.run(status=1)
    assert (project.rows().status[2], project.rows().value_range[2]) == ("ok", rows.value_range[0])


def test_field_that_cannot_be_loaded_fails_its_cases_alone(project):
    np.savez_compressed(project.folder / "broken.npz", values=np.random.default_rng(0).random(9999))
    damaged = bytearray((project.folder / "broken.npz").read_bytes())
    damaged[40000] ^= 255
    (project.folder / "broken.npz").write_bytes(damaged)
    project.write("{name: moody, level: [1, 2]}", "{path: broken.npz}, {path: field.npy}")
    project.run(status=1)
    assert list(project.rows().status) == ["failed", "failed", "ok", "ok"]
    assert "could not be loaded" in project.rows().reason[1]


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
def test_gpu_faults_cost_their_own_case_alone(project):
    project.use_gpu()
    huge = "{label: huge, path: field.npy, mirror: [400000, 400000]}"
    project.write(
        "{name: wild, fault: [illegal-access, memory, hang, none]}",
        f"{{path: field.npy}}, {huge}",
        "time_limit: 4",
    )
    project.run(status=1)
    rows = project.rows()
    assert list(rows.status) == ["failed"] * 3 + ["ok"] + ["failed"] * 4
    causes = [
        "illegal memory access",
        "Out of memory",
        "time limit",
        "",
        *["need at least 1.9 TB of the GPU's"] * 4,
    ]
    for reason, cause in zip(rows.reason, causes, strict=True):
        assert cause in reason


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
def test_device_memory_stays_flat_over_hundreds_of_cases(project, cupy):
    fields = ", ".join(f"{{label: n{n}, path: field.npy, mirror: [{n}, 2048]}}" for n in (512, 1999))
    project.write("cuszp, nvcomp-bitcomp-lossy, nvcomp-ans", fields, "bounds: {rel: [1e-2, 1e-3, 1e-4]}")
    file, free = load_sweep(str(project.folder / "sweep.yaml")), []
    for _ in range(22):
        for work in plan_work(file):
            in_worker.hold(work.field, work.field.source.fingerprint(), "gpu")
            for case in work.cases:
                measured = in_worker.measure_round_trip(case, work.field, "gpu", file.sweep, sliced=True)
                assert measured.fields["status"] == "ok"
        free.append(cupy.cuda.Device().mem_info[0])
    assert min(free[2:]) >= free[1]


def test_a_reason_holds_no_control_characters():
    assert (
        describe_error(RuntimeError("it wrote\0\x1b\x07é\nand ended")) == "RuntimeError: it wrote é and ended"
    )
