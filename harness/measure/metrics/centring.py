"""Brings values to a mean of 0 and a size near 1, so that their products neither cancel nor overflow."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, device_of
from compressors.bounds import ValueRange
from compressors.cuda.kernel import c_struct
from compressors.cuda.reduction import reduce_by_warps
from harness.measure.metrics.pairs import batches


class Centring(NamedTuple):
    """The map (value − middle) × scale − mean. A constant becomes exactly 0."""

    middle: float
    scale: float
    mean: float = 0.0

    @classmethod
    def of(cls, extent: ValueRange) -> Self:
        half = extent.scaled(0.5)
        return cls(extent.low + half, 1 / max(half, sys.float_info.min))

    def apply(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """NaN, the mark of a pair that does not count, becomes 0 and so adds nothing to any sum."""
        centred = (values - self.middle) * self.scale - self.mean
        centred[np.isnan(values)] = 0
        return centred

    def as_struct(self) -> NDArray[np.void]:
        return c_struct("ddd", *self)


@dataclass(frozen=True)
class Survey:
    """What the metrics must know of the pairs that count before they can sum anything."""

    centrings: Sequence[Centring]
    """Of the originals, the decoded values and the errors."""
    largest_error: float


def survey_pairs(original: Array, decoded: Array, value_range: ValueRange) -> Survey | None:
    """None if no pair counts."""
    values, errors = _extents(original, decoded)
    if errors.low > errors.high:
        return None
    rough = [Centring.of(extent) for extent in (value_range, values, errors)]
    *totals, count = _totals(original, decoded, rough).tolist()
    centrings = [each._replace(mean=total / count) for each, total in zip(rough, totals, strict=True)]
    return Survey(centrings, max(abs(errors.low), abs(errors.high)))


def _extents(original: Array, decoded: Array) -> list[ValueRange]:
    """Of the decoded values and of the errors."""
    if device_of(original) == "gpu":
        rows = reduce_by_warps(Path(__file__).with_name("extents.cu"), 4, original, decoded)
    else:
        rows = np.array([_extents_on_cpu(batch[1:]) for batch in batches(original, decoded)])
    return list(map(ValueRange, rows[:, :2].min(axis=0).tolist(), rows[:, 2:].max(axis=0).tolist()))


def _extents_on_cpu(series: NDArray[np.float64]) -> list[float]:
    return [*np.fmin.reduce(series, axis=1, initial=np.inf), *np.fmax.reduce(series, axis=1, initial=-np.inf)]


def _totals(original: Array, decoded: Array, centrings: Sequence[Centring]) -> Array:
    """The sum of each centred series, and the number of pairs that count."""
    if device_of(original) == "gpu":
        structs = (each.as_struct() for each in centrings)
        rows = reduce_by_warps(Path(__file__).with_name("totals.cu"), 4, original, decoded, *structs)
    else:
        rows = np.array([_totals_on_cpu(batch, centrings) for batch in batches(original, decoded)])
    return rows.sum(axis=0)


def _totals_on_cpu(batch: NDArray[np.float64], centrings: Sequence[Centring]) -> list[float]:
    totals = (each.apply(series).sum() for each, series in zip(centrings, batch, strict=True))
    return [*totals, np.isfinite(batch[0]).sum()]
