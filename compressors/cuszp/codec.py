"""The `cuszp` codec's declarations."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from compressors.codec import FLOATS, Codec, CodecOptions, Job, Kind, Plan, source_hash
from compressors.cuszp.gpu import GpuPlan
from compressors.cuszp.reference import ReferencePlan


@cache
def _version() -> str:
    folder = Path(__file__).parent
    return f"{version('gpress')}+{source_hash(folder, folder.with_name('cuda'))}"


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
        return _version()

    def make_plan(self, job: Job) -> Plan:
        plan = GpuPlan if job.device == "gpu" else ReferencePlan
        return plan(job, self.options.mode)
