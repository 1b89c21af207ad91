"""A whole payload: the index, and tiles that are coded, raw or constant. See kernels/format.cuh."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.errors import StreamError
from compressors.native.cuszp.plan import (
    CODED,
    CONSTANT,
    END_BITS,
    FLAGS_SHIFT,
    KIND_SHIFT,
    LONG,
    OUTLIERS_BIT,
    RAW,
    CuszpPlan,
    Window,
    sheet_traits,
    sheet_words,
)
from compressors.native.cuszp.quantisers import Quantiser
from compressors.native.cuszp.reference.codes import Extension, is_noise, quantise
from compressors.native.cuszp.reference.modes import BlockMode, Mode, TiledMode
from compressors.native.cuszp.reference.outliers import restore_outliers
from compressors.native.cuszp.reference.sheets import (
    Counts,
    Mask,
    Reader,
    Section,
    Sheets,
    joined,
    leading,
    read_values,
    section,
    value_words,
)
from compressors.plan import Job

_MAX_SHEET_VALUES = 960  # a sheet that is longer than so many values makes its tile raw


def encode_tiles(
    grid: NDArray[Any], sheets: Sheets, quantiser: Quantiser, mode: Mode
) -> tuple[Counts, Section]:
    """What each tile's index entry holds above its end, and its words."""
    values, inside = sheets.to_patches(grid), sheets.to_patches(sheets.inside)
    quantised = quantise(values, inside, quantiser)
    outliers = quantised.outliers
    packed = mode.pack(quantised.codes, sheets, outliers.present, quantised.large)
    body = joined(quantised.extension, packed.section, outliers.section()).only_where(sheets.exists)

    lengths = body.lengths
    entries = (
        lengths % OUTLIERS_BIT | outliers.present * OUTLIERS_BIT | packed.flags * sheets.exists << FLAGS_SHIFT
    )
    directory = sheets.by_tile(entries.astype(np.uint16)).view(np.uint32)
    coded, words_per_value = joined(section(directory), _by_tile(body, sheets)), grid.itemsize // 4
    too_long = (sheets.by_tile(lengths) > _MAX_SHEET_VALUES * words_per_value).any(axis=1)
    too_long |= coded.lengths >= sheets.by_tile(inside).sum(axis=1) * words_per_value
    too_long |= sheets.by_tile(is_noise(values, quantiser, sheets.geometry.patch_width)).any(axis=1)
    kinds = np.where(too_long, RAW, CODED)

    levels = np.where(outliers.present, outliers.fill, quantiser.rounded(values[:, 0, 0].copy()))
    if mode.has_constant_tiles:
        flat = packed.blank & quantised.even | outliers.present & (outliers.fills == inside).all(axis=(1, 2))
        kinds[_is_constant(levels, flat, sheets)] = CONSTANT
    parts = [coded.only_where(kinds == CODED)]
    parts.append(section(value_words(sheets.by_tile(levels)[:, 0])).only_where(kinds == CONSTANT))
    if (kinds == RAW).any():
        raw = section(value_words(quantiser.rounded(grid)), sheets.inside[..., None])
        parts.append(_by_tile(raw, sheets).only_where(kinds == RAW))

    traits = sheets.by_tile((quantised.traits | LONG * (lengths >= OUTLIERS_BIT)) * sheets.exists)
    traits = (traits << np.arange(0, 16, 16 // sheets.geometry.tile_sheets)).sum(axis=1)
    return np.where(kinds == CODED, traits, kinds << KIND_SHIFT - END_BITS), joined(*parts)


def decode_tiles(
    reader: Reader, index: NDArray[np.uint64], sheets: Sheets, quantiser: Quantiser, mode: Mode
) -> NDArray[Any]:
    """The grid of values."""
    kinds = index >> KIND_SHIFT
    dtype, sheet_kinds = quantiser.dtype, sheets.by_sheet(kinds)
    traits = sheet_traits(index, sheets.geometry.tile_sheets) * (kinds == CODED)[:, None]
    grid = _decode_coded(reader, kinds == CODED, traits, sheets, quantiser, mode)
    is_raw = sheets.inside & (sheet_kinds == RAW)[:, None, None]
    if is_raw.any():
        grid = np.where(
            is_raw, read_values(reader.read, sheets.by_tile(is_raw), dtype).reshape(grid.shape), grid
        )
    levels = sheets.by_sheet(read_values(reader.read, kinds == CONSTANT, dtype))
    return np.where((sheet_kinds == CONSTANT)[:, None, None], levels[:, None, None], grid)


def _by_tile(per_sheet: Section, sheets: Sheets) -> Section:
    return Section(sheets.by_tile(per_sheet.words), sheets.by_tile(per_sheet.kept))


def _is_constant(levels: NDArray[Any], flat: Mask, sheets: Sheets) -> Mask:
    first = sheets.by_sheet(sheets.by_tile(levels)[:, 0])
    alike = flat & (value_words(levels) == value_words(first)).all(axis=1)
    return np.asarray(sheets.by_tile(alike | ~sheets.exists).all(axis=1))


def _decode_coded(
    reader: Reader, coded: Mask, traits: Counts, sheets: Sheets, quantiser: Quantiser, mode: Mode
) -> NDArray[Any]:
    directory_words = sheets.geometry.tile_sheets // 2
    entries = reader.read(leading(coded * directory_words, directory_words)).view(np.uint16).astype(np.int64)
    lengths = sheet_words(entries, traits)
    ends = reader.cursor[:, None] + np.cumsum(lengths, axis=1)
    if np.any(ends[:, -1] > reader.end):
        raise StreamError("the stream is damaged: a tile's sheets are longer than the tile")
    starts, ends, entries = (ends - lengths).ravel(), ends.ravel(), entries.ravel()

    in_coded_tile = sheets.by_sheet(coded) & sheets.exists
    by_sheet = Reader(reader.stream, starts, ends)
    extension = Extension(by_sheet, traits.ravel(), quantiser)
    values = extension.values(mode.unpack(by_sheet, entries >> FLAGS_SHIFT, sheets, in_coded_tile))
    if (has_outliers := entries & OUTLIERS_BIT > 0).any():
        values = restore_outliers(Reader(reader.stream, starts, ends), has_outliers, values)
    return sheets.to_grid(values)


_MODES: dict[str, Mode] = {
    "tiled": TiledMode(),
    "fixed": BlockMode(differences=False, first_apart=False),
    "plain": BlockMode(differences=True, first_apart=False),
    "outlier": BlockMode(differences=True, first_apart=True),
}
_BATCH_TILES = 32


class ReferencePlan(CuszpPlan):
    """Takes the tiles a batch at a time, to bound the memory."""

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
            labels, encoded = encode_tiles(sheets.gather(data), sheets, self.quantiser, self._mode)
            ends = start + np.cumsum(encoded.lengths)
            index[tiles] = labels.astype(np.uint64) << END_BITS | ends.astype(np.uint64)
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
        kinds = (index[tiles] >> KIND_SHIFT).astype(np.int64)
        ends = (index[tiles] % 2**END_BITS).astype(np.int64)
        starts = (index[tiles - 1] % 2**END_BITS).astype(np.int64) * (tiles > 0)
        if np.any((starts > ends) | (ends > body_words) | (kinds > CONSTANT)):
            raise StreamError("the stream is damaged: its index does not fit its length")
        return decode_tiles(Reader(body, starts, ends), index[tiles], sheets, self.quantiser, self._mode)


def _batches(tiles: Counts) -> Iterator[Counts]:
    for first in range(0, len(tiles), _BATCH_TILES):
        yield tiles[first : first + _BATCH_TILES]
