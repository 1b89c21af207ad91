"""From an array to a payload and back, within a limit on the memory that a stream's header can claim."""

import contextlib
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, cast

from compressors.arrays import Array, Device, array_module, move
from compressors.bounds import Bound
from compressors.codec import Codec, Kind
from compressors.errors import CodecError, LimitError, StreamError, UnavailableError
from compressors.logarithm import Logarithm
from compressors.plan import PAYLOAD_ALIGNMENT
from compressors.registry import USER_PREFIX, codec_class, create, is_user_code, name_in_stream, names
from compressors.stream.container import Header
from compressors.verify import checked_payload_size

DEFAULT_MAX_BYTES = 2**32

# Working memory, beside the decoded array, is at most so many times the limit, plus the allowance.
WORKING_FACTOR, WORKING_ALLOWANCE = 10, 2**28


def check_limit(max_bytes: Any) -> None:
    if not (isinstance(max_bytes, numbers.Real) and cast(float, max_bytes) >= 0):
        raise CodecError(f"max_bytes must be a number of bytes, or math.inf, not {max_bytes!r}")


def admit(nbytes: int, max_bytes: float) -> None:
    if nbytes > max_bytes:
        raise LimitError(f"decoding makes an array of {nbytes} bytes", max_bytes, nbytes)


@contextlib.contextmanager
def limiting_gpu_scratch(max_bytes: float) -> Iterator[None]:
    """Options can make scratch far larger than the array, as a small chunk size does for nvCOMP."""
    cuda, taken = array_module("gpu").cuda, 0
    allocate = cuda.get_allocator()

    def allocate_within_limit(size: int) -> Any:
        nonlocal taken
        if (taken := taken + size) > WORKING_FACTOR * max_bytes + WORKING_ALLOWANCE:
            raise LimitError(f"decoding takes at least {taken} bytes of scratch", max_bytes, taken)
        return allocate(size)

    with cuda.using_allocator(allocate_within_limit):
        yield


def encode(codec: Codec, array: Array, bound: Bound | None, device: Device) -> Array:
    """The payload, as the start of a larger buffer on `device`."""
    with codec.plan_for(array, bound, device) as plan:
        values, buffer = move(array, device, plan.alignment), plan.new_buffer()
        if plan.leaves_gaps:
            buffer.fill(0)
        plan.settle()
        plan.compress(values, buffer)
        return buffer[: checked_payload_size(plan)]


def decode(
    codec: Codec, header: Header, payload: Array, device: Device | None, max_bytes: float, region: Any = None
) -> Array:
    """The array in native byte order, on the device that decoded it."""
    admit(header.nbytes, max_bytes)
    if problem := codec.unsupported(header.shape, header.dtype):
        raise StreamError(f"the stream's header does not suit {codec.label}: {problem}")
    if (header.bound is None) == (codec.kind is Kind.ERROR_BOUNDED):
        raise StreamError(f"the stream's bound does not suit {codec.label}, which is {codec.kind}")
    if header.bound and (mode := "abs" if header.wrapper else header.bound.mode) not in codec.bound_modes:
        raise StreamError(f"the stream's bound is {mode}, which {codec.label} does not take")
    device = codec.choose_device(device)
    with limiting_gpu_scratch(max_bytes) if device == "gpu" else contextlib.nullcontext():
        if header.bound and header.wrapper:
            plan = Logarithm(codec, header.shape, header.dtype, header.bound.value, device).plan()
        else:
            plan = codec.plan_for(header, header.bound, device)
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
    """`options` are the caller's, for what a stream never holds. For a user's own codec, that includes
    `codec`, its name: a stream alone can never have such code loaded."""
    name, given, own_name = header.codec, dict(options), header.codec.removeprefix(USER_PREFIX)
    if header.codec.startswith(USER_PREFIX):
        if not is_user_code(name := given.pop("codec", "")):
            fix = "name its file again, as in codec='./mine.py:Mine' or --codec ./mine.cu"
            raise UnavailableError(f"the stream's codec {own_name!r}", f"it is not installed; {fix}")
    elif name.lower() not in names():
        raise UnavailableError(f"the stream's codec {name!r}", "install the package that provides it")
    elif "codec" not in codec_class(name).Options.model_fields:
        named = str(given.pop("codec", name))
        if named.lower() != name.lower():
            raise CodecError(f"the stream was written by {name}, not by {named}")
    merged = codec_class(name).options_from_stream(header.options, given)
    try:
        codec = create(name, **merged)
    except CodecError as error:
        if given or not header.options or isinstance(error, UnavailableError):
            raise
        raise StreamError(f"the stream's options do not suit {name}: {error}") from None
    if name_in_stream(name, codec) != header.codec and is_user_code(name):
        raise CodecError(f"the stream was written by {own_name}, not by {codec.own_name}")
    return codec


def fewest_options(header: Header, name: str, options: Mapping[str, Any], device: Device) -> dict[str, Any]:
    """What a reader must give `decoder_for`: none of the writer's options, unless the codec cannot even
    start without them, as with the path of a library."""
    naming = {"codec": name} if is_user_code(name) else {}
    with contextlib.suppress(CodecError):
        if not options.keys() & set(codec_class(name).build_options):
            decoder_for(header, naming).choose_device(device)
            return naming
    return {key: value for key, value in options.items() if header.options.get(key) != value} | naming
