"""The file that a command writes: whole or not at all, and never over another unasked."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from compressors.atomic import writing_atomically
from harness.errors import UsageError


def check_target(target: Path, force: bool, *sources: Path) -> None:
    """Before any work is done."""
    if str(target) == "-":
        raise UsageError("gpress does not write to standard output; give the name of a file")
    with _explaining_failure(target):
        if not _destination(target).parent.is_dir():
            raise UsageError(f"there is no folder {_destination(target).parent}; make it first")
        if not target.exists():
            return
        if any(target.samefile(source) for source in sources):
            raise UsageError(f"{target} is the input, which is never replaced; choose another name")
        if not target.is_file():
            raise UsageError(f"{target} is not a regular file; give the name of one to write")
        if not force:
            raise FileExistsError


@contextlib.contextmanager
def writing(target: Path, force: bool) -> Iterator[BinaryIO]:
    # A batch system's SIGTERM, or a lost terminal, would leave the partial file. Under nohup it goes on.
    fatal = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for each in fatal:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        with _explaining_failure(target), writing_atomically(_destination(target), overwrite=force) as file:
            yield file
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


def _destination(target: Path) -> Path:
    """A link stays a link."""
    return Path(os.path.realpath(target))


@contextlib.contextmanager
def _explaining_failure(target: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise UsageError(f"{target} exists; choose another name, or replace it with --force") from None
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror or error}") from None
