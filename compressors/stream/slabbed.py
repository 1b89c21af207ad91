"""The payload of a stream in slabs: for each, a record, its codec's payload, and its corrections.

One checksum covers the whole stream. Slabs are not streams in their own right, because a CRC cannot tell
apart parts of one length that each end in their own CRC, and so would miss two that had changed places.
"""

import struct
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import FLOATS, Array, Device, as_bytes, copy_of, divide_up, move, parse_region
from compressors.codec import Codec, Kind
from compressors.errors import BoundError, StreamError
from compressors.stream import payloads
from compressors.stream.container import Header, Stored, checksum
from compressors.stream.payloads import Decoder, admit
from compressors.stream.slabs import Box, shape_of
from compressors.verify import decode_over_wrong_values, finite_span, has_wrong_values, wrong_values

Mask: TypeAlias = NDArray[np.bool_]
FindMissing: TypeAlias = Callable[[NDArray[Any]], Mask]
"""Gives a new mask of NaN, infinities, the fill values and any values outside one interval."""

_RECORD = struct.Struct("<QQQI")  # number, length of the payload, of the corrections, checksum of the values


class Slab(NamedTuple):
    box: Box
    payload: slice
    corrections: slice
    checksum: int


def slab_parts(number: int, payload: Array, corrections: bytes, decoded: NDArray[Any]) -> list[Array]:
    """What to write for a slab. `decoded` is what a reader must get."""
    return [_RECORD.pack(number, len(payload), len(corrections), _checksum(decoded)), payload, corrections]


