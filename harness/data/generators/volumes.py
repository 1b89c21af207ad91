"""Fields that are a formula of position and noise, made slab by slab to spare memory."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from compressors.arrays import Array, Device, array_module
from harness.data.field import Source
from harness.data.generators import cosmology, vortex
from harness.data.generators.cache import cached, generating_device
from harness.data.generators.noise import Piece
from harness.data.selection import select
from harness.errors import UsageError

VERSION = 1
"""Raise it with any change to the noise or to a formula that alters values."""

_FORMULAS: dict[str, Mapping[str, Callable[[Piece, tuple[int, ...]], Array]]] = {
    "vortex": vortex.FIELDS,
    "cosmology": cosmology.FIELDS,
}
_SLAB_CELLS = {"cpu": 2**22, "gpu": 2**25}


@dataclass(frozen=True)
class _Volume:
    model: str
    name: str
    shape: tuple[int, ...]
    dtype: str
    seed: int

    def read(self, device: Device) -> Array:
        return cached(self.fingerprint(), self._generate)

    def _generate(self) -> Array:
        device, grid = generating_device(), (1, 1, *self.shape)[-3:]
        values = array_module(device).empty(grid, self.dtype)
        thickness = max(1, _SLAB_CELLS[device] // math.prod(grid[1:]))
        for start in range(0, grid[0], thickness):
            piece = Piece(
                (range(grid[0])[start : start + thickness], *map(range, grid[1:])), self.seed, device
            )
            values[start : start + thickness] = _FORMULAS[self.model][self.name](piece, grid)
        return values.reshape(self.shape)

    def fingerprint(self) -> str:
        recipe = f"{self.model} {VERSION} {self.name} {self.shape} {self.dtype} seed {self.seed}"
        return f"{recipe} on {generating_device()}"


def sources(
    model: str, shape: tuple[int, ...], dtype: str, seed: int, fields: list[str]
) -> dict[str, Source]:
    if len(shape) > 3:
        raise UsageError(f"shape: give one to three lengths, not {list(shape)}")
    return {name: _Volume(model, name, shape, dtype, seed) for name in select(fields, _FORMULAS[model])}
