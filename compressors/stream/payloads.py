"""From an array to a payload and back, within a limit on the memory that a stream's header can claim."""

import contextlib
import copy
import math
import numbers
import pickle
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeVar, cast

from compressors.arrays import Array, Device, array_module, copy_into, is_laid_out, move
from compressors.bounds import Bound
from compressors.codec import Codec, Kind
from compressors.errors import CodecError, LimitError, StreamError, UnavailableError
from compressors.logarithm import Logarithm
from compressors.plan import PAYLOAD_ALIGNMENT, Plan
from compressors.registry import USER_PREFIX, codec_class, create, is_user_code, name_in_stream, names
from compressors.stream.cache import Prepared, with_plan
from compressors.stream.container import Header
from compressors.verify import checked_payload_size

DEFAULT_MAX_BYTES = 2**32

# Working memory, beside the decoded array, is at most so many times the limit, plus the allowance.
WORKING_FACTOR, WORKING_ALLOWANCE = 10, 2**28

_Result = TypeVar("_Result")


def check_limit(max_bytes: Any) -> None:
    if not (isinstance(max_bytes, numbers.Real) and cast(float, max_bytes) >= 0):
        raise CodecError(f"max_bytes must be a number of bytes, or math.inf, not {max_bytes!r}")


def admit(nbytes: int, max_bytes: float) -> None:
    if nbytes > max_bytes:
        raise LimitError(f"decoding makes an array of {nbytes} bytes", max_bytes, nbytes)


def _admit_scratch(nbytes: int, max_bytes: float) -> None:
    """Options can make scratch far larger than the array, as a small chunk size does for nvCOMP."""
    if nbytes > WORKING_FACTOR * max_bytes + WORKING_ALLOWANCE:
        raise LimitError(f"decoding takes at least {nbytes} bytes of scratch", max_bytes, nbytes)


class _Coder:
    """A call's codec, which is not even constructed while the cache has a plan for the call."""

    def __init__(
        self, create: Callable[[], Codec], options: Mapping[str, Any], device: Device | None
    ) -> None:
        self._create, self._options, self._device = create, options, device

    @cached_property
    def codec(self) -> Codec:
        return self._create()

    def _key(self, is_users: bool, *job: Hashable) -> Hashable:
        """None if plans for it cannot be told apart."""
        if self._device not in (None, "cpu", "gpu"):
            return None
        codec = self.codec if is_users else None  # its file may have been edited since the last call
        try:
            # Unlike equality, a pickle tells 1 from True, and does not follow later changes to a list.
            options = pickle.dumps(self._options) if self._options else b""
            return *job, options, self._device, codec and (type(codec), codec.version)
        except (pickle.PicklingError, AttributeError, TypeError, OSError):
            return None

    def _prepare(self, header: Header, count: int | None, max_bytes: float) -> Prepared:
        codec, taken = self.codec, 0
        del self.codec  # each plan has its own, since another thread may get the plan
        device = codec.choose_device(self._device)

        def allocate_counting(size: int) -> Any:
            nonlocal taken
            _admit_scratch(taken := taken + size, max_bytes)
            return allocate(size)

        with contextlib.ExitStack() as stack, contextlib.ExitStack() as on_error:
            gpu = None
            if device == "gpu":
                cuda = array_module("gpu").cuda
                gpu, allocate = cuda.runtime.getDevice(), cuda.get_allocator()
                stack.enter_context(cuda.using_allocator(allocate_counting))
            plan = on_error.enter_context(plan_of(codec, header, device))
            batch = None if count is None else codec.make_batch(plan, count)
            on_error.pop_all()
        return Prepared(header, plan, batch, taken, gpu, codec.in_process)


