"""The logarithmic transform in NumPy. It restores the same bits as logarithm.cu does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.errors import StreamError
from compressors.logarithm import layout
from compressors.logarithm.layout import CHUNK, Head
from compressors.parallel import cut
from compressors.plan import Job

_BATCH = 64 * CHUNK  # stays in the cache
Mask = NDArray[np.bool_]


class CpuTransform:
    def __init__(self, job: Job, logs: np.dtype[Any], reach: int) -> None:
        self._job, self._reach, self._series = job, reach, layout.power_series(logs)
        self._limits, self._bits = np.finfo(job.dtype), np.dtype(f"u{job.dtype.itemsize}")
        self._sizes = layout.level_bytes(job)

    def split(self, data: NDArray[Any], logs: NDArray[Any], buffer: NDArray[np.uint8]) -> Head:
        """Writes the logarithms, and all else to the start of `buffer`."""
        values, logs = data.reshape(-1), logs.reshape(-1)
        centre, literals = self._centre(values), []
        marks = np.zeros((layout.PLANES, self._sizes[0] // layout.PLANES), np.uint8)
        for part in cut(values.size, _BATCH):
            literals.append(self._take_logs(values[part], centre, logs[part], marks[:, part.start // 8 :]))
        parts, level = [np.concatenate(literals).view(np.uint8)], marks.reshape(-1)
        for _ in range(layout.LEVELS):
            parts.append(level[kept := level != 0])
            level = np.packbits(kept, bitorder="little")
        head = Head(centre, parts[0].size // values.itemsize, tuple(each.size for each in parts[1:]))
        buffer[: layout.HEAD_BYTES] = np.frombuffer(bytes(head), np.uint8)
        for place, contents in zip(head.sections(self._job), [*parts, level], strict=True):
            buffer[place] = contents[: place.stop - place.start]
        return head

    def join(self, head: Head, payload: NDArray[np.uint8], logs: NDArray[Any], out: NDArray[Any]) -> None:
        values, logs = out.reshape(-1), logs.reshape(-1)
        for part in cut(values.size, _BATCH):
            values[part] = self._powers(logs[part], head.centre)
        if not any(head.kept):
            return
        stored, *levels, level = (payload[place] for place in head.sections(self._job))
        for kept, size in zip(levels[::-1], self._sizes[-2::-1], strict=True):
            mask, level = _unpacked(level, size), np.zeros(size, np.uint8)
            if np.count_nonzero(mask) != kept.size:
                raise StreamError(layout.DAMAGED)
            level[mask] = kept
        marks, literals = level.reshape(layout.PLANES, -1), stored.copy().view(self._bits)
        if np.count_nonzero(np.unpackbits(marks[2])) != literals.size:
            raise StreamError(layout.DAMAGED)
        for start in range(0, values.size, _BATCH):
            own = marks[:, start // 8 : (start + _BATCH) // 8]
            literals = _apply_marks(own, literals, values[start : start + _BATCH].view(self._bits))

    def check(self) -> None:
        """`join` has raised already."""

    def _centre(self, values: NDArray[Any]) -> int:
        sample = np.abs(values[np.arange(layout.SAMPLES) * layout.SAMPLE_STRIDE % values.size])
        exponents = np.frexp(sample[(sample >= self._limits.smallest_normal) & (sample < np.inf)])[1]
        return int(exponents.sum()) // exponents.size if exponents.size else 0

    @np.errstate(all="ignore")
    def _take_logs(
        self, values: NDArray[Any], centre: int, logs: NDArray[Any], marks: NDArray[np.uint8]
    ) -> NDArray[Any]:
        """Returns the literals."""
        sizes, limits = np.abs(values), self._limits
        reached = centre - self._reach, centre + self._reach
        low, high = np.clip(reached, limits.minexp, limits.maxexp - 1).tolist()
        holes = ~((sizes >= 2.0**low) & (sizes < 2.0**high))
        fractions, exponents = np.frexp(sizes)
        np.add(np.log2(fractions, dtype=logs.dtype), (exponents - centre).astype(logs.dtype), out=logs)
        if (negative := np.signbit(values)).any():
            _store(_changes(negative), marks[0])
        if not (places := np.flatnonzero(holes)).size:
            return np.empty(0, self._bits)
        _store(_changes(holes), marks[1])
        _fill_holes(logs, holes)
        exact = sizes.view(self._bits)[places]
        before = np.roll(exact, 1)
        before[np.diff(places // CHUNK, prepend=-1) != 0] = 0
        is_literal = np.zeros(values.size, bool)
        is_literal[places] = exact != before
        _store(is_literal, marks[2])
        return np.asarray(exact[exact != before])

    @np.errstate(invalid="ignore")
    def _powers(self, logs: NDArray[Any], centre: int) -> NDArray[Any]:
        """By sums and products alone, which every machine rounds alike."""
        least, most = self._limits.minexp - centre, self._limits.maxexp - 1 - centre
        fractions = np.where(logs > least, np.minimum(logs, most), least)
        fractions -= (whole := np.rint(fractions))
        powers = np.full_like(fractions, self._series[0])
        for term in self._series[1:]:
            powers *= fractions
            powers += term
        return np.asarray(np.ldexp(powers, whole.astype(np.int32) + centre))


def _in_rows(mask: Mask, length: int) -> Mask:
    return np.pad(mask, (0, -mask.size % length)).reshape(-1, length)


def _changes(mask: Mask) -> Mask:
    """Where it differs from the value before, in each chunk."""
    return np.diff(_in_rows(mask, CHUNK), prepend=False)


def _store(mask: Mask, plane: NDArray[np.uint8]) -> None:
    packed = np.packbits(mask, bitorder="little")
    plane[: packed.size] = packed


def _unpacked(packed: NDArray[np.uint8], count: int | None = None) -> Mask:
    return np.unpackbits(packed, count=count, bitorder="little").view(bool)


def _fill_holes(logs: NDArray[Any], holes: Mask) -> None:
    """With what disturbs prediction least: in each word of 32, a neighbour or else the centre."""
    logs[holes] = 0
    words, coded = _in_rows(holes, 32), _in_rows(~holes, 32)
    runs = (np.diff(words, prepend=False) & words).sum(axis=1)
    rows = np.flatnonzero((runs > 0) & (words.sum(axis=1) <= layout.LONGEST_BRIDGE * runs))
    sources = np.where(coded[rows], np.arange(32), coded[rows].argmax(axis=1)[:, None])
    row, lane = np.nonzero(words[rows])
    logs[32 * rows[row] + lane] = logs[32 * rows[row] + np.maximum.accumulate(sources, axis=1)[row, lane]]


def _apply_marks(marks: NDArray[np.uint8], literals: NDArray[Any], bits: NDArray[Any]) -> NDArray[Any]:
    """Returns the literals that are left."""
    negative, holes, is_literal = (_unpacked(plane).reshape(-1, CHUNK) for plane in marks)
    used = np.count_nonzero(is_literal)
    if holes.any():
        places = np.flatnonzero(np.logical_xor.accumulate(holes, axis=1).ravel()[: bits.size])
        bits[places] = 0
        if used:
            ranks = np.cumsum(is_literal, axis=1, dtype=np.int32)
            starts, own = np.cumsum(ranks[:, -1]) - ranks[:, -1], ranks.ravel()[places]
            places, own = places[own > 0], own[own > 0]
            bits[places] = literals[starts[places // CHUNK] + own - 1]
    if negative.any():
        signs = np.logical_xor.accumulate(negative, axis=1).ravel()[: bits.size]
        bits |= signs.astype(bits.dtype) << (8 * bits.itemsize - 1)
    return literals[used:]
