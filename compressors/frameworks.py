"""Takes the arrays of NumPy, CuPy, PyTorch, JAX and any library with DLPack, without copying them."""

import sys
from typing import Any

import numpy as np

from compressors.arrays import NARROW_FLOATS, Array, array_module, device_of, dtype_named
from compressors.cuda import gpu_problem
from compressors.errors import CodecError

_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged


def own_types() -> tuple[type, ...]:
    """Those that `as_array` returns as they are."""
    return np.ndarray, getattr(sys.modules.get("cupy"), "ndarray", np.ndarray)


def as_array(data: Any) -> Array:
    """A NumPy or CuPy array."""
    if type(data) in own_types():
        return data
    if isinstance(data, np.ma.MaskedArray):
        raise CodecError(
            "a stream cannot hold a mask; pass data.filled(np.nan), or data.filled() and its fill_value"
        )
    name = str(getattr(data, "dtype", "")).removeprefix("torch.")
    if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
        data = data.detach().resolve_conj().resolve_neg()  # or PyTorch refuses to export it
        if name in NARROW_FLOATS:  # NumPy imports none of these, and CuPy no float8
            return as_array(data.view(torch.int16 if name == "bfloat16" else torch.int8)).view(
                dtype_named(name)
            )
    try:
        kind, number = data.__dlpack_device__() if hasattr(data, "__dlpack_device__") else (None, None)
        if kind not in _DLPACK_CUDA_DEVICES:
            return np.asarray(data)
        if not (problem := gpu_problem()):
            cupy = array_module("gpu")
            with cupy.cuda.Device(number):
                if isinstance(data, cupy.ndarray):
                    return data
                if name.startswith("float8"):  # from JAX
                    return cupy.from_dlpack(data.view(np.int8)).view(data.dtype)
                return cupy.from_dlpack(data)
    except (BufferError, NotImplementedError, TypeError, ValueError) as error:
        raise CodecError(f"cannot take this {type(data).__name__} as an array: {error}") from None
    raise CodecError(f"the array is on a GPU, but {problem}")


def as_output(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A NumPy or CuPy array through which `out` gets values of this shape and type, in either byte order."""
    if (torch := sys.modules.get("torch")) and isinstance(out, torch.Tensor):
        if out.requires_grad or out.is_conj() or out.is_neg():
            raise CodecError("out must be a tensor that needs no grad, and no conjugated or negated view")
    elif isinstance(out, np.ma.MaskedArray):
        raise CodecError("out is a MaskedArray, but a stream holds no mask; pass out.data")
    elif not isinstance(out, own_types()):
        raise CodecError(f"out must be a NumPy, CuPy or PyTorch array, not {type(out).__name__}")
    array = as_array(out)
    if array.shape != shape or (array.dtype != dtype and array.dtype != dtype.newbyteorder()):
        raise CodecError(f"out is {array.dtype.name} {array.shape}, but the result is {dtype.name} {shape}")
    if device_of(array) == "cpu" and not array.flags.writeable:
        raise CodecError("out is read-only")
    steps = zip(shape, array.strides, strict=True)
    if 0 in array.strides and array.size and any(length > 1 and not step for length, step in steps):
        raise CodecError("out is broadcast, so its values share their memory")
    return array
