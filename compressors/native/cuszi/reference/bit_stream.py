"""Many streams of bits at once, most significant bit first, in 32-bit words."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.errors import StreamError
from compressors.native.cuszi.plan import DAMAGED
from compressors.native.cuszi.reference.symbols import Counts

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
    """Each method reads from the streams that `which` lists, and advances them."""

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
