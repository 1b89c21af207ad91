"""The few things that are done alike to NumPy and CuPy arrays."""

import ctypes
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or a CuPy array. CuPy ships no type information."""

Device: TypeAlias = Literal["cpu", "gpu"]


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


def without_unit_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A codec that pads every axis to whole blocks would waste most of its bits on an axis of length 1."""
    return tuple(length for length in shape if length != 1) or (1,)
