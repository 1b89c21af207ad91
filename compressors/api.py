"""Compressing and decompressing in one call each, for any codec and any array."""

import contextlib
import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from compressors.arrays import Array, Device, array_module, device_of, move
from compressors.bounds import value_range
from compressors.cuda import gpu_problem
from compressors.errors import CodecError
from compressors.registry import create
from compressors.stream import container, payloads
from compressors.stream.container import DeviceStream, Header
from compressors.stream.payloads import DEFAULT_MAX_BYTES, check_limit
from compressors.stream.slabbed import SlabbedStream

_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged


def compress(
    data: Any,
    codec: str = "cuszp",
    *,
    abs_bound: float | None = None,
    rel_bound: float | None = None,
    device: Device | None = None,
    **options: Any,
) -> bytes | DeviceStream:
    """Compresses a host array to `bytes`, or a GPU array to a stream that stays on its GPU.

    An error-bounded codec needs `abs_bound`, or `rel_bound` as a share of the range of the finite
    values. The work is done on the GPU if there is one, unless `device` says otherwise. Any other
    keyword is an option of the codec.
    """
    chosen = create(codec, **options)
    _check_bounds(abs_bound, rel_bound)
    array = _as_array(data)
    if problem := chosen.unsupported(array.shape, array.dtype):
        raise CodecError(f"{chosen.label}: {problem}")
    with _on_device_of(array):
        device = chosen.choose_device(device)
        values = move(array, device)
        bound = None if abs_bound is None else float(abs_bound)
        if rel_bound is not None:
            bound = value_range(values).scaled(float(rel_bound))
        payload = payloads.encode(chosen, values, bound, device)
        header = Header.describing(codec, chosen, array.shape, array.dtype, bound)
        if device_of(array) == "cpu":
            return container.pack(header, move(payload, "cpu"))
        return DeviceStream(header, move(payload, "gpu").copy())  # lets go of the larger buffer


def decompress(
    stream: bytes | bytearray | memoryview | DeviceStream,
    region: Any = None,
    *,
    device: Device | None = None,
    max_bytes: float | None = None,
    **options: Any,
) -> Array:
    """Decodes `bytes` to a NumPy array, or a `DeviceStream` to a CuPy array.

    The stream names its codec, shape, dtype and bound. With a `region` such as `np.s_[40, :, 8:16]`,
    only that part is returned. An array above `max_bytes` is refused: by default 4 GiB, or no limit for
    a `DeviceStream`. `options` is for what a stream never holds, such as a library's path.
    """
    if max_bytes is None:
        max_bytes = math.inf if isinstance(stream, DeviceStream) else DEFAULT_MAX_BYTES
    check_limit(max_bytes)
    if isinstance(stream, DeviceStream):
        header, payload = stream.header, stream.payload
    else:
        header, place = container.check(view := _as_view(stream))
        if header.slabbing:
            slabbed = SlabbedStream(view, header, place)
            return slabbed.decode_region(... if region is None else region, options, device, max_bytes)
        payload = np.frombuffer(view[place], np.uint8)
    codec = payloads.decoder_for(header, options)
    with _on_device_of(payload):
        out = payloads.decode(codec, header, payload, device, max_bytes, region)
        return move(out, device_of(payload)).astype(header.dtype, copy=False)


def _check_bounds(abs_bound: float | None, rel_bound: float | None) -> None:
    if abs_bound is not None and rel_bound is not None:
        raise CodecError("give abs_bound or rel_bound, not both")
    for name, bound in (("abs_bound", abs_bound), ("rel_bound", rel_bound)):
        if bound is not None and not (isinstance(bound, numbers.Real) and 0 < _as_float(bound) < np.inf):
            raise CodecError(f"{name} must be a positive, finite number, not {bound!r}")


def _as_float(number: numbers.Real) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf


def _as_array(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        raise CodecError("a stream cannot hold a mask; pass data.filled(np.nan)")
    if getattr(data, "requires_grad", False):  # PyTorch exports such a tensor only through a view
        data = data.detach()
    try:
        kind, number = data.__dlpack_device__() if hasattr(data, "__dlpack_device__") else (None, None)
        if kind not in _DLPACK_CUDA_DEVICES:
            return np.asarray(data)
        if not (problem := gpu_problem()):
            cupy = array_module("gpu")
            with cupy.cuda.Device(number):
                return data if isinstance(data, cupy.ndarray) else cupy.from_dlpack(data)
    except (BufferError, NotImplementedError, TypeError, ValueError) as error:
        raise CodecError(f"cannot take this {type(data).__name__} as an array: {error}") from None
    raise CodecError(f"the array is on a GPU, but {problem}")


@contextlib.contextmanager
def _on_device_of(array: Array) -> Iterator[None]:
    if device_of(array) == "cpu":
        yield
    else:
        with array_module("gpu").cuda.Device(array.device.id):
            yield


def _as_view(stream: Any) -> memoryview:
    if not isinstance(stream, bytes | bytearray | memoryview):
        raise CodecError(f"a stream is bytes or a DeviceStream, not {type(stream).__name__}")
    view = memoryview(stream)
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
