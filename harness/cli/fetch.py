"""`gpress fetch`: brings a real data set here ahead of a run."""

from pathlib import Path

from rich.console import Console

from harness.data.resolve import resolve_fields
from harness.data.sdrbench_files import files_of, find_copy, obtain, size_of
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry


def fetch_dataset(name: str, fields: list[str] | None, console: Console) -> None:
    if not name:
        raise UsageError("give the name of a data set; `gpress list datasets` shows them")
    wanted = resolve_fields(DatasetEntry(name=name, fields=fields or None), Path())
    if not (files := files_of(wanted)):
        console.out(f"{name} is generated when a sweep runs, so there is nothing to fetch.")
        return
    missing = [file for file in files if not find_copy(file)]
    console.out(f"{name}: {size_of(files)} in all, of which {size_of(missing)} must be downloaded.")
    if unverified := [field.name for field in obtain(wanted) if field.origin != "real"]:
        raise UsageError(f"{name}: the checksum is wrong for {', '.join(unverified)}")
    console.out(f"{name} is here, and matches SDRBench's checksums.")
