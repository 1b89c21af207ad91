"""Compressing and decompressing in one call each, for any codec and any array, or many.

When a call returns, all its work on the GPU has ended, so its result may go to any thread or stream.
"""

import contextlib
import itertools
import math
import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from compressors.arrays import Array, Device, array_module, copy_into, device_of, gpu_of, move, parse_region
from compressors.batch import Batch
from compressors.bounds import Bound, survey_range
from compressors.errors import CodecError
from compressors.frameworks import as_array, as_output, own_types
from compressors.registry import codec_class, names
from compressors.stream import batches, container, payloads
from compressors.stream.cache import Prepared
from compressors.stream.container import DeviceStream, Header
from compressors.stream.payloads import DEFAULT_MAX_BYTES, Decoder, Encoder, check_limit
from compressors.stream.slabbed import SlabbedStream, SlabWriter, missing_or_equal
from compressors.stream.slabs import DEFAULT_SLAB_BYTES, Slabbing, choose_slab_shape, shape_of

Stream: TypeAlias = bytes | bytearray | memoryview | DeviceStream

_LOOSE_BOUND = (
    "so rel_bound may be far looser than you mean. "
    "If it marks missing data, pass it as fill_value; if not, pass abs_bound"
)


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
    return _Writer(codec, abs_bound, rel_bound, pw_rel_bound, fill_value, device, options).one(as_array(data))


def compress_many(
    arrays: Iterable[Any],
    codec: str = "cuszp",
    *,
    abs_bound: float | None = None,
    rel_bound: float | None = None,
    pw_rel_bound: float | None = None,
    fill_value: float | Sequence[float] | None = None,
    device: Device | None = None,
    **options: Any,
) -> list[bytes | DeviceStream]:
    """The streams that `compress` gives for each. On the GPU, arrays of one shape and type go as a batch,
    unless there is a `rel_bound`, which gives each a bound of its own, or a `fill_value`.
    A generator's are compressed as they come, since it may refill one buffer."""
    writer = _Writer(codec, abs_bound, rel_bound, pw_rel_bound, fill_value, device, options)
    return writer.many(_several(arrays, "arrays"))


def decompress(
    stream: Stream,
    region: Any = None,
    *,
    out: Any = None,
    device: Device | None = None,
    max_bytes: float | None = None,
    **options: Any,
) -> Array:
    """Decodes `bytes` to a NumPy array, or a `DeviceStream` to a CuPy array.

    The stream names its codec, shape, dtype and bound. With a `region` such as `np.s_[40, :, 8:16]`,
    only that part is returned. `out`, a NumPy, CuPy or PyTorch array of the result's shape and type, is
    filled and returned. An array above `max_bytes` is refused: by default 4 GiB, or no limit for
    a `DeviceStream`. `options` is for what a stream never holds, such as a library's path, or `codec`
    to name a codec in a file of your own again.
    """
    opened = _open(stream)
    if out is not None and not hasattr(out, "shape") and _is_option("out", opened.header):
        options["out"], out = out, None
    reader = _Reader(device, max_bytes, options)
    if out is None:
        return reader.one(opened, None, region)
    reader.one(opened, _output_for(opened, out, region), region)
    return out


def decompress_many(
    streams: Iterable[Stream],
    *,
    out: Iterable[Any] | None = None,
    device: Device | None = None,
    max_bytes: float | None = None,
    **options: Any,
) -> list[Array]:
    """The arrays that `decompress` gives for each. `out` has an array for each, and `max_bytes` holds for
    each. On the GPU, streams of one codec, shape, type and bound go as a batch."""
    reader = _Reader(device, max_bytes, options)
    if not isinstance(_several(streams, "streams"), Sized):  # a generator may refill one buffer
        streams = (bytes(each) if isinstance(each, bytearray | memoryview) else each for each in streams)
    opened = _collected(map(_open, streams), "streams")
    if out is None:
        return reader.many(opened, None)
    if len(given := list(_several(out, "arrays for out"))) != len(opened):
        raise CodecError(f"there are {len(opened)} streams, but out has {len(given)} arrays")
    reader.many(opened, _collected(map(_output_for, opened, given), "out"))
    return given


