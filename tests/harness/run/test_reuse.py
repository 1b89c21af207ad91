"""A record is reused only if nothing that could change it has changed, and always if nothing has."""

import shutil
import subprocess

import h5py
import pytest

from harness.results.folder import read_records
from tests.harness.workloads.conftest import WorkloadProject

PLUGIN = """
import ctypes, os
from pathlib import Path
import numpy as np
from compressors import HostCodec, Kind

HERE = Path(__file__).parent


class Padded(HostCodec):
    kind = Kind.LOSSLESS

    def encode(self, data, job):
        import helper

        library = ctypes.CDLL(os.environ.get("PADDING_LIBRARY", str(HERE / "libmine.so")))
        padding = helper.PADDING + library.padding() + int((HERE / "kernel.cu").read_text())
        return data.tobytes() + bytes(padding)

    def decode(self, payload, job):
        return np.frombuffer(payload[: job.nbytes], job.dtype)
"""


def build(folder, name, code, *flags):
    command = ["cc", "-shared", "-fPIC", "-o", name, "-xc", "-", *flags]
    subprocess.run(command, input=code, text=True, cwd=folder, check=True)


def build_libraries(folder, padding):
    """libmine.so, which takes its number from libcore.so."""
    build(folder, "libcore.so", f"int core() {{ return {padding}; }}")
    code = "int core(); int padding() { return core(); }"
    build(folder, "libmine.so", code, "-L.", "-lcore", "-Wl,-rpath,$ORIGIN")


@pytest.fixture
def plugins(project):
    """Holds a plugin whose size depends on a module, a library, the library behind that, and a file."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = project.folder / "plugins"
    with (folder / "toys-1.0.dist-info" / "entry_points.txt").open("a") as file:
        file.write("\npadded = padded:Padded")
    for name, text in {"padded.py": PLUGIN, "helper.py": "PADDING = 0", "kernel.cu": "0"}.items():
        (folder / name).write_text(text)
    build_libraries(folder, 0)
    return folder


def test_whatever_a_plugin_loads_runs_its_cases_again_and_no_others(project, plugins):
    project.write("moody, padded, cuszp")
    project.run()
    first = project.rows()

    def growth(changed):
        assert changed in project.run()
        rows = project.rows()
        assert list(rows.run_id[::2]) == list(first.run_id[::2])
        return rows.compressed_bytes[1] - first.compressed_bytes[1]

    assert growth("3 of them from earlier runs") == 0
    (plugins / "helper.py").write_text("PADDING = 100")
    assert "since the file plugins/helper.py has changed" in project.run("--dry-run")
    assert growth("plugins/helper.py has changed") == 100
    build(plugins, "libcore.so", "int core() { return 20; }")
    assert growth("plugins/libcore.so has changed") == 120
    (plugins / "kernel.cu").write_text("3")
    assert growth("plugins/kernel.cu has changed") == 123
    build(plugins, "other.so", "int padding() { return 50; }")
    project.environment["PADDING_LIBRARY"] = str(plugins / "other.so")
    assert growth("variable PADDING_LIBRARY has changed") == 153
    del project.environment["PADDING_LIBRARY"]
    assert growth("3 of them from earlier runs") == 123


@pytest.mark.full
def test_a_crash_stands_until_the_library_is_rebuilt(project, plugins):
    project.write("padded")
    build(plugins, "libmine.so", "int padding() { return *(volatile int*)8; }")
    project.run(status=1)
    assert "1 of them from earlier runs" in project.run(status=1)
    build(plugins, "libmine.so", "int padding() { return 1; }")
    project.run()


@pytest.mark.full
def test_a_copied_project_follows_its_own_files(project, plugins, tmp_path_factory):
    project.write("padded")
    project.run()
    size, copy = project.rows().compressed_bytes[0], tmp_path_factory.mktemp("copy")
    shutil.copytree(project.folder, copy, dirs_exist_ok=True)
    project.environment["PYTHONPATH"] = project.environment["PYTHONPATH"].replace(
        str(project.folder), str(copy)
    )
    project.folder, project.out = copy, copy / "out"
    assert "1 of them from earlier runs" in project.run()
    (copy / "plugins" / "helper.py").write_text("PADDING = 100")
    project.run()
    assert project.rows().compressed_bytes[0] == size + 100


def test_new_labels_and_metrics_repeat_no_timing(project):
    bounds = "bounds: {abs: 0.01, psnr: 50}"
    project.write("cuszp, levels", more=bounds)
    project.run()
    before = read_records(project.out)
    project.write(
        "{name: cuszp, label: Ours}, levels", "{path: field.npy, label: Sea}", f"{bounds}\nmetrics: ssim"
    )
    printed = project.run()
    assert "3 of them from earlier runs" in printed
    assert "earlier row" not in printed
    after = read_records(project.out)
    assert [(each.dataset, each.label) for each in after] == [("Sea", "Ours")] * 2 + [("Sea", "Levels")]
    for old, new in zip(before, after, strict=True):
        assert (new.compress, new.decompress, new.run_id) == (old.compress, old.decompress, old.run_id)
        assert (old.metrics.ssim, new.metrics.histogram) == (None, old.metrics.histogram)
        assert 0.9 < new.metrics.ssim < 1


def test_rerun_measures_the_named_codecs_and_a_repeat_is_never_a_copy(project):
    project.write("moody, cuszp")
    project.run()
    first = project.rows().run_id[0]
    project.write("moody, cuszp, {name: cuszp, label: Again}")
    project.run()
    assert list(project.rows().run_id == first) == [True, True, False]
    project.run("--rerun", "MOODY")
    assert list(project.rows().run_id == first) == [False, True, False]
    assert "no codec 'moddy'. Did you mean" in project.run("--rerun", "moddy", status=2)


@pytest.mark.full
def test_what_a_plugin_only_names_or_looks_for_in_vain_counts_too(project):
    (project.folder / "named.py").write_text(
        """
