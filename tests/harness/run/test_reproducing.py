"""A results folder holds a sweep that runs, and says what its results came from."""

import hashlib
import importlib.metadata
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness.results.folder import open_for_writing, read_records
from harness.results.provenance import Commit, FieldData, differences, read_provenance
from harness.run.planning import plan_sweep, plan_work
from harness.run.reproducing import gather_provenance, save_provenance, save_sweep
from harness.run.runner import Request
from harness.sweep.loading import load_report_settings, load_sweep, shipped_sweeps
from harness.sweep.yaml_reader import Unquoted, read_yaml, to_yaml
from tests.command import Command
from tests.harness.report.made_up import record

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

CODEC = """
import numpy as np
from compressors import HostCodec, Kind

class Padded(HostCodec):
    kind = Kind.LOSSLESS

    def encode(self, data, job):
        return data.tobytes() + bytes({})

    def decode(self, payload, job):
        return np.frombuffer(payload[: job.nbytes], job.dtype)
"""
SMALL = "datasets: {name: zeros, size: 8}\ncodecs: lz4\n"


def git(folder, *arguments):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *author, *arguments], text=True).strip()


def commit(folder):
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def saved(file, out):
    with open_for_writing(out) as folder:
        save_sweep(folder, file)
    return out / "sweep.yaml"


def provenance_of(sweep, out, *records):
    file = load_sweep(str(sweep))
    fields = [(work, work.field.source.fingerprint()) for work in plan_work(file)]
    return gather_provenance(file, out, fields, records)


