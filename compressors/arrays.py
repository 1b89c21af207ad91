"""What is done alike to NumPy and CuPy arrays: their types, moving them, and naming a region."""

import ctypes
import math
import operator
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from compressors.errors import CodecError
from compressors.transfers import PIECE_BYTES, Transfer

Array: TypeAlias = Any
"""A NumPy or a CuPy array. CuPy ships no type information."""

Device: TypeAlias = Literal["cpu", "gpu"]

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
NUMBERS = (*INTEGERS, "float16", *FLOATS)
"""NumPy's own real types."""
_FLOAT8_LAYOUTS = ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu", "e4m3", "e3m4", "e4m3b11fnuz")
NARROW_FLOATS = ("bfloat16", *(f"float8_{layout}" for layout in _FLOAT8_LAYOUTS))
"""Their `kind` and `str` mean nothing. CuPy can view memory as float8, but not allocate, copy or use it."""
COMPLEX = ("complex64", "complex128")
DTYPES = (*NUMBERS, *NARROW_FLOATS, *COMPLEX)
CARRIED = ("float16", *NARROW_FLOATS, *COMPLEX)
"""Every lossless codec takes these: if it does not list one, it gets the same bytes as another type."""

_QUIET_NAN = 0x7FC00000  # in float32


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


def gpu_of(array: Array) -> int | None:
    """The number of the GPU that it is on."""
    return None if isinstance(array, np.ndarray) else array.data.device_id


def is_laid_out(array: Array, device: Device, alignment: int = 1) -> bool:
    """Whether it is on `device`, C-contiguous, aligned and in native byte order."""
    if device_of(array) != device or not array.flags.c_contiguous:
        return False
    return bool(
        array.flags.aligned and array.dtype.isnative if device == "cpu" else not array.data.ptr % alignment
    )


def move(array: Array, device: Device, alignment: int = 1, *, wait: bool = False) -> Array:
    """The array on `device`, laid out as above. Copies only if it must.

    Unless it is to `wait`, an upload may only be queued on the current stream.
    """
    if is_narrow(array.dtype):
        return move(as_bits(array), device, alignment, wait=wait).view(array.dtype.type)
    if device_of(array) == "cpu" and not is_laid_out(array, "cpu"):
        array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    if device_of(array) != device and (wait or array.nbytes > PIECE_BYTES):
        copy_into(moved := empty(array.shape, array.dtype, device), array)
        return moved
    if device == "cpu":
        return array if device_of(array) == "cpu" else array.get()
    array = array_module("gpu").asarray(array, order="C")
    return array.copy() if address_of(array) % alignment else array


def copy_into(out: Array, values: Array) -> None:
    """Between arrays of one shape and type, of any layout and on either device. Waits for the end."""
    device, source = device_of(out), device_of(values)
    if source != device and out.size and is_laid_out(out, device):
        target, raw = as_bytes(out), as_bytes(move(values, source))
        Transfer(target, [raw]).upload() if device == "gpu" else Transfer(raw, [target]).download()
    elif out.size:
        as_bits(out)[...] = as_bits(values if source == device else move(values, device))
        if device == "gpu":
            array_module("gpu").cuda.get_current_stream().synchronize()


def copy_of(array: Array) -> Array:
    """Of a contiguous array. On the GPU it is queued; CuPy's own `copy` would compile and run a kernel."""
    if device_of(array) == "cpu":
        return array.copy()
    copy = empty(array.shape, array.dtype, "gpu")
    copy.data.copy_from_device_async(array.data, array.nbytes)
    return copy


def as_bytes(array: Array) -> Array:
    """A flat uint8 view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def dtype_named(name: Any) -> np.dtype[Any]:
    """As `np.dtype`, which knows the narrow floats only after an import that can take seconds."""
    if isinstance(name, str) and name in NARROW_FLOATS:
        import ml_dtypes

        name = getattr(ml_dtypes, name)
    dtype: np.dtype[Any] = np.dtype(name)
    return dtype


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ in NARROW_FLOATS


def as_bits(array: Array) -> Array:
    """A view of narrow floats as unsigned integers, which CuPy can copy. Other arrays stay as they are."""
    dtype = array.dtype
    return array.view(f"{dtype.byteorder}u{dtype.itemsize}") if is_narrow(dtype) else array


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], device: Device) -> Array:
    if is_narrow(dtype):
        return array_module(device).empty(shape, f"u{dtype.itemsize}").view(dtype)
    return array_module(device).empty(shape, dtype)


def as_real(array: Array) -> Array:
    """A contiguous array as one of `NUMBERS`, to measure errors in. No codec is given this.

    Narrow floats are copied to float32, where equal bits still mean equal bits. Complex values are viewed as
    their two parts, side by side along the last axis.
    """
    if array.dtype.kind == "c":
        return array.reshape(array.shape or 1).view(f"f{array.itemsize // 2}")
    if not is_narrow(array.dtype):
        return array
    table = move(_float32_bits(array.dtype), device_of(array))
    return table[as_bits(array).reshape(-1)].view(np.float32).reshape(array.shape)


@cache
def _float32_bits(dtype: np.dtype[Any]) -> NDArray[np.uint32]:
    """Of every value of a narrow type. A cast would make all its NaN alike."""
    codes = np.arange(256**dtype.itemsize, dtype=np.uint32)
    with np.errstate(invalid="ignore"):
        values = codes.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float32)
        return np.where(np.isnan(values), _QUIET_NAN | codes, values.view(np.uint32))


def carriers(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[tuple[tuple[int, ...], np.dtype[Any]]]:
    """The shapes and types that hold the bytes of such an array, the most like it first. One that is
    wider may need a few bytes of padding at its end. The order is part of the stream format."""
    width = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    kinds = "fui" if dtype.kind == "c" else "uif"
    *leading, last = shape or (1,)

    def unlikeness(each: np.dtype[Any]) -> tuple[bool, int, int]:
        return each.itemsize > width, abs(each.itemsize - width), kinds.index(each.kind)

    for each in sorted(map(np.dtype, (*INTEGERS, *FLOATS)), key=unlikeness):
        if last * dtype.itemsize % each.itemsize:
            count = divide_up(math.prod(shape) * dtype.itemsize, each.itemsize)
            yield (*[1] * len(leading), count), each
        else:
            yield (*leading, last * dtype.itemsize // each.itemsize), each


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
    if getattr(part, "ndim", 0):
        raise CodecError("a region has integers and slices, not arrays; to decode into an array, pass out=")
    try:
        if isinstance(part, bool | np.bool_):
            raise TypeError("NumPy would take it for a mask; give an integer or a slice")
        if not isinstance(part, slice):
            position = range(length)[operator.index(part)]
            return range(position, position + 1), 0
        chosen = range(length)[part]
    except IndexError:
        raise CodecError(f"cannot take {part!r} from an axis of length {length}") from None
    except (TypeError, ValueError) as error:
        raise CodecError(f"cannot take {part!r} from an axis of length {length}: {error}") from None
    return (chosen, slice(None)) if chosen.step > 0 else (chosen[::-1], slice(None, None, -1))
