"""Reads the payloads of release 0.1, which has the same predictors behind another entropy coder.

Its passes come in levels, each of which doubles every axis, and it starts from up to 16 points. A chunk of
16 bricks must be read code by code, from the top bit of each word. kernels/first_format.cu is the GPU's side.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, divide_up, move, without_unit_axes
from compressors.native.cuszi.layout import (
    BRICK_SLOTS,
    MAX_CODE,
    ROW_SLOTS,
    TIGHTENINGS,
    CusziPlan,
    Grid,
    Pass,
    SplineSteps,
    extents,
    with_halvings,
)
from compressors.native.cuszi.reference.coder import Bytes, bit_length, require
from compressors.native.cuszi.reference.predictors import (
    Counts,
    Mask,
    Symbols,
    bits_of,
    decode_lorenzo,
    decode_points,
    refine,
    unzigzag,
    zigzag,
)
from compressors.native.quantiser import choose_steps

BUNDLE_CHUNKS = 32
_CHUNK_BRICKS = _BRICK_ROWS = _MAX_ANCHORS = _UNARY_LIMIT = 16
_ORDERS, _STENCILS = tuple(itertools.permutations(range(3))), 4
_BATCH_BUNDLES = 128
_WIDTH_BITS = 5
_EMPTY, _DENSE, _LAST_MODE = 0, 5, 36
_EXACT_MARK = 5


class Chunks(NamedTuple):
    """How a pass's points are cut. Rows run along x, and a line is wrapped into rows of one brick's width."""

    first: int
    axis: int
    is_line: bool
    depth: int
    height: int
    width: int
    row_shift: int
    columns: int
    bricks_down: int
    column_bricks: int

    @classmethod
    def of(cls, first: int, axis: int, points: list[int], is_line: bool) -> "Chunks":
        depth, height, width = (1, divide_up(points[2], ROW_SLOTS), ROW_SLOTS) if is_line else points
        shift = (4 if depth <= 1 else 3) if depth <= 2 else 2 if height > 2 else max(height - 1, 0)
        columns, down = divide_up(width, ROW_SLOTS), divide_up(height, 1 << shift)
        column_bricks = down * divide_up(depth, _BRICK_ROWS >> shift) if width else 0
        return cls(first, axis, is_line, depth, height, width, shift, columns, down, column_bricks)

    @property
    def end(self) -> int:
        if self.column_bricks < _CHUNK_BRICKS:
            return self.first + divide_up(self.columns * self.column_bricks, _CHUNK_BRICKS)
        return self.first + self.columns * divide_up(self.column_bricks, _CHUNK_BRICKS)

    def locate(self, numbers: Counts, brick: int, grid: Grid) -> tuple[Mask, Counts]:
        """Which slots of one brick of each chunk have a code, and their places in the flattened array."""
        chunks = numbers[:, None] - self.first
        if self.column_bricks < _CHUNK_BRICKS:
            column, in_column = np.divmod(chunks * _CHUNK_BRICKS + brick, self.column_bricks)
        else:
            column, in_column = chunks % self.columns, chunks // self.columns * _CHUNK_BRICKS + brick
        layer, down = np.divmod(in_column, self.bricks_down)
        row, across = np.divmod(np.arange(BRICK_SLOTS), ROW_SLOTS)
        z = layer * (_BRICK_ROWS >> self.row_shift) + (row >> self.row_shift)
        y, x = (down << self.row_shift) + row % (1 << self.row_shift), column * ROW_SLOTS + across
        point = [z, 0, y * ROW_SLOTS + x] if self.is_line else [z, y, x]
        point.insert(0, point.pop(self.axis))
        places = np.asarray(grid.origin + sum(map(np.multiply, point, grid.strides)))
        return (z < self.depth) & (y < self.height) & (x < self.width), places


class Payload:
    """What the start of a payload says, in the present format's terms."""

    def __init__(self, plan: CusziPlan, payload: Array) -> None:
        job, self.shape, self.lorenzo_steps = plan.job, plan.lorenzo_shape, plan.steps
        assert job.abs_bound is not None
        self.steps = [_steps(job.abs_bound / each, job.dtype) for each in TIGHTENINGS]
        self.is_spline, levels, is_line = plan.predictor == "spline", 1, self.shape[:2] == (1, 1)
        while math.prod(extents(self.shape, [levels] * 3)) > _MAX_ANCHORS:
            levels += 1
        self.anchors = extents(self.shape, [levels] * 3)
        self.choices_start = self.is_spline * math.prod(self.anchors) * job.dtype.itemsize
        self.index_start = self.choices_start + self.is_spline * 4 * levels
        require(plan.predictor != "auto" and not plan.keep_sign and payload.size > self.index_start)
        self.passes, self.chunks = list[Pass](), list[Chunks]()
        if self.is_spline:
            end = self._read_choices(move(payload[self.choices_start : self.index_start], "cpu"), is_line)
            self.grids = [Grid.of_pass(self.shape, each.axis, at) for each, at in with_halvings(self.passes)]
        else:
            self.grids, self.chunks = (
                [Grid.of_array(self.shape)],
                [Chunks.of(0, 2, list(self.shape), is_line)],
            )
            end = self.chunks[0].end
        self.bundles = max(divide_up(end, BUNDLE_CHUNKS), 1)
        require(payload.size >= self.index_start + 4 * self.bundles)

    def _read_choices(self, choices: Bytes, is_line: bool) -> int:
        """Returns the number of chunks. Each pass has as many as the order of axes that needs most."""
        rank, first = len(without_unit_axes(self.shape)), 0
        orders = _ORDERS[: math.factorial(rank)]
        for number, (order, *stencils) in enumerate(choices.reshape(-1, 4).tolist(), 1):
            require(order < len(orders) and max(stencils) < _STENCILS)
            level = len(choices) // 4 - number
            lengths = extents(self.shape, [level] * 3)
            for step in range(3 - rank, 3):
                cuts = []
                for axes in orders:
                    points = [
                        length if axis in axes[:step] else (length + (axis != axes[step])) // 2
                        for axis, length in enumerate(lengths)
                    ]
                    cuts.append(Chunks.of(first, axes[step], points, is_line))
                if lengths[axis := cuts[order].axis] > 1:
                    self.passes.append(Pass(axis, stencils[axis], min(level, len(TIGHTENINGS) - 1)))
                    self.chunks.append(cuts[order])
                first = max(each.end for each in cuts)
        return first

    def decode(self, payload: Bytes, out: NDArray[Any]) -> None:
        symbols, words = Symbols.of(out.reshape(self.shape)), payload[self.index_start :].view(np.uint32)
        edges, body = np.append(0, words[: self.bundles]), words[self.bundles :]
        require(edges[-1] == body.size and (np.diff(edges) >= 0).all())
        for first in range(0, self.bundles, _BATCH_BUNDLES):
            own = edges[first : first + _BATCH_BUNDLES + 1]
            self._unpack(body[own[0] : own[-1]], np.diff(own), first * BUNDLE_CHUNKS, symbols)
        if self.is_spline:
            symbols.codes[...] = zigzag(-unzigzag(symbols.codes))  # these were added to the predictions
            anchors = payload[: self.choices_start].view(out.dtype).reshape(self.anchors)
            symbols.values[...] = refine(symbols, anchors, self.passes, self.steps, False, decode_points)
        else:
            symbols.values[...] = decode_lorenzo(symbols, self.lorenzo_steps)

    def _unpack(self, words: NDArray[np.uint32], sizes: Counts, first: int, symbols: Symbols) -> None:
        """All chunks advance together, a code at a time."""
        starts, ends = _find_chunks(words, sizes)
        reader, modes = _Reader(words, starts), np.full(len(starts), _EMPTY)
        for brick in range(_CHUNK_BRICKS):
            valid, index = (
                np.zeros((len(starts), BRICK_SLOTS), bool),
                np.zeros((len(starts), BRICK_SLOTS), int),
            )
            for cut, grid in zip(self.chunks, self.grids, strict=True):
                numbers = np.arange(max(cut.first, first), min(cut.end, first + len(starts)))
                valid[numbers - first], index[numbers - first] = cut.locate(numbers, brick, grid)
            chunks = np.flatnonzero(reader.positions < ends)
            require(valid[chunks, 0].all())
            marked = _take_headers(reader, chunks, modes)
            codes = np.zeros(valid.shape, np.uint32)
            _take_dense(reader, chunks[modes[chunks] >= _DENSE], modes, valid, codes)
            _take_sparse(reader, chunks[(modes[chunks] > _EMPTY) & (modes[chunks] < _DENSE)], modes, codes)
            inside = valid & (index < symbols.codes.size)  # a line's last row is filled up
            require(not codes[~inside].any())
            symbols.codes.put(index[inside], codes[inside])
            if marked.size:
                _take_exact(reader, marked, valid[marked], index[marked], symbols)
        require((reader.positions == ends).all())


