"""Writes what it takes to reproduce a results folder: its sweep, its data's checksums and its provenance."""

import contextlib
import hashlib
import logging
import os
import platform
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.data.hashing import file_sha256
from harness.data.resolve import files_behind, with_fixed_shapes
from harness.errors import UsageError
from harness.measure.machine import CORE_PACKAGES, installed_packages
from harness.results.folder import RECORDS_FILE, WORKLOADS_FOLDER, ResultsFolder, read_runs, writing_to
from harness.results.provenance import PROVENANCE_FILE, Commit, FieldData, Provenance
from harness.results.record import Record, WorkloadRecord
from harness.run.dependencies import users_files
from harness.run.planning import FieldWork
from harness.sweep.dataset_entry import as_text
from harness.sweep.loading import SweepFile
from harness.sweep.values import as_list
from harness.sweep.yaml_reader import to_yaml

# The second name is for a folder in which the user has a file of the first.
_SWEEP_FILES = ("sweep.yaml", "sweep-as-run.yaml")
_CHECKSUM_FILES = ("data.sha256", "data-as-run.sha256")
_HEADER = b"# Written by gpress run, which replaces this file unless it has been edited."

_log = logging.getLogger(__name__)


def results_beside(file: SweepFile) -> Path | None:
    """The results folder for which gpress wrote this sweep file, if it did."""
    if (file.path.parent / RECORDS_FILE).exists() and _HEADER in file.path.read_bytes():
        return file.path.parent
    return None


def save_sweep(folder: ResultsFolder, file: SweepFile) -> None:
    document = {key: value for key, value in with_fixed_shapes(file).document.items() if key != "paths_from"}
    start = os.path.relpath(file.folder, folder.path.resolve())
    if start != "." and not file.is_shipped:
        document = {"paths_from": start} | document
    _save_beside_users_files(folder, _SWEEP_FILES, to_yaml(document).encode())


def save_provenance(folder: ResultsFolder, provenance: Provenance) -> None:
    folder.replace(PROVENANCE_FILE, provenance.model_dump_json(indent=1).encode())
    lines = []
    for path, digest in {
        path: digest for each in provenance.data for path, digest in each.files.items()
    }.items():
        escaped = path.replace("\\", "\\\\").replace("\n", "\\n")  # as sha256sum writes them
        lines.append("\\" * (escaped != path) + f"{digest}  {escaped}\n")
    _save_beside_users_files(folder, _CHECKSUM_FILES, "".join(lines).encode())


def _signed(contents: bytes) -> bytes:
    return b"%s %s\n%s" % (_HEADER, hashlib.sha256(contents).hexdigest()[:8].encode(), contents)


def _is_ours(path: Path) -> bool:
    contents = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    return contents == _signed(contents.partition(b"\n")[2])


def _save_beside_users_files(folder: ResultsFolder, names: Sequence[str], contents: bytes) -> None:
    """Under the first of the names that no file of the user's has. Without contents, under none."""
    paths = [folder.path / name for name in names]
    with writing_to(folder.path):
        free = [path for path in paths if not os.path.lexists(path) or _is_ours(path)]
        for path in free[bool(contents) :]:
            path.unlink(missing_ok=True)
    if contents and paths[0] not in free:
        _log.info("%s is yours, so this run's is %s", paths[0], free[0] if free else "not saved")
    if contents and free:
        folder.replace(free[0].name, _signed(contents))


def gather_provenance(
    file: SweepFile,
    out: Path,
    fields: Iterable[tuple[FieldWork, str]],
    records: Sequence[Record],
    more_files: Iterable[str] = (),
) -> Provenance:
    """Each field comes with the fingerprint that its cases had. `more_files` are likely to be used too."""
    tried = [record for record in records if record.status != "skipped"]
    versions = [(each.label, each.codec_version) for each in tried]
    versions += [(each.workload, each.workload_version) for each in tried if isinstance(each, WorkloadRecord)]
    software: list[tuple[str, str | None]] = [("python", platform.python_version())]
    for run in read_runs([out / WORKLOADS_FOLDER, out], {record.run_id for record in tried}):
        for machine in run.machines:
            software += [(name, machine.versions.get(name)) for name in ("cuda", "nvrtc")]
            software.append(("driver", machine.gpu.driver if machine.gpu else None))
    files, (packages, plugins) = _code_files(file.folder, tried, more_files), installed_packages()
    imported = {name.removeprefix("module ") for record in tried for name in record.dependencies}
    key = {*CORE_PACKAGES, *plugins, *(name.lower().replace("_", "-") for name in imported)}
    return Provenance(
        data=[_field_data(work, fingerprint, out) for work, fingerprint in fields],
        codecs=_joined(versions),
        files={as_text(name): digest for name, digest in files.items()},
        commits=_commits(file, [(file.folder / name).resolve() for name in files]),
        devices=sorted({record.device_name for record in tried if record.device_name}),
        platform=_joined(software),
        key_packages=sorted(key & packages.keys()),
        packages=packages,
    )


