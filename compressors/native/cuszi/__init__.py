"""The native codec for ratio."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from compressors.codec import Kind
from compressors.native import NativeCodec, library, native_version
from compressors.native.cuszi.cpu import CpuPlan
from compressors.native.cuszi.gpu import GpuPlan
from compressors.native.cuszi.layout import MAX_BYTES, Predictor
from compressors.native.cuszi.reference.plan import ReferencePlan
from compressors.options import CodecOptions, ThreadCount
from compressors.plan import Job, Plan


class CusziOptions(CodecOptions):
    predictor: Predictor = "spline"
    second_pass: bool = True
    """Whether runs of zeros are removed. Without it, every value takes at least one bit."""
    keep_sign: bool = False
    """Whether zeros must stay zero, and no value may change its sign."""
    threads: ThreadCount = 1


class Cuszi(NativeCodec):
    Options = CusziOptions
    stored_options = ("predictor", "keep_sign")
    kind = Kind.ERROR_BOUNDED

    @property
    def label(self) -> str:
        names = {"spline": "cuSZ-I-like", "lorenzo": "cuSZ-like", "auto": "cuSZ-I-like, auto"}
        passes = "" if self.options.second_pass else ", one pass"
        return names[self.options.predictor] + passes + ", signs kept" * bool(self.options.keep_sign)

    @property
    def version(self) -> str:
        return native_version(Path(__file__).parent)

    @property
    def method(self) -> tuple[str, int]:
        return self.options.predictor, library.switches(self.options.second_pass, self.options.keep_sign)

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if math.prod(shape) * dtype.itemsize > MAX_BYTES:
            return f"it takes arrays of at most {MAX_BYTES >> 30} GiB; compress this one in slabs"
        return super().unsupported(shape, dtype)

    def options_for_stream(self) -> dict[str, Any]:
        """Leaves out `keep_sign` unless it is set."""
        return {name: value for name, value in super().options_for_stream().items() if value}

    def make_plan(self, job: Job) -> Plan:
        setting = job, self.options.predictor, self.options.second_pass, self.options.keep_sign
        if job.device == "gpu":
            return GpuPlan(*setting)
        if library.implementation() == "numpy":
            return ReferencePlan(*setting)
        return CpuPlan(*setting, self.options.threads)
