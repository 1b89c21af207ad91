"""An array that lies in a file as it does in memory."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from compressors.arrays import Array, Device
from harness.data.formats.variable import Variable
from harness.data.hashing import file_sha256


@dataclass(frozen=True)
class MappedArray:
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0
    order: Literal["C", "F"] = "C"

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def read(self, device: Device) -> Array:
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order))

    def fingerprint(self) -> str:
        return f"{file_sha256(self.path)} {self.dtype.str} {self.shape} {self.order} from {self.offset}"

    def as_variable(self) -> Variable:
        return Variable("", self.shape, self.dtype, self)
