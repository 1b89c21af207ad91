"""The entropy coder, with the bits of kernels/pack.cu and unpack.cu. Bits fill each byte from the bottom."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import divide_up
from compressors.errors import StreamError
from compressors.native.cuszi.layout import (
    BRICK_SLOTS,
    BUNDLE_GROUPS,
    DAMAGED,
    GROUP_BRICKS,
    ROW_SLOTS,
    Grid,
)
from compressors.native.cuszi.reference.predictors import Counts, Mask, Symbols, bits_of, unzigzag, zigzag

Bytes = NDArray[np.uint8]

DENSE = 24
"""A brick's class below this is its number of codes that are not zero. From it on, the brick has a Rice code
for every slot, with class − DENSE low bits."""
LAST_CLASS = DENSE + 31

_COUNTS_THAT_SHORTEN_RUNS = (4, 8, 15)
_WIDTH_BITS = 4  # of the field that says how many bits each length in a bundle's header has


def bit_length(values: NDArray[Any]) -> Counts:
    return np.asarray(np.frexp(values)[1], np.int64)


def require(sound: bool | np.bool_) -> None:
    if not sound:
        raise StreamError(DAMAGED)


class _Streams:
    """Many streams of bits at once. Each method takes the stream of every field, in ascending order."""

    def __init__(self, positions: Counts) -> None:
        self.positions = positions

    def advance(self, streams: Counts, lengths: Counts | int) -> Counts:
        """Returns where each field starts."""
        lengths = np.broadcast_to(lengths, streams.shape)
        totals = np.bincount(streams, lengths, len(self.positions)).astype(np.int64)
        starts = (self.positions - np.cumsum(totals) + totals)[streams] + np.cumsum(lengths) - lengths
        self.positions = self.positions + totals
        return np.asarray(starts)


class Writer(_Streams):
    def __init__(self, streams: int) -> None:
        super().__init__(np.zeros(streams, np.int64))
        self._fields: list[tuple[Counts, Counts, Counts]] = []

    def put(self, streams: Counts, values: NDArray[Any], lengths: Counts | int) -> None:
        """The low bits of each value, up to 32."""
        self._fields.append((streams, self.advance(streams, lengths), values & (np.int64(1) << lengths) - 1))

    def put_unary(self, streams: Counts, counts: Counts) -> None:
        """So many zeros, and a one."""
        self._fields.append((streams, self.advance(streams, counts + 1) + counts, np.ones_like(counts)))

    def write(self, words: NDArray[np.uint32], first_bytes: Counts) -> None:
        for streams, offsets, values in self._fields:
            bits = 8 * first_bytes[streams] + offsets
            shifted = values << bits % 32
            # Fields do not overlap, so adding is ORing, and the sums are exact in float64.
            for word, part in ((bits // 32, shifted & 0xFFFFFFFF), (bits // 32 + 1, shifted >> 32)):
                words |= np.bincount(word, part, len(words))[: len(words)].astype(np.uint32)


class Reader(_Streams):
    """Beyond the end there are zeros."""

    def __init__(self, words: NDArray[np.uint32], first_bytes: Counts) -> None:
        super().__init__(8 * first_bytes)
        padded = np.append(words, [0, 0]).astype(np.int64)
        self._pairs = padded[1:] << 32 | padded[:-1]
        self._ones = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))

    def take(self, streams: Counts, lengths: Counts | int) -> Counts:
        bits = self.advance(streams, lengths)
        return np.asarray(
            self._pairs.take(bits // 32, mode="clip") >> bits % 32 & (np.int64(1) << lengths) - 1
        )

    def take_unary(self, streams: Counts) -> Counts:
        ones = _Streams(np.searchsorted(self._ones, self.positions)).advance(streams, 1)
        require((ones < len(self._ones)).all())
        ends = self._ones[ones] + 1
        lengths = ends - np.where(np.diff(streams, prepend=-1), self.positions[streams], np.roll(ends, 1))
        self.advance(streams, lengths)
        return np.asarray(lengths - 1)


class Slots(NamedTuple):
    """Where the slots of bricks lie. Both have the shape (bricks, slots)."""

    valid: Mask
    places: Counts
    """In the flattened array."""


def locate(grids: Sequence[Grid], bricks: range) -> Slots:
    """Bricks are numbered through all the grids."""
    shape, first = (len(bricks), BRICK_SLOTS), 0
    slots = Slots(np.zeros(shape, bool), np.zeros(shape, np.int64))
    for grid in grids:
        counts = grid.bricks(box := grid.box)
        numbers = np.arange(max(first, bricks.start), min(first + math.prod(counts), bricks.stop))
        along, slow, fast, in_row = np.unravel_index(np.arange(BRICK_SLOTS), (*box, ROW_SLOTS))
        within, sides = (ROW_SLOTS * along + in_row, slow, fast), (ROW_SLOTS * box[0], *box[1:])
        corners = np.unravel_index(numbers - first, counts)
        i, j, k = (
            corner[:, None] * side + own for corner, side, own in zip(corners, sides, within, strict=True)
        )
        slots.valid[numbers - bricks.start] = (
            (i < grid.points[0]) & (j < grid.points[1]) & (k < grid.points[2])
        )
        places = grid.origin + i * grid.strides[0] + j * grid.strides[1] + k * grid.strides[2]
        slots.places[numbers - bricks.start] = places
        first += math.prod(counts)
    return slots


def _low_bits_for(sums: Counts, counts: Counts | int) -> Counts:
    """Of the Rice code that suits numbers of this mean."""
    return bit_length((4 * sums + counts) // np.maximum(8 * counts, 1))


def _numbers(classes: Counts, low_bits: Counts, valid: Mask) -> tuple[Mask, Counts]:
    """Which of 64 places hold a brick's numbers, and the low bits of each. In a sparse brick, each code that
    is not zero has two: the run of zeros before it, and the code less one."""
    places, is_sparse = np.arange(BRICK_SLOTS), (classes < DENSE)[:, None]
    run_bits = 4 - np.searchsorted(_COUNTS_THAT_SHORTEN_RUNS, classes, "right")
    held = np.where(is_sparse, places < 2 * classes[:, None], valid)
    return held, np.where(is_sparse & (places % 2 == 0), run_bits[:, None], low_bits[:, None])[held]


def _per_brick(groups: Counts) -> Counts:
    return groups.repeat(GROUP_BRICKS)


def _is_sparse(classes: Counts) -> Mask:
    return (classes > 0) & (classes < DENSE)


# --- Encoding.


def pack_bundles(symbols: Symbols, slots: Slots, second_pass: bool) -> tuple[Counts, NDArray[np.uint32]]:
    """The words of each bundle, and the words themselves. An empty group or bundle has none."""
    groups = _pack_groups(symbols, slots, second_pass)
    lengths = divide_up(groups.positions, 8).reshape(-1, BUNDLE_GROUPS)
    headers, present, widths = Writer(len(lengths)), lengths > 0, bit_length(lengths.max(axis=1))
    bundles, of_groups = np.flatnonzero(widths), np.nonzero(present)[0]
    headers.put(bundles.repeat(BUNDLE_GROUPS), present[bundles].ravel(), 1)
    headers.put(bundles, widths[bundles], _WIDTH_BITS)
    headers.put(of_groups, lengths[present], widths[of_groups])
    ends = divide_up(headers.positions, 8)[:, None] + np.cumsum(lengths, axis=1)
    sizes = divide_up(ends[:, -1], 4)
    words, first_bytes = np.zeros(sizes.sum(), np.uint32), 4 * (np.cumsum(sizes) - sizes)
    headers.write(words, first_bytes)
    groups.write(words, (first_bytes[:, None] + ends - lengths).ravel())
    return sizes, words


def _pack_groups(symbols: Symbols, slots: Slots, second_pass: bool) -> Writer:
    valid, places = slots
    numbers = (symbols.codes.take(places, mode="clip") * valid).astype(np.int64)
    exact = symbols.exact.take(places, mode="clip") & valid
    classes, low_bits = _classify(numbers, valid.sum(axis=1), second_pass)
    sparse = _is_sparse(classes)
    numbers[sparse] = _runs_and_codes(numbers[sparse])
    writer = Writer(len(valid) // GROUP_BRICKS)
    widths = bit_length((low_bits * sparse).reshape(-1, GROUP_BRICKS).max(axis=1))
    marks = exact.any(axis=1)
    _put_classes(writer, classes.reshape(-1, GROUP_BRICKS), widths, marks.reshape(-1, GROUP_BRICKS))
    writer.put(groups := np.flatnonzero(sparse) // GROUP_BRICKS, low_bits[sparse], widths[groups])
    marked = np.flatnonzero(marks)
    values = bits_of(symbols.values.take(places[marked], mode="clip"))
    _put_exact(writer, marked // GROUP_BRICKS, values, exact[marked], valid[marked])
    held, lengths = _numbers(classes, low_bits, valid)
    writer.put(groups := np.nonzero(held)[0] // GROUP_BRICKS, numbers[held], lengths)
    writer.put_unary(groups, numbers[held] >> lengths)
    return writer


def _classify(codes: Counts, slots: Counts, second_pass: bool) -> tuple[Counts, Counts]:
    """Each brick's class and low bits. Runs pay while fewer than 3 codes in 8 are not zero. Low bits in a
    sparse brick cost its whole group a field, so they must be well worth it."""
    count, sums = np.count_nonzero(codes, axis=1), codes.sum(axis=1)
    is_sparse = (slots == 0) | second_pass & (8 * count < 3 * slots)
    if_sparse = _low_bits_for(sums - count, count) * (sums >= 3 * count + 8)
    low_bits = np.where(is_sparse, if_sparse, _low_bits_for(sums, slots))
    return np.where(is_sparse, count, DENSE + low_bits), low_bits


def _runs_and_codes(codes: Counts) -> Counts:
    bricks, slots = np.nonzero(codes)
    ranks = np.arange(len(bricks)) - np.searchsorted(bricks, bricks)
    numbers = np.zeros_like(codes)
    numbers[bricks, 2 * ranks] = np.where(ranks, np.diff(slots, prepend=0) - 1, slots)
    numbers[bricks, 2 * ranks + 1] = codes[bricks, slots] - 1
    return numbers


def _put_classes(writer: Writer, classes: Counts, widths: Counts, marks: Mask) -> None:
    """As they are or as changes, whichever is shorter, after the group's flags."""
    groups = np.flatnonzero(classes.any(axis=1) | marks.any(axis=1))
    classes, widths, marks = classes[groups], widths[groups], marks[groups]
    both = np.stack([classes, zigzag(np.diff(classes, prepend=classes[:, :1]))])
    low_bits = np.minimum(_low_bits_for(both.sum(axis=2), GROUP_BRICKS), 3)
    as_they_are, as_changes = (both >> low_bits[..., None]).sum(axis=2) + GROUP_BRICKS * low_bits
    changes, has_exact = as_changes + 6 < as_they_are, marks.any(axis=1)
    numbers = np.where(changes[:, None], both[1], both[0])
    low_bits = np.where(changes, low_bits[1], low_bits[0])
    writer.put(groups, changes | low_bits << 1 | widths << 3 | has_exact << 6, 7)
    writer.put(groups, classes[:, 0], 6 * changes)
    writer.put(_per_brick(groups), marks.ravel(), _per_brick(np.where(has_exact, 1, 0)))
    writer.put(_per_brick(groups), numbers.ravel(), _per_brick(low_bits))
    writer.put_unary(_per_brick(groups), numbers.ravel() >> _per_brick(low_bits))


