"""The native codec for ratio: CUDA kernels, and a NumPy twin that writes the same bytes."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import FLOATS
from compressors.codec import Codec, Job, Kind, Plan
from compressors.native import native_version
from compressors.native.cuszi.gpu import GpuPlan
from compressors.native.cuszi.layout import MAX_BYTES, Predictor
from compressors.native.cuszi.reference import ReferencePlan
from compressors.options import CodecOptions


class CusziOptions(CodecOptions):
    predictor: Predictor = "spline"
    second_pass: bool = True
    """Whether runs of zeros are removed. Without it, every value takes at least one bit."""


class Cuszi(Codec):
    Options = CusziOptions
    stored_options = ("predictor",)
    kind = Kind.ERROR_BOUNDED
    devices = ("gpu", "cpu")
    dtypes = FLOATS

    @property
    def label(self) -> str:
        name = "cuSZ-I-like" if self.options.predictor == "spline" else "cuSZ-like"
        return name if self.options.second_pass else f"{name}, one pass"

    @property
    def version(self) -> str:
        return native_version(Path(__file__).parent)

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if math.prod(shape) * dtype.itemsize > MAX_BYTES:
            return f"it takes arrays of at most {MAX_BYTES >> 30} GiB; compress this one in slabs"
        return super().unsupported(shape, dtype)

    def make_plan(self, job: Job) -> Plan:
        plan = GpuPlan if job.device == "gpu" else ReferencePlan
        return plan(job, self.options.predictor, self.options.second_pass)
