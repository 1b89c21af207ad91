"""What the results in a folder came from, and how that differs between two folders."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pydantic

from harness.data.field import listed

PROVENANCE_FILE = "provenance.json"

_log = logging.getLogger(__name__)


class FieldData(pydantic.BaseModel):
    dataset: str
    field: str
    fingerprint: str
    """The recipe of a generated field, or else its files' SHA-256 and how they were read."""
    files: dict[str, str] = {}
    """The SHA-256 of each. A relative path starts in the results folder."""


class Commit(pydantic.BaseModel):
    id: str
    dirty: bool
    uncommitted: list[str]

    def __str__(self) -> str:
        return self.id[:12] + (f" with uncommitted changes to {listed(self.uncommitted)}" * self.dirty)


class Provenance(pydantic.BaseModel):
    data: list[FieldData]
    codecs: dict[str, str]
    """The version of each codec, by its label, and of each workload."""
    files: dict[str, str]
    """The SHA-256 of the user's files that those used. Paths start where the sweep's do."""
    commits: dict[str, Commit]
    """By the path of the repository."""
    devices: list[str]
    platform: dict[str, str]
    """The versions of Python, and on a GPU of CUDA and the driver."""
    key_packages: list[str]
    """Those on which the results are known to depend."""
    packages: dict[str, str]


def read_provenance(folder: Path) -> Provenance | None:
    """None for the results of release 0.1.0."""
    try:
        return Provenance.model_validate_json((folder / PROVENANCE_FILE).read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, pydantic.ValidationError):
        _log.warning("cannot read %s, so it is left out", folder / PROVENANCE_FILE)
        return None


def differences(old: Provenance, new: Provenance) -> list[str]:
    """One line each, with those first that are likeliest to change a result."""
    key = sorted({*old.key_packages, *new.key_packages})
    others = sorted((old.packages | new.packages).keys() - set(key))
    lines = [
        *_of_data(old, new),
        *(f"package {each}" for each in _changes(old.packages, new.packages, key)),
        *_changes(old.platform, new.platform, _in_both(old.platform, new.platform)),
        *(f"codec {each}" for each in _changes(old.codecs, new.codecs, _in_both(old.codecs, new.codecs))),
    ]
    if edited := [name for name in _in_both(old.files, new.files) if old.files[name] != new.files[name]]:
        lines.append(f"files with other contents: {listed(edited)}")
    for place, commit in old.commits.items():
        name = "commit" if len(old.commits) == 1 else f"commit of {place}"
        if commit != new.commits.get(place):
            lines.append(f"{name}: {commit} → {new.commits.get(place, 'no repository')}")
    if old.devices and new.devices and old.devices != new.devices:
        lines.append(f"device: {listed(old.devices)} → {listed(new.devices)}")
    if changed := _changes(old.packages, new.packages, others):
        lines.append(f"other packages: {listed(changed)}")
    return lines


def _in_both(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [name for name in old if name in new]


def _changes(old: Mapping[str, str], new: Mapping[str, str], names: Iterable[str]) -> list[str]:
    return [
        f"{name} {old.get(name, 'absent')} → {new.get(name, 'absent')}"
        for name in names
        if old.get(name) != new.get(name)
    ]


def _of_data(old: Provenance, new: Provenance) -> Iterator[str]:
    before, now = ({f"{each.dataset} {each.field}": each for each in side.data} for side in (old, new))
    changed = [name for name in before if name in now and before[name].fingerprint != now[name].fingerprint]
    if generated := [name for name in changed if not before[name].files]:
        recipes = " → ".join(side[generated[0]].fingerprint for side in (before, now))
        yield f"data generated in another way: {listed(generated)} ({recipes})"
    kinds = {
        "with other contents": [name for name in changed if before[name].files],
        "that is gone": [name for name in before if name not in now],
        "that is new": [name for name in now if name not in before],
    }
    yield from (f"data {kind}: {listed(names)}" for kind, names in kinds.items() if names)
