"""A record is reused only if nothing that could change it has changed, and always if nothing has."""

import shutil
import subprocess

import pytest

from harness.results.folder import read_records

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
    build(folder, "libcore.so", "int core() { return 0; }")
    build(
        folder,
        "libmine.so",
        "int core(); int padding() { return core(); }",
        "-L.",
        "-lcore",
        "-Wl,-rpath,$ORIGIN",
    )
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


def test_a_crash_stands_until_the_library_is_rebuilt(project, plugins):
    project.write("padded")
    build(plugins, "libmine.so", "int padding() { return *(volatile int*)8; }")
    project.run(status=1)
    assert "1 of them from earlier runs" in project.run(status=1)
    build(plugins, "libmine.so", "int padding() { return 1; }")
    project.run()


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
    assert "no longer belong" not in printed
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
