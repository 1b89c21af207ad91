"""Words, bit planes, and fields whose length differs from sheet to sheet."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.errors import StreamError

Words: TypeAlias = NDArray[np.uint32]
Mask: TypeAlias = NDArray[np.bool_]
Counts: TypeAlias = NDArray[np.int64]


class Section(NamedTuple):
    """One row of words per sheet or tile, of which only those under `kept` go into the stream."""

    words: Words
    kept: Mask

    @property
    def lengths(self) -> Counts:
        return np.asarray(self.kept.sum(axis=1))

    def only_where(self, rows: Mask) -> "Section":
        return Section(self.words, self.kept & rows[:, None])


def section(words: NDArray[Any], kept: Mask | bool = True) -> Section:
    rows = len(words)
    return Section(
        words.astype(np.uint32, copy=False).reshape(rows, -1),
        np.broadcast_to(kept, words.shape).reshape(rows, -1),
    )


def joined(*sections: Section) -> Section:
    return Section(np.hstack([part.words for part in sections]), np.hstack([part.kept for part in sections]))


def leading(counts: NDArray[Any], width: int | None = None) -> Mask:
    """A new last axis whose first `counts` entries are true."""
    return np.asarray(np.arange(counts.max(initial=0) if width is None else width) < counts[..., None])


class Reader:
    """Reads sections, with a cursor and an end for each row."""

    def __init__(self, stream: Words, cursor: Counts, end: Counts) -> None:
        self.stream, self.cursor, self.end = stream, cursor, end

    def read(self, kept: Mask) -> Words:
        """Words in the shape of `kept`, with zeros where it is false."""
        lengths = kept.reshape(len(kept), -1).sum(axis=1)
        if np.any(self.cursor + lengths > self.end):
            raise StreamError("the stream is damaged: a field runs past the end of its tile or sheet")
        words = np.zeros(kept.shape, np.uint32)
        first_ranks = np.cumsum(lengths) - lengths
        words[kept] = self.stream[np.repeat(self.cursor - first_ranks, lengths) + np.arange(lengths.sum())]
        self.cursor = self.cursor + lengths
        return words

    def read_back(self, kept: Mask) -> Words:
        """The same from the end of each row, which moves down."""
        start = np.maximum(self.end - kept.reshape(len(kept), -1).sum(axis=1), self.cursor)
        words = Reader(self.stream, start, self.end).read(kept)
        self.end = start
        return words


def to_word(bits: NDArray[Any]) -> Words:
    """A last axis of 32 flags as one word, the first in the lowest bit."""
    return np.ascontiguousarray(np.packbits(bits, axis=-1, bitorder="little")).view(np.uint32)[..., 0]


def to_flags(words: Words) -> Mask:
    as_bytes = np.ascontiguousarray(words)[..., None].view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, bitorder="little").view(np.bool_)


def plane_section(values: NDArray[Any], counts: NDArray[Any]) -> Section:
    """The lowest `counts` bit planes of each run of 32 values."""
    return section(to_planes(values, int(counts.max())), leading(counts))


def to_planes(values: NDArray[Any], count: int) -> Words:
    planes = np.empty((*values.shape[:-1], count), np.uint32)
    for bit in range(count):
        planes[..., bit] = to_word((values & (1 << bit)) != 0)
    return planes


def from_planes(planes: Words) -> Words:
    values = np.zeros((*planes.shape[:-1], 32), np.uint32)
    for bit in range(planes.shape[-1]):
        values |= to_flags(planes[..., bit]).astype(np.uint32) << bit
    return values


def bit_length(values: NDArray[Any]) -> Counts:
    return np.asarray(np.frexp(values.astype(np.float64))[1], np.int64)


def value_words(values: NDArray[Any]) -> Words:
    """Floating-point values with a new last axis of one or two words."""
    return np.ascontiguousarray(values)[..., None].view(np.uint32)


def read_values(read: Any, kept: Mask, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values under `kept`, through a Reader's `read` or `read_back`."""
    words: Words = read(np.repeat(kept[..., None], dtype.itemsize // 4, axis=-1))
    return words.view(dtype)[..., 0]
