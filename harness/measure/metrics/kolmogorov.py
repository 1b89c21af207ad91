"""The two-sample Kolmogorov-Smirnov test of the decoded values against the original ones."""

import itertools
import warnings
from typing import Any

import numpy as np

from compressors.arrays import divide_up, move
from harness.measure.metrics.interface import Column, metric
from harness.measure.metrics.pairs import Pairs

_COLUMNS = {
    "ks": Column(label="KS statistic", better="lower"),
    "ks_p": Column(label="KS p-value", better="higher"),
}
_SORTED_AT_ONCE, _MOST_INTERVALS, _SAMPLES = 2**20, 16, 4096
_MOST_EXACT = 10_000  # as in scipy.stats.ks_2samp


@metric(takes="pairs", columns=_COLUMNS)
def ks_test(pairs: Pairs) -> dict[str, Any]:
    """Exact, but it sorts one interval of values at a time, so that it needs no copy of the field."""
    gap = max(_largest_gap(pairs, *each) for each in itertools.pairwise([-np.inf, *_edges(pairs), np.inf]))
    return {"ks": gap / pairs.count, "ks_p": _p_value(gap, int(pairs.count))}


def _edges(pairs: Pairs) -> list[float]:
    """Between intervals that hold about as many values each. They decide the memory, and not the result."""
    intervals = min(divide_up(int(pairs.count), _SORTED_AT_ONCE), _MOST_INTERVALS)
    places = pairs.xp.asarray(np.random.default_rng(0).integers(pairs.original.size, size=_SAMPLES))
    sample = move(
        pairs.series(*(each.reshape(-1)[places] for each in (pairs.original, pairs.decoded))), "cpu"
    )
    values = np.sort(sample[:2, ~np.isnan(sample[2])], axis=None)
    return sorted({float(part[0]) for part in np.array_split(values, intervals)[1:] if part.size})


def _largest_gap(pairs: Pairs, low: float, high: float) -> int:
    """Between the two fields' counts of values up to v, for low ≤ v < high.

    Values equal to `low` are counted and not sorted, since most of a field may be one value.
    """
    xp, lead = pairs.xp, 0
    inside: list[list[Any]] = [[xp.full(1, np.inf)], [xp.full(1, np.inf)]]  # so that neither is empty
    for _, (x, y, _) in pairs.tiles((1, 1, pairs.original.size)):
        lead += int(xp.count_nonzero(x <= low)) - int(xp.count_nonzero(y <= low))
        for parts, values in zip(inside, (x, y), strict=True):
            parts.append(values[(values > low) & (values < high)])
    x, y = (xp.sort(xp.concatenate(inside.pop(0))) for _ in range(2))
    gaps = (xp.searchsorted(x, at, side="right") - xp.searchsorted(y, at, side="right") for at in (x, y))
    return max(abs(lead), *(int(abs(each + lead).max()) for each in gaps))


def _p_value(gap: int, count: int) -> float:
    from scipy import stats

    if count > _MOST_EXACT:
        return float(stats.kstwo.sf(gap / count, round(count / 2)))
    # SciPy has the exact distribution only for samples. These two have the same size and statistic.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it falls back where p is near 1
        return float(stats.ks_2samp(np.arange(count), np.arange(count) + gap).pvalue)