class Encoder(_Coder):
    def __init__(self, name: str, options: Mapping[str, Any], device: Device | None) -> None:
        super().__init__(lambda: create(name, **options), options, device)
        self._name = name

    def checked_codec(self, like: Array) -> Codec:
        if problem := self.codec.unsupported(like.shape, like.dtype):
            raise CodecError(f"{self.codec.label}: {problem}")
        return self.codec

    def header(self, like: Array, bound: Bound | None) -> Header:
        return Header.describing(self._name, self.checked_codec(like), like.shape, like.dtype, bound)

    def run(
        self, work: Callable[[Prepared], _Result], like: Array, bound: Bound | None, count: int | None = None
    ) -> _Result:
        """Lends `work` a plan for such an array, with a batch if there is a `count`."""
        key = self._key(is_user_code(self._name), str(self._name), like.shape, like.dtype, bound, count)
        return with_plan(key, lambda: self._prepare(self.header(like, bound), count, math.inf), work)


class Decoder(_Coder):
    def __init__(
        self, header: Header, options: Mapping[str, Any], device: Device | None, max_bytes: float
    ) -> None:
        """`options` are as for `decoder_for`."""
        super().__init__(lambda: _suited(decoder_for(header, options), header), options, device)
        self.header, self._max_bytes = header, max_bytes

    def run(self, work: Callable[[Prepared], _Result], count: int | None = None) -> _Result:
        """Lends `work` a plan for the header's array, with a batch if there is a `count`."""
        header, max_bytes = self.header, self._max_bytes
        admit(header.nbytes, max_bytes)
        max_bytes *= count or 1

        def admitted(prepared: Prepared) -> _Result:
            _admit_scratch(prepared.scratch_bytes, max_bytes)  # an earlier call may have had a higher limit
            return work(prepared)

        key = self._key(header.codec.startswith(USER_PREFIX), header.identity, count)
        return with_plan(key, lambda: self._prepare(header, count, max_bytes), admitted)

    def decode(self, payload: Array, region: Any = None, out: Array | None = None) -> Array:
        """Into `out`, or else to a new array in native byte order, on the device that decoded it."""
        return self.run(lambda prepared: decode(prepared.plan, payload, region, out))


def plan_of(codec: Codec, header: Header, device: Device) -> Plan:
    if header.bound and header.wrapper:
        return Logarithm(codec, header.shape, header.dtype, header.bound.value, device).plan()
    return codec.plan_for(header, header.bound, device)


def encode(plan: Plan, array: Array) -> Array:
    """The payload, as the start of a larger buffer on the plan's device."""
    values, buffer = move(array, plan.job.device, plan.alignment), plan.new_buffer()
    if plan.leaves_gaps:
        buffer.fill(0)
    plan.forget()
    plan.settle()
    plan.compress(values, buffer)
    return buffer[: checked_payload_size(plan)]


def decode(plan: Plan, payload: Array, region: Any = None, out: Array | None = None) -> Array:
    plan.check_length(payload)
    staged = move(payload, plan.job.device, PAYLOAD_ALIGNMENT)
    plan.settle()
    if region is not None:
        values = plan.decompress_region(staged, region)
    else:
        is_direct = out is not None and is_laid_out(out, plan.job.device, plan.alignment)
        plan.decompress(staged, values := out if is_direct else plan.new_array())
    plan.wait()
    if out is None or out is values:
        return values
    copy_into(out, values)
    return out


def _suited(codec: Codec, header: Header) -> Codec:
    if problem := codec.unsupported(header.shape, header.dtype):
        raise StreamError(f"the stream's header does not suit {codec.label}: {problem}")
    if (header.bound is None) == (codec.kind is Kind.ERROR_BOUNDED):
        raise StreamError(f"the stream's bound does not suit {codec.label}, which is {codec.kind}")
    if header.bound and (mode := "abs" if header.wrapper else header.bound.mode) not in codec.bound_modes:
        raise StreamError(f"the stream's bound is {mode}, which {codec.label} does not take")
    return codec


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
    merged = codec_class(name).options_from_stream(copy.deepcopy(header.options), given)  # headers are shared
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
