"""The `command` codec: a program as a compressor."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import FLOATS, NUMBERS, Array, Device, as_bytes, dtype_named, move
from compressors.bounds import value_range
from compressors.codec import Codec, Kind, ProgramReport, source_hash
from compressors.errors import BoundError, CodecError, PayloadOverflowError
from compressors.external.builds import build_hash
from compressors.external.command.options import (
    FILES,
    CommandOptions,
    Values,
    fill_in,
    used_in,
    values_describing,
)
from compressors.external.command.program import Printed, Scratch
from compressors.options import CodecOptions, expand, locate
from compressors.plan import Job, Plan


@dataclass
class Run:
    """What one start of a program gave. The times are those that it printed."""

    wall_seconds: float
    claimed_violation: str | None
    seconds: dict[str, list[float]] = field(default_factory=dict)
    payload: NDArray[np.uint8] | None = None
    payload_bytes: int = 0
    decoded: NDArray[Any] | None = None

    def add_to(self, report: ProgramReport) -> None:
        for direction, seconds in self.seconds.items():
            report.seconds.setdefault(direction, []).extend(seconds)
            report.process_seconds.setdefault(direction, []).append(self.wall_seconds)
        report.decoded = self.decoded
        report.claimed_violation = report.claimed_violation or self.claimed_violation


class Command(Codec):
    Options: ClassVar[type[CodecOptions]] = CommandOptions
    kinds: ClassVar[tuple[Kind, ...]] = tuple(Kind)
    devices: ClassVar[tuple[Device, ...]] = ("cpu", "gpu")
    in_process = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.kind, self.foreign_gpu = self.recipe.kind, self.recipe.gpu_name
        self.decodes = bool(self.recipe.decompress) and not self.recipe.decompress_needs_input
        self.writes_output = self.recipe.writes_output
        if "pw_rel_bound" in used_in(self.recipe.compress):
            self.bound_modes = ("pw_rel",)

    @property
    def recipe(self) -> CommandOptions:
        recipe: CommandOptions = self.options
        return recipe

    @property
    def label(self) -> str:
        return Path(self.recipe.compress[0]).name

    @property
    def version(self) -> str:
        """Covers the programs, and every script or settings file that their arguments name."""
        lines: list[list[str]] = []
        for job in self._kinds_of_job():
            with contextlib.suppress(CodecError):  # the program for one dtype may not have been built
                lines += self._lines_without_data(job)
        files = [self.folder / argument for line in lines for argument in line]
        return f"{build_hash(filter(os.path.isfile, files))}+{source_hash(Path(__file__).parent)}"

    def unavailable(self, device: Device) -> str | None:
        try:
            self._lines_without_data(self._kinds_of_job()[0])
            self._environment()
            if (scratch := self._scratch()) and not (scratch.is_dir() and os.access(scratch, os.W_OK)):
                return f"scratch must be a folder that can be written to, which {scratch} is not"
        except CodecError as error:
            return str(error)
        return super().unavailable(device)

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if problem := super().unsupported(shape, dtype):
            return problem
        if (counts := self.recipe.dimensions) and len(shape) not in counts:
            return f"it takes {', '.join(map(str, counts))} dimensions, not {len(shape)}"
        return None

    def make_plan(self, job: Job) -> Plan:
        if not self.decodes:
            raise CodecError(
                f"{self.label} has no program that decodes a stream alone, so it can only be benchmarked"
            )
        return _CommandPlan(self, job)

    def run_program(self, job: Job, data: Array, timed: bool) -> ProgramReport:
        """A program is repeated only for the times that it prints."""
        if (own := self.carrying(job)) is not job:
            padded = np.pad(as_bytes(move(data, "cpu")), (0, own.nbytes - job.nbytes))
            report = self.run_program(own, padded.view(own.dtype).reshape(own.shape), timed)
            if report.decoded is not None:
                report.decoded = as_bytes(report.decoded)[: job.nbytes].view(job.dtype).reshape(job.shape)
            return report
        recipe = self.recipe
        report = ProgramReport(verified=recipe.writes_stream and recipe.writes_output)
        runs = recipe.runs if timed else 1
        prints_times = recipe.compress_time_pattern or (
            recipe.decompress_time_pattern and not recipe.decompress
        )
        for _ in range(runs if prints_times else 1):
            (compression := self.run_compress(data, job)).add_to(report)
        report.payload_bytes = compression.payload_bytes
        if recipe.decompress:
            original = data if recipe.decompress_needs_input else None
            for _ in range(runs if recipe.decompress_time_pattern else 1):
                self.run_decompress(compression.payload, job, original).add_to(report)
        return report

    def run_compress(self, data: Array, job: Job) -> Run:
        """Without a `decompress` command, this one run must give all that there is to know."""
        recipe = self.recipe
        with self._running(recipe.compress, job, input=data) as (run, printed, files):
            run.seconds["compress"] = printed.seconds(
                recipe.compress_time_pattern, recipe.time_unit, job.nbytes
            )
            if recipe.writes_stream:
                run.payload = _read(files["stream"], printed)
                run.payload_bytes = run.payload.size
            elif recipe.size_pattern:
                run.payload_bytes = printed.size(recipe.size_pattern, recipe.size_unit, job.nbytes)
            if not recipe.decompress:
                self._take_decoding(run, printed, files, job)
        return run

    def run_decompress(self, payload: Array, job: Job, original: Array | None = None) -> Run:
        """The program finds nothing but the stream in its scratch folder, unless it needs the original."""
        assert self.recipe.decompress
        with self._running(self.recipe.decompress, job, stream=payload, input=original) as ended:
            self._take_decoding(*ended, job)
        return ended[0]

    def values_for(self, job: Job) -> Values:
        """Of the placeholders, apart from the files and the relative bound."""
        variables = {name: expand(value) for name, value in self.recipe.variables.items()}
        return values_describing(job) | {"rate": f"{self.recipe.rate:.12g}"} | variables

    def range_of(self, data: Array) -> float:
        """What the program will multiply a relative bound by."""
        return value_range(data).scaled(1)

    def relative_bound(self, data: Array, job: Job) -> float:
        assert job.abs_bound is not None
        if not (span := self.range_of(data)):
            raise BoundError(f"{self.label}: it takes a relative bound, which a constant field does not have")
        return job.abs_bound / span

    @contextlib.contextmanager
    def _running(
        self, arguments: list[str], job: Job, **contents: Array | None
    ) -> Iterator[tuple[Run, Printed, dict[str, Path]]]:
        """`contents` are those of the files that it finds, by their placeholders."""
        values = self.values_for(job)
        if "rel_bound" in used_in(arguments):
            values["rel_bound"] = repr(self.relative_bound(contents["input"], job))
        with contextlib.closing(Scratch(self._scratch())) as scratch:
            files = {each: scratch.path / name for each, name in self.recipe.file_names.items()}
            try:
                for role, array in contents.items():
                    if array is not None:
                        files[role].write_bytes(as_bytes(move(array, "cpu")).data)
            except OSError as error:
                raise OSError(
                    f"{error.strerror} in {scratch.path.parent}; set scratch to another folder"
                ) from None
            paths = {name: str(path) for name, path in (files | {"scratch": scratch.path}).items()}
            line = self._line(arguments, values | paths)
            printed, seconds = scratch.launch(line, self.folder, self._environment(), self.recipe.time_limit)
            yield Run(seconds, printed.find(self.recipe.violation_pattern)), printed, files

    def _take_decoding(self, run: Run, printed: Printed, files: dict[str, Path], job: Job) -> None:
        recipe = self.recipe
        run.seconds["decompress"] = printed.seconds(
            recipe.decompress_time_pattern, recipe.time_unit, job.nbytes
        )
        if recipe.writes_output:
            if (raw := _read(files["output"], printed)).size != job.nbytes:
                raise printed.error(f"wrote {raw.size} bytes of output for an array of {job.nbytes}")
            run.decoded = raw.view(job.dtype).reshape(job.shape)

    def _line(self, arguments: list[str], values: Values) -> list[str]:
        name, *rest = fill_in(arguments, values)
        beside = (self.folder / name).absolute()
        if found := shutil.which(beside) or ("/" not in name and shutil.which(name)):
            return [os.path.abspath(found), *rest]
        if os.path.isfile(beside):
            raise CodecError(f"{beside} is not executable; run chmod +x on it")
        raise CodecError(
            f"there is no program {beside}" + ("" if "/" in name else f", and no {name} on PATH")
        )

    def _lines_without_data(self, job: Job) -> list[list[str]]:
        values = self.values_for(job) | dict.fromkeys((*FILES, "rel_bound"), "")
        return [self._line(each, values) for each in (self.recipe.compress, self.recipe.decompress) if each]

    def _kinds_of_job(self) -> list[Job]:
        """The dtype and the kind of bound can be part of a program's name."""
        jobs = [Job((1,), dtype_named(dtype), 1.0, "cpu") for dtype in self.own_dtypes]
        if "pw_rel" in self.bound_modes:
            jobs += [replace(job, abs_bound=None, pw_rel_bound=0.5) for job in jobs]
        return jobs

    @property
    def own_dtypes(self) -> tuple[str, ...]:
        return tuple(self.recipe.dtypes or (NUMBERS if self.kind is Kind.LOSSLESS else FLOATS))

    def _environment(self) -> dict[str, str]:
        return {name: expand(value) for name, value in self.recipe.environment.items()}

    def _scratch(self) -> Path | None:
        return locate(self.recipe.scratch, self.folder) if self.recipe.scratch else None


def _read(path: Path, printed: Printed) -> NDArray[np.uint8]:
    if not path.is_file():
        present = ", ".join(sorted(each.name for each in path.parent.iterdir())) or "nothing"
        raise printed.error(f"wrote no {path.name}; its scratch folder holds {present}")
    return np.fromfile(path, np.uint8)


class _CommandPlan(Plan):
    """For the library and `gpress check`. Its calls take as long as the files do, so nothing times them."""

    def __init__(self, codec: Command, job: Job) -> None:
        super().__init__(job, 4 * job.nbytes + 2**20)
        self._codec, self._size = codec, 0

    def encode(self, data: Array, buffer: Array) -> None:
        run = self._codec.run_compress(data, self.job)
        if run.payload_bytes > self.max_payload_bytes:
            raise PayloadOverflowError(
                f"it wrote {run.payload_bytes} bytes for an array of {self.job.nbytes}"
            )
        self._size = run.payload_bytes
        buffer[: self._size] = move(run.payload, self.job.device)

    def payload_size(self) -> int:
        return self._size

    def decode(self, payload: Array, out: Array) -> None:
        out[...] = move(self._codec.run_decompress(payload, self.job).decoded, self.job.device)
