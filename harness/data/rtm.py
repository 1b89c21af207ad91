"""The `rtm` data set: snapshots of a simulated seismic wavefield."""

from dataclasses import dataclass

import numpy as np

from compressors.arrays import Array, Device
from compressors.cuda import gpu_problem
from harness.data.acoustic import ONSET_STEP, REFERENCE_SHAPE, Solver
from harness.data.field import Field
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry

_CPU_SHAPE = (80, 80, 48)
_REFERENCE_STEPS = (400, 700, 1000, 1400, 2000)


@dataclass(frozen=True)
class _Snapshot:
    shape: tuple[int, ...]
    step: int
    dtype: str

    def read(self, device: Device) -> Array:
        solver = Solver(self.shape, "cpu" if gpu_problem() else "gpu")
        return solver.pressure_at(self.step).astype(self.dtype, copy=False)

    def fingerprint(self, device: Device) -> str:
        return repr(self)


def rtm_fields(entry: DatasetEntry) -> list[Field]:
    shape = entry.shape or (_CPU_SHAPE if gpu_problem() else REFERENCE_SHAPE)
    dtype = entry.dtype or "float32"
    if len(shape) != 3 or np.dtype(dtype).kind != "f":
        raise UsageError("rtm needs a shape of three lengths and a floating-point dtype")
    return [
        Field(
            entry.title, f"step_{step:04}", shape, np.dtype(dtype), "generated", _Snapshot(shape, step, dtype)
        )
        for step in entry.steps or _default_steps(shape)
    ]


def _default_steps(shape: tuple[int, ...]) -> list[int]:
    """Those at which the wave has crossed the same share of the grid as in the reference."""
    scale = max(shape) / max(REFERENCE_SHAPE)
    return sorted({round(ONSET_STEP + (step - ONSET_STEP) * scale) for step in _REFERENCE_STEPS})