@needs_git
@pytest.mark.full
def test_from_an_edit_to_a_reproduction_in_a_clone(project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")

    def gpress(*arguments):
        return " ".join(project.finish(Command(arguments, elsewhere, project.environment), 0).split())

    (code := project.folder / "padded.py").write_text(CODEC.format(0))
    (program := project.folder / "copy.sh").write_text('#!/bin/sh\ncp "$1" "$2"\n')
    program.chmod(0o755)
    (project.folder / ".gitignore").write_text("__pycache__\n")
    (project.folder / "a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 3\n")
    project.write(
        "./padded.py:Padded, "
        "{name: command, kind: lossless, runs: 1, compress: [./copy.sh, '{input}', '{stream}']}",
        more="workloads: {name: spmm, matrix: a.mtx, vectors: 2}",
    )
    head = commit(project.folder)
    assert "gpress compare" not in project.run()
    code.write_text(CODEC.format(300))
    assert "since the previous run: gpress compare out" in project.run()
    said = gpress("compare", project.out)
    assert "The ratios differ in 2 of 2 cases" in said
    assert (
        f"contents: padded.py commit: {head[:12]} → {head[:12]} with uncommitted changes to padded.py" in said
    )
    assert read_provenance(project.out).files.keys() >= {"padded.py", "copy.sh", "a.mtx"}

    new_head = commit(project.folder)
    git(elsewhere, "clone", "-q", project.folder, "clone")
    for name in ("padded.py", "copy.sh", "a.mtx", "field.npy"):
        (project.folder / name).unlink()
    before = read_records(original := elsewhere / "clone" / "out")
    said = gpress("run", "clone/out/sweep.yaml")
    assert f"What differs from the run in clone/out: commit: {head[:12]} with" in said
    assert f"→ {new_head[:12]} To check the results: gpress compare clone/out results/out-reproduced" in said
    assert "equal, to the byte, in all 3 cases" in gpress("compare", "clone/out", "results/out-reproduced")
    assert git(elsewhere / "clone", "status", "--porcelain") == ""

    gpress("run", "clone/out/sweep.yaml", "--out", "clone/out")
    assert read_records(original) == before
    np.save(elsewhere / "clone" / "field.npy", np.ones((24, 32), "f4"))
    said = gpress("run", "clone/out/sweep.yaml", "--dry-run")
    assert "clone/out: data with other contents: field field commit:" in said
    assert said.endswith(f"{new_head[:12]} → {new_head[:12]} with uncommitted changes to field.npy")


@pytest.mark.parametrize("name", shipped_sweeps())
def test_a_shipped_sweep_is_saved_whole_and_names_no_folder(name, tmp_path):
    file = load_sweep(name)
    again = load_sweep(str(saved(file, tmp_path)))
    shapeless = {"datasets": {"__all__": {"shape"}}}
    assert again.sweep.model_dump(exclude=shapeless) == file.sweep.model_dump(exclude=shapeless)
    assert again.sweep.paths_from is None


def test_stand_ins_are_saved_with_the_shape_that_they_had(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.data.generators.gpu_problem", lambda: None)
    (sweep := tmp_path / "s.yaml").write_text("datasets: [miranda, {name: nyx, label: N}, rtm]\ncodecs: lz4")
    file = Request(str(sweep), stand_ins=True).load()
    path, work = saved(file, tmp_path / "first"), plan_work(file)
    monkeypatch.setattr("harness.data.generators.gpu_problem", lambda: "there is none")
    assert plan_work(again := load_sweep(str(path))) == work != plan_work(file)
    assert Request(str(path)).folder_for(again) == Path("results/first-reproduced")


def test_saving_keeps_the_meaning_of_every_spelling(tmp_path):
    words = ["1e-3", "1.10", "0400", "no", "On", "+1", ".5", "1:30", "größe", "a b", "x=y"]
    quoted = [*words, "", "null", "~", "*a", "a: b", "{input}", "a\\nb", "2020-01-01"]
    (path := tmp_path / "s.yaml").write_text(
        f"""a: [{", ".join(words)}]\n"on": [{", ".join(f'"{each}"' for each in quoted)}]\nc: [null]"""
    )
    path.write_text(to_yaml(document := read_yaml(path)))
    again = read_yaml(path)
    assert again == document
    for key in ("a", "on"):
        typed = (
            [each.typed() if isinstance(each, Unquoted) else each for each in side[key]]
            for side in (again, document)
        )
        assert next(typed) == next(typed)


def test_a_sweep_file_of_the_users_is_never_replaced(tmp_path):
    (own := tmp_path / "sweep.yaml").write_text(SMALL)
    saved(file := load_sweep(str(own)), tmp_path)
    assert own.read_text() == SMALL
    assert load_sweep(str(tmp_path / "sweep-as-run.yaml")).sweep == file.sweep
    assert Request(str(own)).folder_for(file) == Path("results/sweep")

    path = saved(file, tmp_path / "out")
    own.write_text(SMALL + "description: second\n")
    assert load_sweep(str(saved(load_sweep(str(own)), tmp_path / "out"))).sweep.description == "second"
    path.write_text(edited := path.read_text() + "time_limit: 5\n")
    assert saved(file, tmp_path / "out").read_text() == edited


def test_a_saved_sweep_leads_a_report_to_the_projects_style_file(tmp_path):
    (style := tmp_path / "paper.mplstyle").write_text("font.size: 9")
    (sweep := tmp_path / "s.yaml").write_text(SMALL + "report: {style: paper.mplstyle}\n")
    path = str(saved(load_sweep(str(sweep)), tmp_path / "out"))
    assert load_report_settings(path).style == load_sweep(path).sweep.report.style == str(style.resolve())


def test_a_folder_that_left_its_project_names_the_key_to_set(tmp_path):
    (sweep := tmp_path / "s.yaml").write_text("paths_from: gone\ndatasets: {path: x.npy}\ncodecs: lz4")
    with pytest.raises(ValueError, match=r"no file .*gone/x.npy .*paths_from sets that"):
        plan_sweep(load_sweep(str(sweep)))


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_checks_the_data(tmp_path):
    names = ["a.npy", "b c.npy", "d\\e\n.npy"]
    (tmp_path / "data").mkdir()
    for number, name in enumerate(names):
        np.save(tmp_path / "data" / name, np.arange(number + 2, dtype="f4"))
    (sweep := tmp_path / "s.yaml").write_text(
        "datasets: [{path: data, cast: float64, mirror: 9}, {name: zeros, size: 8}]\ncodecs: lz4"
    )
    provenance = provenance_of(sweep, out := tmp_path / "out")
    with open_for_writing(out) as folder:
        save_provenance(folder, provenance)
    assert provenance.data[-1] == FieldData(dataset="zeros", field="8B", fingerprint="zeros 1 8 seed 0")
    assert provenance.packages["pytest"] == importlib.metadata.version("pytest")
    check = ["sha256sum", "--strict", "-c", "data.sha256"]
    assert subprocess.check_output(check, cwd=out).count(b": OK") == 3
    (tmp_path / "data" / "a.npy").write_bytes(b"other")
    assert subprocess.run(check, cwd=out, capture_output=True).returncode == 1


def test_what_changed_during_the_run_gets_no_checksum(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(3))
    (sweep := tmp_path / "s.yaml").write_text("datasets: {path: x.npy}\ncodecs: lz4")
    file, used = load_sweep(str(sweep)), record(dependencies={"file s.yaml": "0" * 16})
    provenance = gather_provenance(file, tmp_path, [(plan_work(file)[0], "as it was")], [used])
    assert (provenance.data[0].files, provenance.files) == ({}, {"s.yaml": "changed during the run"})


@needs_git
def test_the_commits_of_the_sweep_and_of_a_plugin(tmp_path):
    paper, plugin = tmp_path / "paper", tmp_path / "plugin"
    (out := paper / "results").mkdir(parents=True)
    plugin.mkdir()
    for path in (sweep := paper / "s.yaml", out / "results.jsonl", plugin / "old.py"):
        path.write_text(SMALL)
    assert provenance_of(sweep, out).commits == {}
    heads = commit(paper), commit(plugin)
    git(paper, "remote", "add", "origin", "https://name:secret@example.invalid/paper")
    for path in (out / "results.jsonl", paper / "notes.txt", plugin / "new.py"):
        path.write_text("")
    used = record(dependencies={f"file {plugin}/new.py": hashlib.sha256().hexdigest()[:16]})
    provenance = provenance_of(sweep, out, used)
    assert provenance.commits == {
        ".": Commit(id=heads[0], dirty=False, uncommitted=[]),
        "../plugin": Commit(id=heads[1], dirty=True, uncommitted=["new.py"]),
    }
    assert "secret" not in provenance.model_dump_json()


def test_differences_come_in_the_order_in_which_they_matter(tmp_path):
    (sweep := tmp_path / "s.yaml").write_text(SMALL)
    old = provenance_of(sweep, tmp_path, record(codec_version="1", dependencies={"module pytest": "0"}))
    sweep.write_text(SMALL.replace("zeros", "random, label: zeros"))
    new = provenance_of(sweep, tmp_path, record(codec_version="2", device_name="Other card"))
    new.packages |= {"pytest": "0.1", "added": "2"}
    assert differences(old, old) == []
    assert differences(old, new) == [
        "data generated in another way: zeros 8B (zeros 1 8 seed 0 → random 1 8 seed 0)",
        f"package pytest {pytest.__version__} → 0.1",
        "codec C 1 → 2",
        "device: Card → Other card",
        "other packages: added absent → 2",
    ]
