"""Rounding in a chosen direction."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Count = TypeVar("_Count", int, NDArray[np.int64])


def divide_up(total: _Count, part: int) -> _Count:
    return -(-total // part)


def round_up(total: int, unit: int) -> int:
    return divide_up(total, unit) * unit


def round_down(value: float, real: Any) -> Any:
    """The largest scalar of the NumPy type `real` that does not exceed `value`, which is not negative."""
    nearest = real(value)
    return np.nextafter(nearest, real(0)) if float(nearest) > value else nearest
