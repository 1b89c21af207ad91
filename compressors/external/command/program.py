"""Runs a program once, in a scratch folder, and reads times and sizes from what it printed."""

import math
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Literal, TypeAlias

TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns", "GB/s", "GiB/s", "MB/s", "MiB/s", "MiB/ms"]
SizeUnit: TypeAlias = Literal["bytes", "ratio"]

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_BYTES_PER_SECOND = {"GB/s": 1e9, "GiB/s": 2**30, "MB/s": 1e6, "MiB/s": 2**20, "MiB/ms": 1000 * 2**20}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_QUOTED_CHARACTERS = 400
# Once its input ends, as it does however this process ends, it kills the program's group and removes the
# folder. So neither a program nor gigabytes are left behind, even by kill -9.
_CLEAN_UP = 'read group && { read _; kill -9 "-$group" 2>/dev/null; }; rm -rf "$0"'


class ProgramError(RuntimeError):
    """A program failed, ran out of time, or did not write or print what it should."""


class Printed:
    """A program's standard output and standard error, together."""

    def __init__(self, program: str, raw: bytes) -> None:
        self._program, self._text = program, _COLOUR_CODE.sub("", raw.decode(errors="replace"))

    def error(self, what_it_did: str) -> ProgramError:
        end = " ".join(self._text.split())[-_QUOTED_CHARACTERS:]
        return ProgramError(
            f"{self._program} {what_it_did}. " + (f"It ended with: {end}" if end else "It printed nothing")
        )

    def find(self, pattern: str | None) -> str | None:
        match = re.search(pattern, self._text, re.MULTILINE) if pattern else None
        return match[0] if match else None

    def seconds(self, pattern: str | None, unit: TimeUnit | None, nbytes: int) -> list[float]:
        """Of a program that repeats its work, the first time is taken for a warm-up and left out."""
        if pattern is None or unit is None:
            return []
        numbers = self._numbers(pattern)
        return [
            number * _SECONDS[unit] if unit in _SECONDS else nbytes / (number * _BYTES_PER_SECOND[unit])
            for number in numbers[1:] or numbers
        ]

    def size(self, pattern: str, unit: SizeUnit, nbytes: int) -> int:
        number = self._numbers(pattern)[-1]
        return math.ceil(number if unit == "bytes" else nbytes / number)

    def _numbers(self, pattern: str) -> list[float]:
        if not (found := re.findall(pattern, self._text, re.MULTILINE)):
            raise self.error(f"printed nothing that matches '{pattern}'")
        for text in found:
            if (
                not re.fullmatch(r"\s*\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", text)
                or not 0 < float(text) < math.inf
            ):
                raise self.error(f"printed {text!r} where '{pattern}' needs a positive number")
        return [float(text) for text in found]


class Scratch:
    """A folder for one start of a program."""

    def __init__(self, parent: Path | None) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="gpress-", dir=parent)).absolute()
        cleaner = ["/bin/sh", "-c", _CLEAN_UP, str(self.path)]
        self._cleaner = subprocess.Popen(cleaner, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)

    def close(self) -> None:
        self._cleaner.communicate()

    def launch(
        self, arguments: Sequence[str], folder: Path, environment: Mapping[str, str], time_limit: float
    ) -> tuple[Printed, float]:
        """What the program printed, and the seconds from its start to its end."""
        with tempfile.TemporaryFile() as log:  # a pipe would stay open for as long as any child lives
            started, failure = time.perf_counter(), None
            try:
                if status := self._run(arguments, folder, os.environ | environment, log, time_limit):
                    failure = describe_status(status)
            except subprocess.TimeoutExpired:
                failure = f"passed its time_limit of {time_limit:g} s"
            except FileNotFoundError:  # the program itself was found before
                failure = (
                    "could not be started: its #! line names no interpreter here, or has a Windows line end"
                )
            except OSError as error:
                failure = f"could not be started: {error.strerror}"
            seconds = time.perf_counter() - started
            log.seek(0)
            printed = Printed(Path(arguments[0]).name, log.read())
        if failure:
            raise printed.error(failure)
        return printed, seconds

    def _run(
        self,
        arguments: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        log: IO[bytes],
        limit: float,
    ) -> int:
        with subprocess.Popen(
            arguments,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as program:
            try:
                assert self._cleaner.stdin
                self._cleaner.stdin.write(b"%d\n" % program.pid)
                return program.wait(limit)
            finally:
                program.kill()


def describe_status(status: int) -> str:
    if status < 0:
        return f"died of signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