def _steps(abs_bound: float, dtype: np.dtype[Any]) -> SplineSteps:
    step, inverse_step, limit = choose_steps(abs_bound, dtype)
    real = dtype.type
    return SplineSteps(
        step, inverse_step, limit, real(np.inf), real(1), step * real(MAX_CODE[dtype.itemsize])
    )


class _Reader:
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
        counts = np.minimum(self.zeros(which), _UNARY_LIMIT)
        escaped = counts == _UNARY_LIMIT
        self.positions[which] += counts + ~escaped
        if escaped.any():
            counts[escaped] += self._take_exponential(which[escaped]) - 1
        return counts << low_bits | self.take(which, low_bits)

    def _take_exponential(self, which: Counts) -> Counts:
        exponents = self.zeros(which)
        require(exponents.max() < 32)
        self.positions[which] += exponents
        return self.take(which, exponents + 1)


def _find_chunks(words: NDArray[np.uint32], sizes: Counts) -> tuple[Counts, Counts]:
    """The first bit of each, and its end."""
    ends, bundles = np.cumsum(sizes), np.flatnonzero(sizes)
    reader = _Reader(words, 32 * (ends - sizes))
    which, widths = reader.take(bundles, 32), reader.take(bundles, _WIDTH_BITS)
    lengths = np.zeros((len(sizes), BUNDLE_CHUNKS), np.int64)
    for chunk in range(BUNDLE_CHUNKS):
        lengths[bundles, chunk] = reader.take(bundles, widths * (which >> chunk & 1))
    chunk_ends = reader.positions[:, None] + np.cumsum(lengths, axis=1)
    require((divide_up(chunk_ends[:, -1], 32) == ends).all())
    return (chunk_ends - lengths).ravel(), chunk_ends.ravel()


