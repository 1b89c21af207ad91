"""Searches a codec's bound or rate for a PSNR, a ratio or the user's conditions, to compare unlike codecs."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import pydantic

from compressors import CodecError
from compressors.bounds import Bound
from compressors.errors import ContractError

_PSNR_TOLERANCE_DB, _RATIO_TOLERANCE = 0.1, 0.01
_MAX_REFINEMENTS = 24
_SMALLEST_STRIDE = 0.01
_STEPS_PER_OCTAVE = 32  # so the loosest setting is found to about 2%
_LOOK_AHEAD = 3  # strides beyond a failing setting, where another may pass again
_CLOSE_RUNGS = 14  # beyond these, the way to a tighter setting is taken in longer strides
_FAR = 1000.0  # stands in for an infinite distance from the target

POINTWISE = "pw_rel"
"""A match's `option`, if its setting is a pointwise bound."""
# Where conditions need a bound below this share of the range, small values or zeros are usually the cause.
POINTWISE_BELOW = 1e-4


class Match(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    setting: int | float | None = None
    """The relative bound or the rate that came closest. A lossless codec has none."""
    option: str | None = None
    """The name of the rate, or `POINTWISE`, if that is what the setting is."""
    achieved: float | None = None
    met: bool
    """Within 0.1 dB, within 1% of the ratio, or on every condition."""
    trials: int

    @property
    def pointwise_bound(self) -> Bound | None:
        return Bound("pw_rel", self.setting) if self.option == POINTWISE and self.setting else None


@dataclass(frozen=True)
class Knob:
    """What is searched."""

    first_guess: float
    lowest: float
    highest: float
    raises_ratio: bool
    choices: Sequence[float] = ()
    """If only some settings are allowed."""

    def at(self, log_setting: float) -> float:
        wanted = math.exp(log_setting)
        return min(self.choices, key=lambda choice: abs(choice - wanted), default=wanted)

    def ladder(self) -> list[float]:
        """The settings that conditions are tried at, from the tightest to the loosest."""
        steps = range(round(_STEPS_PER_OCTAVE * math.log2(self.highest / self.lowest)) + 1)
        spaced = (float(f"{self.highest * 2 ** (-step / _STEPS_PER_OCTAVE):.3g}") for step in steps)
        return sorted(self.choices or spaced, reverse=not self.raises_ratio)

    @classmethod
    def relative_bound(cls, target: Bound) -> "Knob":
        # Errors spread evenly over ±bound have an RMSE of bound / √3.
        guess = math.sqrt(3) * 10 ** (-target.value / 20) if target.mode == "psnr" else 1e-3
        return cls(guess, 1e-16, 1.0, raises_ratio=True)

    @classmethod
    def pointwise_bound(cls) -> "Knob":
        return cls(1e-2, 1e-6, 0.5, raises_ratio=True)

    @classmethod
    def rate(cls, target: Bound, value_bits: int, annotation: Any) -> "Knob":
        """`annotation` is the type of the codec's rate option."""
        choices: Sequence[float] = range(1, value_bits + 1) if annotation is int else ()
        if get_origin(annotation) is Literal:
            choices = get_args(annotation)
        guess = target.value / 6.02 if target.mode == "psnr" else value_bits / target.value
        if target.mode == "require":
            guess, choices = value_bits / 4, range(value_bits + 1) if annotation is int else choices
        return cls(guess, 1 / 64, value_bits, raises_ratio=False, choices=choices)


class _CloseEnoughError(Exception):
    pass


def match_target(target: Bound, knob: Knob, achieve: Callable[[float], float]) -> Match:
    """`achieve` gives the PSNR or the ratio at a setting. It need only be roughly monotonic."""
    from scipy.optimize import brentq

    achieved: dict[float, float] = {}

    def distance(setting: float) -> float:
        """From the target, in tolerances."""
        if setting not in achieved:
            achieved[setting] = achieve(setting)
        if target.mode == "psnr":
            return min(max(achieved[setting] - target.value, -_FAR), _FAR) / _PSNR_TOLERANCE_DB
        return math.log(achieved[setting] / target.value) / math.log1p(_RATIO_TOLERANCE)

    def distance_unless_met(log_setting: float) -> float:
        if abs(away := distance(knob.at(log_setting))) <= 1:
            raise _CloseEnoughError
        return away

    with contextlib.suppress(_CloseEnoughError):
        if bracket := _bracket(
            distance_unless_met, knob, rises=knob.raises_ratio == (target.mode == "ratio")
        ):
            brentq(distance_unless_met, *bracket, xtol=1e-3, maxiter=_MAX_REFINEMENTS, disp=False)
    best = min(achieved, key=lambda setting: abs(distance(setting)))
    return Match(setting=best, achieved=achieved[best], met=abs(distance(best)) <= 1, trials=len(achieved))


def _bracket(distance: Callable[[float], float], knob: Knob, rises: bool) -> tuple[float, float] | None:
    """Walks out from the first guess in growing steps, which spares a codec extreme settings."""
    lowest, highest = math.log(knob.lowest), math.log(knob.highest)
    here, stride = math.log(min(max(knob.first_guess, knob.lowest), knob.highest)), math.log(2)
    too_high, growth = distance(here) > 0, 1.5
    while stride > _SMALLEST_STRIDE:
        there = min(max(here + (-stride if too_high == rises else stride), lowest), highest)
        if there == here:
            break
        try:
            if (distance(there) > 0) != too_high:
                return here, there
        except CodecError:  # the codec's range ends somewhere in between
            stride, growth = abs(there - here) / 2, 0.5
        else:
            here, stride = there, growth * stride
    return None


def loosest_passing(knob: Knob, passes: Callable[[float], bool]) -> Match:
    """The loosest of the settings that were tried and passed, or else the tightest that the codec took.

    Passing need not be monotonic, as a p-value is not. So nothing is inferred of a setting that was not
    tried, and the search looks beyond each failure.
    """
    ladder = knob.ladder()
    passed: dict[int, bool] = {}
    refusals: dict[int, Exception] = {}

    def first_to_pass(rungs: Iterable[int]) -> int | None:
        for rung in rungs:
            if 0 <= rung < len(ladder) and rung not in passed and rung not in refusals:
                try:
                    passed[rung] = passes(ladder[rung])
                except ContractError:
                    raise
                except (CodecError, RuntimeError) as error:  # beyond the codec's range, or its program's
                    refusals[rung] = error.with_traceback(None)  # whose frames hold arrays
            if passed.get(rung):
                return rung
        return None

    start = min(range(len(ladder)), key=lambda rung: abs(ladder[rung] - knob.first_guess))
    stride = 1 if knob.choices else _STEPS_PER_OCTAVE // (1 if knob.raises_ratio else 4)
    tighter = range(start, -1, -stride)
    far_apart = tighter[_CLOSE_RUNGS :: 1 if knob.choices else 4]
    best = first_to_pass([*tighter[:_CLOSE_RUNGS], *far_apart, 0, *range(start, len(ladder), stride)])
    while best is not None and stride:
        if (looser := first_to_pass(best + stride * each for each in range(1, _LOOK_AHEAD + 1))) is None:
            stride //= 2
        else:
            best = looser
    if not passed:
        raise refusals[start]
    found = min(passed) if best is None else best
    return Match(setting=ladder[found], met=best is not None, trials=len(passed) + len(refusals))
