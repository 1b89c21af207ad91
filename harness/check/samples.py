"""One array to try a codec on."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, Device, array_module, divide_up, move

ORDINARY_SIZE = 2**16


@dataclass(frozen=True)
class Sample:
    values: NDArray[Any]
    bound: float
    """Absolute. Only an error-bounded codec is given it."""
    repeated_to: tuple[int, ...] | None = None
    """A shape that is filled with the values, over and over, where the codec runs."""
    smooth: bool = False
    """So easy that any working codec, at any rate, comes closer to it than its mean does."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.repeated_to or self.values.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def on(self, device: Device) -> Array:
        values = move(self.values, device)
        return array_module(device).resize(values, self.repeated_to) if self.repeated_to else values

    def __str__(self) -> str:
        return f"{self.values.dtype} {'x'.join(map(str, self.shape))}"


def folded(size: int, dimensions: int) -> tuple[int, ...]:
    """A shape near to a cube that holds at least `size` values."""
    side = 2 ** (int(math.log2(size)) // dimensions)
    return (*[side] * (dimensions - 1), divide_up(size, side ** (dimensions - 1)))


def smooth_field(shape: tuple[int, ...], dtype: str) -> Sample:
    """Between 10 and 110, which every dtype can hold, and different along every axis."""
    indices = np.indices(shape, sparse=True)
    waves = sum(np.sin(index / (9 + 4 * axis) + axis) for axis, index in enumerate(indices))
    return Sample(np.asarray(60 + 50 * waves / len(shape)).astype(dtype), 0.05, smooth=True)