import os, h5py, numpy as np
from compressors import HostCodec, Kind
KEY = "MORE_PADDING"
try:
    from fast import PADDING
except ImportError:
    PADDING = 0

class Named(HostCodec):
    kind = Kind.LOSSLESS
    def encode(self, data, job):
        with h5py.File("weights.h5") as file, open("trace.log", "a") as log:
            padding = PADDING + int(file["w"][()]) + int(os.environ.get(KEY, 0)) + os.path.exists("tuned.txt")
            print(padding, file=log)
        return data.tobytes() + bytes(padding)
    def decode(self, payload, job):
        return np.frombuffer(payload[: job.nbytes], job.dtype)
"""
    )
    project.write("./named.py")

    def size(weight=None):
        if weight is not None:
            with h5py.File(project.folder / "weights.h5", "w") as file:
                file["w"] = weight
        project.run()
        return project.rows().compressed_bytes[0]

    first = size(weight=0)
    assert "1 of them from earlier runs" in project.run()
    assert size(weight=10) == first + 10
    project.environment["MORE_PADDING"] = "100"
    assert size() == first + 110
    (project.folder / "fast.py").write_text("PADDING = 1000")
    assert size() == first + 1110
    (project.folder / "tuned.txt").touch()
    assert size() == first + 1111


@pytest.fixture
def two_builds(tmp_path):
    """A plugin whose option names a library. Each of the two links a libcore.so of its own."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    project = WorkloadProject(tmp_path)
    for number in (1, 2):
        (folder := tmp_path / f"v{number}").mkdir()
        build_libraries(folder, 100 * number)
    (tmp_path / "chosen.py").write_text(
        """
import ctypes, numpy as np
from compressors import CodecOptions, HostCodec, Kind

class Chosen(HostCodec):
    class Options(CodecOptions):
        library: str
    kind = Kind.LOSSLESS
    def encode(self, data, job):
        return data.tobytes() + bytes(ctypes.CDLL(self.options.library).padding())
    def decode(self, payload, job):
        return np.frombuffer(payload[: job.nbytes], job.dtype)
"""
    )
    project.sweep("scale, ring", "{name: ./chosen.py, library: [v1/libmine.so, v2/libmine.so]}, cuszp")
    return project


@pytest.mark.full
def test_two_builds_never_share_a_library_of_the_same_name(two_builds):
    two_builds.run(status=1, **two_builds.on_ranks(2))
    workloads = two_builds.workload_rows()
    for rows in (two_builds.rows(), workloads.query("workload == 'scale'")[1:]):
        first, second, _ = rows.compressed_bytes
        assert second == first + 100
    ring = workloads.query("workload == 'ring'")
    assert list(ring.status) == ["ok", "ok", "failed", "ok"]
    assert "v2/libcore.so have the same name" in ring.reason.iloc[2]
