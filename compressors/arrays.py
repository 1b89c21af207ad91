"""What is done alike to NumPy and CuPy arrays: moving them, counting their blocks and naming a region."""

import ctypes
import math
import operator
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from compressors.errors import CodecError

Array: TypeAlias = Any
"""A NumPy or a CuPy array. CuPy ships no type information."""

Device: TypeAlias = Literal["cpu", "gpu"]

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
NUMBERS = (*INTEGERS, "float16", *FLOATS)


def array_module(device: Device) -> ModuleType:
    if device == "cpu":
        return np
    import cupy

    module: ModuleType = cupy
    return module


def device_of(array: Array) -> Device:
    return "cpu" if isinstance(array, np.ndarray) else "gpu"


def address_of(array: Array) -> int:
    return int(array.ctypes.data if device_of(array) == "cpu" else array.data.ptr)


def pointer(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(address_of(array))


def move(array: Array, device: Device, alignment: int = 1) -> Array:
    """The array on `device`: C-contiguous, aligned and in native byte order. Copies only if it must."""
    if device_of(array) == "cpu":
        array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    elif device == "cpu":
        return array.get()
    if device == "cpu":
        return array
    array = array_module("gpu").asarray(array, order="C")
    return array.copy() if address_of(array) % alignment else array


def as_bytes(array: Array) -> Array:
    """A flat uint8 view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def xyz(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """The lengths as C libraries take them: the fastest axis first, and all beyond the second as one."""
    x, y = [*reversed(shape), 1, 1][:2]
    return x, y, math.prod(shape[:-2])


def without_unit_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A codec that pads every axis to whole blocks would waste most of its bits on an axis of length 1."""
    return tuple(length for length in shape if length != 1) or (1,)


_Count = TypeVar("_Count", int, NDArray[np.int64])


def divide_up(total: _Count, part: int) -> _Count:
    return -(-total // part)


def round_up(total: int, unit: int) -> int:
    return divide_up(total, unit) * unit


def round_down(value: float, real: Any) -> Any:
    """The largest scalar of the NumPy type `real` that does not exceed `value`, which is not negative."""
    nearest = real(value)
    return np.nextafter(nearest, real(0)) if float(nearest) > value else nearest


class Region(NamedTuple):
    ranges: tuple[range, ...]
    """One per axis, ascending."""
    finish: tuple[Any, ...]
    """The index that then reverses and drops axes as the caller asked."""


def parse_region(index: Any, shape: tuple[int, ...]) -> Region:
    """From integers, slices and at most one ellipsis."""
    parts = list(index) if isinstance(index, tuple) else [index]
    gap = next((position for position, part in enumerate(parts) if part is Ellipsis), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    if (missing := len(shape) - len(before) - len(after)) < 0:
        raise CodecError(f"the region has more indices than the array's {len(shape)} axes")
    axes = [
        _parse_axis(*each) for each in zip([*before, *[slice(None)] * missing, *after], shape, strict=True)
    ]
    return Region(tuple(chosen for chosen, _ in axes), (*(finish for _, finish in axes), ...))


def _parse_axis(part: Any, length: int) -> tuple[range, int | slice]:
    try:
        if isinstance(part, bool | np.bool_):
            raise TypeError("NumPy would take it for a mask; give an integer or a slice")
        if not isinstance(part, slice):
            position = range(length)[operator.index(part)]
            return range(position, position + 1), 0
        chosen = range(length)[part]
    except (TypeError, ValueError, IndexError) as error:
        raise CodecError(f"cannot take {part!r} from an axis of length {length}: {error}") from None
    return (chosen, slice(None)) if chosen.step > 0 else (chosen[::-1], slice(None, None, -1))
