"""The native codec for speed: CUDA kernels, and a NumPy twin that writes the same bytes."""

from pathlib import Path
from typing import Literal

from compressors.arrays import FLOATS
from compressors.codec import Codec, Job, Kind, Plan
from compressors.native import native_version
from compressors.native.cuszp.gpu import GpuPlan
from compressors.native.cuszp.reference import ReferencePlan
from compressors.options import CodecOptions


class CuszpOptions(CodecOptions):
    mode: Literal["tiled", "fixed", "plain", "outlier"] = "tiled"


class Cuszp(Codec):
    Options = CuszpOptions
    stored_options = ("mode",)
    kind = Kind.ERROR_BOUNDED
    devices = ("gpu", "cpu")
    dtypes = FLOATS

    @property
    def label(self) -> str:
        return f"cuSZp-like {self.options.mode}"

    @property
    def version(self) -> str:
        return native_version(Path(__file__).parent)

    def make_plan(self, job: Job) -> Plan:
        plan = GpuPlan if job.device == "gpu" else ReferencePlan
        return plan(job, self.options.mode)