def _joined(versions: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    by_name = defaultdict(set)
    for name, version in versions:
        if version:
            by_name[name].add(version)
    return {name: ", ".join(sorted(own)) for name, own in by_name.items()}


def _field_data(work: FieldWork, fingerprint: str, out: Path) -> FieldData:
    field, files = work.field, {}
    in_project = work.path and not work.path.startswith(("/", "~", "$"))
    with contextlib.suppress(UsageError, OSError):  # its cases have failed, and say why
        paths = files_behind(field)
        if paths and field.source.fingerprint() != fingerprint:
            _log.warning("%s %s changed during the run, so it gets no checksum", field.dataset, field.name)
            paths = []
        for path in paths:
            name = os.path.relpath(path, out.resolve()) if in_project else str(path)
            files[as_text(name)] = file_sha256(path)
    return FieldData(dataset=field.dataset, field=field.name, fingerprint=as_text(fingerprint), files=files)


def _code_files(folder: Path, records: Sequence[Record], more: Iterable[str]) -> dict[str, str]:
    """Those that plugins were seen to use, and those that a codec's name or an option names."""
    stamps: dict[str, str] = {}
    typed = set(more)
    for record in records:
        stamps |= users_files(record.dependencies)
        for source in record.metrics.sources.values() if record.metrics else ():
            stamps |= users_files(source.dependencies)
        options = record.options | (record.workload_options if isinstance(record, WorkloadRecord) else {})
        values = (each for value in options.values() for each in as_list(value) if isinstance(each, str))
        typed |= {record.codec.partition(":")[0], *values}
    files = {}
    for name, stamp in sorted((dict.fromkeys(map(os.path.normpath, typed), "") | stamps).items()):
        with contextlib.suppress(OSError):
            if os.path.isfile(folder / name):
                digest = file_sha256(folder / name)
                files[name] = digest if digest.startswith(stamp) else "changed during the run"
    return files


def _git(folder: Path, *arguments: str | Path) -> list[str]:
    """The items that it prints. There are none without git, or outside a repository."""
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", folder, *arguments]
    try:
        printed = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return []
    return list(filter(None, re.split("\0" if "-z" in arguments else "\n", os.fsdecode(printed))))


def _commits(file: SweepFile, used: list[Path]) -> dict[str, Commit]:
    """No remote is recorded, since its address may hold a password."""
    folders = [file.folder] * (not file.is_shipped)
    if not (file.is_shipped or results_beside(file)):
        used = [file.path.resolve(), *used]
    heads = {
        Path(found[0]): found[1]
        for folder in dict.fromkeys([*folders, *(path.parent for path in used)])
        if (found := _git(folder, "rev-parse", "--show-toplevel", "HEAD"))
    }
    commits = {}
    for root, head in heads.items():
        changed = [each[3:] for each in _git(root, "status", "-z", "--no-renames", "--untracked-files=no")]
        changed = [
            name for name in changed if root / name in used or not _is_result(root / name, file.folder)
        ]
        if inside := [path for path in used if path.is_relative_to(root)]:
            changed += _git(root, "ls-files", "-z", "--others", "--exclude-standard", "--", *inside)
        place = as_text(os.path.relpath(root, file.folder))
        commits[place] = Commit(id=head, dirty=bool(changed), uncommitted=sorted(map(as_text, changed)))
    return commits


def _is_result(path: Path, project: Path) -> bool:
    """Results may be committed too, and a run changes those without changing any code."""
    return any((each / RECORDS_FILE).exists() and not project.is_relative_to(each) for each in path.parents)
