"""What the coders work on: a batch of sheets, and their words, whose number differs from sheet to sheet."""

from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from compressors.errors import StreamError
from compressors.native.cuszp.geometry import LANES, SLOTS, Geometry
from compressors.native.cuszp.plan import Window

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


def first_in_sheet(values: NDArray[Any], chosen: Mask) -> NDArray[Any]:
    """The sheet's first value, if none is chosen."""
    sheets = len(values)
    return np.asarray(
        values.reshape(sheets, -1)[np.arange(sheets), chosen.reshape(sheets, -1).argmax(axis=1)]
    )


def value_words(values: NDArray[Any]) -> Words:
    """Floating-point values with a new last axis of one or two words."""
    return np.ascontiguousarray(values)[..., None].view(np.uint32)


def read_values(read: Any, kept: Mask, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The values under `kept`, through a Reader's `read` or `read_back`."""
    words: Words = read(np.repeat(kept[..., None], dtype.itemsize // 4, axis=-1))
    return words.view(dtype)[..., 0]


_Values = TypeVar("_Values", bound=np.generic)


class Sheets:
    """The sheets of some tiles. A grid is indexed by sheet, row and column; patches by sheet, lane
    and slot."""

    def __init__(self, geometry: Geometry, tiles: Counts) -> None:
        self.geometry = geometry
        places = geometry.locate(tiles)
        self.follows = places.follows
        self.exists = places.exists
        self.plane = places.plane[:, None, None]
        self.row = places.top[:, None, None] + np.arange(geometry.sheet_height)[:, None]
        self.column = places.left[:, None, None] + np.arange(geometry.sheet_width)
        self.inside: Mask = (
            places.exists[:, None, None] & (self.row < geometry.height) & (self.column < geometry.width)
        )

    def gather(self, array: NDArray[_Values]) -> NDArray[_Values]:
        """The grid of the array's values, with zeros outside it."""
        grid = np.zeros(self.inside.shape, array.dtype)
        stored, indices = self._places_in(Window.whole(self.geometry))
        grid[stored] = array.reshape(-1)[indices]
        return grid

    def scatter(self, grid: NDArray[Any], window: Window, array: NDArray[Any]) -> None:
        stored, indices = self._places_in(window)
        array.reshape(-1)[indices] = grid[stored]

    def to_patches(self, grid: NDArray[_Values]) -> NDArray[_Values]:
        geometry = self.geometry
        split = grid.reshape(
            len(grid), -1, geometry.patch_height, geometry.lanes_across, geometry.patch_width
        )
        used = split.swapaxes(2, 3).reshape(len(grid), LANES, -1)
        return np.pad(used, ((0, 0), (0, 0), (0, SLOTS - used.shape[2])))

    def to_grid(self, patches: NDArray[_Values]) -> NDArray[_Values]:
        geometry = self.geometry
        used = patches[:, :, : geometry.patch_height * geometry.patch_width]
        split = used.reshape(
            len(used), -1, geometry.lanes_across, geometry.patch_height, geometry.patch_width
        )
        return split.swapaxes(2, 3).reshape(self.inside.shape)

    def by_tile(self, per_sheet: NDArray[_Values]) -> NDArray[_Values]:
        """One row per tile."""
        return per_sheet.reshape(len(per_sheet) // self.geometry.tile_sheets, -1)

    def by_sheet(self, per_tile: NDArray[_Values]) -> NDArray[_Values]:
        return np.repeat(per_tile, self.geometry.tile_sheets)

    def _places_in(self, window: Window) -> tuple[Mask, Counts]:
        """Which values of the grid lie in the window, and their flat indices there."""
        stored, indices = self.exists[:, None, None], np.zeros((), np.int64)
        for position, span in zip((self.plane, self.row, self.column), window, strict=True):
            stored = stored & ((position >= span.start) & (position < span.stop))
            indices = indices * len(span) + (position - span.start)
        return stored, indices[stored]
