"""From an array to a payload and back, each with a plan of its own."""

import contextlib
from collections.abc import Mapping
from typing import Any

from compressors.arrays import Array, Device, move
from compressors.codec import Codec, Kind
from compressors.container import Header
from compressors.errors import CodecError, StreamError, UnavailableError
from compressors.limits import admit, limiting_gpu_scratch
from compressors.plan import PAYLOAD_ALIGNMENT
from compressors.registry import codec_class, create, names


def encode(codec: Codec, array: Array, bound: float | None, device: Device) -> Array:
    """The payload, as the start of a larger buffer on `device`."""
    with codec.prepare(array.shape, array.dtype, bound, device) as plan:
        values, buffer = move(array, device, plan.alignment), plan.new_buffer()
        if plan.leaves_gaps:
            buffer.fill(0)
        plan.settle()
        plan.compress(values, buffer)
        return buffer[: plan.payload_size()]


def decode(
    codec: Codec, header: Header, payload: Array, device: Device | None, max_bytes: float, region: Any = None
) -> Array:
    """The array in native byte order, on the device that decoded it."""
    admit(header.nbytes, max_bytes)
    if problem := codec.unsupported(header.shape, header.dtype):
        raise StreamError(f"the stream's header does not suit {codec.label}: {problem}")
    if (header.abs_bound is None) == (codec.kind is Kind.ERROR_BOUNDED):
        raise StreamError(f"the stream's bound does not suit {codec.label}, which is {codec.kind}")
    device = codec.choose_device(device)
    with limiting_gpu_scratch(max_bytes) if device == "gpu" else contextlib.nullcontext():
        plan = codec.prepare(header.shape, header.dtype, header.abs_bound, device)
    with plan:
        plan.check_length(payload)
        staged = move(payload, device, PAYLOAD_ALIGNMENT)
        plan.settle()
        if region is None:
            plan.decompress(staged, out := plan.new_array())
        else:
            out = plan.decompress_region(staged, region)
        plan.wait()
        return out


def decoder_for(header: Header, options: Mapping[str, Any]) -> Codec:
    """`options` are the caller's, for what a stream never holds."""
    if header.codec.lower() not in names():
        raise UnavailableError(f"the stream's codec {header.codec!r}", "install the package that provides it")
    if foreign := header.options.keys() - set(codec_class(header.codec).stored_options):
        raise StreamError(f"the stream sets {min(foreign)!r}, which {header.codec} never takes from a stream")
    try:
        return create(header.codec, **{**options, **header.options})
    except CodecError as error:
        if options or not header.options or isinstance(error, UnavailableError):
            raise
        raise StreamError(f"the stream's options do not suit {header.codec}: {error}") from None
