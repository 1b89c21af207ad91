"""The peers that are programs, as presets of the `command` codec."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from compressors.arrays import FLOATS, Array, array_module, device_of, without_unit_axes, xyz
from compressors.bounds import value_range
from compressors.codec import Kind, ProgramReport, source_hash
from compressors.errors import BoundError
from compressors.external.builds import UsersBuild
from compressors.external.command import Command
from compressors.external.command.codec import Run
from compressors.external.command.options import CommandOptions, LaunchOptions, Values
from compressors.external.command.program import ProgramError
from compressors.external.upstream.libraries import bound_as
from compressors.options import CodecOptions
from compressors.plan import Job

# CUDA would otherwise load each kernel at its first launch, while the program's timer runs.
_LOAD_KERNELS_AT_START = {"CUDA_MODULE_LOADING": "EAGER"}


class PresetOptions(LaunchOptions):
    path: str | None = None


class Preset(UsersBuild, Command):
    Options: ClassVar[type[CodecOptions]] = PresetOptions
    kind = Kind.ERROR_BOUNDED
    kinds: ClassVar[tuple[Kind, ...]] = ()

    settings: ClassVar[dict[str, Any]]
    """Options of `command`. `{program}` is the user's build."""
    max_bytes: ClassVar[float]

    @property
    def chosen_settings(self) -> dict[str, Any]:
        """Further ones, which its own options decide."""
        return {}

    @cached_property
    def recipe(self) -> CommandOptions:
        launching = self.options.model_dump(include=set(LaunchOptions.model_fields))
        variables = self.options.model_dump(exclude={"path", *launching}) | {"program": "", "decoder": ""}
        return CommandOptions(
            **self.settings | self.chosen_settings,
            **launching,
            variables=variables,
            environment=_LOAD_KERNELS_AT_START,
        )

    @property
    def version(self) -> str:
        return f"{super().version}.{source_hash(Path(__file__).parent)}"

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if (nbytes := math.prod(shape) * dtype.itemsize) > self.max_bytes:
            return f"it takes up to {self.max_bytes} bytes, not {nbytes}"
        return super().unsupported(shape, dtype)

    def values_for(self, job: Job) -> Values:
        if job.abs_bound == 0:
            raise BoundError(f"{self.label}: it needs a bound above 0")
        return super().values_for(job) | {"program": str(self.path)}


class CusziOptions(PresetOptions):
    predictor: Literal["spline", "lorenzo"] = "spline"


class UpstreamCuszi(Preset):
    Options = CusziOptions
    file_name, variable, max_bytes = "cuszi", "GPRESS_CUSZI", 4 * (2**31 - 1)
    # The bound must be relative: the spline predictor tunes itself by it.
    settings: ClassVar[dict[str, Any]] = {
        "compress": [
            *("{program}", "-t", "f32", "-m", "r2r", "-e", "{rel_bound}", "-i", "{input}"),
            *("-l", "{shape_reversed:x}", "-p", "{predictor}", "-z", "-R", "time"),
        ],
        "decompress": ["{program}", "-i", "{stream}", "-x", "-R", "time"],
        "stream_file": "input.raw.cusza",
        "output_file": "input.raw.cuszx",
        "compress_time_pattern": r"\(total\) +(\S+)",
        "decompress_time_pattern": r"\(total\) +(\S+)",
        "time_unit": "ms",
        "dtypes": "float32",
        "dimensions": [1, 2, 3],
    }

    @property
    def label(self) -> str:
        return "cuSZ-I spline" if self.options.predictor == "spline" else "cuSZ-I Lorenzo"

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if self.options.predictor == "spline" and len(shape) != 3:
            return f"its spline predictor takes 3 dimensions, not {len(shape)}"
        return super().unsupported(shape, dtype)


