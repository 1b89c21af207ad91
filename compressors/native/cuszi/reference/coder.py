"""The entropy coder, with the bits of kernels/pack.cu and unpack.cu. Bits fill each word from the top."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import divide_up
from compressors.errors import StreamError
from compressors.native.cuszi.layout import (
    BRICK_ROWS,
    BRICK_SLOTS,
    BUNDLE_CHUNKS,
    CHUNK_BRICKS,
    DAMAGED,
    ROW_SLOTS,
    Grid,
)
from compressors.native.cuszi.reference.predictors import (
    Counts,
    Mask,
    Reals,
    Symbols,
    bits_of,
    unzigzag,
    zigzag,
)

UNARY_LIMIT = 16


class Fields(NamedTuple):
    """Values below 2^32, each written in so many bits. Any length is allowed: the rest is leading zeros."""

    values: Counts
    lengths: Counts


def bit_length(values: NDArray[Any]) -> Counts:
    return np.asarray(np.frexp(values)[1], np.int64)


def limited_unary(counts: Counts) -> Fields:
    """So many zeros and a one; from the limit on, an exponential Golomb code after the limit's zeros."""
    beyond = np.maximum(counts - UNARY_LIMIT + 1, 1)
    return Fields(beyond, np.minimum(counts, UNARY_LIMIT) + 2 * bit_length(beyond) - 1)


