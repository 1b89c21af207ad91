"""Compressing and decompressing in one call each, for any codec and any array."""

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from compressors import container
from compressors.arrays import Array, Device, array_module, device_of, move
from compressors.codec import PAYLOAD_ALIGNMENT, Codec
from compressors.container import DeviceStream, Header
from compressors.cuda import gpu_problem
from compressors.errors import CodecError, StreamError
from compressors.registry import codec_class, create
from compressors.value_range import value_range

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
        with chosen.prepare(array.shape, array.dtype, bound, device) as plan:
            values, buffer = move(values, device, plan.alignment), plan.new_buffer()
            plan.settle()
            plan.compress(values, buffer)
            payload = buffer[: plan.payload_size()]
        header = Header.describing(codec, chosen, array.shape, array.dtype, bound)
        if device_of(array) == "cpu":
            return container.pack(header, move(payload, "cpu"))
        return DeviceStream(header, move(payload, "gpu").copy())  # lets go of the larger buffer


def decompress(
    stream: bytes | bytearray | memoryview | DeviceStream,
    region: Any = None,
    *,
    device: Device | None = None,
    **options: Any,
) -> Array:
    """Decodes `bytes` to a NumPy array, or a `DeviceStream` to a CuPy array.

    The stream names its codec, shape, dtype and bound. With a `region` such as `np.s_[40, :, 8:16]`,
    only that part is returned. `options` is for what a stream never holds, such as a library's path.
    """
    header, payload = _open(stream)
    codec = _codec_of(header, options)
    with _on_device_of(payload), codec.prepare(header.shape, header.dtype, header.abs_bound, device) as plan:
        plan.check_length(payload)
        staged = move(payload, plan.job.device, PAYLOAD_ALIGNMENT)
        plan.settle()
        if region is None:
            plan.decompress(staged, out := plan.new_array())
        else:
            out = plan.decompress_region(staged, region)
        plan.wait()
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
    if not hasattr(data, "__dlpack_device__") or data.__dlpack_device__()[0] not in _DLPACK_CUDA_DEVICES:
        return np.asarray(data)
    if problem := gpu_problem():
        raise CodecError(f"the array is on a GPU, but {problem}")
    cupy = array_module("gpu")
    with cupy.cuda.Device(data.__dlpack_device__()[1]):
        return data if isinstance(data, cupy.ndarray) else cupy.from_dlpack(data)


@contextlib.contextmanager
def _on_device_of(array: Array) -> Iterator[None]:
    if device_of(array) == "cpu":
        yield
    else:
        with array_module("gpu").cuda.Device(array.device.id):
            yield


def _open(stream: Any) -> tuple[Header, Array]:
    if isinstance(stream, DeviceStream):
        return stream.header, stream.payload
    if isinstance(stream, memoryview) and not stream.c_contiguous:
        stream = stream.tobytes()
    if isinstance(stream, bytes | bytearray | memoryview):
        return container.unpack(stream)
    raise CodecError(f"a stream is bytes or a DeviceStream, not {type(stream).__name__}")


def _codec_of(header: Header, options: dict[str, Any]) -> Codec:
    codec = codec_class(header.codec)
    if foreign := header.options.keys() - set(codec.stored_options):
        raise StreamError(f"the stream sets {min(foreign)!r}, which {header.codec} never takes from a stream")
    return codec(**options | header.options)
