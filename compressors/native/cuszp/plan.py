"""What the GPU's and the CPU's plans have in common: random access to regions, and the counters."""

import math
from abc import abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, array_module, divide_up, move
from compressors.errors import StreamError
from compressors.native.cuszp.geometry import LANES, Geometry, choose_geometry
from compressors.native.cuszp.quantisers import choose_quantiser
from compressors.plan import Job, Plan


class Window(NamedTuple):
    """A box of the folded array whose edges never cut a sheet."""

    planes: range
    rows: range
    columns: range

    @classmethod
    def whole(cls, geometry: Geometry) -> Self:
        return cls(range(geometry.depth), range(geometry.height), range(geometry.width))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self))

    def tiles(self, geometry: Geometry) -> NDArray[np.int64]:
        """In ascending order."""
        per_tile, whole_layers = geometry.tile_sheets, geometry.whole_layers
        (first_layer, end_layer), down, across = self._units(geometry)
        piles = (np.arange(*down)[:, None] * geometry.piles_across + np.arange(*across)).ravel()
        layers = np.arange(first_layer, min(end_layer, whole_layers))
        tiles = (layers[:, None] * geometry.piles + piles).ravel()
        if end_layer <= whole_layers:
            return tiles
        # In the shallow last layer, piles share tiles and can straddle two.
        levels = [max(plane - whole_layers * per_tile, 0) for plane in (self.planes[0], self.planes[-1])]
        last = ((piles[:, None] * geometry.last_layer_depth + levels) // per_tile).ravel()
        return np.concatenate([tiles, whole_layers * geometry.piles + last[np.diff(last, prepend=-1) > 0]])

    def work(self, geometry: Geometry) -> int:
        """About how many tiles it takes."""
        layers, down, across = (stop - start for start, stop in self._units(geometry))
        sheets_across = across * min(geometry.depth, geometry.tile_sheets)
        return layers * down * divide_up(sheets_across, geometry.tile_sheets)

    def _units(self, geometry: Geometry) -> list[tuple[int, int]]:
        """The start and stop of its layers, of its sheets down, and of its sheets across."""
        sizes = geometry.tile_sheets, geometry.sheet_height, geometry.sheet_width
        return [(span[0] // size, span[-1] // size + 1) for span, size in zip(self, sizes, strict=True)]


class Selection(NamedTuple):
    """Where the values at some ranges lie in the window around them, counted in values."""

    window: Window
    offset: int
    strides: tuple[int, ...]


def select(geometry: Geometry, shape: tuple[int, ...], ranges: tuple[range, ...]) -> Selection:
    folded_axis_of = (axis for axis, count in enumerate(geometry.axes) for _ in range(count))
    folded_axes = [next(folded_axis_of) if length > 1 else 0 for length in shape]
    weights = [
        math.prod(
            length
            for length, other in zip(shape[axis + 1 :], folded_axes[axis + 1 :], strict=True)
            if other == folded
        )
        for axis, folded in enumerate(folded_axes)
    ]
    first, last = [0, 0, 0], [0, 0, 0]
    for chosen, folded, weight in zip(ranges, folded_axes, weights, strict=True):
        first[folded] += chosen[0] * weight
        last[folded] += chosen[-1] * weight

    limits, units = Window.whole(geometry).shape, (1, geometry.sheet_height, geometry.sheet_width)
    window = Window(*map(_widened, first, last, units, limits))
    pitches = len(window.rows) * len(window.columns), len(window.columns), 1
    offset = sum((at - span.start) * pitch for at, span, pitch in zip(first, window, pitches, strict=True))
    strides = (
        chosen.step * weight * pitches[folded] if len(chosen) > 1 else 0
        for chosen, folded, weight in zip(ranges, folded_axes, weights, strict=True)
    )
    return Selection(window, offset, tuple(strides))


def _widened(first: int, last: int, unit: int, limit: int) -> range:
    return range(first // unit * unit, min((last // unit + 1) * unit, limit))


INDEX_ENTRY_BYTES = 8
CODED, RAW, CONSTANT = 0, 1, 2
# An index entry is the tile's kind, above 16 bits that its sheets share, above its end in words.
KIND_SHIFT, END_BITS = 62, 46
# Those bits of a sheet. The second has one meaning for each kind of quantiser; only float64 has the third.
EXTENDED, BEYOND_PLAIN, NEGATIVE, LONG = 1, 2, 2, 4
# A directory entry is the sheet's words, then a bit for outliers, then the mode's flags.
OUTLIERS_BIT, FLAGS_SHIFT = 1 << 10, 11


def sheet_traits(index: NDArray[np.uint64], tile_sheets: int) -> NDArray[np.int64]:
    """By tile and sheet."""
    bits = 16 // tile_sheets
    return (index >> END_BITS).astype(np.int64)[:, None] >> bits * np.arange(tile_sheets) & (1 << bits) - 1


def sheet_words(entries: NDArray[np.int64], traits: NDArray[np.int64]) -> NDArray[np.int64]:
    return entries % OUTLIERS_BIT + OUTLIERS_BIT * (traits & LONG > 0)


class CuszpPlan(Plan):
    tiles_per_call: ClassVar[int]
    """How many tiles could be decoded in the time that one more call of `decode_window` takes."""

    def __init__(self, job: Job, mode: str) -> None:
        self.geometry = choose_geometry(job.shape, job.dtype.itemsize, mode)
        self.quantiser = choose_quantiser(job.dtype, job.bound)
        self.index_bytes = self.geometry.tiles * INDEX_ENTRY_BYTES
        self.min_payload_bytes = self.index_bytes
        self.alignment = job.dtype.itemsize
        # No tile is ever longer than its values.
        super().__init__(job, self.index_bytes + job.nbytes)

    @abstractmethod
    def decode_window(self, payload: Array, window: Window, out: Array) -> None:
        """Reads only the tiles that hold the window, and writes `out`, which has its shape."""

    def decode_region(self, payload: Array, ranges: tuple[range, ...]) -> Array:
        xp, itemsize = array_module(self.job.device), self.job.dtype.itemsize
        window, offset, strides = select(self.geometry, self.job.shape, ranges)
        if split := self._cheaper_split(ranges, window):
            axis, parts = split
            return xp.concatenate([self.decode_region(payload, part) for part in parts], axis=axis)
        box, shape = xp.empty(window.shape, self.job.dtype), tuple(map(len, ranges))
        self.decode_window(payload, window, box)
        if box.size == math.prod(shape):
            return box.reshape(shape)
        in_bytes = tuple(stride * itemsize for stride in strides)
        return xp.lib.stride_tricks.as_strided(box.ravel()[offset:], shape, in_bytes).copy()

    def _cheaper_split(
        self, ranges: tuple[range, ...], window: Window
    ) -> tuple[int, list[tuple[range, ...]]] | None:
        """With long steps or folded axes, one window per outer index can be far less to decode."""
        axis = next((axis for axis, chosen in enumerate(ranges) if len(chosen) > 1), None)
        if axis is None:
            return None

        def part(position: int) -> tuple[range, ...]:
            return (*ranges[:axis], ranges[axis][position : position + 1], *ranges[axis + 1 :])

        count, work = len(ranges[axis]), window.work(self.geometry)
        if count * self.tiles_per_call >= work:
            return None
        each = select(self.geometry, self.job.shape, part(0)).window.work(self.geometry)
        return (axis, list(map(part, range(count)))) if count * (each + self.tiles_per_call) < work else None

    def counters(self) -> dict[str, float]:
        """Worked out on the host, for both devices. The values of raw tiles count as outliers, and so do
        those of constant tiles that are not finite."""
        payload, geometry = move(self.last_compressed()[1], "cpu"), self.geometry
        index, body = payload[: self.index_bytes].view(np.uint64), payload[self.index_bytes :].view(np.uint32)
        kinds, edges = index >> KIND_SHIFT, np.append(0, (index % 2**END_BITS).astype(np.int64))
        words = [int(np.diff(edges)[kinds == kind].sum()) for kind in (CODED, RAW, CONSTANT)]
        directories = edges[:-1][kinds == CODED, None] + np.arange(geometry.tile_sheets // 2)
        entries = body[directories].view(np.uint16).astype(np.int64)
        lengths = sheet_words(entries, sheet_traits(index[kinds == CODED], geometry.tile_sheets))
        sheet_ends = directories[:, -1:] + 1 + np.cumsum(lengths, axis=1)
        outliers, outlier_words = self._count_outliers(body, sheet_ends[entries & OUTLIERS_BIT > 0])

        value_words, constant = self.job.dtype.itemsize // 4, np.flatnonzero(kinds == CONSTANT)
        levels = body[edges[constant, None] + np.arange(value_words)].view(self.job.dtype)[:, 0]
        outliers += words[RAW] // value_words + geometry.values_in(constant[~np.isfinite(levels)])
        return {
            "outlier_share": outliers / self.job.size,
            "index_bytes": self.index_bytes,
            "directory_bytes": 4 * directories.size,
            "code_bytes": 4 * (words[CODED] - directories.size - outlier_words),
            "outlier_bytes": 4 * outlier_words,
            "constant_bytes": 4 * words[CONSTANT],
            "raw_bytes": 4 * words[RAW],
        }

    def _count_outliers(self, body: NDArray[np.uint32], ends: NDArray[np.int64]) -> tuple[int, int]:
        """And their words, in the sheets that end there: from the back, two planes, the fill, the masks and
        the literals."""
        value_words, lanes = self.job.dtype.itemsize // 4, np.arange(LANES)
        fill_masks, literal_masks = (np.bitwise_count(body[ends - back]).astype(np.int64) for back in (1, 2))
        trailers = 2 + value_words + fill_masks + literal_masks
        literals, fills = (
            int(np.bitwise_count(body[(first[:, None] + lanes)[lanes < count[:, None]]]).sum())
            for first, count in (
                (ends - trailers, literal_masks),
                (ends - trailers + literal_masks, fill_masks),
            )
        )
        return literals + fills, int(trailers.sum()) + value_words * literals

    def body_words(self, payload: Array) -> int:
        """The length of what follows the index."""
        if payload.size % 4:
            raise StreamError(
                f"the stream is damaged: its payload of {payload.size} bytes ends within a word"
            )
        return int(payload.size - self.index_bytes) // 4
