"""The peers that are programs, as presets of the `command` codec."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from compressors.arrays import Array
from compressors.bounds import value_range
from compressors.codec import Job, Kind, source_hash
from compressors.errors import BoundError
from compressors.external.builds import UsersBuild
from compressors.external.command import Command
from compressors.external.command.options import CommandOptions, LaunchOptions, Values
from compressors.external.upstream.libraries import bound_as
from compressors.options import CodecOptions

# CUDA would otherwise load each kernel at its first launch, while the program's timer runs.
_LOAD_KERNELS_AT_START = {"CUDA_MODULE_LOADING": "EAGER"}


class PresetOptions(LaunchOptions):
    path: str | None = None


class Preset(UsersBuild, Command):
    Options: ClassVar[type[CodecOptions]] = PresetOptions
    kind = Kind.ERROR_BOUNDED
    kinds = ()

    settings: ClassVar[dict[str, Any]]
    """Options of `command`. `{program}` is the user's build."""
    max_bytes: ClassVar[int]

    @cached_property
    def recipe(self) -> CommandOptions:
        launching = self.options.model_dump(include=set(LaunchOptions.model_fields))
        variables = self.options.model_dump(exclude={"path", *launching}) | {"program": "", "decoder": ""}
        return CommandOptions(
            **self.settings, **launching, variables=variables, environment=_LOAD_KERNELS_AT_START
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

    def values_for(self, job: Job) -> Values:
        """It has a program for each type and direction, all in one folder or in bin/f32/gpu/ and the like."""
        prefix, folder = f"f{8 * job.dtype.itemsize}", self.path.parent
        if folder.parent.name in ("f32", "f64"):
            folder = folder.parents[1] / prefix / folder.name
        return super().values_for(job) | {
            "program": str(folder / f"{prefix}_abs_compress_cuda"),
            "decoder": str(folder / f"{prefix}_abs_decompress_cuda"),
            "abs_bound": repr(bound_as(job.dtype, job, self.label)),
        }
