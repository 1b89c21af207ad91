"""Facts on zfp's blocks of 4 values along each axis, which hold on the CPU and the GPU alike."""

import math
from typing import Annotated, Any

import numpy as np
import pydantic

from compressors.arrays import divide_up, without_unit_axes

Rate = Annotated[float, pydantic.Field(gt=0, le=64)]
DEFAULT_RATE = 8.0


def block_count(shape: tuple[int, ...]) -> int:
    return math.prod(divide_up(length, 4) for length in without_unit_axes(shape))


def block_size(shape: tuple[int, ...]) -> int:
    return int(4 ** len(without_unit_axes(shape)))


def block_bits(shape: tuple[int, ...], rate: float) -> int:
    return math.floor(block_size(shape) * rate + 0.5)


def rate_problem(shape: tuple[int, ...], dtype: np.dtype[Any], rate: float) -> str | None:
    """A block starts with a flag and an exponent. Given fewer bits than those, zfp overruns its buffer."""
    fewest = 1 + int(np.finfo(dtype).nexp)
    if block_bits(shape, rate) < fewest:
        axes = len(without_unit_axes(shape))
        return (
            f"{dtype.name} in {axes}D needs a rate of at least {fewest / block_size(shape):g}, not {rate:g}"
        )
    return None
