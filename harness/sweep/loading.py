"""Finds a sweep file, reads it and checks it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import pydantic

from compressors.errors import did_you_mean
from compressors.options import locate
from harness.errors import UsageError
from harness.sweep.report_settings import ReportSettings
from harness.sweep.schema import Sweep
from harness.sweep.values import as_list
from harness.sweep.yaml_reader import read_yaml


@dataclass(frozen=True)
class SweepFile:
    name: str  # as the user typed it
    path: Path
    sweep: Sweep
    document: dict[str, Any]  # as it was typed
    folder: Path  # where relative paths start

    @property
    def is_shipped(self) -> bool:
        return self.path in shipped_sweeps().values()

    def error(self, key: str, message: object) -> UsageError:
        if self.sweep.paths_from and str(self.folder) in str(message):
            message = f"{message} (relative paths start in {self.folder}; paths_from sets that)"
        return UsageError(f"{self.name}: {key}: {message}")

    def with_datasets(self, changes: Sequence[dict[str, Any] | None]) -> "SweepFile":
        """For each entry the keys to set, or None to leave it out."""
        typed, entries = [], []
        for old, entry, change in zip(
            as_list(self.document["datasets"]), self.sweep.datasets, changes, strict=True
        ):
            if change is not None:
                keys = ({"name": old} if isinstance(old, str) else old) | change
                typed.append({key: value for key, value in keys.items() if value is not None})
                entries.append(entry.model_copy(update=change))
        sweep = self.sweep.model_copy(update={"datasets": entries})
        return replace(self, sweep=sweep, document=self.document | {"datasets": typed})


def shipped_sweeps() -> dict[str, Path]:
    folder = Path(str(files("harness") / "configs"))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_sweep(name: str) -> SweepFile:
    """`name` is a path, or the name of a shipped sweep."""
    path = _find(name)
    document = _read(name, path)
    if not isinstance(document, dict):
        found = "is empty" if document is None else "is not a mapping"
        raise UsageError(f"{name} {found}; a sweep file needs the keys datasets and codecs")
    try:
        sweep = Sweep.model_validate(document)
    except pydantic.ValidationError as error:
        raise UsageError(f"{name}: {describe_mistake(error)}") from None
    folder = _start_of_paths(name, path, sweep.paths_from)
    sweep = sweep.model_copy(update={"report": sweep.report.located(folder)})
    return SweepFile(name, path, sweep, document, folder)


class _WithReport(pydantic.BaseModel):
    paths_from: str | None = None
    report: ReportSettings


def load_report_settings(name: str) -> ReportSettings:
    """From a sweep file, or from one that has only the `report` key. Its cases are not looked at."""
    document = _read(name, path := _find(name))
    sections = document if isinstance(document, dict) else {}
    try:
        given = _WithReport.model_validate(sections)
    except pydantic.ValidationError as error:
        raise UsageError(f"{name}: {describe_mistake(error)}") from None
    return given.report.located(_start_of_paths(name, path, given.paths_from))


def _start_of_paths(name: str, path: Path, paths_from: str | None) -> Path:
    try:
        return locate(paths_from or "", path.parent).resolve()
    except ValueError as error:
        raise UsageError(f"{name}: paths_from: {error}") from None


def _read(name: str, path: Path) -> Any:
    try:
        return read_yaml(path)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _find(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_sweeps()
    if name not in shipped:
        raise UsageError(f"{name} is neither a file nor a shipped sweep. {did_you_mean(name, shipped)}")
    return shipped[name]


def describe_mistake(error: pydantic.ValidationError) -> str:
    first = error.errors()[0]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        message = "this key is missing; add it"
    elif first["input"] is None or first["type"] == "too_short":
        message = "it is empty; give it a value"
    elif first["type"] == "model_type":
        message = f"expected keys with values, as in {{key: value}} (got {first['input']!r})"
    elif not isinstance(first["input"], dict | list):
        message += f" (got {first['input']!r})"
        if first["type"].endswith("_parsing") and "," in first["input"]:
            message += "; write decimals with a point, and lists in [brackets]"
    return f"{key}: {message}" if key else message
