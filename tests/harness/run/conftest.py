import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.command import Command
from tests.helpers import wait_until, waves


class Project:
    """A user's folder with a field in it, in which the real command runs."""

    def __init__(self, folder):
        self.folder, self.out, self.log = folder, folder / "out", folder / "moody.log"
        np.save(folder / "field.npy", waves((24, 32)))
        plugin = folder / "plugins" / "toys-1.0.dist-info"
        plugin.mkdir(parents=True)
        (plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1.0\n")
        entries = (
            f"{name.lower()} = toy_codecs:{name}"
            for name in ("Moody", "Sloppy", "Sorter", "Coarse", "Levels", "Wild", "Hoarder")
        )
        (plugin / "entry_points.txt").write_text("\n".join(["[gpress.codecs]", *entries]))
        (plugin.parent / "toy_codecs.py").write_bytes(Path(__file__).with_name("toy_codecs.py").read_bytes())
        paths = filter(None, [str(plugin.parent), os.environ.get("PYTHONPATH")])
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(paths),
            "MOODY_LOG": str(self.log),
            "CUDA_VISIBLE_DEVICES": "",
        }

    def use_gpu(self):
        self.environment["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]

    def write(self, codecs, datasets="{path: field.npy}", more="bounds: {abs: 0.01}"):
        timing = "" if "timing" in more else "timing: {min_samples: 1}"
        report = "" if "report" in more else "report: {figures: [], tables: [ratio]}"
        (self.folder / "sweep.yaml").write_text(
            f"datasets: [{datasets}]\ncodecs: [{codecs}]\n{timing}\n{report}\n{more}\n"
        )

    def start(self, *flags, launcher=(), **options):
        arguments = ["run", "sweep.yaml", "--out", "out", *flags]
        if not launcher:
            return Command(arguments, self.folder, self.environment, **options)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*launcher, sys.executable, "-m", "harness", *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)

    def run(self, *flags, status=0, **options):
        """Everything that it printed."""
        return self.finish(self.start(*flags, **options), status)

    def finish(self, process, status):
        try:
            output = "".join(process.communicate(timeout=120))
        finally:
            process.kill()
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    def rows(self):
        return pd.read_csv(self.out / "results.csv", dtype={"reason": str}).fillna({"reason": ""})

    def take_calls(self):
        """The (process, fault, level) of Moody's calls since this was last asked, each once."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return [(int(pid), fault, int(level)) for pid, fault, level in map(str.split, dict.fromkeys(lines))]

    def wait_for_call(self, text):
        wait_until(lambda: self.log.exists() and text in self.log.read_text())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
