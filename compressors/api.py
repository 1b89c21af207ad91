"""Compressing and decompressing in one call each, for any codec and any array."""

import contextlib
import math
import operator
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from compressors.arrays import NARROW_FLOATS, Array, Device, array_module, device_of, dtype_named, move
from compressors.bounds import Bound, survey_range
from compressors.codec import Codec
from compressors.cuda import gpu_problem
from compressors.errors import CodecError
from compressors.registry import codec_class, create
from compressors.stream import container, payloads
from compressors.stream.container import DeviceStream, Header
from compressors.stream.payloads import DEFAULT_MAX_BYTES, check_limit
from compressors.stream.slabbed import SlabbedStream, SlabWriter, missing_or_equal
from compressors.stream.slabs import DEFAULT_SLAB_BYTES, Slabbing, choose_slab_shape

_DLPACK_CUDA_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged


def compress(
    data: Any,
    codec: str = "cuszp",
    *,
    abs_bound: float | None = None,
    rel_bound: float | None = None,
    pw_rel_bound: float | None = None,
    fill_value: float | Sequence[float] | None = None,
    device: Device | None = None,
    **options: Any,
) -> bytes | DeviceStream:
    """Compresses a host array to `bytes`, or a GPU array to a stream that stays on its GPU.

    An error-bounded codec needs `abs_bound`, `rel_bound` as a share of the range of the finite values,
    or `pw_rel_bound` as a share of each value. `fill_value`, a number or several, comes back exactly and
    stays out of that range. The work is done on the GPU if there is one, unless `device` says otherwise.
    Any other keyword is an option of the codec.
    """
    own = codec_class(codec).Options.model_fields  # a plugin's options may have these names
    if fill_value is not None and "fill_value" in own:
        options["fill_value"], fill_value = fill_value, None
    if pw_rel_bound is not None and "pw_rel_bound" in own:
        options["pw_rel_bound"], pw_rel_bound = pw_rel_bound, None
    chosen = create(codec, **options)
    bound, array = Bound.given(abs=abs_bound, rel=rel_bound, pw_rel=pw_rel_bound), _as_array(data)
    if problem := chosen.unsupported(array.shape, array.dtype):
        raise CodecError(f"{chosen.label}: {problem}")
    fills = [] if fill_value is None or not array.size else _fills(fill_value, array.dtype)
    if fills and not array.ndim:
        raise CodecError("fill_value needs an array with at least one axis")
    with _on_device_of(array):
        device = chosen.choose_device(device)
        values = move(array, "cpu" if fills else device)
        if bound and bound.mode == "rel":
            value_range, doubt = survey_range([values[~missing_or_equal(values, fills)] if fills else values])
            _warn_of_fill(doubt)
            bound = bound.within(value_range)
        header = Header.describing(codec, chosen, array.shape, array.dtype, bound)
        if fills:
            inner = Bound.absolute(1) if header.wrapper else bound
            chosen.job_for(array.shape, array.dtype, inner, device)  # even if there is nothing but fill
            reading = payloads.fewest_options(header, codec, options, device)
            header, payload = _encode_around_fills(header, values, fills, chosen, reading, device)
        else:
            payload = payloads.encode(chosen, values, bound, device)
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
    a `DeviceStream`. `options` is for what a stream never holds, such as a library's path, or `codec`
    to name a codec in a file of your own again.
    """
    if max_bytes is None:
        max_bytes = math.inf if isinstance(stream, DeviceStream) else DEFAULT_MAX_BYTES
    check_limit(max_bytes)
    if isinstance(stream, DeviceStream) and stream.header.slabbing:  # slabs are corrected on the host
        with _on_device_of(stream.payload):
            return move(
                decompress(bytes(stream), region, device=device, max_bytes=max_bytes, **options), "gpu"
            )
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


def _warn_of_fill(doubt: str) -> None:
    if doubt:
        fix = "If it marks missing data, pass it as fill_value; if not, pass abs_bound"
        warnings.warn(f"{doubt}, so rel_bound may be far looser than you mean. {fix}", stacklevel=3)


def _fills(fill_value: Any, dtype: np.dtype[Any]) -> list[Any]:
    """As scalars of the data's own type: float32 holds another -9999.9 than float64 does."""
    if dtype.kind == "c":
        raise CodecError("complex values are always kept exactly; remove fill_value")
    fills = []
    for fill in np.ravel(fill_value).tolist():
        if isinstance(fill, float) and not math.isfinite(fill):
            continue  # those are always missing
        try:
            with np.errstate(over="raise"):
                fills.append(dtype.type(operator.pos(fill)))
            if fills[-1] != fill if dtype.kind in "iu" else not np.isfinite(fills[-1]):
                raise ValueError
        except (ArithmeticError, TypeError, ValueError):
            raise CodecError(
                f"fill_value must be a number that {dtype.name} can hold, not {fill!r}"
            ) from None
    return fills


def _encode_around_fills(
    header: Header, values: Array, fills: list[Any], codec: Codec, options: dict[str, Any], device: Device
) -> tuple[Header, Array]:
    """In slabs, as a file is, since those can store values exactly whatever the codec."""
    slab_shape = choose_slab_shape(values.shape, DEFAULT_SLAB_BYTES // values.itemsize)
    slabbing = Slabbing(slab_shape=slab_shape, fill_values=tuple(fill.item() for fill in fills))
    header = replace(header, slabbing=slabbing)
    slabs = (
        values[tuple(slice(each.start, each.stop) for each in box)] for box in slabbing.boxes(values.shape)
    )
    writer = SlabWriter(header, codec, options, device, partial(missing_or_equal, fills=fills))
    return header, np.frombuffer(b"".join(writer.payload(slabs)), np.uint8)


def _as_array(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        raise CodecError(
            "a stream cannot hold a mask; pass data.filled(np.nan), or data.filled() and its fill_value"
        )
    name = str(getattr(data, "dtype", "")).removeprefix("torch.")
    if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
        data = data.detach().resolve_conj().resolve_neg()  # or PyTorch refuses to export it
        if name in NARROW_FLOATS:  # NumPy imports none of these, and CuPy no float8
            return _as_array(data.view(torch.int16 if name == "bfloat16" else torch.int8)).view(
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