class _Writer:
    def __init__(
        self,
        codec: str,
        abs_bound: float | None,
        rel_bound: float | None,
        pw_rel_bound: float | None,
        fill_value: Any,
        device: Device | None,
        options: dict[str, Any],
    ) -> None:
        # A plugin's options may have these names.
        if fill_value is not None and "fill_value" in codec_class(codec).Options.model_fields:
            options["fill_value"], fill_value = fill_value, None
        if pw_rel_bound is not None and "pw_rel_bound" in codec_class(codec).Options.model_fields:
            options["pw_rel_bound"], pw_rel_bound = pw_rel_bound, None
        self._name, self._options, self._device, self._fill_value = codec, options, device, fill_value
        self._bound = Bound.given(abs=abs_bound, rel=rel_bound, pw_rel=pw_rel_bound)
        self._encoder = Encoder(codec, options, device)
        self._follows_values = fill_value is not None or rel_bound is not None

    def one(self, array: Array, stacklevel: int = 3) -> bytes | DeviceStream:
        """`stacklevel` is that of the user's own line, for a warning."""
        values, bound, place = array, self._bound, device_of(array)
        with _on_gpu_of(array):
            if self._follows_values:
                device = self._encoder.checked_codec(array).choose_device(self._device)
                fills = typed_fills(self._fill_value, array)
                values = move(array, "cpu" if fills else device)
                if bound and bound.mode == "rel":
                    whole, doubt = survey_range(
                        [values[~missing_or_equal(values, fills)] if fills else values]
                    )
                    if doubt:
                        warnings.warn(f"{doubt}, {_LOOSE_BOUND}", stacklevel=stacklevel)
                    bound = bound.within(whole)
                if self._fill_value is not None and array.size and array.ndim:
                    header = self._encoder.header(array, bound)
                    return _stream(
                        *self._encode_around_fills(header, move(values, "cpu"), fills, device), place
                    )

            def work(prepared: Prepared) -> bytes | DeviceStream:
                return _stream(prepared.header, payloads.encode(prepared.plan, values), place)

            return self._encoder.run(work, array, bound)

    def many(self, given: Iterable[Any]) -> list[bytes | DeviceStream]:
        own, on_cpu = own_types(), self._encoder.codec.choose_device(self._device) == "cpu"
        taken = (each if type(each) in own else as_array(each) for each in given)
        if on_cpu or self._follows_values or not isinstance(given, Sized):
            return _collected(map(partial(self.one, stacklevel=5), taken), "arrays")
        arrays = _collected(taken, "arrays")
        keys = zip(map(operator.attrgetter("shape", "dtype"), arrays), map(gpu_of, arrays), strict=True)
        return _by_batches(
            keys, lambda at: arrays[at].nbytes, lambda chosen: self._batch([arrays[i] for i in chosen])
        )

    def _batch(self, arrays: list[Array]) -> Sequence[bytes | DeviceStream]:
        if len(arrays) == 1:
            return [self.one(arrays[0])]

        def work(prepared: Prepared) -> Sequence[bytes | DeviceStream]:
            return batches.encode(cast(Batch, prepared.batch), prepared.header, arrays)

        with _on_gpu_of(arrays[0]):
            return self._encoder.run(work, arrays[0], self._bound, len(arrays))

    def _encode_around_fills(
        self, header: Header, values: Array, fills: list[Any], device: Device
    ) -> tuple[Header, Array]:
        """In slabs, as a file is, since those can store values exactly whatever the codec."""
        codec, inner = self._encoder.codec, Bound.absolute(1) if header.wrapper else header.bound
        codec.job_for(header.shape, header.dtype, inner, device)  # even if there is nothing but fill
        reading = payloads.fewest_options(header, self._name, self._options, device)
        slab_shape = choose_slab_shape(values.shape, DEFAULT_SLAB_BYTES // values.itemsize)
        slabbing = Slabbing(slab_shape=slab_shape, fill_values=tuple(fill.item() for fill in fills))
        header = replace(header, slabbing=slabbing)
        boxes = slabbing.boxes(values.shape)
        slabs = (values[tuple(slice(each.start, each.stop) for each in box)] for box in boxes)
        writer = SlabWriter(header, codec, reading, device, partial(missing_or_equal, fills=fills))
        return header, np.frombuffer(b"".join(writer.payload(slabs)), np.uint8)


def _stream(header: Header, payload: Array, place: Device) -> bytes | DeviceStream:
    if place == "cpu":
        return container.pack(header, payload)
    return DeviceStream.copying(header, payload)  # which lets go of the larger buffer


class _Opened(NamedTuple):
    """A stream that has passed its checksum."""

    header: Header
    payload: Array


def _open(stream: Any) -> DeviceStream | _Opened:
    if isinstance(stream, DeviceStream):
        return stream
    if not isinstance(stream, bytes | bytearray | memoryview):
        raise CodecError(f"a stream is bytes or a DeviceStream, not {type(stream).__name__}")
    view = memoryview(stream)
    return _Opened(*container.unpack(view if view.c_contiguous and view.nbytes else view.tobytes()))


def _is_option(keyword: str, header: Header) -> bool:
    """A plugin's option may have had the name first. Only an installed codec is ever looked up."""
    return header.codec in names() and keyword in codec_class(header.codec).Options.model_fields


def _output_for(stream: DeviceStream | _Opened, out: Any, region: Any = None) -> Array:
    shape = stream.header.shape
    if region is not None:
        ranges, finish = parse_region(region, shape)
        shape = shape_of(tuple(each for each, kept in zip(ranges, finish, strict=False) if kept != 0))
    array = as_output(out, shape, stream.header.dtype)
    if len({gpu_of(array), gpu_of(stream.payload)} - {None}) > 1:
        raise CodecError(f"the stream is on GPU {gpu_of(stream.payload)}, but out is on GPU {gpu_of(array)}")
    return array


class _Reader:
    def __init__(self, device: Device | None, max_bytes: float | None, options: dict[str, Any]) -> None:
        if max_bytes is not None:
            check_limit(max_bytes)
        self._device, self._max_bytes, self._options = device, max_bytes, options

    def one(self, stream: DeviceStream | _Opened, out: Array | None, region: Any = None) -> Array:
        header, payload = stream.header, stream.payload
        with _on_gpu_of(payload, out):
            if header.slabbing:  # slabs are corrected on the host
                slabbed = SlabbedStream(move(payload, "cpu").data, header, slice(0, payload.size))
                host_out = out if isinstance(out, np.ndarray) else None
                values = slabbed.decode_region(
                    region, self._options, self._device, self._limit(stream), host_out
                )
            else:
                values = self._decoder(stream).decode(payload, region, out)
            if out is None and device_of(values) != device_of(payload):
                values = move(values, device_of(payload), wait=True)
            elif out is not None and values is not out:
                copy_into(out, values)
        return values if header.dtype.isnative or out is not None else values.astype(header.dtype, copy=False)

    def many(self, streams: list[DeviceStream | _Opened], outs: list[Array] | None) -> list[Array]:
        def decode(chosen: list[int]) -> Sequence[Array]:
            return self._batch([streams[i] for i in chosen], outs and [outs[i] for i in chosen])

        keys: Iterable[Hashable] = ((each.header.identity, gpu_of(each.payload)) for each in streams)
        if outs:
            keys = zip(keys, map(gpu_of, outs), strict=True)
        return _by_batches(keys, lambda at: streams[at].header.nbytes, decode)

    def _batch(self, streams: list[DeviceStream | _Opened], outs: list[Array] | None) -> Sequence[Array]:
        header, decoder = streams[0].header, self._decoder(streams[0])
        is_plain = len(streams) > 1 and not header.slabbing and header.dtype.isnative
        if not is_plain or decoder.codec.choose_device(self._device) == "cpu":
            return list(map(self.one, streams, outs or [None] * len(streams)))
        coded = [each.payload for each in streams]
        with _on_gpu_of(coded[0], outs and outs[0]):
            return decoder.run(lambda each: batches.decode(cast(Batch, each.batch), coded, outs), len(coded))

    def _decoder(self, stream: DeviceStream | _Opened) -> Decoder:
        return Decoder(stream.header, self._options, self._device, self._limit(stream))

    def _limit(self, stream: DeviceStream | _Opened) -> float:
        if self._max_bytes is not None:
            return self._max_bytes
        return math.inf if isinstance(stream, DeviceStream) else DEFAULT_MAX_BYTES


def _several(items: Any, noun: str) -> Iterable[Any]:
    if isinstance(items, bytes | bytearray | memoryview | str) or not isinstance(items, Iterable):
        raise CodecError(f"give a list of {noun}, not one {type(items).__name__}")
    return items


def _collected(results: Iterable[Any], argument: str) -> list[Any]:
    """Notes on an error which item of the argument it is about, since there may be thousands."""
    done: list[Any] = []
    try:
        for each in results:
            done.append(each)
    except CodecError as error:
        error.add_note(f"This is {argument}[{len(done)}].")
        raise
    return done


def _by_batches(
    keys: Iterable[Hashable], nbytes: Callable[[int], int], work: Callable[[list[int]], Sequence[Any]]
) -> list[Any]:
    """Gives `work` the positions of equal keys, as many at a time as fit a batch and the memory, and puts its
    results in order. `nbytes` is of the array at a position."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    count = 0
    for key, run in itertools.groupby(keys):  # there is usually just one
        groups[key] += range(count, count := count + len(list(run)))
    results: list[Any] = [None] * count
    for group in groups.values():
        start, most = 0, batches.most_arrays(nbytes(group[0]))
        while chosen := group[start : start + most]:
            try:
                for position, result in zip(chosen, work(chosen), strict=True):
                    results[position] = result
                start += len(chosen)
            except MemoryError:
                if not (most := len(chosen) // 2):
                    raise
    return results


def _on_gpu_of(*arrays: Array | None) -> contextlib.AbstractContextManager[Any]:
    """Makes the GPU current that the first of them on a GPU is on."""
    for each in arrays:
        if each is not None and device_of(each) == "gpu":
            if gpu_of(each) == array_module("gpu").cuda.runtime.getDevice():
                break
            return each.device  # type: ignore[no-any-return]
    return contextlib.nullcontext()


def typed_fills(fill_value: Any, array: Array) -> list[Any]:
    """As scalars of the data's own type: float32 holds another -9999.9 than float64 does."""
    if fill_value is None or not array.size:
        return []
    if (dtype := array.dtype).kind == "c":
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
    if fills and not array.ndim:
        raise CodecError("fill_value needs an array with at least one axis")
    return fills
