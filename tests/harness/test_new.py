"""An author's loop: from `gpress new` to a table, and again after an edit."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import compressors
from harness.cli.new import write_codec
from harness.errors import UsageError
from tests.command import run_gpress
from tests.harness.workloads.conftest import WorkloadProject
from tests.helpers import assert_within_bound, waves

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture
def gpress(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line, status=0: run_gpress(line.split(), status=status)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.mark.parametrize(
    "language",
    [
        "python",
        pytest.param("c", marks=needs_cc),
        pytest.param("cupy", marks=pytest.mark.gpu),
        pytest.param("cuda", marks=(pytest.mark.gpu, needs_nvcc)),
    ],
)
def test_each_new_codec_passes_the_check(gpress, language, request):
    if language.startswith("cu"):
        request.getfixturevalue("_gpu_to_itself")
    check = re.search(r"gpress (check .*)", gpress(f"new codecs/my-codec --language {language}"))[1]
    table = gpress(check)
    assert "MyCodec, error-bounded" in table
    assert "FAILS: 0" in table
    assert re.search(r"decodes in a fresh process +holds", table)


@needs_nvcc
def test_the_cuda_codec_compiles_without_a_warning(tmp_path):
    write_codec(tmp_path / "blk", "cuda")
    flags = ["-Werror", "all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
    assert compressors.create(str(tmp_path / "blk.cu"), flags=flags).devices == ("gpu",)


@pytest.mark.parametrize(
    ("language", "source", "old"),
    [
        pytest.param("c", "blk.c", "* (2 * bound)", marks=needs_cc),
        pytest.param("cuda", "blk.cuh", "* (2 * bound)", marks=(pytest.mark.gpu, needs_nvcc)),
    ],
)
def test_an_edit_and_the_same_command_measure_that_codec_alone(gpress, language, source, old):
    Path("compressors").mkdir()  # a folder of the user's own
    Path("compressors/__init__.py").write_text("raise SystemExit('not this one')")
    gpress(f"new blk --language {language}")
    edit("blk.yaml", "- rtm ", "- {name: rtm, shape: 24x24x24, steps: 60} ")
    edit("blk.yaml", "0.1}", "0.01}\nreport: {figures: []}")

    def run(status=0):
        printed = gpress("run blk.yaml", status)
        rows = pd.read_csv("results/blk/results.csv")
        return printed, rows[rows.codec.str.contains("blk")], list(rows.run_id[rows.codec == "cuszp"])

    printed, first, others = run()
    assert re.search(r"Blk .*\n.*cuSZp-like", printed)
    assert (list(first.status), first.ratio.min() > 1.5) == (["ok"] * 3, True)

    edit(source, old, "* (2 * bound) nonsense")
    printed, broken, kept = run(status=1)
    assert re.search(rf"{source}.*error.*\n.*nonsense", printed)
    assert (list(broken.status), kept) == (["failed"], others)

    edit(source, "* (2 * bound) nonsense", "* (1.9 * bound)")  # many more values miss the bound
    _, second, kept = run()
    assert (second.ratio.to_numpy() < first.ratio.to_numpy()).all()
    assert kept == others


def test_a_file_names_its_codec_only_for_the_reader(gpress):
    gpress("new lorz")
    np.save("x.npy", data := waves((30, 40)))
    assert "the same --codec" in gpress(
        "compress x.npy x.gprs --abs 0.01 --codec ./lorz.py:Lorz --option level=9"
    )
    assert "name its file again" in gpress("decompress x.gprs y.npy", 2)
    gpress("decompress x.gprs y.npy --codec lorz.py")
    assert_within_bound(data, np.load("y.npy"), 0.01)


@needs_cc
@pytest.mark.full
def test_workloads_on_ranks_load_the_users_codecs(tmp_path):
    project = WorkloadProject(tmp_path)
    for name, language in (("lorz", "python"), ("blk", "c")):
        write_codec(tmp_path / name, language)
    project.sweep("ring", "./lorz.py:Lorz, ./blk.c")
    project.run(**project.on_ranks(2))
    rows = project.workload_rows()
    assert list(zip(rows.label, rows.status, strict=True)) == [
        ("Uncompressed", "ok"),
        ("Lorz", "ok"),
        ("Blk", "ok"),
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("2d", "letters and digits"), ("kind", "own code needs"), ("old", "old.yaml exists")],
)
def test_nothing_is_written_for_a_name_that_will_not_do(tmp_path, name, message):
    (tmp_path / "old.yaml").write_text("mine")
    with pytest.raises(UsageError, match=message):
        write_codec(tmp_path / name, "python")
    assert os.listdir(tmp_path) == ["old.yaml"]