class UpstreamFzgpu(Preset):
    file_name, variable, max_bytes = "fz-gpu", "GPRESS_FZGPU", 2**31 - 1
    settings: ClassVar[dict[str, Any]] = {
        "compress": ["{program}", "{input}", "{nx}", "{ny}", "{nz}", "{rel_bound}"],
        "compress_time_pattern": r"^compression e2e time: (\S+)",
        "decompress_time_pattern": r"^decompression e2e time: (\S+)",
        "time_unit": "s",
        "size_pattern": r"^compressed size: (\S+)",
        "violation_pattern": r"^.* verification fail$",
        "dtypes": "float32",
        "dimensions": [1, 2, 3],
    }
    label = "FZ-GPU"

    def range_of(self, data: Array) -> float:
        """It takes the range after padding with zeros, which would loosen the bound."""
        low, high = value_range(data)
        return max(high, 0) - min(low, 0) if data.size % 2048 else high - low


class UpstreamPfpl(Preset):
    file_name, variable, max_bytes = "f32_abs_compress_cuda", "GPRESS_PFPL", 2147221528
    settings: ClassVar[dict[str, Any]] = {
        "compress": ["{program}", "{input}", "{stream}", "{abs_bound}"],
        "decompress": ["{decoder}", "{stream}", "{output}"],
        "compress_time_pattern": r"^lc comp ecltime, +(\S+)",
        "decompress_time_pattern": r"^lc decomp ecltime, +(\S+)",
        "time_unit": "s",
    }
    label = "PFPL"
    bound_modes = ("abs", "pw_rel")

    def values_for(self, job: Job) -> Values:
        """It has a program for each type, kind of bound and direction, all in one folder or in bin/f32/gpu/
        and the like. Its "rel" is the pointwise one."""
        prefix, folder = f"f{8 * job.dtype.itemsize}", self.path.parent
        if folder.parent.name in ("f32", "f64"):
            folder = folder.parents[1] / prefix / folder.name
        prefix += "_rel" if job.pw_rel_bound else "_abs"
        return super().values_for(job) | {
            "program": str(folder / f"{prefix}_compress_cuda"),
            "decoder": str(folder / f"{prefix}_decompress_cuda"),
            "abs_bound": repr(self._bound(job)),  # which stands for either kind
        }

    def _bound(self, job: Job) -> float:
        if not job.pw_rel_bound:
            return bound_as(job.dtype, job, self.label)
        # It works to 1 + bound in the data's type, which must not round up.
        if job.pw_rel_bound < (spacing := float(np.finfo(job.dtype).eps)):
            raise BoundError(f"{self.label}: it needs a pointwise bound of at least {spacing:.3g}")
        return math.floor(job.pw_rel_bound / spacing) * spacing


class CuszhiOptions(PresetOptions):
    mode: Literal["ratio", "speed"] = "ratio"
    tuning: Literal["cr-first", "rd-first", "none"] = "cr-first"


class UpstreamCuszhi(Preset):
    Options = CuszhiOptions
    file_name, variable, max_bytes = "cuszhi", "GPRESS_CUSZHI", UpstreamCuszi.max_bytes
    # It grew out of cuSZ-I, and has its files, its report and its tuning by the relative bound.
    settings: ClassVar[dict[str, Any]] = UpstreamCuszi.settings | {
        "compress": [
            *("{program}", "--report", "time", "-z", "-t", "f32", "-m", "r2r"),
            *("--dim3", "{shape_reversed:x}", "-e", "{rel_bound}", "--predictor", "spline3"),
            *("-i", "{input}", "-s", "{mode}", "-a", "{tuning}"),
        ],
        "decompress": ["{program}", "--report", "time", "-x", "-i", "{stream}"],
        "dimensions": [2, 3],
    }

    @property
    def label(self) -> str:
        return f"cuSZ-Hi {self.options.mode}"

    def values_for(self, job: Job) -> Values:
        # Its tuner counts samples in unsigned numbers. On an axis shorter than its block they wrap around,
        # and it runs for minutes or more. One axis of 64 in 2D only costs it time.
        x, y, z = xyz(without_unit_axes(job.shape))
        can_tune = min(x, y, z) > 16 if z > 1 else min(x, y) >= 64 and max(x, y) > 64
        return super().values_for(job) | {
            "shape_reversed": [str(x), str(y), str(z)],
            "mode": {"ratio": "cr", "speed": "tp"}[self.options.mode],
            "tuning": self.options.tuning if can_tune and self.options.tuning != "none" else "0",
        }


