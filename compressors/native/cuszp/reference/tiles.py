"""A whole payload: the index, and tiles that are coded, raw or constant. See kernels/format.cuh."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.codec import Job
from compressors.errors import StreamError
from compressors.native.cuszp.plan import (
    CODED,
    CONSTANT,
    FLAGS_SHIFT,
    KIND_SHIFT,
    OUTLIERS_BIT,
    RAW,
    CuszpPlan,
    Window,
)
from compressors.native.cuszp.reference.modes import BlockMode, Mode, TiledMode
from compressors.native.cuszp.reference.sheets import (
    Counts,
    Mask,
    Reader,
    Section,
    Sheets,
    Words,
    joined,
    leading,
    read_values,
    section,
    to_flags,
    to_word,
    value_words,
)
from compressors.native.quantiser import Steps, dequantise, quantise


class Outliers:
    """Values stored exactly, at the end of their sheet. The first is its fill; others are literals."""

    def __init__(self, values: NDArray[Any], failed: Mask) -> None:
        self._values = values
        self.present: Mask = np.asarray(failed.any(axis=(1, 2)))
        self.fill = _first_in_sheet(values, failed)
        same_as_fill = value_words(values) == value_words(self.fill)[:, None, None]
        self.fills: Mask = failed & same_as_fill.all(axis=-1)
        self._literals = failed & ~self.fills

    def section(self) -> Section:
        literal_masks, fill_masks = to_word(self._literals), to_word(self.fills)
        lanes = np.stack([to_word(literal_masks != 0), to_word(fill_masks != 0)], axis=1)
        return joined(
            section(value_words(self._values), self._literals[..., None]),
            section(literal_masks, literal_masks != 0),
            section(fill_masks, fill_masks != 0),
            section(np.hstack([value_words(self.fill), lanes]), self.present[:, None]),
        )


def bridge_outliers(codes: Words, sound: Mask) -> Words:
    """Gives every other slot the last sound code before it in its patch; failing that, the patch's
    first; failing that, the sheet's first, or zero."""
    last_sound = np.maximum.accumulate(np.where(sound, np.arange(sound.shape[2]), 0), axis=2)
    source = np.maximum(last_sound, sound.argmax(axis=2, keepdims=True))
    first_in_sheet = _first_in_sheet(codes * sound, sound)[:, None, None]
    return np.where(
        sound.any(axis=2, keepdims=True), np.take_along_axis(codes, source, axis=2), first_in_sheet
    )


def restore_outliers(reader: Reader, present: Mask, values: NDArray[Any]) -> NDArray[Any]:
    """Puts the exact values in place of decoded ones."""
    lanes_with_fills, lanes_with_literals = reader.read_back(present), reader.read_back(present)
    fill = read_values(reader.read_back, present, values.dtype)
    fills = to_flags(reader.read_back(to_flags(lanes_with_fills)))
    literals = to_flags(reader.read_back(to_flags(lanes_with_literals)))
    exact = np.where(literals, read_values(reader.read_back, literals, values.dtype), fill[:, None, None])
    return np.where(fills | literals, exact, values)


def _first_in_sheet(values: NDArray[Any], chosen: Mask) -> NDArray[Any]:
    sheets = len(values)
    return np.asarray(
        values.reshape(sheets, -1)[np.arange(sheets), chosen.reshape(sheets, -1).argmax(axis=1)]
    )


_MAX_SHEET_WORDS = 960


def encode_tiles(grid: NDArray[Any], sheets: Sheets, steps: Steps, mode: Mode) -> tuple[Counts, Section]:
    """The kind and the words of each tile."""
    values, inside = sheets.to_patches(grid), sheets.to_patches(sheets.inside)
    codes, kept = quantise(values, steps)
    outliers = Outliers(values, inside & ~kept)
    if outliers.present.any():
        codes = bridge_outliers(codes, inside & kept)
    packed = mode.pack(codes, sheets, outliers.present)
    body = joined(packed.section, outliers.section()).only_where(sheets.exists)

    entries = body.lengths | outliers.present * OUTLIERS_BIT | packed.flags * sheets.exists << FLAGS_SHIFT
    directory = sheets.by_tile(entries.astype(np.uint16)).view(np.uint32)
    coded = joined(section(directory), _by_tile(body, sheets))
    raw = _by_tile(section(value_words(grid), sheets.inside[..., None]), sheets)
    too_long = (sheets.by_tile(body.lengths) > _MAX_SHEET_WORDS).any(axis=1) | (coded.lengths >= raw.lengths)
    kinds = np.where(too_long, RAW, CODED)

    levels = np.where(outliers.present, outliers.fill, dequantise(codes[:, 0, 0].copy(), steps))
    if mode.has_constant_tiles:
        flat = packed.blank | outliers.present & (outliers.fills == inside).all(axis=(1, 2))
        kinds[_is_constant(levels, flat, sheets)] = CONSTANT
    constant = section(value_words(sheets.by_tile(levels)[:, 0]))
    return kinds, joined(
        coded.only_where(kinds == CODED), raw.only_where(kinds == RAW), constant.only_where(kinds == CONSTANT)
    )


def decode_tiles(reader: Reader, kinds: Counts, sheets: Sheets, steps: Steps, mode: Mode) -> NDArray[Any]:
    """The grid of values."""
    dtype, sheet_kinds = steps.step.dtype, sheets.by_sheet(kinds)
    grid = _decode_coded(reader, kinds == CODED, sheets, steps, mode)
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


def _decode_coded(reader: Reader, coded: Mask, sheets: Sheets, steps: Steps, mode: Mode) -> NDArray[Any]:
    directory_words = sheets.geometry.tile_sheets // 2
    entries = reader.read(leading(coded * directory_words, directory_words)).view(np.uint16).astype(np.int64)
    lengths = entries % OUTLIERS_BIT
    ends = reader.cursor[:, None] + np.cumsum(lengths, axis=1)
    if np.any(ends[:, -1] > reader.end):
        raise StreamError("the stream is damaged: a tile's sheets are longer than the tile")
    starts, ends, entries = (ends - lengths).ravel(), ends.ravel(), entries.ravel()

    in_coded_tile = sheets.by_sheet(coded) & sheets.exists
    codes = mode.unpack(Reader(reader.stream, starts, ends), entries >> FLAGS_SHIFT, sheets, in_coded_tile)
    values = dequantise(codes, steps)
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
            kinds, encoded = encode_tiles(sheets.gather(data), sheets, self.steps, self._mode)
            ends = start + np.cumsum(encoded.lengths)
            index[tiles] = kinds.astype(np.uint64) << KIND_SHIFT | ends.astype(np.uint64)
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
        ends = (index[tiles] % 2**KIND_SHIFT).astype(np.int64)
        starts = (index[tiles - 1] % 2**KIND_SHIFT).astype(np.int64) * (tiles > 0)
        if np.any((starts > ends) | (ends > body_words) | (kinds > CONSTANT)):
            raise StreamError("the stream is damaged: its index does not fit its length")
        return decode_tiles(Reader(body, starts, ends), kinds, sheets, self.steps, self._mode)


def _batches(tiles: Counts) -> Iterator[Counts]:
    for first in range(0, len(tiles), _BATCH_TILES):
        yield tiles[first : first + _BATCH_TILES]
