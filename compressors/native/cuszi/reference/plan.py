"""A whole payload on the CPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import as_bytes
from compressors.errors import StreamError
from compressors.native.cuszi.layout import BUNDLE_CHUNKS, CHOICE_BYTES, DAMAGED, STENCILS, CusziPlan
from compressors.native.cuszi.reference.coder import Slots, locate, pack_bundles, unpack_bundles
from compressors.native.cuszi.reference.predictors import (
    Reals,
    Symbols,
    decode_lorenzo,
    decode_points,
    encode_lorenzo,
    encode_points,
    points_of,
    refine_level,
    tune,
)

Bytes = NDArray[np.uint8]

# Bounds the memory of the entropy coder. The decoder gains more from large batches.
_PACK_BUNDLES, _UNPACK_BUNDLES = 16, 128


class ReferencePlan(CusziPlan):
    _size = _outliers = 0

    @np.errstate(all="ignore")
    def encode(self, data: NDArray[Any], buffer: Bytes) -> None:
        layout, symbols = self.layout, Symbols.of(data.reshape(self.layout.shape))
        if layout.levels:
            self._encode_spline(symbols, buffer)
        else:
            encode_lorenzo(symbols, self.steps)
        self._outliers = int(np.count_nonzero(symbols.exact))
        batches = self._batches(buffer, _PACK_BUNDLES)
        packed = [pack_bundles(symbols, slots, self.second_pass) for _, slots in batches]
        sizes, words = map(np.concatenate, zip(*packed, strict=True))
        self._size = min(layout.body_start + words.nbytes, data.nbytes)
        if self._size == data.nbytes:
            buffer[: self._size] = as_bytes(data)
        else:
            self._index(buffer)[:] = np.cumsum(sizes)
            buffer[layout.body_start : self._size] = as_bytes(words)
        self._footer(buffer)[:] = self._size // 4, ~self._index(buffer)[-1]

    def payload_size(self) -> int:
        return self._size

    def count_outliers(self) -> int:
        return self._outliers

    @np.errstate(all="ignore")
    def decode(self, payload: Bytes, out: NDArray[Any]) -> None:
        if self.is_whole_buffer(payload) and not self.is_verbatim(payload):
            payload = self._payload_in(payload)
        if self.is_verbatim(payload):
            as_bytes(out)[:] = payload[: out.nbytes]
            return
        layout, symbols = self.layout, Symbols.of(out.reshape(self.layout.shape))
        body = payload[layout.body_start :].view(np.uint32)
        edges = np.append(0, self._index(payload))
        if edges[-1] != body.size or (np.diff(edges) < 0).any() or not self._has_valid_choices(payload):
            raise StreamError(DAMAGED)
        for bundles, slots in self._batches(payload, _UNPACK_BUNDLES):
            own = edges[bundles.start : bundles.stop + 1]
            unpack_bundles(body[own[0] : own[-1]], np.diff(own), slots, symbols)
        symbols.values[...] = (
            self._decode_spline(symbols, payload) if layout.levels else decode_lorenzo(symbols, self.steps)
        )

    def _encode_spline(self, symbols: Symbols, buffer: Bytes) -> None:
        known = self._anchors(buffer)
        known[...] = symbols.values[points_of(self.layout.levels[0].coarser)]
        for level, steps, choice in zip(
            self.layout.levels, self.level_steps, self._choices(buffer), strict=True
        ):
            points = symbols.part(points_of(level))
            choice[:] = tune(level, points.values, known, steps)
            known = refine_level(points, known, choice.tolist(), steps, encode_points)

    def _decode_spline(self, symbols: Symbols, payload: Bytes) -> Reals:
        known = self._anchors(payload)
        for level, steps, choice in zip(
            self.layout.levels, self.level_steps, self._choices(payload), strict=True
        ):
            known = refine_level(symbols.part(points_of(level)), known, choice.tolist(), steps, decode_points)
        return known

    def _batches(self, payload: Bytes, size: int) -> Iterator[tuple[range, Slots]]:
        layout = self.layout
        orders = np.repeat(self._choices(payload)[:, 0], layout.rank).tolist() or [0]
        grids = [
            (each.first_chunk, each.grids[order]) for each, order in zip(layout.passes, orders, strict=True)
        ]
        for first in range(0, layout.bundles, size):
            bundles = range(first, min(first + size, layout.bundles))
            yield bundles, locate(grids, range(first * BUNDLE_CHUNKS, bundles.stop * BUNDLE_CHUNKS))

    def _payload_in(self, buffer: Bytes) -> Bytes:
        words, check = self._footer(buffer)
        size = 4 * int(words)
        if check != ~self._index(buffer)[-1] or not self.layout.body_start <= size <= self.job.nbytes:
            raise StreamError(DAMAGED)
        return buffer[:size]

    def _footer(self, buffer: Bytes) -> NDArray[np.uint32]:
        return buffer[self.footer_start : self.max_payload_bytes].view(np.uint32)

    def _anchors(self, payload: Bytes) -> Reals:
        extents = self.layout.levels[0].coarser.extents
        return payload[: self.layout.choices_start].view(self.job.dtype).reshape(extents)

    def _choices(self, payload: Bytes) -> Bytes:
        return payload[self.layout.choices_start : self.layout.index_start].reshape(-1, CHOICE_BYTES)

    def _has_valid_choices(self, payload: Bytes) -> bool:
        return bool((self._choices(payload) < (len(self.layout.passes[0].grids), *[len(STENCILS)] * 3)).all())

    def _index(self, payload: Bytes) -> NDArray[np.uint32]:
        return payload[self.layout.index_start : self.layout.body_start].view(np.uint32)