def write_fields(words: NDArray[np.uint32], values: Counts, ends: Counts) -> None:
    """ORs each value into the words, so that it ends before the bit `ends`."""
    values, last_bits = values[values != 0], ends[values != 0] - 1
    shifted = values.astype(np.uint64) << (31 - last_bits % 32).astype(np.uint64)
    # Fields do not overlap, so adding is ORing, and the sums are exact in float64.
    for word, part in ((last_bits // 32 + 1, shifted & 0xFFFFFFFF), (last_bits // 32, shifted >> 32)):
        words |= np.bincount(word, part.astype(float), len(words) + 1)[1:].astype(np.uint32)


class Reader:
    """Of many streams of bits at once. Each method reads from those that `which` lists, and advances them."""

    def __init__(self, words: NDArray[np.uint32], positions: Counts) -> None:
        padded = np.append(words, [0, 0]).astype(np.uint64)
        self._pairs = padded[:-1] << 32 | padded[1:]
        self.positions = positions

    def peek(self, which: Counts) -> Counts:
        """The next 32 bits, with zeros beyond the end."""
        at = self.positions[which]
        pairs = self._pairs.take(at >> 5, mode="clip").view(np.int64)
        return np.asarray(pairs << (at & 31) >> 32 & 0xFFFFFFFF)

    def zeros(self, which: Counts) -> Counts:
        """How many of them lead. This does not advance."""
        return 32 - bit_length(self.peek(which))

    def take(self, which: Counts, bits: Counts | int) -> Counts:
        values = self.peek(which) >> (32 - bits)
        self.positions[which] += bits
        return values

    def take_golomb(self, which: Counts, low_bits: Counts | int) -> Counts:
        counts = np.minimum(self.zeros(which), UNARY_LIMIT)
        escaped = counts == UNARY_LIMIT
        self.positions[which] += counts + ~escaped
        if escaped.any():
            counts[escaped] += self._take_exponential(which[escaped]) - 1
        return counts << low_bits | self.take(which, low_bits)

    def _take_exponential(self, which: Counts) -> Counts:
        exponents = self.zeros(which)
        if exponents.max() == 32:
            raise StreamError(DAMAGED)
        self.positions[which] += exponents
        return self.take(which, exponents + 1)


EMPTY = 0
DENSE = 5
"""Below it, runs of zeros are coded with DENSE − mode low bits. From it on, every code with mode − DENSE."""
LAST_MODE = DENSE + 31
EXACT_MARK = 5
"""In place of a change of mode, this announces exact values. Larger changes are stored one higher."""
WIDTH_BITS = 5
"""Of the field that says how many bits each length in a bundle's header has."""


class Slots(NamedTuple):
    """Where the slots of chunks lie. Both have the shape (chunks, bricks, slots)."""

    valid: Mask
    places: Counts
    """In the flattened array. It lies beyond its end where a line's last row is filled up."""


def locate(grids: list[tuple[int, Grid]], chunks: range) -> Slots:
    """`grids` come with their first chunks."""
    shape = len(chunks), CHUNK_BRICKS, BRICK_SLOTS
    slots = Slots(np.zeros(shape, bool), np.zeros(shape, np.int64))
    for first, grid in grids:
        numbers = np.arange(max(first, chunks.start), min(first + grid.chunks, chunks.stop))
        if numbers.size:
            slots.valid[numbers - chunks.start], slots.places[numbers - chunks.start] = _in_grid(
                grid, numbers - first
            )
    return slots


def _in_grid(grid: Grid, chunks: Counts) -> Slots:
    chunks, positions = chunks[:, None, None], np.arange(CHUNK_BRICKS)[:, None]
    if grid.column_bricks < CHUNK_BRICKS:
        column, in_column = np.divmod(chunks * CHUNK_BRICKS + positions, grid.column_bricks)
    else:
        column, in_column = chunks % grid.columns, chunks // grid.columns * CHUNK_BRICKS + positions
    layer, down = np.divmod(in_column, grid.bricks_down)
    row, across = np.divmod(np.arange(BRICK_SLOTS), ROW_SLOTS)
    brick_height = 1 << grid.row_shift
    z = layer * (BRICK_ROWS // brick_height) + row // brick_height
    y = down * brick_height + row % brick_height
    x = column * ROW_SLOTS + across
    valid = (z < grid.depth) & (y < grid.height) & (x < grid.width)
    return Slots(valid, grid.origin + z * grid.strides[0] + y * grid.strides[1] + x * grid.strides[2])


_COUNTS_THAT_SHORTEN_RUNS = (4, 8, 15)

_Piece = tuple[Counts, Fields]
"""Fields, and the brick of each. A brick's fields are written in the order of the pieces."""


def pack_bundles(symbols: Symbols, slots: Slots, second_pass: bool) -> tuple[Counts, NDArray[np.uint32]]:
    """The words of each bundle, and the words themselves."""
    valid, index = slots.valid.reshape(-1, BRICK_SLOTS), slots.places.reshape(-1, BRICK_SLOTS)
    inside = valid & (index < symbols.codes.size)
    codes = (symbols.codes.take(index, mode="clip") * inside).astype(np.int64)
    exact = symbols.exact.take(index, mode="clip") & inside
    modes, marked = _choose_modes(codes, valid, second_pass), np.flatnonzero(exact.any(axis=1))
    pieces = [
        *_headers(modes, marked),
        _dense_codes(codes, valid, modes),
        *_sparse_codes(codes, modes),
        *_exact_values(marked, symbols.values.take(index[marked], mode="clip"), exact[marked], valid[marked]),
    ]
    bricks = np.concatenate([bricks for bricks, _ in pieces])
    order = np.argsort(bricks, kind="stable")
    fields = Fields(
        *(np.concatenate(each)[order] for each in zip(*(each for _, each in pieces), strict=True))
    )
    return _bundle(bricks[order] // CHUNK_BRICKS, fields, len(slots.valid))


def _choose_modes(codes: Counts, valid: Mask, second_pass: bool) -> Counts:
    slots, nonzero = valid.sum(axis=1), np.count_nonzero(codes, axis=1)
    dense = DENSE + bit_length((4 * codes.sum(axis=1) + slots) // np.maximum(8 * slots, 1))
    sparse = np.where(nonzero, 1 + np.searchsorted(_COUNTS_THAT_SHORTEN_RUNS, nonzero, "right"), EMPTY)
    return np.asarray(np.where(second_pass & (8 * nonzero < 3 * slots), sparse, dense) * (slots > 0))


def _headers(modes: Counts, marked: Counts) -> list[_Piece]:
    """A chunk ends with its last brick that holds anything."""
    holds = modes != EMPTY
    holds[marked] = True
    kept = np.flatnonzero(np.maximum.accumulate(holds.reshape(-1, CHUNK_BRICKS)[:, ::-1], axis=1)[:, ::-1])
    changes = zigzag(np.diff(modes.reshape(-1, CHUNK_BRICKS), prepend=EMPTY).ravel()[kept]).astype(np.int64)
    return [
        (marked, limited_unary(np.full_like(marked, EXACT_MARK))),
        (kept, limited_unary(changes + (changes >= EXACT_MARK))),
    ]


def _dense_codes(codes: Counts, valid: Mask, modes: Counts) -> _Piece:
    bricks, slots = np.nonzero(valid & (modes >= DENSE)[:, None])
    chosen, low_bits = codes[bricks, slots], modes[bricks] - DENSE
    return _in_turn(bricks, limited_unary(chosen >> low_bits), Fields(chosen % (1 << low_bits), low_bits))


def _sparse_codes(codes: Counts, modes: Counts) -> list[_Piece]:
    """Each code that is not zero follows the length of the run before it. Zeros then fill the brick."""
    bricks, slots = np.nonzero((codes != 0) & (modes < DENSE)[:, None])
    low_bits = DENSE - modes[bricks]
    runs = np.where(np.diff(bricks, prepend=-1), slots, np.diff(slots, prepend=0) - 1)
    run_codes = Fields(1 << low_bits | runs % (1 << low_bits), (runs >> low_bits) + 1 + low_bits)
    last = np.diff(bricks, append=-1) != 0
    fills = -((slots[last] + 1 - BRICK_SLOTS) >> low_bits[last])
    return [
        _in_turn(bricks, run_codes, limited_unary(codes[bricks, slots] - 1)),
        (bricks[last], Fields(0 * fills, fills)),
    ]


def _exact_values(bricks: Counts, values: Reals, exact: Mask, valid: Mask) -> list[_Piece]:
    """Two flags, the slots unless they are all, and the values unless the first stands for all."""
    bits, first = bits_of(values), np.arange(BRICK_SLOTS) == exact.argmax(axis=1)[:, None]
    whole, alike = (exact == valid).all(axis=1), ((bits == bits[first][:, None]) | ~exact).all(axis=1)
    stored = np.where(alike[:, None], first, exact)
    return [
        (bricks, Fields(2 * whole + alike, np.full_like(bricks, 2))),
        _words(bricks[~whole], np.packbits(exact[~whole], axis=1).view(">u4")),
        _words(bricks[np.nonzero(stored)[0]], bits[stored][:, None].view("<u4")),
    ]


def _words(bricks: Counts, rows: NDArray[np.uint32]) -> _Piece:
    return np.repeat(bricks, rows.shape[1]), Fields(rows.ravel().astype(np.int64), np.full(rows.size, 32))


def _in_turn(bricks: Counts, first: Fields, second: Fields) -> _Piece:
    return np.repeat(bricks, 2), Fields(
        *(np.stack(pair, 1).ravel() for pair in zip(first, second, strict=True))
    )


def _bundle(chunk_of_field: Counts, fields: Fields, chunks: int) -> tuple[Counts, NDArray[np.uint32]]:
    """A header says which chunks are present, and how long they are. An empty bundle has no words."""
    lengths = np.bincount(chunk_of_field, fields.lengths, chunks).astype(np.int64).reshape(-1, BUNDLE_CHUNKS)
    present, widths, bits = lengths > 0, bit_length(lengths.max(axis=1)), lengths.sum(axis=1)
    which = (present << np.arange(BUNDLE_CHUNKS)).sum(axis=1)
    header = np.column_stack([which, widths, lengths])
    header_lengths = np.column_stack([(bits > 0) * 32, (bits > 0) * WIDTH_BITS, present * widths[:, None]])
    sizes = divide_up(header_lengths.sum(axis=1) + bits, 32)
    header_ends = 32 * (np.cumsum(sizes) - sizes)[:, None] + np.cumsum(header_lengths, axis=1)
    shifts = header_ends[:, -1] - (np.cumsum(bits) - bits)
    words = np.zeros(sizes.sum(), np.uint32)
    write_fields(words, header, header_ends)
    write_fields(words, fields.values, np.cumsum(fields.lengths) + shifts[chunk_of_field // BUNDLE_CHUNKS])
    return sizes, words


def unpack_bundles(words: NDArray[np.uint32], sizes: Counts, slots: Slots, symbols: Symbols) -> None:
    """As on the GPU, all chunks advance together, a code at a time."""
    starts, ends = _find_chunks(words, sizes)
    reader, modes = Reader(words, starts), np.full(len(starts), EMPTY)
    for brick in range(CHUNK_BRICKS):
        valid, index = slots.valid[:, brick], slots.places[:, brick]
        chunks = np.flatnonzero(reader.positions < ends)
        _require(valid[chunks, 0].all())
        marked = _take_headers(reader, chunks, modes)
        codes = np.zeros(valid.shape, np.uint32)
        _take_dense(reader, chunks[modes[chunks] >= DENSE], modes, valid, codes)
        _take_sparse(reader, chunks[(modes[chunks] > EMPTY) & (modes[chunks] < DENSE)], modes, codes)
        inside = valid & (index < symbols.codes.size)
        _require(not codes[~inside].any())
        symbols.codes.put(index[inside], codes[inside])
        if marked.size:
            _take_exact(reader, marked, valid[marked], index[marked], symbols)
    _require((reader.positions == ends).all())


def _require(sound: bool | np.bool_) -> None:
    if not sound:
        raise StreamError(DAMAGED)


def _find_chunks(words: NDArray[np.uint32], sizes: Counts) -> tuple[Counts, Counts]:
    """The first bit of each, and its end."""
    ends, bundles = np.cumsum(sizes), np.flatnonzero(sizes)
    reader = Reader(words, 32 * (ends - sizes))
    which, widths = reader.take(bundles, 32), reader.take(bundles, WIDTH_BITS)
    lengths = np.zeros((len(sizes), BUNDLE_CHUNKS), np.int64)
    for chunk in range(BUNDLE_CHUNKS):
        lengths[bundles, chunk] = reader.take(bundles, widths * (which >> chunk & 1))
    chunk_ends = reader.positions[:, None] + np.cumsum(lengths, axis=1)
    _require((divide_up(chunk_ends[:, -1], 32) == ends).all())
    return (chunk_ends - lengths).ravel(), chunk_ends.ravel()


def _take_headers(reader: Reader, chunks: Counts, modes: Counts) -> Counts:
    """Updates the modes, and returns the chunks whose brick has exact values."""
    changes = reader.take_golomb(chunks, 0)
    marked = changes == EXACT_MARK
    changes[marked] = reader.take_golomb(chunks[marked], 0)
    modes[chunks] += unzigzag(changes - (changes > EXACT_MARK))
    _require(((modes >= EMPTY) & (modes <= LAST_MODE)).all())
    return np.compress(marked, chunks)


def _take_dense(
    reader: Reader, chunks: Counts, modes: Counts, valid: Mask, codes: NDArray[np.uint32]
) -> None:
    for slot in np.flatnonzero(valid[chunks].any(axis=0)):
        having = chunks[valid[chunks, slot]]
        codes[having, slot] = reader.take_golomb(having, modes[having] - DENSE)


def _take_sparse(reader: Reader, chunks: Counts, modes: Counts, codes: NDArray[np.uint32]) -> None:
    slots = np.zeros_like(chunks)
    while chunks.size:
        low_bits, zeros = DENSE - modes[chunks], reader.zeros(chunks)
        fill = -((slots - BRICK_SLOTS) >> low_bits)
        reader.positions[chunks] += np.minimum(zeros + 1, fill)
        chunks, slots, zeros, low_bits = (each[zeros < fill] for each in (chunks, slots, zeros, low_bits))
        slots += zeros << low_bits | reader.take(chunks, low_bits)
        _require((slots < BRICK_SLOTS).all())
        codes[chunks, slots] = reader.take_golomb(chunks, 0) + 1
        slots += 1


def _take_exact(reader: Reader, chunks: Counts, valid: Mask, index: Counts, symbols: Symbols) -> None:
    whole, alike = (reader.take(chunks, 1).astype(bool) for _ in range(2))
    exact = valid.copy()
    masks = np.stack([reader.take(chunks[~whole], 32) for _ in range(2)], 1).astype(">u4")
    exact[~whole] = np.unpackbits(masks.view(np.uint8), axis=1)
    _require(not (exact & ~(valid & (index < symbols.codes.size))).any())
    words = np.zeros((len(chunks), symbols.values.itemsize // 4), np.uint32)
    first = exact.argmax(axis=1)
    for slot in np.flatnonzero(exact.any(axis=0)):
        having = exact[:, slot]
        stored = having & (~alike | (first == slot))
        for word in words.T:
            word[stored] = reader.take(chunks[stored], 32)
        bits_of(symbols.values).put(index[having, slot], words[having].view(f"<u{words[0].nbytes}"))
    symbols.exact.put(index[exact], True)
