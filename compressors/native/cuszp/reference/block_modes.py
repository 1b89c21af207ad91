"""Modes `fixed`, `plain` and `outlier`. See kernels/block_modes.cuh."""

from dataclasses import dataclass

import numpy as np

from compressors.native.cuszp.geometry import LANES
from compressors.native.cuszp.reference.mode import Packed
from compressors.native.cuszp.reference.sheets import Sheets
from compressors.native.cuszp.reference.words import (
    Counts,
    Mask,
    Reader,
    Section,
    Words,
    bit_length,
    from_planes,
    joined,
    leading,
    section,
    to_flags,
    to_planes,
    to_word,
)

_OUTLIER_FLAG = 128


@dataclass
class BlockMode:
    differences: bool
    outliers: bool
    has_constant_tiles: bool = False

    def pack(self, codes: Words, sheets: Sheets, has_exceptions: Mask) -> Packed:
        if self.differences:
            codes = np.diff(codes, axis=2, prepend=np.uint32(0))
        residuals = (codes * sheets.to_patches(sheets.inside)).view(np.int32)
        magnitudes = np.abs(residuals).view(np.uint32)
        width, outlier_bytes = self._choose_widths(magnitudes)
        first = magnitudes[:, :, 0].copy()
        magnitudes[:, :, 0] *= outlier_bytes == 0

        headers = np.where(outlier_bytes, _OUTLIER_FLAG | (outlier_bytes - 1) << 5 | width, width)
        words = np.dstack([to_word(residuals < 0), to_planes(magnitudes, int(width.max()))])
        coded = joined(
            section(headers.astype(np.uint8).view(np.uint32)),
            section(words, leading(_patch_words(width, outlier_bytes), words.shape[2])),
            _outlier_section(first, outlier_bytes),
        )
        return Packed(coded, np.zeros(len(codes), np.int64), np.zeros(len(codes), np.bool_))

    def unpack(self, reader: Reader, flags: Counts, sheets: Sheets, coded: Mask) -> Words:
        headers = reader.read(leading(coded * LANES // 4, LANES // 4)).view(np.uint8).astype(np.int64)
        has_outlier = headers >= _OUTLIER_FLAG
        width = np.where(has_outlier, headers & 31, np.minimum(headers, 32))
        outlier_bytes = np.where(has_outlier, (headers >> 5 & 3) + 1, 0)

        words = reader.read(leading(_patch_words(width, outlier_bytes), 1 + int(width.max())))
        magnitudes = from_planes(words[:, :, 1:])
        magnitudes[:, :, 0] |= _read_outliers(reader, outlier_bytes)
        residuals = np.where(to_flags(words[:, :, 0]), -magnitudes, magnitudes)
        return np.cumsum(residuals, axis=2, dtype=np.uint32) if self.differences else residuals

    def _choose_widths(self, magnitudes: Words) -> tuple[Counts, Counts]:
        """Sets a patch's first value apart where that is strictly smaller."""
        first, others = bit_length(magnitudes[:, :, 0]), bit_length(magnitudes[:, :, 1:].max(axis=2))
        plain, outlier_bytes = np.maximum(first, others), (first + 7) // 8
        apart = self.outliers & (outlier_bytes + 4 * others < 4 * plain)
        return np.where(apart, others, plain), outlier_bytes * apart


def _patch_words(width: Counts, outlier_bytes: Counts) -> Counts:
    return np.where(width + outlier_bytes > 0, 1 + width, 0)


def _outlier_section(first: Words, outlier_bytes: Counts) -> Section:
    """The outliers' low bytes end to end, padded to a word with zeros."""
    total = outlier_bytes.sum(axis=1)
    packed = np.zeros((len(first), 4 * LANES), np.uint8)
    packed[leading(total, 4 * LANES)] = first[..., None].view(np.uint8)[leading(outlier_bytes, 4)]
    return section(packed.view(np.uint32), leading((total + 3) // 4, LANES))


def _read_outliers(reader: Reader, outlier_bytes: Counts) -> Words:
    total = outlier_bytes.sum(axis=1)
    packed = reader.read(leading((total + 3) // 4, LANES)).view(np.uint8)
    first = np.zeros((*outlier_bytes.shape, 4), np.uint8)
    first[leading(outlier_bytes, 4)] = packed[leading(total, 4 * LANES)]
    return first.view(np.uint32)[..., 0]
