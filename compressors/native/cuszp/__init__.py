"""The native codec for speed."""

from pathlib import Path
from typing import Any, Literal

from compressors.arrays import CARRIED, INTEGERS
from compressors.batch import Batch
from compressors.bounds import Bound
from compressors.codec import Kind
from compressors.native import NativeCodec, library, native_version
from compressors.native.cuszp.cpu import CpuPlan
from compressors.native.cuszp.gpu import GpuBatch, GpuPlan
from compressors.native.cuszp.reference import ReferencePlan
from compressors.options import CodecOptions, ThreadCount
from compressors.plan import Job, Plan


class CuszpOptions(CodecOptions):
    mode: Literal["tiled", "lossless", "fixed", "plain", "outlier"] = "tiled"
    threads: ThreadCount = 1


class Cuszp(NativeCodec):
    Options = CuszpOptions
    stored_options = ("mode",)
    kind = Kind.ERROR_BOUNDED
    kinds = (Kind.ERROR_BOUNDED, Kind.LOSSLESS)
    bound_modes: tuple[str, ...] = ("abs", "pw_rel")
    carried = CARRIED + INTEGERS

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.kind = Kind.LOSSLESS if self.options.mode == "lossless" else Kind.ERROR_BOUNDED
        if self.options.mode != "tiled":  # cuSZp has no pointwise mode, so its stand-ins get the wrapper
            self.bound_modes = ("abs",)

    @property
    def label(self) -> str:
        return f"cuSZp-like {self.options.mode}"

    @property
    def version(self) -> str:
        return native_version(Path(__file__).parent)

    @property
    def method(self) -> tuple[str, int]:
        # Mode `lossless` is mode `tiled` behind the quantiser of a job with no bound.
        return "tiled" if self.kind is Kind.LOSSLESS else self.options.mode, 0

    def is_stable(self, bound: Bound | None) -> bool:
        return not self.wrapper_for(bound)

    def make_plan(self, job: Job) -> Plan:
        mode, _ = self.method
        if job.device == "gpu":
            return GpuPlan(job, mode)
        if library.implementation() == "numpy":
            return ReferencePlan(job, mode)
        return CpuPlan(job, mode, self.options.threads)

    def make_batch(self, plan: Plan, count: int) -> Batch:
        return GpuBatch(plan, count) if type(plan) is GpuPlan else Batch(plan, count)
