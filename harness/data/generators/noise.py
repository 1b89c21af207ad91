"""Random fields with a chosen power spectrum, of which any piece can be made alone.

Each octave is white noise on a lattice twice as coarse as the one before, smoothed as it is refined.
A value depends only on the seed and its coordinates, so a field can be made slab by slab, a small
field is a piece of a large one, and the GPU needs neither cuFFT nor cuRAND.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from compressors.arrays import Array, Device, array_module


@dataclass(frozen=True)
class Spectrum:
    """Power goes as 1/k^(3 + 2·slope) in 3D, and falls off faster at scales under `smooth_below` cells."""

    slope: float
    smooth_below: float
    octaves: int

    @property
    def amplitudes(self) -> list[float]:
        """From the finest octave to the coarsest, for a sum of unit variance."""
        scales = [2.0**octave for octave in range(self.octaves)]
        weights = [scale**self.slope / (1 + (self.smooth_below / scale) ** 2) for scale in scales]
        total = math.hypot(*weights)
        return [weight / total / _variance_kept(octave) ** 1.5 for octave, weight in enumerate(weights)]


def _variance_kept(refinements: int) -> float:
    """Of white noise, along one axis. It follows from the response to a single point."""
    response = np.ones(1)
    for _ in range(refinements):
        response = np.convolve(np.repeat(response, 2), [0.25, 0.5, 0.25])
    return float(np.sum(response**2)) / (1 << refinements)


@dataclass(frozen=True)
class Piece:
    """A box of cells of one realisation."""

    box: tuple[range, ...]
    seed: int
    device: Device

    def coordinates(self) -> list[Array]:
        """One float32 array per axis; they broadcast against each other."""
        axes = np.ix_(*(np.arange(each.start, each.stop) for each in self.box))
        return [array_module(self.device).asarray(axis.astype(np.float32)) for axis in axes]

    def at(self, box: tuple[range, ...]) -> Self:
        return replace(self, box=box)

    def noise(self, stream: str, spectrum: Spectrum) -> Array:
        """Nearly Gaussian, in float32. Different streams are independent."""
        return self._octaves(f"{self.seed} {stream}", spectrum.amplitudes)

    def _octaves(self, key: str, amplitudes: Sequence[float]) -> Array:
        values = self._white(f"{key} {len(amplitudes)}", amplitudes[0])
        if amplitudes[1:]:
            coarse = self.at(tuple(range(each.start // 2, (each.stop - 1) // 2 + 2) for each in self.box))
            smooth = coarse._octaves(key, amplitudes[1:])
            for axis in reversed(range(len(self.box))):
                smooth = self._refine(smooth, axis)
            values += smooth
        return values

    def _refine(self, coarse: Array, axis: int) -> Array:
        """Chaikin's corner cutting, which tends to a quadratic B-spline."""
        shape, cells, before = list(coarse.shape), self.box[axis], (slice(None),) * axis
        shape[axis] = 2 * (shape[axis] - 1)
        fine = array_module(self.device).empty(shape, np.float32)
        left, right = coarse[*before, :-1], coarse[*before, 1:]
        quarter = (right - left) * np.float32(0.25)
        fine[*before, 0::2] = left + quarter
        fine[*before, 1::2] = right - quarter
        return fine[*before, cells.start % 2 : cells.start % 2 + len(cells)]

    def _white(self, key: str, deviation: float) -> Array:
        salts = np.frombuffer(hashlib.sha256(key.encode()).digest(), "<u4")
        axes = np.ix_(*(np.arange(each.start, each.stop) for each in self.box))
        xp = array_module(self.device)
        bits, *others = (xp.asarray(_mix(axis.astype(np.uint32) + salts[at])) for at, axis in enumerate(axes))
        for other in others:
            bits = bits + other
        uniform = _mix(bits).view(np.int32).astype(np.float32)
        uniform *= np.float32(deviation * math.sqrt(3) / 2**31)
        return uniform


def _mix(bits: Array) -> Array:
    """Scrambles uint32 in place, with the constants of MurmurHash3's last step."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits ^= bits >> np.uint32(shift)
        bits *= np.uint32(factor)
    bits ^= bits >> np.uint32(16)
    return bits
