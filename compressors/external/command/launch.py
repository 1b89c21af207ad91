"""Runs a program once, with a scratch folder of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compressors.external.command.printed import Printed

_REMOVE_AT_END_OF_INPUT = (
    "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
)


@contextlib.contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """Another process removes it, so that gigabytes are not left behind when this one is killed."""
    folder = tempfile.mkdtemp(prefix="gpress-", dir=parent)
    remover = [sys.executable, "-I", "-S", "-c", _REMOVE_AT_END_OF_INPUT, folder]
    process = subprocess.Popen(remover, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield Path(folder).absolute()
    finally:
        process.communicate()


def launch(
    arguments: Sequence[str], folder: Path, environment: Mapping[str, str], time_limit: float
) -> tuple[Printed, float]:
    """What the program printed, and the seconds from its start to its end."""
    with tempfile.TemporaryFile() as log:  # a pipe would stay open for as long as any child lives
        started, failure = time.perf_counter(), None
        try:
            status = subprocess.run(
                arguments,
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=time_limit,
            ).returncode
            if status:
                died = f"died of signal {-status} ({signal.strsignal(abs(status))})" if status < 0 else None
                failure = died or f"exited with status {status}"
        except subprocess.TimeoutExpired:
            failure = f"passed its time_limit of {time_limit:g} s"
        except FileNotFoundError:  # the program itself was found before
            failure = "could not be started: its #! line names no interpreter here, or has a Windows line end"
        except OSError as error:
            failure = f"could not be started: {error.strerror}"
        seconds = time.perf_counter() - started
        log.seek(0)
        printed = Printed(Path(arguments[0]).name, log.read())
    if failure:
        raise printed.error(failure)
    return printed, seconds
