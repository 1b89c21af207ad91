"""An array in a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from compressors.arrays import NUMBERS
from harness.data.field import Source


@dataclass(frozen=True)
class Variable:
    name: str  # empty where the format holds one array only
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    source: Source
    is_coordinate: bool = False

    @property
    def problem(self) -> str | None:
        """Why it cannot be a field."""
        if self.dtype.name not in NUMBERS:
            return f"holds {self.dtype.name}, not real numbers"
        if not self.shape:
            return "is a scalar"
        return "is empty" if 0 in self.shape else None
