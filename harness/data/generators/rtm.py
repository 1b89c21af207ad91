"""Snapshots of a simulated seismic wavefield."""

import logging
import math
from dataclasses import dataclass

from compressors.arrays import Array, Device
from harness.data.acoustic import ONSET_STEP, Solver
from harness.data.field import Source
from harness.data.generators.cache import cached, generating_device
from harness.data.selection import select
from harness.errors import UsageError

VERSION = 1
"""Raise it with any change to the solver that alters its values."""

_MANY_UPDATES = 1e10  # cells × steps; some minutes on a CPU

_log = logging.getLogger(__name__)
# The solver of the series in progress, by shape, so that each step runs on from the one before.
_running: dict[tuple[int, ...], Solver] = {}


@dataclass(frozen=True)
class _Snapshot:
    shape: tuple[int, ...]
    step: int
    dtype: str
    ends_series: bool

    def read(self, device: Device) -> Array:
        try:
            return cached(self.fingerprint(), self._simulate)
        finally:
            if self.ends_series:
                _running.clear()

    def _simulate(self) -> Array:
        solver = _running.pop(self.shape, None)  # put back only if it gets there unharmed
        _running.clear()
        steps_to_go = self.step - (solver.step if solver and solver.step <= self.step else 0)
        if generating_device() == "cpu" and math.prod(self.shape) * steps_to_go > _MANY_UPDATES:
            _log.warning("with no GPU, a wavefield of %s is slow; consider a smaller shape", list(self.shape))
        if solver is None or solver.step > self.step:
            del solver  # two at once might not fit
            solver = Solver(self.shape, generating_device())
        pressure = solver.pressure_at(self.step).astype(self.dtype, copy=False)
        _running[self.shape] = solver
        return pressure

    def fingerprint(self) -> str:
        return f"acoustic {VERSION} {self.shape} {self.dtype} step {self.step} on {generating_device()}"


def sources(
    shape: tuple[int, ...], dtype: str, steps: list[int], fields: list[str] | None
) -> dict[str, Source]:
    if len(shape) != 3:
        raise UsageError(f"shape: the wavefield needs three lengths, not {list(shape)}")
    by_name = {f"step_{step:04}": step for step in steps}
    names = sorted(select(fields, by_name) if fields else by_name, key=by_name.__getitem__)
    last = by_name[names[-1]]
    return {name: _Snapshot(shape, by_name[name], dtype, by_name[name] == last) for name in names}


def scaled_steps(steps: list[int], made_for: tuple[int, ...], shape: tuple[int, ...]) -> list[int]:
    """Those at which the wave has crossed the same share of another grid."""
    scale = max(shape) / max(made_for)
    return [round(ONSET_STEP + (step - ONSET_STEP) * scale) for step in steps]