@dataclass(frozen=True)
class SlabbedStream:
    """Made from what `container.check` returns."""

    stream: Stored
    header: Header
    payload: slice

    def __post_init__(self) -> None:
        for _ in self.slabs():  # so that no decoder runs unless all are in their places
            pass

    def slabs(self) -> Iterator[Slab]:
        assert self.header.slabbing
        start, end = self.payload.start, self.payload.stop
        for number, box in enumerate(self.header.slabbing.boxes(self.header.shape)):
            if (body := start + _RECORD.size) > end:
                raise StreamError(f"the stream is damaged: slab {number} is missing")
            stated, coded, exact, verified = _RECORD.unpack(self.stream[start:body])
            if stated != number or (start := body + coded + exact) > end or not coded + exact:
                raise StreamError(f"the stream is damaged: slab {number} is not in its place")
            yield Slab(box, slice(body, body + coded), slice(body + coded, start), verified)
        if start != end:
            raise StreamError("the stream is damaged: it goes on after its last slab")

    def decode(
        self, slab: Slab, options: Mapping[str, Any], device: Device | None, max_bytes: float
    ) -> NDArray[Any]:
        header = replace(self.header, shape=shape_of(slab.box), dtype=self.header.dtype.newbyteorder("="))
        admit(header.nbytes, max_bytes)
        if (payload := np.frombuffer(self.stream[slab.payload], np.uint8)).size:
            values: NDArray[Any] = move(Decoder(header, options, device, max_bytes).decode(payload), "cpu")
        else:
            values = np.zeros(header.shape, header.dtype)
        apply_corrections(self.stream[slab.corrections], values)
        if _checksum(values) != slab.checksum:
            raise StreamError(
                f"a slab does not decode to the values that were verified: {header.codec} is not the build, "
                "or does not have the options, that wrote it, or the stream is damaged"
            )
        return values

    def decode_region(
        self,
        region: Any,
        options: Mapping[str, Any],
        device: Device | None,
        max_bytes: float,
        whole: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """Decodes only the slabs that it meets. With no region, it fills `whole` if that is given."""
        assert self.header.slabbing
        ranges, finish = parse_region(... if region is None else region, self.header.shape)
        transposed = self.header.slabbing.order == "F"
        ranges = ranges[::-1] if transposed else ranges
        admit(replace(self.header, shape=shape_of(ranges)).nbytes, max_bytes)
        if whole is None or region is not None:
            whole, out = None, np.empty(shape_of(ranges), self.header.dtype)
        else:
            out = whole.T if transposed else whole
        for slab in self.slabs():
            in_out, in_slab = zip(*map(_overlap, ranges, slab.box), strict=True)
            if out[in_out].size:
                out[in_out] = self.decode(slab, options, device, max_bytes)[in_slab]
        return np.asarray((out.T if transposed else out)[finish]) if whole is None else whole


class SlabWriter:
    """Compresses a slab, decodes it as a reader will, and stores exactly every value that came back wrong.

    So the stream keeps its bound, its NaN and its missing values, whatever the codec does.
    """

    def __init__(
        self,
        header: Header,
        codec: Codec,
        options: Mapping[str, Any],
        device: Device,
        is_missing: FindMissing,
    ) -> None:
        """`options` are those that a reader will give."""
        self._header, self._codec, self._device, self._is_missing = header, codec, device, is_missing
        self.misses = 0
        """How many values the codec did not bring back as it guarantees to."""
        self._decoder = payloads.decoder_for(header, options)

    def payload(self, slabs: Iterable[NDArray[Any]]) -> Iterator[Array]:
        """In parts, from the slabs in order, each contiguous and in native byte order."""
        for number, values in enumerate(slabs):
            yield from self.parts(number, values)

    def parts(self, number: int, values: NDArray[Any]) -> list[Array]:
        if coded := self._code(values):
            payload, decoded, wrong = coded
            corrections = b"" if wrong is None else pack_corrections(values, wrong)
            if 0 < payload.size < values.nbytes - len(corrections):
                if wrong is not None:
                    np.copyto(decoded, values, where=wrong)
                return slab_parts(number, payload, corrections, decoded)
        return slab_parts(number, b"", pack_corrections(values, np.ones(values.shape, bool)), values)

    def _code(self, values: NDArray[Any]) -> tuple[Array, NDArray[Any], Mask | None] | None:
        """The payload, what it decodes to, and where that will not do, if anywhere. None if the codec is of
        no use. Most slabs need no correction, which is found out on the codec's device, without a mask."""
        kind, bound, device = self._codec.kind, self._header.bound, self._device
        original = move(values, device)
        if is_complete := self._is_complete(original):
            holes, given = np.zeros(values.shape, bool), copy_of(original)
        elif (holes := self._is_missing(values)).all():
            return None
        else:
            given = move(_bridged(values, holes), device)
        try:
            with self._codec.plan_for(values, bound, device) as plan:
                payload = copy_of(payloads.encode(plan, given))
        except BoundError:
            return None
        del plan  # the reader can have its memory
        with self._decoder.plan_for(values, bound, device) as reader:
            decode_over_wrong_values(reader, payload, out := reader.new_array(), given)
        payload, decoded = move(payload, "cpu"), move(out, "cpu")
        if is_complete and self._is_complete(out) and not has_wrong_values(original, out, kind, bound):
            return payload, decoded, None
        missed = wrong_values(values, decoded, kind, bound) & ~holes
        self.misses += int(np.count_nonzero(missed))
        if kind is not Kind.LOSSLESS:
            holes |= self._is_missing(decoded)  # a measurement must not turn into a fill value
        return payload, decoded, missed | holes

    def _is_complete(self, values: Array) -> bool:
        assert self._header.slabbing
        fills = self._header.slabbing.fill_values
        return self._codec.kind is Kind.LOSSLESS or is_surely_complete(values, fills, self._is_missing)


def is_surely_complete(values: Array, fills: Iterable[float], is_missing: FindMissing) -> bool:
    """Whether the ends of the values' range alone show that none is missing. They may be on either device."""
    if values.dtype.name not in FLOATS or not (span := finite_span(values)):
        return False
    return not (
        any(span.low <= each <= span.high for each in fills) or is_missing(np.array(span, values.dtype)).any()
    )


def missing_or_equal(values: NDArray[Any], fills: Iterable[Any]) -> Mask:
    """Where there is no measurement: NaN, infinities and fill values."""
    holes: Mask = ~np.isfinite(values)
    for fill in fills:
        holes |= values == fill
    return holes


def _bridged(values: NDArray[Any], holes: Mask) -> NDArray[Any]:
    """A copy in which each hole repeats the value before it. One NaN or 1e36 can ruin a codec's block."""
    bridged = values.copy()
    edges = np.flatnonzero(np.diff(holes.ravel(), prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]  # of the runs of holes
    neighbours = np.where(starts > 0, starts - 1, stops)
    bridged[holes] = np.repeat(values.ravel()[neighbours], stops - starts)
    return bridged


def _overlap(wanted: range, held: range) -> tuple[slice, slice]:
    """Where their common positions lie in each."""
    part = slice(bisect_left(wanted, held.start), bisect_left(wanted, held.stop))
    common = wanted[part]
    return part, slice(common.start - held.start, common.stop - held.start, common.step)


def _checksum(values: NDArray[Any]) -> int:
    return checksum(_little_endian(values), values.nbytes)


def _little_endian(values: NDArray[Any]) -> Array:
    return as_bytes(values.astype(values.dtype.newbyteorder("<"), copy=False))


def pack_corrections(values: NDArray[Any], chosen: NDArray[np.bool_]) -> bytes:
    """Deflates a bit for each value, and then the chosen values. Masks and fill values nearly vanish."""
    if not chosen.any():
        return b""
    packer, exact = zlib.compressobj(), _little_endian(values[chosen])
    return packer.compress(np.packbits(chosen).data) + packer.compress(exact) + packer.flush()


def apply_corrections(packed: bytes | memoryview, out: NDArray[Any]) -> None:
    if not packed:
        return
    unpacker, mask_bytes = zlib.decompressobj(), divide_up(out.size, 8)
    try:
        raw = np.frombuffer(unpacker.decompress(packed, mask_bytes + out.nbytes + 1), np.uint8)
    except zlib.error as error:
        raise StreamError(f"the stream is damaged: {error}") from None
    chosen = np.unpackbits(raw[:mask_bytes])[: out.size].view(bool)
    whole = unpacker.eof and not unpacker.unused_data
    if not whole or raw.size != mask_bytes + np.count_nonzero(chosen) * out.itemsize:
        raise StreamError("the stream is damaged: a slab's exact values do not fit their mask")
    out[chosen.reshape(out.shape)] = raw[mask_bytes:].view(out.dtype.newbyteorder("<"))
