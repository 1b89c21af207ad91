"""Whole tiles: each is coded, raw or constant. See kernels/format.cuh and manage_tiles.cuh."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.errors import StreamError
from compressors.native.cuszp.reference.exceptions import Exceptions, bridge_exceptions, restore_exceptions
from compressors.native.cuszp.reference.mode import Mode
from compressors.native.cuszp.reference.sheets import Sheets
from compressors.native.cuszp.reference.words import (
    Counts,
    Mask,
    Reader,
    Section,
    joined,
    leading,
    read_values,
    section,
    value_words,
)
from compressors.native.quantiser import Steps, dequantise, quantise

CODED, RAW, CONSTANT = 0, 1, 2
_MAX_SHEET_WORDS = 960
# A directory entry is the sheet's words, then a bit for exceptions, then the mode's flags.
_EXCEPTIONS_BIT, _FLAGS_SHIFT = 1 << 10, 11


def encode_tiles(grid: NDArray[Any], sheets: Sheets, steps: Steps, mode: Mode) -> tuple[Counts, Section]:
    """The kind and the words of each tile."""
    values, inside = sheets.to_patches(grid), sheets.to_patches(sheets.inside)
    codes, kept = quantise(values, steps)
    exceptions = Exceptions(values, inside & ~kept)
    if exceptions.present.any():
        codes = bridge_exceptions(codes, inside & kept)
    packed = mode.pack(codes, sheets, exceptions.present)
    body = joined(packed.section, exceptions.section()).only_where(sheets.exists)

    entries = (
        body.lengths | exceptions.present * _EXCEPTIONS_BIT | packed.flags * sheets.exists << _FLAGS_SHIFT
    )
    directory = sheets.by_tile(entries.astype(np.uint16)).view(np.uint32)
    coded = joined(section(directory), _by_tile(body, sheets))
    raw = _by_tile(section(value_words(grid), sheets.inside[..., None]), sheets)
    too_long = (sheets.by_tile(body.lengths) > _MAX_SHEET_WORDS).any(axis=1) | (coded.lengths >= raw.lengths)
    kinds = np.where(too_long, RAW, CODED)

    levels = np.where(exceptions.present, exceptions.fill, dequantise(codes[:, 0, 0].copy(), steps))
    if mode.has_constant_tiles:
        flat = packed.blank | exceptions.present & (exceptions.fills == inside).all(axis=(1, 2))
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
    lengths = entries % _EXCEPTIONS_BIT
    ends = reader.cursor[:, None] + np.cumsum(lengths, axis=1)
    if np.any(ends[:, -1] > reader.end):
        raise StreamError("the stream is damaged: a tile's sheets are longer than the tile")
    starts, ends, entries = (ends - lengths).ravel(), ends.ravel(), entries.ravel()

    in_coded_tile = sheets.by_sheet(coded) & sheets.exists
    codes = mode.unpack(Reader(reader.stream, starts, ends), entries >> _FLAGS_SHIFT, sheets, in_coded_tile)
    values = dequantise(codes, steps)
    if (has_exceptions := entries & _EXCEPTIONS_BIT > 0).any():
        values = restore_exceptions(Reader(reader.stream, starts, ends), has_exceptions, values)
    return sheets.to_grid(values)