def _put_exact(writer: Writer, groups: Counts, bits: NDArray[Any], exact: Mask, valid: Mask) -> None:
    """Two flags, the slots unless they are all, and the values unless the first stands for all."""
    first = np.arange(BRICK_SLOTS) == exact.argmax(axis=1)[:, None]
    whole, alike = (exact == valid).all(axis=1), ((bits == bits[first][:, None]) | ~exact).all(axis=1)
    stored = np.where(alike[:, None], first, exact)
    writer.put(groups, whole + 2 * alike, 2)
    writer.put(groups[~whole].repeat(BRICK_SLOTS), exact[~whole].ravel(), 1)
    writer.put(groups[np.nonzero(stored)[0]].repeat(bits.itemsize // 4), bits[stored].view("<u4"), 32)


# --- Decoding.


def unpack_bundles(words: NDArray[np.uint32], sizes: Counts, slots: Slots, symbols: Symbols) -> None:
    starts, ends = _find_groups(words, sizes)
    reader, (valid, places) = Reader(words, starts), slots
    classes, low_bits, marked = _take_classes(reader, np.flatnonzero(ends > starts))
    _take_exact(reader, marked // GROUP_BRICKS, valid[marked], places[marked], symbols)
    held, lengths = _numbers(classes, low_bits, valid)
    numbers, groups = np.zeros(held.shape, np.int64), np.nonzero(held)[0] // GROUP_BRICKS
    numbers[held] = reader.take(groups, lengths) | reader.take_unary(groups) << lengths
    require((divide_up(reader.positions, 8) == ends).all())
    dense = held & (classes >= DENSE)[:, None]
    symbols.codes.put(places[dense], numbers[dense].astype(np.uint32))
    bricks, ranks = np.nonzero(held[:, ::2] & (classes < DENSE)[:, None])
    at = (np.cumsum(numbers[:, ::2] + 1, axis=1) - 1)[bricks, ranks]
    require((at < BRICK_SLOTS).all() and valid[bricks, at].all())
    symbols.codes.put(places[bricks, at], (numbers[bricks, 2 * ranks + 1] + 1).astype(np.uint32))


def _find_groups(words: NDArray[np.uint32], sizes: Counts) -> tuple[Counts, Counts]:
    """The first byte of each, and its end."""
    bundles, lengths = np.flatnonzero(sizes), np.zeros((len(sizes), BUNDLE_GROUPS), np.int64)
    reader = Reader(words, 4 * (np.cumsum(sizes) - sizes))
    present = reader.take(of_groups := bundles.repeat(BUNDLE_GROUPS), 1)
    widths = reader.take(bundles, _WIDTH_BITS).repeat(BUNDLE_GROUPS)
    lengths[bundles] = reader.take(of_groups, present * widths).reshape(-1, BUNDLE_GROUPS)
    ends = divide_up(reader.positions, 8)[:, None] + np.cumsum(lengths, axis=1)
    require((divide_up(ends[:, -1], 4) == np.cumsum(sizes)).all())
    return (ends - lengths).ravel(), ends.ravel()


def _take_classes(reader: Reader, groups: Counts) -> tuple[Counts, Counts, Counts]:
    """Every brick's class and low bits, and the bricks that have exact values."""
    classes, widths, marks = np.zeros((3, len(reader.positions), GROUP_BRICKS), np.int64)
    flags, of_bricks = reader.take(groups, 7), _per_brick(groups)
    changes, lengths, widths[groups] = flags & 1, _per_brick(flags >> 1 & 3), flags[:, None] >> 3 & 7
    first = reader.take(groups, 6 * changes)[:, None]
    marks[groups] = reader.take(of_bricks, _per_brick(flags >> 6)).reshape(-1, GROUP_BRICKS)
    numbers = (reader.take(of_bricks, lengths) | reader.take_unary(of_bricks) << lengths).reshape(
        -1, GROUP_BRICKS
    )
    classes[groups] = np.where(changes[:, None], first + np.cumsum(unzigzag(numbers), axis=1), numbers)
    require(((classes >= 0) & (classes <= LAST_CLASS) & (widths <= 5)).all())
    sparse, low_bits = np.flatnonzero(_is_sparse(classes)), np.maximum(classes.ravel() - DENSE, 0)
    low_bits[sparse] = reader.take(sparse // GROUP_BRICKS, widths.ravel()[sparse])
    return classes.ravel(), low_bits, np.flatnonzero(marks)


def _take_exact(reader: Reader, groups: Counts, valid: Mask, places: Counts, symbols: Symbols) -> None:
    flags, exact = reader.take(groups, 2), valid.copy()
    listed, alike = flags & 1 == 0, flags[:, None] & 2 != 0
    exact[listed] = reader.take(groups[listed].repeat(BRICK_SLOTS), 1).reshape(-1, BRICK_SLOTS)
    require(not (exact & ~valid).any())
    stored = exact & (~alike | (np.cumsum(exact, axis=1) == 1))
    words = reader.take(groups[np.nonzero(stored)[0]].repeat(symbols.values.itemsize // 4), 32)
    values = words.astype("<u4").view(f"<u{symbols.values.itemsize}")
    bits_of(symbols.values).put(places[exact], values[np.cumsum(stored[exact]) - 1])
    symbols.exact.put(places[exact], True)
