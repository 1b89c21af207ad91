"""A seismic wavefield, by 3D acoustic finite differences of second order in time and eighth in space.

A Ricker wavelet travels through dipping layers and a salt body. Positions are given for the
reference grid and scale with the shape; the last axis is depth.
"""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from compressors.arrays import Array, Device, array_module, divide_up
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import Source
from harness.data.field import select
from harness.data.generators.cache import cached, generating_device
from harness.errors import UsageError

STEP_KERNEL = Source(Path(__file__).with_suffix(".cu"))
REFERENCE_SHAPE = (449, 449, 235)

_SPACING, _TIME_STEP = 10.0, 0.8e-3  # m, s
_FREQUENCY, _DELAY = 10.0, 0.12  # Hz, s
_SOURCE, _SALT_CENTRE, _SALT_AXES = (224, 224, 30), (250, 200, 130), (90, 70, 40)
_SPONGE_DEPTH, _SPONGE_STRENGTH = 24, 0.08
_HALO = 4
_WEIGHTS = np.array([-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560], np.float32)
# Ahead of the wave the stencil leaves ever smaller values; subnormal ones would slow a CPU tenfold.
_NEGLIGIBLE = np.float32(1e-30)

ONSET_STEP = round(_DELAY / _TIME_STEP)
"""The step at which the wavelet peaks."""


class Solver:
    def __init__(self, shape: tuple[int, ...], device: Device) -> None:
        self.step = 0
        self._advance = _advance_on_gpu if device == "gpu" else _advance_on_cpu
        self._medium = _medium(shape, device)
        source = [
            at * length // full for at, length, full in zip(_SOURCE, shape, REFERENCE_SHAPE, strict=True)
        ]
        self._source_cell = int(np.ravel_multi_index(source, shape))
        padded = tuple(length + 2 * _HALO for length in shape)
        self._now, self._before = array_module(device).zeros((2, *padded), np.float32)

    def pressure_at(self, step: int) -> Array:
        """Runs on to a step that has not been passed yet."""
        while self.step < step:
            wavelet = _ricker(self.step * _TIME_STEP)
            self._advance(self._now, self._before, *self._medium, self._source_cell, wavelet)
            self._now, self._before, self.step = self._before, self._now, self.step + 1
        return _inner(self._now).copy()


def _ricker(time: float) -> np.float32:
    phase = (math.pi * _FREQUENCY * (time - _DELAY)) ** 2
    return np.float32((1 - 2 * phase) * math.exp(-phase))


def _medium(shape: tuple[int, ...], device: Device) -> tuple[Array, Array]:
    """Each cell's squared Courant number, and the factor by which the sponge scales it every step."""
    xp = array_module(device)
    scales = [reference / length for reference, length in zip(REFERENCE_SHAPE, shape, strict=True)]
    i, j, k = np.ix_(*(np.arange(length) * scale for length, scale in zip(shape, scales, strict=True)))
    dip = 12 * np.sin(i / 47) + 9 * np.cos(j / 31)
    velocity = 1500 + 350 * xp.clip(xp.floor((xp.asarray(k) + xp.asarray(dip)) / 30), 0, 7)
    salt = zip((i, j, k), _SALT_CENTRE, _SALT_AXES, strict=True)
    velocity[sum(xp.asarray(((at - centre) / axis) ** 2) for at, centre, axis in salt) < 1] = 4400

    damping = xp.ones((), np.float32)
    for length in shape:
        cells, depth = np.arange(length), min(_SPONGE_DEPTH, length / 8)
        into_sponge = np.clip(1 - np.minimum(cells, cells[::-1]) / depth, 0, None)
        damping = damping[..., None] * xp.asarray(1 - _SPONGE_STRENGTH * into_sponge**2, np.float32)
    return ((velocity * (_TIME_STEP / _SPACING)) ** 2).astype(np.float32), damping


def _inner(padded: Array, axis: int = 0, shift: int = 0) -> Array:
    shifts = [shift * (each == axis) for each in range(3)]
    return padded[
        tuple(slice(_HALO + by, length - _HALO + by) for by, length in zip(shifts, padded.shape, strict=True))
    ]


def _advance_on_cpu(
    now: Array, before: Array, courant_squared: Array, damping: Array, cell: int, source: np.float32
) -> None:
    laplacian = 3 * _WEIGHTS[0] * _inner(now)
    for radius in range(1, _HALO + 1):
        first, *others = (_inner(now, axis, shift) for axis in range(3) for shift in (-radius, radius))
        ring = first.copy()
        for neighbour in others:
            ring += neighbour
        laplacian += _WEIGHTS[radius] * ring
    after = damping * (2 * _inner(now) + courant_squared * laplacian - damping * _inner(before))
    after.flat[cell] += source
    after[np.abs(after) < _NEGLIGIBLE] = 0
    _inner(before)[...] = after


def _advance_on_gpu(
    now: Array, before: Array, courant_squared: Array, damping: Array, cell: int, source: np.float32
) -> None:
    threads, lengths = 256, map(np.uint32, damping.shape)
    arguments = now, before, courant_squared, damping, *lengths, np.uint64(cell), source, _NEGLIGIBLE
    load_kernel(STEP_KERNEL, "acoustic").launch(divide_up(damping.size, threads), threads, *arguments)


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
) -> dict[str, _Snapshot]:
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
