"""The entropy decoder. As in kernels/unpack.cu, all chunks advance together, a code at a time."""

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import divide_up
from compressors.errors import StreamError
from compressors.native.cuszi.grid import BRICK_SLOTS, BUNDLE_CHUNKS, CHUNK_BRICKS
from compressors.native.cuszi.plan import DAMAGED
from compressors.native.cuszi.reference.bit_stream import Reader
from compressors.native.cuszi.reference.bricks import DENSE, EMPTY, EXACT_MARK, LAST_MODE, WIDTH_BITS, Slots
from compressors.native.cuszi.reference.symbols import Counts, Mask, Symbols, bits_of, unzigzag


def unpack_bundles(words: NDArray[np.uint32], sizes: Counts, slots: Slots, symbols: Symbols) -> None:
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
