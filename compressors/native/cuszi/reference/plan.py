"""A whole payload on the CPU."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import as_bytes, divide_up
from compressors.native.cuszi import first_format
from compressors.native.cuszi.layout import (
    BUNDLE_BRICKS,
    FORMAT,
    LORENZO,
    LORENZO_HEAD_WORDS,
    Grid,
    HostPlan,
    Pass,
    are_sound,
    count_bricks,
    depths,
    with_halvings,
)
from compressors.native.cuszi.reference.coder import (
    Bytes,
    Slots,
    locate,
    pack_bundles,
    require,
    unpack_bundles,
)
from compressors.native.cuszi.reference.predictors import (
    Symbols,
    decode_lorenzo,
    decode_points,
    encode_lorenzo,
    encode_points,
    refine,
    tune,
)

_BATCH_BUNDLES = 4  # bounds the memory of the entropy coder


class _Trial(NamedTuple):
    """What one predictor makes of an array."""

    words: NDArray[np.uint32]
    summary: tuple[int, int, bool]


def _batches(grids: Sequence[Grid]) -> Iterator[tuple[range, Slots]]:
    bundles = range(divide_up(count_bricks(grids), BUNDLE_BRICKS))
    for first in bundles[::_BATCH_BUNDLES]:
        batch = bundles[first : first + _BATCH_BUNDLES]
        yield batch, locate(grids, range(first * BUNDLE_BRICKS, batch.stop * BUNDLE_BRICKS))


class ReferencePlan(HostPlan):
    _size, _summary = 0, (0, 0, False)

    @np.errstate(all="ignore")
    def encode_payload(self, data: NDArray[Any], buffer: Bytes) -> None:
        trials = [self._try_spline] * self.tries_spline + [self._try_lorenzo] * self.tries_lorenzo
        self._size = data.nbytes
        if not self.is_tiny:
            best = min(
                (trial(data) for trial in trials), key=lambda each: min(each.words.nbytes, data.nbytes)
            )
            self._size, self._summary = min(best.words.nbytes + 1, data.nbytes), best.summary
        if self._size == data.nbytes:
            buffer[: self._size] = as_bytes(data)
        else:
            buffer[: self._size - 1], buffer[self._size - 1] = as_bytes(best.words), FORMAT

    def payload_size(self) -> int:
        return self._size

    def summary(self) -> tuple[int, int, bool]:
        return self._summary

    @np.errstate(all="ignore")
    def decode_payload(self, payload: Bytes, out: NDArray[Any]) -> None:
        if (kind := self.kind_of(payload)) == "verbatim":
            as_bytes(out)[:] = payload
        elif kind == "first format":
            first_format.Payload(self, payload).decode(payload, out)
        else:
            words = payload[:-1].view(np.uint32)
            require(len(words) > LORENZO_HEAD_WORDS and words[0] == len(words) and payload[-1] == FORMAT)
            (self._decode_lorenzo if payload[4] == LORENZO else self._decode_spline)(words, out)

    def _try_spline(self, data: NDArray[Any]) -> _Trial:
        symbols = Symbols.of(data.reshape(self.shape))
        passes, anchor = tune(symbols.values, self.spline_steps[0]), symbols.values[:1, :1, :1]
        refine(symbols, anchor, passes, self.spline_steps, self.keep_sign, encode_points)
        head = np.zeros(self.spline_head_words, np.uint32)
        as_bytes(head)[4 : 4 + len(passes)] = [each.as_byte() for each in passes]
        head[self.anchor_word :] = anchor.ravel().view(np.uint32)
        return self._pack(head, symbols, self._grids(passes), is_spline=True)

    def _try_lorenzo(self, data: NDArray[Any]) -> _Trial:
        encode_lorenzo(symbols := Symbols.of(data.reshape(self.lorenzo_shape)), self.steps)
        head = np.array([0, LORENZO], np.uint32)
        return self._pack(head, symbols, [Grid.of_array(self.lorenzo_shape)], is_spline=False)

    def _pack(self, head: NDArray[np.uint32], symbols: Symbols, grids: list[Grid], is_spline: bool) -> _Trial:
        packed = [pack_bundles(symbols, slots, self.second_pass) for _, slots in _batches(grids)]
        sizes, body = map(np.concatenate, zip(*packed, strict=True))
        words = np.concatenate([head, body, np.cumsum(sizes).astype(np.uint32)])
        words[0] = len(words) % 2**32
        return _Trial(words, (int(np.count_nonzero(symbols.exact)), len(sizes), is_spline))

    def _decode_spline(self, words: NDArray[np.uint32], out: NDArray[Any]) -> None:
        require(self.tries_spline and len(words) > self.spline_head_words)
        passes = list(map(Pass.from_byte, as_bytes(words)[4 : 4 + sum(depths(self.shape))].tolist()))
        require(are_sound(self.shape, passes))
        anchor = words[self.anchor_word : self.spline_head_words].view(out.dtype).reshape(1, 1, 1)
        symbols = self._unpack(words[self.spline_head_words :], self._grids(passes), out.reshape(self.shape))
        symbols.values[...] = refine(
            symbols, anchor, passes, self.spline_steps, self.keep_sign, decode_points
        )

    def _decode_lorenzo(self, words: NDArray[np.uint32], out: NDArray[Any]) -> None:
        require(self.tries_lorenzo)
        grids, values = [Grid.of_array(self.lorenzo_shape)], out.reshape(self.lorenzo_shape)
        values[...] = decode_lorenzo(self._unpack(words[LORENZO_HEAD_WORDS:], grids, values), self.steps)

    def _unpack(self, words: NDArray[np.uint32], grids: list[Grid], out: NDArray[Any]) -> Symbols:
        """The words are the bundles and then the index."""
        symbols, body_words = Symbols.of(out), len(words) - divide_up(count_bricks(grids), BUNDLE_BRICKS)
        require(body_words >= 0)
        edges = np.append(0, words[body_words:])
        require(edges[-1] == body_words and (np.diff(edges) >= 0).all())
        for bundles, slots in _batches(grids):
            own = edges[bundles.start : bundles.stop + 1]
            unpack_bundles(words[own[0] : own[-1]], np.diff(own), slots, symbols)
        return symbols

    def _grids(self, passes: list[Pass]) -> list[Grid]:
        return [Grid.of_pass(self.shape, each.axis, halvings) for each, halvings in with_halvings(passes)]
