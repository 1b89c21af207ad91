"""A mode turns the codes of each sheet into words, and back. See modes.cuh, predict.cuh and rice.cuh."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from compressors.errors import StreamError
from compressors.native.cuszp.geometry import LANES
from compressors.native.cuszp.reference.sheets import (
    Counts,
    Mask,
    Reader,
    Section,
    Sheets,
    Words,
    bit_length,
    from_planes,
    joined,
    leading,
    plane_section,
    section,
    to_flags,
    to_planes,
    to_word,
)


class Packed(NamedTuple):
    section: Section
    flags: Counts  # five bits for the sheet's directory entry
    blank: Mask  # nothing is left to code after prediction


class Mode(Protocol):
    has_constant_tiles: bool

    def pack(self, codes: Words, sheets: Sheets, has_outliers: Mask, large: Mask) -> Packed:
        """The sheets under `large` may have codes of any size."""

    def unpack(self, reader: Reader, flags: Counts, sheets: Sheets, coded: Mask) -> Words:
        """The codes of the sheets under `coded`, as patches."""


ALONG_X, ALONG_Y, IN_PLANE, ALONG_Z = 1, 2, 3, 4
_SAMPLES_PER_PATCH = 4


def choose_axes(codes: Words, sheets: Sheets, large: Mask) -> Counts:
    """For each sheet, the set of axes that leaves the smallest residuals at the sample slots."""
    geometry = sheets.geometry
    width, samples = geometry.patch_width, np.arange(_SAMPLES_PER_PATCH)
    rows = 1 + samples * (geometry.patch_height - 2) // (_SAMPLES_PER_PATCH - 1)
    slots = rows * width + (1 + samples % (width - 1) if width > 1 else 0)
    left = int(width > 1)
    patches, inside = sheets.to_patches(codes), sheets.to_patches(sheets.inside)[:, :, slots]
    here = np.stack([patches[:, :, slots - back] for back in (0, left, width, width + left)])

    costs = []
    for stencil, base in (
        (here, codes[:, :1, :1]),
        (here - np.roll(here, 1, axis=1), np.zeros(1, np.uint32)),
    ):
        value, beside, above, diagonal = stencil
        for a, b in ((value, base), (value, beside), (value, above), (value - beside, above - diagonal)):
            distance = np.abs(a.view(np.int32).astype(np.int64) - b.view(np.int32))
            # The sum of large residuals would overflow, and follow the worst patch. Their logarithms do not.
            by_patch = (np.abs((a - b).view(np.int32)).view(np.uint32) * inside).sum(axis=2, dtype=np.uint32)
            logarithms = (by_patch.astype(np.float32) + np.float32(4)).view(np.int32) >> 16
            costs.append(np.where(large, logarithms.sum(axis=1), (distance * inside).sum(axis=(1, 2))))

    axes = np.arange(8)
    keys = (np.stack(costs, axis=1) * 8 + (axes + 7) % 8) % 2**32
    barred = (axes & ALONG_Z > 0) & ~sheets.follows[:, None] | (axes & ALONG_X > 0) & (width == 1)
    return np.asarray(np.where(barred, 2**32, keys).argmin(axis=1))


def to_residuals(codes: Words, axes: Counts) -> Words:
    """Differences from the sheet behind, or else from the corner, then within the plane."""
    grid = codes - np.where(axes[:, None, None] & ALONG_Z, np.roll(codes, 1, axis=0), codes[:, :1, :1])
    for lines, axis in _passes(axes):
        grid[lines] = np.diff(grid[lines], axis=axis, prepend=np.uint32(0))
    return grid


def to_codes(residuals: Words, axes: Counts, corner: Words, tile_sheets: int) -> Words:
    grid = residuals.copy()
    for lines, axis in reversed(_passes(axes)):
        grid[lines] = np.cumsum(grid[lines], axis=axis, dtype=np.uint32)
    grid += corner[:, None, None]
    for position in range(1, tile_sheets):
        adds = axes[position::tile_sheets, None, None] & ALONG_Z > 0
        grid[position::tile_sheets] += grid[position - 1 :: tile_sheets] * adds
    return grid


def _passes(axes: Counts) -> list[tuple[Any, int]]:
    """Which lines of which sheets are differenced along which axis of the grid, in order."""
    return [
        (np.s_[axes & ALONG_X > 0], 2),
        (np.s_[axes & ALONG_Y > 0], 1),
        (np.s_[axes & IN_PLANE == ALONG_X, :, :1], 1),
        (np.s_[axes & IN_PLANE == ALONG_Y, :1, :], 2),
    ]


EMPTY, SPARSE, DENSE = 0, 1, 2
_QUARTERS, _QUARTER = 4, 8
_PATCH_SUM_LIMIT, _QUARTER_SUM_LIMIT = 56, 25
_CLASS_BITS = np.array([1, 2, 3, 6])  # by selector
_MAX_STRING_WORDS = 96


def pack_rice(residuals: Words) -> tuple[Section, Counts]:
    """The words of each sheet, and its selector of the class width."""
    numbers = residuals << 1 ^ (residuals.view(np.int32) >> 31).view(np.uint32)
    sums = numbers.reshape(-1, LANES, _QUARTERS, _QUARTER).sum(axis=3, dtype=np.int64)
    k = bit_length(sums.sum(axis=2) // _PATCH_SUM_LIMIT | sums.max(axis=2) // _QUARTER_SUM_LIMIT)
    quarters = (sums > 0) | (k > 0)[..., None]
    classes = np.where(quarters.all(axis=2), DENSE + k, np.where(quarters.any(axis=2), SPARSE, EMPTY))
    selector = np.minimum(bit_length(classes.max(axis=1) | 1) - 1, 3)
    k = _parameters(classes)
    string = _string_section(numbers >> k[..., None].astype(np.uint32), quarters, classes == SPARSE)
    return joined(plane_section(classes, _CLASS_BITS[selector]), plane_section(numbers, k), string), selector


def unpack_rice(reader: Reader, selector: Counts, coded: Mask) -> Words:
    classes = from_planes(reader.read(leading(_CLASS_BITS[selector] * coded))).astype(np.int64)
    k = _parameters(classes)
    low = from_planes(reader.read(leading(k)))
    string = reader.read(
        leading(np.minimum(reader.end - reader.cursor, _MAX_STRING_WORDS), _MAX_STRING_WORDS)
    )
    numbers = _read_string(string, classes) << k[..., None].astype(np.uint32) | low
    return np.asarray(numbers >> 1 ^ -(numbers & 1), np.uint32)


def _parameters(classes: Counts) -> Counts:
    """The sums can ask for a k of 32. That class is stored as it is, but is coded with 31."""
    return np.clip(classes - DENSE, 0, 31)


def _string_section(high: Words, quarters: Mask, sparse: Mask) -> Section:
    """Four mask bits per sparse patch, its last quarter first; then each number as zeros and a one."""
    sheets = len(high)
    bits = np.zeros((sheets, 32 * _MAX_STRING_WORDS), np.bool_)
    mask_bits = _QUARTERS * sparse.sum(axis=1)
    bits[leading(mask_bits, bits.shape[1])] = quarters[sparse][:, ::-1].ravel()

    coded = np.repeat(quarters, _QUARTER, axis=2).reshape(sheets, -1)
    ends = mask_bits[:, None] + np.cumsum((high.reshape(sheets, -1) + 1) * coded, axis=1, dtype=np.int32)
    bits[coded.nonzero()[0], ends[coded] - 1] = True
    words = np.packbits(bits, axis=1).view(">u4")
    return section(words, leading((ends[:, -1] + 31) // 32, _MAX_STRING_WORDS))


def _read_string(string: Words, classes: Counts) -> Words:
    sheets = len(string)
    bits = np.unpackbits(string.astype(">u4").view(np.uint8), axis=1).view(np.bool_)
    sparse = classes == SPARSE
    mask_bits = _QUARTERS * sparse.sum(axis=1)
    in_masks = leading(mask_bits, bits.shape[1])
    quarters = np.repeat((classes >= DENSE)[..., None], _QUARTERS, axis=2)
    quarters[sparse] = bits[in_masks].reshape(-1, _QUARTERS)[:, ::-1]

    coded = np.repeat(quarters, _QUARTER, axis=2).reshape(sheets, -1)
    ones = bits & ~in_masks
    ones &= np.cumsum(ones, axis=1, dtype=np.int16) <= coded.sum(axis=1, keepdims=True)
    if ones.sum() != coded.sum():
        raise StreamError("the stream is damaged: a sheet has fewer codes than values")
    ends = np.repeat(mask_bits[:, None], coded.shape[1], axis=1)
    ends[coded] = ones.nonzero()[1] + 1
    lengths = np.diff(np.maximum.accumulate(ends, axis=1), axis=1, prepend=mask_bits[:, None])
    return np.asarray(lengths - coded, np.uint32).reshape(sheets, LANES, -1)


class TiledMode:
    """A Lorenzo predictor over axes that are chosen for each sheet, then Rice codes."""

    has_constant_tiles = True

    def pack(self, codes: Words, sheets: Sheets, has_outliers: Mask, large: Mask) -> Packed:
        grid = sheets.to_grid(codes)
        axes = choose_axes(grid, sheets, large | np.roll(large, 1) & sheets.follows)
        residuals = to_residuals(grid, axes) * sheets.inside
        rice, selector = pack_rice(sheets.to_patches(residuals))
        blank = ~residuals.any(axis=(1, 2)) & ~has_outliers
        corner = section(grid[:, 0, 0], axes & ALONG_Z == 0)
        return Packed(joined(corner, rice.only_where(~blank)), axes | selector << 3, blank)

    def unpack(self, reader: Reader, flags: Counts, sheets: Sheets, coded: Mask) -> Words:
        corner = reader.read(coded & (flags & ALONG_Z == 0))
        residuals = unpack_rice(reader, flags >> 3, reader.cursor < reader.end)
        return sheets.to_patches(
            to_codes(sheets.to_grid(residuals), flags, corner, sheets.geometry.tile_sheets)
        )


_APART_FLAG = 128


@dataclass
class BlockMode:
    """Modes `fixed`, `plain` and `outlier`: one width for 32 successive values."""

    differences: bool
    first_apart: bool
    has_constant_tiles: bool = False

    def pack(self, codes: Words, sheets: Sheets, has_outliers: Mask, large: Mask) -> Packed:
        if self.differences:
            codes = np.diff(codes, axis=2, prepend=np.uint32(0))
        residuals = (codes * sheets.to_patches(sheets.inside)).view(np.int32)
        magnitudes = np.abs(residuals).view(np.uint32)
        width, first_bytes = self._choose_widths(magnitudes)
        first = magnitudes[:, :, 0].copy()
        magnitudes[:, :, 0] *= first_bytes == 0

        headers = np.where(first_bytes, _APART_FLAG | (first_bytes - 1) << 5 | width, width)
        words = np.dstack([to_word(residuals < 0), to_planes(magnitudes, int(width.max()))])
        coded = joined(
            section(headers.astype(np.uint8).view(np.uint32)),
            section(words, leading(_patch_words(width, first_bytes), words.shape[2])),
            _firsts_section(first, first_bytes),
        )
        return Packed(coded, np.zeros(len(codes), np.int64), np.zeros(len(codes), np.bool_))

    def unpack(self, reader: Reader, flags: Counts, sheets: Sheets, coded: Mask) -> Words:
        headers = reader.read(leading(coded * LANES // 4, LANES // 4)).view(np.uint8).astype(np.int64)
        apart = headers >= _APART_FLAG
        width = np.where(apart, headers & 31, np.minimum(headers, 32))
        first_bytes = np.where(apart, (headers >> 5 & 3) + 1, 0)

        words = reader.read(leading(_patch_words(width, first_bytes), 1 + int(width.max())))
        magnitudes = from_planes(words[:, :, 1:])
        magnitudes[:, :, 0] |= _read_firsts(reader, first_bytes)
        residuals = np.where(to_flags(words[:, :, 0]), -magnitudes, magnitudes)
        return np.cumsum(residuals, axis=2, dtype=np.uint32) if self.differences else residuals

    def _choose_widths(self, magnitudes: Words) -> tuple[Counts, Counts]:
        """Sets a patch's first value apart where that is strictly smaller."""
        first, others = bit_length(magnitudes[:, :, 0]), bit_length(magnitudes[:, :, 1:].max(axis=2))
        plain, first_bytes = np.maximum(first, others), (first + 7) // 8
        apart = self.first_apart & (first_bytes + 4 * others < 4 * plain)
        return np.where(apart, others, plain), first_bytes * apart


def _patch_words(width: Counts, first_bytes: Counts) -> Counts:
    return np.where(width + first_bytes > 0, 1 + width, 0)


def _firsts_section(first: Words, first_bytes: Counts) -> Section:
    """The first values' low bytes end to end, padded to a word with zeros."""
    total = first_bytes.sum(axis=1)
    packed = np.zeros((len(first), 4 * LANES), np.uint8)
    packed[leading(total, 4 * LANES)] = first[..., None].view(np.uint8)[leading(first_bytes, 4)]
    return section(packed.view(np.uint32), leading((total + 3) // 4, LANES))


def _read_firsts(reader: Reader, first_bytes: Counts) -> Words:
    total = first_bytes.sum(axis=1)
    packed = reader.read(leading((total + 3) // 4, LANES)).view(np.uint8)
    first = np.zeros((*first_bytes.shape, 4), np.uint8)
    first[leading(first_bytes, 4)] = packed[leading(total, 4 * LANES)]
    return first.view(np.uint32)[..., 0]