def _take_headers(reader: _Reader, chunks: Counts, modes: Counts) -> Counts:
    """Updates the modes, and returns the chunks whose brick has exact values."""
    changes = reader.take_golomb(chunks, 0)
    marked = changes == _EXACT_MARK
    changes[marked] = reader.take_golomb(chunks[marked], 0)
    modes[chunks] += unzigzag(changes - (changes > _EXACT_MARK))
    require(((modes >= _EMPTY) & (modes <= _LAST_MODE)).all())
    return np.compress(marked, chunks)


def _take_dense(
    reader: _Reader, chunks: Counts, modes: Counts, valid: Mask, codes: NDArray[np.uint32]
) -> None:
    for slot in np.flatnonzero(valid[chunks].any(axis=0)):
        having = chunks[valid[chunks, slot]]
        codes[having, slot] = reader.take_golomb(having, modes[having] - _DENSE)


def _take_sparse(reader: _Reader, chunks: Counts, modes: Counts, codes: NDArray[np.uint32]) -> None:
    slots = np.zeros_like(chunks)
    while chunks.size:
        low_bits, zeros = _DENSE - modes[chunks], reader.zeros(chunks)
        fill = -((slots - BRICK_SLOTS) >> low_bits)
        reader.positions[chunks] += np.minimum(zeros + 1, fill)
        chunks, slots, zeros, low_bits = (each[zeros < fill] for each in (chunks, slots, zeros, low_bits))
        slots += zeros << low_bits | reader.take(chunks, low_bits)
        require((slots < BRICK_SLOTS).all())
        codes[chunks, slots] = reader.take_golomb(chunks, 0) + 1
        slots += 1


def _take_exact(reader: _Reader, chunks: Counts, valid: Mask, index: Counts, symbols: Symbols) -> None:
    whole, alike = (reader.take(chunks, 1).astype(bool) for _ in range(2))
    exact = valid.copy()
    masks = np.stack([reader.take(chunks[~whole], 32) for _ in range(2)], 1).astype(">u4")
    exact[~whole] = np.unpackbits(masks.view(np.uint8), axis=1)
    require(not (exact & ~(valid & (index < symbols.codes.size))).any())
    words = np.zeros((len(chunks), symbols.values.itemsize // 4), np.uint32)
    first = exact.argmax(axis=1)
    for slot in np.flatnonzero(exact.any(axis=0)):
        having = exact[:, slot]
        stored = having & (~alike | (first == slot))
        for word in words.T:
            word[stored] = reader.take(chunks[stored], 32)
        bits_of(symbols.values).put(index[having, slot], words[having].view(f"<u{words[0].nbytes}"))
    symbols.exact.put(index[exact], True)
