"""The stand-ins work on host memory, so the adapters are moved there for them."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from compressors import Plan
from compressors.external.upstream.libraries import DefaultStreamPlan, LibraryCodec
from compressors.external.upstream.programs import Preset

HERE = Path(__file__).parent
VARIABLES = [f"GPRESS_{name}" for name in ("CUSZP", "FSZ", "CUZFP", "CUSZI", "FZGPU", "PFPL")]
VARIABLES += [f"GPRESS_{name}" for name in ("CUSZHI", "SLEEK", "FPCOMPRESS")]


@pytest.fixture
def _on_the_host(monkeypatch):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    for codec in (LibraryCodec, Preset):
        monkeypatch.setattr(codec, "devices", ("cpu",))
    monkeypatch.setattr(Plan, "stream", SimpleNamespace(ptr=0))
    monkeypatch.setattr(DefaultStreamPlan, "clear", lambda _, array: array.fill(0))


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = tmp_path_factory.mktemp("stand-in") / "stand_in.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, HERE / "stand_in.c", "-lm"], check=True)
    return path


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A folder of builds, whose name would break a careless command line."""
    folder = tmp_path / "my {input} builds"
    names = ["build/cuszi", "build/cuszhi", "fz-gpu"]
    for (t, precision), way in itertools.product([("f32", "single"), ("f64", "double")], ["", "de"]):
        names += [f"bin/{t}/gpu/{t}_{mode}_{way}compress_cuda" for mode in ("abs", "rel")]
        names += [f"sleek_{precision}_{way}compressor_{mode}" for mode in ("lossy", "lossless")]
        names += [f"{precision}_src/bin/{mode}-gpu-{way}compress.exe" for mode in ("speed", "ratio")]
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{sys.executable} -S\n" + (HERE / "stand_in_program.py").read_text())
        path.chmod(0o755)
    monkeypatch.setenv("STAND_IN_LOG", str(folder / "log"))
    return folder
