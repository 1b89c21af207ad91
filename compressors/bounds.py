"""Error bounds, and the range of an array's values, which turns a relative bound into an absolute one."""

import itertools
import math
import numbers
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, array_module, as_real, device_of, move
from compressors.cuda.reduction import reduce_by_warps
from compressors.errors import CodecError
from compressors.parallel import cut

_EXTREMES_KERNEL = Path(__file__).with_name("cuda") / "extremes.cu"
_BATCH = {"cpu": 2**17, "gpu": 2**26}
# An end of the range is taken for a fill value if its gap to the rest is so many times their own range.
_SUSPECT_GAP = 10
_FEWEST_TO_JUDGE = 64  # among fewer values such gaps occur by chance


class ValueRange(NamedTuple):
    """Of integers it holds integers, whose difference is exact."""

    low: float
    high: float

    def scaled(self, factor: float) -> float:
        """factor × (high − low), also where that difference overflows."""
        span = float(self.high - self.low)
        if span == np.inf:
            return min(factor * self.high - factor * self.low, sys.float_info.max)
        return min(factor * span, sys.float_info.max)


class Bound(NamedTuple):
    """What is asked of a lossy codec. A codec works to `abs`, or to `pw_rel`, which is a share of each
    value. Every other mode is turned into `abs`: `rel` by the range, and the targets by a search."""

    mode: Literal["rel", "abs", "pw_rel", "psnr", "ratio", "require"]
    value: float
    """For `require` it means nothing: the case has the conditions."""

    @classmethod
    def absolute(cls, value: float | None) -> Self | None:
        # A NumPy scalar would pull what a codec derives from the bound down to its own precision.
        return None if value is None else cls("abs", float(value))

    @classmethod
    def given(cls, spell: Callable[[str], str] = "{}_bound".format, **values: Any) -> Self | None:
        """From a caller's arguments, by mode. `spell` makes a mode into its argument's name."""
        given: dict[Any, Any] = {mode: value for mode, value in values.items() if value is not None}
        if len(given) > 1:
            raise CodecError(f"give {' or '.join(map(spell, list(given)[:2]))}, not both")
        for mode, typed in given.items():
            value = typed.item() if getattr(typed, "shape", None) == () else typed  # as from `x.max()`
            if not (isinstance(value, numbers.Real) and 0 < _as_float(value) < math.inf):
                raise CodecError(f"{spell(mode)} must be a positive, finite number, not {value!r}")
            if mode == "pw_rel" and float(value) >= 1:
                raise CodecError(f"{spell(mode)} must be below 1, not {value!r}; for 1%, give 0.01")
            return cls(mode, float(value))
        return None

    @property
    def is_target(self) -> bool:
        """Whether a codec's bound or rate is to be searched for it."""
        return self.mode in ("psnr", "ratio", "require")

    @property
    def is_workable(self) -> bool:
        """Whether a codec can be given it as it is."""
        if self.mode == "pw_rel":
            return 0 < self.value < 1
        return self.mode == "abs" and 0 <= self.value < math.inf

    def value_if(self, mode: str) -> float | None:
        return self.value if self.mode == mode else None

    def within(self, value_range: ValueRange) -> "Bound":
        """As a codec is given it, for data of this range."""
        return Bound("abs", value_range.scaled(self.value)) if self.mode == "rel" else self


def _as_float(number: numbers.Real) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf


def value_range(data: Array) -> ValueRange:
    """Of a contiguous array's finite values, computed where it lives. (0, 0) if there are none."""
    return survey_range([data])[0]


def survey_range(parts: Iterable[Array]) -> tuple[ValueRange, str]:
    """The range of all parts together, and a warning if it seems to be set by a fill value."""
    found: list[NDArray[Any]] = []
    count = 0
    for part in map(as_real, parts):
        found.append(_extremes(part))
        count += part.size
    values = np.unique(np.concatenate(found)).tolist() if found else []
    if not values:
        return ValueRange(0.0, 0.0), ""
    whole, far = ValueRange(values[0], values[-1]), _far_values(values) if count >= _FEWEST_TO_JUDGE else []
    if not far:
        return whole, ""
    ends = " and ".join(_spelt(each, part.dtype) for each in far)
    rest = [each for each in values if each not in far]
    return whole, f"the range is set by {ends}, far from the other values ({rest[0]:.7g} to {rest[-1]:.7g})"


def _spelt(value: float, dtype: np.dtype[Any]) -> str:
    """With just the digits that it takes to name it as a fill value."""
    return str(float(str(dtype.type(value))) if dtype.kind == "f" else value).removesuffix(".0")


def _far_values(values: list[float]) -> list[float]:
    """One or two at either end, since a file may have a code for land and another for missing data."""
    far: set[float] = set()
    for depth in (1, 2):
        if len(values) >= 2 * depth + 2:
            least_gap = ValueRange(values[depth], values[-1 - depth]).scaled(_SUSPECT_GAP)
            for ordered in (values, values[::-1]):
                if abs(ordered[depth] - ordered[depth - 1]) > least_gap:
                    far.update(ordered[:depth])
    return sorted(far)


def _extremes(data: Array) -> NDArray[Any]:
    """Finite values, among which are the three smallest and the three largest distinct ones."""
    device, flat = device_of(data), data.reshape(-1)
    if device == "gpu" and data.dtype.kind == "f" and data.size:
        # CuPy's own reductions flush float32 subnormals to zero.
        by_warp = reduce_by_warps(_EXTREMES_KERNEL, 6, data)
        return by_warp[np.isfinite(by_warp)]
    pieces = (flat[part] for part in cut(flat.size, _BATCH[device]))
    batches = [(batch, ends) for batch in pieces if (ends := _finite_ends(batch)).size]
    known = np.unique(np.array([ends for _, ends in batches], data.dtype))
    # The rest can only lie in the two outermost gaps at either end, which few batches reach into.
    for depth, inwards in itertools.product((0, 1), (1, -1)):
        if known.size < depth + 2:
            break
        outer, nearest = known[::inwards][depth : depth + 2]
        for batch, (lowest, highest) in batches:
            low, high = (outer, nearest)[::inwards]
            if lowest < high and highest > low and (inside := batch[(batch > low) & (batch < high)]).size:
                nearest = _finite_ends(inside)[::inwards][0]
        known = np.union1d(known, [nearest])
    return np.concatenate([known[:3], known[-3:]])


def _finite_ends(values: Array) -> NDArray[Any]:
    """The smallest and the largest, on the host. Empty if none is finite."""
    xp = array_module(device_of(values))
    ends: NDArray[Any] = move(xp.stack([values.min(), values.max()]), "cpu")
    if np.isfinite(ends).all():
        return ends
    finite = values[xp.isfinite(values)]
    return _finite_ends(finite) if finite.size else ends[:0]
