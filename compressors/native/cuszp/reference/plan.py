"""A whole payload on the CPU: the index, then the tiles, a batch at a time to bound the memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.codec import Job
from compressors.errors import StreamError
from compressors.native.cuszp.plan import CuszpPlan
from compressors.native.cuszp.reference.block_modes import BlockMode
from compressors.native.cuszp.reference.mode import Mode
from compressors.native.cuszp.reference.sheets import Sheets
from compressors.native.cuszp.reference.tiled_mode import TiledMode
from compressors.native.cuszp.reference.tiles import CONSTANT, decode_tiles, encode_tiles
from compressors.native.cuszp.reference.words import Counts, Reader
from compressors.native.cuszp.window import Window

_MODES: dict[str, Mode] = {
    "tiled": TiledMode(),
    "fixed": BlockMode(differences=False, outliers=False),
    "plain": BlockMode(differences=True, outliers=False),
    "outlier": BlockMode(differences=True, outliers=True),
}
_BATCH_TILES = 32
_KIND_SHIFT = 62  # an index entry is the tile's kind above its end in words


class ReferencePlan(CuszpPlan):
    tiles_per_call = 2

    def __init__(self, job: Job, mode: str) -> None:
        super().__init__(job, mode)
        self._mode = _MODES[mode]
        self._size = 0

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        index = buffer[: self.index_bytes].view(np.uint64)
        body = buffer[self.index_bytes : self.max_payload_bytes].view(np.uint32)
        start = 0
        for tiles in _batches(np.arange(self.geometry.tiles)):
            sheets = Sheets(self.geometry, tiles)
            kinds, encoded = encode_tiles(sheets.gather(data), sheets, self.steps, self._mode)
            ends = start + np.cumsum(encoded.lengths)
            index[tiles] = kinds.astype(np.uint64) << _KIND_SHIFT | ends.astype(np.uint64)
            body[start : ends[-1]] = encoded.words[encoded.kept]
            start = int(ends[-1])
        self._size = self.index_bytes + 4 * start

    def payload_size(self) -> int:
        return self._size

    def decode(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        self.decode_window(payload, Window.whole(self.geometry), out)

    def decode_window(self, payload: NDArray[np.uint8], window: Window, out: NDArray[Any]) -> None:
        for tiles in _batches(window.tiles(self.geometry)):
            sheets = Sheets(self.geometry, tiles)
            sheets.scatter(self._decode_tiles(payload, tiles, sheets), window, out)

    def _decode_tiles(self, payload: NDArray[np.uint8], tiles: Counts, sheets: Sheets) -> NDArray[Any]:
        body_words = self.body_words(payload)
        index, body = payload[: self.index_bytes].view(np.uint64), payload[self.index_bytes :].view(np.uint32)
        kinds = (index[tiles] >> _KIND_SHIFT).astype(np.int64)
        ends = (index[tiles] % 2**_KIND_SHIFT).astype(np.int64)
        starts = (index[tiles - 1] % 2**_KIND_SHIFT).astype(np.int64) * (tiles > 0)
        if np.any((starts > ends) | (ends > body_words) | (kinds > CONSTANT)):
            raise StreamError("the stream is damaged: its index does not fit its length")
        return decode_tiles(Reader(body, starts, ends), kinds, sheets, self.steps, self._mode)


def _batches(tiles: Counts) -> Iterator[Counts]:
    for first in range(0, len(tiles), _BATCH_TILES):
        yield tiles[first : first + _BATCH_TILES]
