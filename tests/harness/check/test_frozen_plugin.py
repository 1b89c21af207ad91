"""A plugin package that was written for the first release is installed by pip, and used by the command."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import run_gpress

EXAMPLE = Path(__file__).with_name("frozen")


@pytest.fixture(scope="module")
def gpress(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")  # building leaves files behind
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True
    )

    def gpress(*arguments):
        path = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
        return run_gpress(arguments, PYTHONPATH=path)

    return gpress


def test_host_codec_keeps_the_contract(gpress):
    assert "holds: 30, FAILS: 0" in gpress("check", "rounded-zlib", "--option", "level=1")


def test_gpu_codec_keeps_the_contract(gpress, device, request):
    if device == "gpu":
        request.getfixturevalue("_gpu_to_itself")
    table = gpress("check", "top-bytes", "--device", device, "--option", "rate=24")
    assert re.search(r"decodes in a fresh process +holds", table)
    assert re.search(r"NaN +does not apply +a fixed rate", table)


@pytest.mark.full
def test_sweep_puts_the_codecs_in_a_table(gpress, tmp_path):
    assert "RoundedZlib" in gpress("run", EXAMPLE / "sweep.yaml", "--out", tmp_path / "results")
    with (tmp_path / "results" / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["codec"] for row in rows].count("rounded-zlib") == 4
    assert {row["codec"] for row in rows} == {"rounded-zlib", "top-bytes", "cuszp"}
    assert all(row["status"] == "ok" and float(row["ratio"]) > 1.9 for row in rows)
