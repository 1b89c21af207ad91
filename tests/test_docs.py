"""The manual's examples run, its commands exist, its sweep files load, and its links lead somewhere."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
import xarray
import yaml

from harness.cli.main import app
from harness.sweep.cases import cases_for
from harness.sweep.loading import load_sweep, shipped_sweeps
from tests.command import run_gpress
from tests.helpers import waves

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
SMALL_SWEEP = {
    "datasets": [{"name": "nyx-like", "fields": "velocity_x", "shape": [16, 16, 16]}],
    "codecs": ["cuszp"],
    "bounds": {"rel": 1e-3},
    "timing": {"min_samples": 1, "max_seconds": 0.01},
    "report": {"figures": []},
}
NOT_RUN_HERE = {
    r"compute-sanitizer|--device gpu|gpress run (ratio|speed)|benchmarks/": "needs a GPU",
    r"gpress fetch|pip install|git clone": "needs the network",
    r"^(make|pytest|\.ci/)": "is what CI itself runs",
    r"\bblk\b": "tests/harness/test_new.py runs it",
}

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def commands_in(language, text):
    """A loop is one command. A `console` block also shows the output."""
    if language == "console":
        return re.findall(r"^\$ (.*)", text, re.MULTILINE)
    return re.findall(r"^for .*?^done|^\S[^\n]*", text.replace("\\\n", ""), re.DOTALL | re.MULTILINE)


def output_of(command):
    if command.startswith("gpress ") and not re.search(r"[$|;&<>]", command):
        return run_gpress(shlex.split(command, comments=True)[1:])
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture
def _users_folder(tmp_path, monkeypatch):
    """With the files that the examples speak of. A file wins over a shipped sweep of its name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", PATH)
    for name in ("sweep.yaml", "quickstart"):
        Path(name).write_text(yaml.safe_dump(SMALL_SWEEP))
    for source, copy in (("", "reports"), ("ratio", "results/main"), ("ratio", "results/branch")):
        shutil.copytree(ROOT / "reports" / source, copy)
    Path("tests").symlink_to(ROOT / "tests")
    waves((20, 50, 50)).tofile("pressure.f32")
    np.save("field.npy", waves((20, 50, 50)))
    xarray.Dataset({"TEMP": (("y", "x"), waves((30, 40)))}).to_netcdf("ocean.nc", engine="h5netcdf")


@pytest.mark.usefixtures("_users_folder")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, id=page.name, marks=() if page.stem in ("README", "library", "files") else pytest.mark.full
        )
        for page in PAGES
        if blocks(page, "python", "sh", "console")
    ],
)
def test_examples_run_in_order(page):
    """A sweep whose first line is a comment with only a file's name is saved as that."""
    names = {}
    for language, text in blocks(page, "python", "sh", "console", "yaml"):
        if language == "yaml":
            for name in re.findall(r"\A# (\S+\.yaml)\n", text):
                Path(name).write_text(text)
            continue
        if language == "python":
            exec(text, names)
            continue
        for command in commands_in(language, text):
            assert not command.startswith("cd "), "it would move a reader's shell, but not this test"
            if any(re.search(pattern, command) for pattern in NOT_RUN_HERE):
                continue
            for program in re.findall(r"\b(mpiexec|pdflatex|ncdump) ", command):
                if not shutil.which(program):
                    pytest.skip(f"needs {program}")
            brief = re.sub(r"--seconds \d+", "--seconds 0", command)
            printed = output_of(brief)
            if language == "console":
                shown = text.partition(command)[2].partition("\n$ ")[0]
                assert " ".join(shown.split()) in " ".join(printed.split())


@pages
def test_commands_that_are_mentioned_exist(page):
    commands = typer.main.get_command(app).commands
    lines = re.findall(r"`gpress ([^`]*)`", page.read_text())
    for _, text in blocks(page, "sh", "console", "text"):
        lines += re.findall(r"(?:^|\$ |-n \d+ )gpress ([^#\n]*)", text, re.MULTILINE)
    for name, *arguments in (shlex.split(re.sub(r"[][]", " ", line)) for line in lines):
        known = (
            {flag for parameter in commands[name].params for flag in parameter.opts}
            if name not in ("--help", "--version")
            else ()
        )
        assert {each for each in arguments if each.startswith("--")} <= {"--help", *known}
        if name == "run" and arguments and re.fullmatch(r"[a-z][a-z-]*", arguments[0]):
            assert arguments[0] in shipped_sweeps()


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (_, text) in enumerate(blocks(page, "yaml"))
    ],
)
def test_sweep_files_load(text, tmp_path):
    """A part of a sweep file is completed. A bare list is of data sets."""
    text = f"datasets:\n{text}" if isinstance(yaml.safe_load(text), list) else text
    missing = {key: value for key, value in SMALL_SWEEP.items() if key not in yaml.safe_load(text)}
    (path := tmp_path / "sweep.yaml").write_text(text + (yaml.safe_dump(missing) if missing else ""))
    file = load_sweep(str(path))
    if not re.search(r"\./(blk|lorz)", text):  # the user's own
        assert all(cases_for(file, dataset) for dataset in file.sweep.datasets)


def test_list_of_the_public_api_is_what_the_packages_export():
    listing = (ROOT / "docs" / "library.md").read_text().partition("## Public API")[2]
    sections = dict(section.split("\n", 1) for section in listing.split("\n### ")[1:])
    for package, table in sections.items():
        first_cells = "".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE))
        assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(importlib.import_module(package).__all__)
    examples = [text for page in PAGES for _, text in blocks(page, "python")]
    examples += [path.read_text() for path in (ROOT / "harness/cli/templates").glob("*.py")]
    used = re.findall(r"^(?:from|import) ((?:compressors|harness)\S*)", "\n".join(examples), re.MULTILINE)
    assert set(used) == set(sections)


@pages
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
