"""A results folder: `results.jsonl` is the truth, and all else in it is made from that."""

from pathlib import Path

import pydantic

from harness.errors import UsageError
from harness.results.record import Record

RECORDS_FILE = "results.jsonl"


def create_folder(folder: Path) -> None:
    if (folder / RECORDS_FILE).exists():
        raise UsageError(f"{folder} already holds results; choose another folder with --out")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RECORDS_FILE).touch()
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None


def append_record(folder: Path, record: Record) -> None:
    with (folder / RECORDS_FILE).open("a", encoding="utf-8") as file:
        file.write(record.model_dump_json() + "\n")


def read_records(folder: Path) -> list[Record]:
    path = folder / RECORDS_FILE
    try:
        return [Record.model_validate_json(line) for line in path.read_bytes().splitlines()]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except pydantic.ValidationError as error:
        raise UsageError(f"{path} is damaged: {error.errors()[0]['msg']}") from None
