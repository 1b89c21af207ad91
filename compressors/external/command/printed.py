"""Reads figures from what a program printed, and converts them to seconds and bytes."""

import math
import re
from typing import Literal, TypeAlias

TimeUnit: TypeAlias = Literal["s", "ms", "us", "ns", "GB/s", "GiB/s", "MB/s", "MiB/s", "MiB/ms"]
SizeUnit: TypeAlias = Literal["bytes", "ratio"]

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_BYTES_PER_SECOND = {"GB/s": 1e9, "GiB/s": 2**30, "MB/s": 1e6, "MiB/s": 2**20, "MiB/ms": 1000 * 2**20}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_QUOTED_CHARACTERS = 400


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
        figures = self._figures(pattern)
        return [
            figure * _SECONDS[unit] if unit in _SECONDS else nbytes / (figure * _BYTES_PER_SECOND[unit])
            for figure in figures[1:] or figures
        ]

    def size(self, pattern: str, unit: SizeUnit, nbytes: int) -> int:
        figure = self._figures(pattern)[-1]
        return math.ceil(figure if unit == "bytes" else nbytes / figure)

    def _figures(self, pattern: str) -> list[float]:
        if not (found := re.findall(pattern, self._text, re.MULTILINE)):
            raise self.error(f"printed nothing that matches '{pattern}'")
        for text in found:
            if (
                not re.fullmatch(r"\s*\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", text)
                or not 0 < float(text) < math.inf
            ):
                raise self.error(f"printed {text!r} where '{pattern}' needs a positive number")
        return [float(text) for text in found]