_TIMES_IN_SECONDS = {
    "compress_time_pattern": r"^encoding time: (\S+) s",
    "decompress_time_pattern": r"^decoding time: (\S+) s",
    "time_unit": "s",
    "dtypes": FLOATS,
}
_PRECISIONS = {"float32": "single", "float64": "double"}


class SleekOptions(PresetOptions):
    mode: Literal["lossy", "lossless"] = "lossy"


class UpstreamSleek(Preset):
    """Its artifact build, which alone has a timer."""

    Options = SleekOptions
    kinds = (Kind.ERROR_BOUNDED, Kind.LOSSLESS)
    file_name, variable, max_bytes = "sleek_single_compressor_lossy", "GPRESS_SLEEK", math.inf
    settings: ClassVar[dict[str, Any]] = _TIMES_IN_SECONDS

    @property
    def chosen_settings(self) -> dict[str, Any]:
        compress, decompress = ["{program}", "{input}", "{stream}"], ["{decoder}", "{stream}", "{output}"]
        if self.options.mode == "lossless":
            return {"kind": Kind.LOSSLESS, "compress": compress, "decompress": decompress}
        # A stream does not hold the bound. The decoder derives it again, from the original's range.
        return {
            "compress": [*compress, "{rel_bound}"],
            "decompress": [*decompress, "{rel_bound}", "{input}"],
            "decompress_needs_input": True,
        }

    @property
    def label(self) -> str:
        return "SLEEK" if self.options.mode == "lossy" else "SLEEK lossless"

    def values_for(self, job: Job) -> Values:
        prefix, mode = self.path.parent / f"sleek_{_PRECISIONS[job.dtype.name]}", self.options.mode
        programs: Values = {
            "program": f"{prefix}_compressor_{mode}",
            "decoder": f"{prefix}_decompressor_{mode}",
        }
        return super().values_for(job) | programs

    def run_program(self, job: Job, data: Array, timed: bool) -> ProgramReport:
        report = super().run_program(job, data, timed)
        report.effective_bound = job.abs_bound and self._power_of_two(job)
        return report

    def relative_bound(self, data: Array, job: Job) -> float:
        """Midway between two powers of two, so that its own rounding cannot reach another."""
        if not array_module(device_of(data)).isfinite(data).all():
            raise BoundError(f"{self.label}: it takes the range without leaving out NaN and infinities")
        return super().relative_bound(data, replace(job, abs_bound=1.5 * self._power_of_two(job)))

    def _power_of_two(self, job: Job) -> float:
        """It uses only the bound's exponent."""
        return math.ldexp(0.5, math.frexp(bound_as(job.dtype, job, self.label))[1])


class FpcompressOptions(PresetOptions):
    mode: Literal["ratio", "speed"] = "ratio"


class UpstreamFpcompress(Preset):
    Options = FpcompressOptions
    kind = Kind.LOSSLESS
    file_name, variable = "single_src/bin/ratio-gpu-compress.exe", "GPRESS_FPCOMPRESS"
    max_bytes = 2147221504  # beyond it, the size of its buffer overflows an int
    settings: ClassVar[dict[str, Any]] = _TIMES_IN_SECONDS | {
        "kind": Kind.LOSSLESS,
        "compress": ["{program}", "{input}", "{stream}", "y"],
        "decompress": ["{decoder}", "{stream}", "{output}", "y"],
    }

    @property
    def label(self) -> str:
        return f"FPcompress {self.options.mode}"

    def values_for(self, job: Job) -> Values:
        folder = self.path.parent.parent.parent / f"{_PRECISIONS[job.dtype.name]}_src" / "bin"
        return super().values_for(job) | {
            "program": str(folder / f"{self.options.mode}-gpu-compress.exe"),
            "decoder": str(folder / f"{self.options.mode}-gpu-decompress.exe"),
        }

    def run_compress(self, data: Array, job: Job) -> Run:
        try:
            return super().run_compress(data, job)
        except ProgramError as error:
            if self.options.mode == "speed" and "illegal" in str(error):
                cause = "its speed compressor overruns its shared array `chunk`; enlarge that and build again"
                raise ProgramError(f"{cause}. {error}") from None
            raise
