"""A field is described when the sweep is checked, and read only when its turn comes."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from compressors.arrays import Array, Device, move

Origin: TypeAlias = Literal["real", "mirrored", "generated"]


class Source(Protocol):
    """Small and picklable: it says how to get the values, and holds none."""

    def read(self, device: Device) -> Array:
        """The values, in any layout. `device` is where they are wanted, and only a hint."""

    def fingerprint(self, device: Device) -> str:
        """Changes whenever the values that `read` gives might, and is the same on every machine."""


@dataclass(frozen=True)
class Field:
    dataset: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # in native byte order
    origin: Origin
    source: Source

    def load(self, device: Device) -> Array:
        """The values on `device`, C-contiguous."""
        return move(self.source.read(device), device)
