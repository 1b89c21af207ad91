import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.errors import UsageError
from harness.measure.gpu_state import visible_gpus
from harness.results.folder import read_records
from harness.run import cluster, runner
from harness.run.cases import round_trip_cases
from harness.run.cluster import assign_gpus
from harness.run.planning import plan_work
from harness.run.supervisor import CaseEnded, Task
from harness.sweep.loading import load_sweep
from tests.helpers import waves

TIMINGS = r"seconds|spread|samples|noisy|gb_s|floor|run_id"


@pytest.fixture
def ranks(project):
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not launcher:
        pytest.skip("needs mpiexec")
    permits = (
        "OMPI_ALLOW_RUN_AS_ROOT",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
        "OMPI_MCA_rmaps_base_oversubscribe",
    )
    project.environment |= dict.fromkeys(permits, "1")
    for number in range(3):
        np.save(project.folder / f"more{number}.npy", waves((30 + number, 20)))
    return lambda count: {"launcher": (launcher, "-n", str(count))}


def test_ranks_give_the_rows_of_a_serial_run(project, ranks):
    project.write("{name: moody, fault: [segfault, none]}, cuszp, nvcomp-lz4", "{name: all, path: '*.npy'}")
    project.run(status=1)
    serial = project.rows()
    shutil.rmtree(project.out)
    project.run(status=1, **ranks(3))
    parallel = project.rows()
    assert list(parallel.status) == ["failed", "ok", "ok", "skipped"] * 4
    pd.testing.assert_frame_equal(
        *(rows.drop(columns=rows.filter(regex=TIMINGS)) for rows in (serial, parallel))
    )
    (info,) = (project.out / "runs").iterdir()
    assert len(json.loads(info.read_text())["machines"]) == 2


@pytest.mark.full
def test_killed_job_keeps_the_cases_of_an_unfinished_field(project, ranks):
    project.write("moody, {name: moody, level: 2, fault: hang, unless: cured}")
    job = project.start(**ranks(2))
    project.wait_for_call("hang")
    while not read_records(project.out):
        time.sleep(0.05)
    job.terminate()
    job.communicate(timeout=60)
    project.take_calls()
    (project.folder / "cured").touch()
    project.run(**ranks(2))
    assert [level for _, _, level in project.take_calls()] == [2]


@pytest.mark.full
def test_mistake_is_reported_once(project, ranks):
    project.write("moddy")
    assert project.run(status=2, **ranks(3)).count("Did you mean 'moody'") == 1


@pytest.mark.gpu
def test_ranks_do_not_share_a_gpu(project, ranks):
    project.use_gpu()
    project.write("cuszp", "{name: all, path: '*.npy'}")
    assert "1 of the ranks have no GPU of their own" in project.run(**ranks(3))
    assert list(project.rows().device) == ["gpu"] * 4


@pytest.mark.parametrize(
    ("seen", "assigned"),
    [
        ([("a", ["x", "y"])] * 4 + [("b", ["x", "y"])] * 2, {1: 0, 2: 1, 4: 0, 5: 1}),
        ([("a", ["x"]), ("a", ["x", "y"]), ("a", ["x"])], {2: 0, 1: 1}),
        ([("login", []), ("cpu", []), ("b", ["x"])], {2: 0}),
        ([("a", [])] * 3, {1: None, 2: None}),
    ],
)
def test_each_gpu_goes_to_one_rank(seen, assigned):
    assert assign_gpus(seen) == assigned


@pytest.mark.gpu
def test_gpus_are_told_apart_by_uuid():
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout.replace("-", "")
    assert len(set(visible_gpus())) == len(visible_gpus()) > 0
    assert all(uuid in listed for uuid in visible_gpus())


def test_missing_mpi_library_is_named(monkeypatch, tmp_path):
    (tmp_path / "mpi4py").mkdir()
    (tmp_path / "mpi4py" / "__init__.py").write_text('raise RuntimeError("cannot load MPI library")')
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mpi4py", raising=False)
    with pytest.raises(UsageError, match=r"libmpi\.so") as caught:
        cluster.run_on_ranks(None)
    assert "gpress[mpi]" not in str(caught.value)


@pytest.mark.usefixtures("_spawned_workers")
def test_local_run_has_one_worker_per_gpu(project, monkeypatch):
    """The GPUs are made up, so the workers find none and run on the CPU."""
    started, start = [], runner.Worker._start
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "77,78")
    monkeypatch.setattr(runner, "visible_gpus", lambda: ["x", "y"])

    def start_and_note(worker):
        process, connection = start(worker)
        time.sleep(0.2)
        started.append(
            Path(f"/proc/{process.pid}/environ").read_bytes().split(b"CUDA_VISIBLE_DEVICES=")[1][:3]
        )
        return process, connection

    monkeypatch.setattr(runner.Worker, "_start", start_and_note)
    project.write("cuszp", ", ".join(f"{{label: n{n}, path: field.npy}}" for n in range(4)))
    file = load_sweep(str(project.folder / "sweep.yaml"))
    tasks = [Task(n, round_trip_cases(work), file.sweep, "run") for n, work in enumerate(plan_work(file))]
    runner.run_locally(tasks, (events := []).append)
    ended = [event for event in events if isinstance(event, CaseEnded)]
    assert sorted((event.order[0], event.record.status) for event in ended) == [(n, "ok") for n in range(4)]
    assert sorted(started) == [b"77\0", b"78\0"]
