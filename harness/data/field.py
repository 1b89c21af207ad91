"""A field is described when the sweep is checked, and read only when its turn comes."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np

from compressors.arrays import Array, Device, move

if TYPE_CHECKING:
    import sdrbench

Origin: TypeAlias = Literal["real", "mirrored", "generated", "unverified"]
"""`unverified` is for a file that has the name and size of an SDRBench file, but not its checksum."""


class Source(Protocol):
    """Small and picklable: it says how to get the values, and holds none."""

    def read(self, device: Device) -> Array:
        """The values, in any layout. `device` is where they are wanted, and only a hint."""

    def fingerprint(self) -> str:
        """Changes whenever the values that `read` gives might, and is the same on every machine."""


@dataclass(frozen=True)
class Field:
    dataset: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # in native byte order
    origin: Origin
    source: Source
    citation: str | None = None
    sdrbench_file: "sdrbench.Field | None" = None
    """What `obtain` must download and check before the field is loaded."""
    mirrored: bool = False
    """Whatever its origin."""
    stored_dtype: np.dtype[Any] | None = None
    """The type in the file, if the values had to be unpacked to `dtype`."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def load(self, device: Device) -> Array:
        """The values on `device`, C-contiguous."""
        return move(self.source.read(device), device)
