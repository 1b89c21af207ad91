"""The entropy coder, with the bits of kernels/pack.cu."""

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import divide_up
from compressors.native.cuszi.grid import BRICK_SLOTS, BUNDLE_CHUNKS, CHUNK_BRICKS
from compressors.native.cuszi.reference.bit_stream import Fields, bit_length, limited_unary, write_fields
from compressors.native.cuszi.reference.bricks import DENSE, EMPTY, EXACT_MARK, WIDTH_BITS, Slots
from compressors.native.cuszi.reference.symbols import Counts, Mask, Reals, Symbols, bits_of, zigzag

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
