"""Compresses a slab, decodes it as a reader will, and stores exactly every value that came back wrong.

So a file keeps its bound, its NaN and its fill values, whatever the codec does.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors import BoundError, Codec, CodecError, Kind
from compressors.arrays import Array, Device, move
from compressors.stream import payloads
from compressors.stream.container import Header
from compressors.stream.slabbed import pack_corrections, slab_header, slab_parts

Mask = NDArray[np.bool_]

_BATCH = 2**16  # stays in the cache


def holes_in(values: NDArray[Any], fills: tuple[Any, ...]) -> Mask:
    """Where there is no measurement: NaN, infinities and fill values."""
    holes: Mask = ~np.isfinite(values)
    for fill in fills:
        holes |= values == fill
    return holes


class SlabWriter:
    def __init__(
        self, header: Header, codec: Codec, options: Mapping[str, Any], device: Device, fills: tuple[Any, ...]
    ) -> None:
        self._header, self._codec, self._device, self._fills = header, codec, device, fills
        self.misses = 0
        """How many values the codec did not bring back as it promises to."""
        self.reader_needs_options = False
        try:
            self._decoder = payloads.decoder_for(header, {})
            self._decoder.choose_device(device)
        except CodecError:
            self._decoder, self.reader_needs_options = payloads.decoder_for(header, options), True

    def parts(self, number: int, values: NDArray[Any]) -> list[Array]:
        if coded := self._code(values):
            payload, decoded, wrong = coded
            corrections = pack_corrections(values, wrong)
            if 0 < payload.size < values.nbytes - len(corrections):
                np.copyto(decoded, values, where=wrong)
                return slab_parts(number, payload, corrections, decoded)
        return slab_parts(number, b"", pack_corrections(values, np.ones(values.shape, bool)), values)

    def _code(self, values: NDArray[Any]) -> tuple[Array, NDArray[Any], Mask] | None:
        """The payload, what it decodes to, and where that will not do. None if the codec is of no use."""
        lossless, header = self._codec.kind is Kind.LOSSLESS, slab_header(self._header, values.shape)
        holes = np.zeros(values.shape, bool) if lossless else holes_in(values, self._fills)
        if holes.all():
            return None
        try:
            payload = payloads.encode(self._codec, _bridged(values, holes), header.abs_bound, self._device)
        except BoundError:
            return None
        payload = move(payload, "cpu")
        decoded = move(payloads.decode(self._decoder, header, payload, self._device, math.inf), "cpu")
        if lossless:
            missed = values.view(f"u{values.itemsize}") != decoded.view(f"u{values.itemsize}")
        else:
            missed = _beyond(values, decoded, header.abs_bound) & ~holes
            holes |= holes_in(decoded, self._fills)  # a measurement must not turn into a fill value
        self.misses += int(np.count_nonzero(missed))
        return payload, decoded, missed | holes


def _bridged(values: NDArray[Any], holes: Mask) -> NDArray[Any]:
    """A copy in which each hole repeats the value before it. One NaN or 1e36 can ruin a codec's block."""
    if not holes.any():
        return values.copy()
    kept = ~holes.ravel()
    places = np.cumsum(kept, dtype=np.intp)
    places -= 1
    return values.ravel()[kept].take(places, mode="clip").reshape(values.shape)


@np.errstate(all="ignore")
def _beyond(values: NDArray[Any], decoded: NDArray[Any], bound: float | None) -> Mask:
    within, limit = np.empty(values.size, bool), math.inf if bound is None else bound
    before, after = values.ravel(), decoded.ravel()
    for start in range(0, values.size, _BATCH):
        part = slice(start, start + _BATCH)
        within[part] = np.abs(np.subtract(before[part], after[part], dtype=np.float64)) <= limit
    return ~within.reshape(values.shape)
