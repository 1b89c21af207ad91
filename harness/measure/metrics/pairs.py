"""Original and decoded values side by side, as every metric reads them. pairs.cuh is the GPU's side."""

import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, array_module, device_of
from compressors.bounds import ValueRange
from compressors.cuda.kernel import c_struct
from compressors.cuda.reduction import launch_reduction, reduce_by_warps

CPU_BATCH = 2**16
_TILE_SIZES = {"cpu": CPU_BATCH, "gpu": 2**20}
_TILE_ROWS = 256  # enough that the overlap of tiles costs little
_KERNELS = Path(__file__).with_suffix(".cu")


class Centring(NamedTuple):
    """The map (value − middle) × scale − mean. A constant becomes exactly 0.

    It brings values to a mean of 0 and a size near 1, so that their products neither cancel nor overflow.
    """

    middle: float
    scale: float
    mean: float = 0.0

    @classmethod
    def of(cls, extent: ValueRange) -> Self:
        half = extent.scaled(0.5)
        return cls(extent.low + half, 1 / max(half, sys.float_info.min))

    def apply(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """NaN, the mark of an invalid pair, becomes 0 and so adds nothing to any sum."""
        centred = (values - self.middle) * self.scale - self.mean
        centred[np.isnan(values)] = 0
        return centred

    def as_struct(self) -> NDArray[np.void]:
        return c_struct("ddd", *self)


class Volumes(NamedTuple):
    """SSIM and the spectrum see any array as a stack of volumes."""

    stack: int
    depth: int
    height: int
    width: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Self:
        """Axes of length 1 are dropped. The last three that remain span a volume."""
        *leading, depth, height, width = (1, 1, 1, *(length for length in shape if length > 1))
        return cls(math.prod(leading), depth, height, width)

    def as_struct(self) -> NDArray[np.void]:
        return c_struct("QQQQ", *self)


class Pairs:
    """Two arrays, with what a metric must know of them before it can sum anything.

    A pair is valid if its error is finite, and metrics leave out the others. Float64 cannot hold every
    64-bit integer, so those are subtracted before they are converted: from each other for the error, and
    from `origin` for the values.
    """

    def __init__(self, original: Array, decoded: Array, value_range: ValueRange, error_limit: float) -> None:
        self.original, self.decoded = original, decoded
        self.on_gpu = device_of(original) == "gpu"
        self.xp = array_module(device_of(original))
        low, high = value_range
        self._wide_integers = original.dtype.name in ("int64", "uint64")
        self.origin = int(min(max(low, 0), high)) if self._wide_integers else 0
        """The point of the range that is nearest to 0, so no value grows by being measured from it."""

        values, errors = self._ranges()
        ranges = ValueRange(low - self.origin, high - self.origin), values, errors
        self.centrings = [Centring.of(each) for each in ranges]
        """Of the originals, the decoded values and the errors."""
        *totals, self.count = self._totals()
        if self.count:
            means = zip(self.centrings, totals, strict=True)
            self.centrings = [each._replace(mean=total / self.count) for each, total in means]
        largest = max(abs(errors.low), abs(errors.high))
        self.error_limit = error_limit if largest <= error_limit < np.inf else largest
        """No valid error lies beyond it."""

    def series(self, original: Array, decoded: Array) -> Array:
        """Of like parts of the two arrays: originals, decoded values and errors. NaN marks invalid pairs."""
        stack = self.xp.empty((3, *original.shape), np.float64)
        if self.on_gpu:  # CuPy's own conversion would flush float32 subnormals to zero
            original, decoded = map(self.xp.ascontiguousarray, (original, decoded))
            launch_reduction(_KERNELS, original, (decoded, self.kernel_arguments[2]), stack, "series")
        elif self._wide_integers:
            origin = original.dtype.type(self.origin)
            stack[0], stack[1] = _difference(original, origin), _difference(decoded, origin)
            stack[2] = _difference(decoded, original)
        else:
            stack[0], stack[1] = original, decoded
            np.subtract(stack[1], stack[0], out=stack[2])
            np.copyto(stack, np.nan, where=~np.isfinite(stack[2]))
        return stack

    def batches(self, overlap: int = 0) -> Iterator[NDArray[np.float64]]:
        """`series` of the flattened arrays, piece by piece. Each runs `overlap` values into the next."""
        original, decoded = self.original.reshape(-1), self.decoded.reshape(-1)
        for start in range(0, original.size, CPU_BATCH):
            piece = slice(start, start + CPU_BATCH + overlap)
            yield self.series(original[piece], decoded[piece])

    def tiles(
        self, shape: tuple[int, int, int], overlap: tuple[int, int] = (0, 0)
    ) -> Iterator[tuple[slice, Array]]:
        """The arrays as planes of that shape, on their device: the planes of each tile, and its `series`.

        A tile runs so many rows and columns into the next ones.
        """
        size, (count, height, width) = _TILE_SIZES[device_of(self.original)], shape
        columns = min(width, size // min(height, _TILE_ROWS))
        rows = min(height, size // columns)
        planes, (more_rows, more_columns) = size // (rows * columns), overlap
        original, decoded = self.original.reshape(shape), self.decoded.reshape(shape)
        for i, j, k in itertools.product(
            range(0, count, planes),
            range(0, height - more_rows, rows),
            range(0, width - more_columns, columns),
        ):
            tile = np.s_[i : i + planes, j : j + rows + more_rows, k : k + columns + more_columns]
            yield tile[0], self.series(original[tile], decoded[tile])

    @property
    def kernel_arguments(self) -> tuple[Any, ...]:
        """The first parameters of a kernel that reads pairs."""
        return self.original, self.decoded, c_struct(self.original.dtype.char, self.origin)

    def reduce(self, path: Path, kernel: str, columns: int, *arguments: Any) -> NDArray[np.float64]:
        """Runs `kernel(original, decoded, origin, *arguments, count, results)`; gives a row per warp."""
        return reduce_by_warps(path, columns, *self.kernel_arguments, *arguments, name=kernel)

    def _ranges(self) -> list[ValueRange]:
        """Of the decoded values and of the errors."""
        if self.on_gpu:
            rows = self.reduce(_KERNELS, "extents", 4)
        else:
            rows = np.array([_extents_on_cpu(batch[1:]) for batch in self.batches()])
        return list(map(ValueRange, rows[:, :2].min(axis=0).tolist(), rows[:, 2:].max(axis=0).tolist()))

    def _totals(self) -> list[float]:
        """The sum of each centred series, and the number of valid pairs."""
        if self.on_gpu:
            rows = self.reduce(_KERNELS, "totals", 4, *map(Centring.as_struct, self.centrings))
        else:
            rows = np.array([_totals_on_cpu(batch, self.centrings) for batch in self.batches()])
        return list(map(float, rows.sum(axis=0)))


def _difference(a: Array, b: Array) -> Array:
    """a − b of 64-bit integers, which may not fit their type, rounded once."""
    distance = (np.maximum(a, b) - np.minimum(a, b)).view(np.uint64).astype(np.float64)
    return np.where(a < b, -distance, distance)


def _extents_on_cpu(series: NDArray[np.float64]) -> list[float]:
    return [*np.fmin.reduce(series, axis=1, initial=np.inf), *np.fmax.reduce(series, axis=1, initial=-np.inf)]


def _totals_on_cpu(batch: NDArray[np.float64], centrings: list[Centring]) -> list[float]:
    totals = (each.apply(series).sum() for each, series in zip(centrings, batch, strict=True))
    return [*totals, np.isfinite(batch[0]).sum()]
