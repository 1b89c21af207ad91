"""Searches a codec's bound or rate for a given PSNR or ratio, so that unlike codecs can be compared."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass

import pydantic

from harness.sweep.values import Bound

_PSNR_TOLERANCE_DB, _RATIO_TOLERANCE = 0.1, 0.01
_MAX_REFINEMENTS = 24
_FAR = 1000.0  # stands in for an infinite distance from the target


class Match(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    setting: float
    """The relative bound, or the rate in bits per value, that came closest."""
    achieved: float
    met: bool
    """Within 0.1 dB, or 1% of the ratio."""
    trials: int


@dataclass(frozen=True)
class Knob:
    """What is searched."""

    first_guess: float
    lowest: float
    highest: float
    raises_ratio: bool

    @classmethod
    def relative_bound(cls, target: Bound) -> "Knob":
        # Errors spread evenly over ±bound have an RMSE of bound / √3.
        guess = math.sqrt(3) * 10 ** (-target.value / 20) if target.mode == "psnr" else 1e-3
        return cls(guess, 1e-16, 1.0, raises_ratio=True)

    @classmethod
    def rate(cls, target: Bound, value_bits: int) -> "Knob":
        guess = target.value / 6.02 if target.mode == "psnr" else value_bits / target.value
        return cls(guess, 1 / 64, value_bits, raises_ratio=False)


class _CloseEnoughError(Exception):
    pass


def match_target(target: Bound, knob: Knob, achieve: Callable[[float], float]) -> Match:
    """`achieve` gives the PSNR or the ratio at a setting. It need only be roughly monotonic."""
    from scipy.optimize import brentq

    achieved: dict[float, float] = {}

    def distance(log_setting: float) -> float:
        """From the target, in tolerances."""
        if log_setting not in achieved:
            achieved[log_setting] = achieve(math.exp(log_setting))
        if target.mode == "psnr":
            return min(max(achieved[log_setting] - target.value, -_FAR), _FAR) / _PSNR_TOLERANCE_DB
        return math.log(achieved[log_setting] / target.value) / math.log1p(_RATIO_TOLERANCE)

    def distance_unless_met(log_setting: float) -> float:
        if abs(away := distance(log_setting)) <= 1:
            raise _CloseEnoughError
        return away

    with contextlib.suppress(_CloseEnoughError):
        if bracket := _bracket(
            distance_unless_met, knob, rises=knob.raises_ratio == (target.mode == "ratio")
        ):
            brentq(distance_unless_met, *bracket, xtol=1e-3, maxiter=_MAX_REFINEMENTS, disp=False)
    best = min(achieved, key=lambda log_setting: abs(distance(log_setting)))
    return Match(
        setting=math.exp(best), achieved=achieved[best], met=abs(distance(best)) <= 1, trials=len(achieved)
    )


def _bracket(distance: Callable[[float], float], knob: Knob, rises: bool) -> tuple[float, float] | None:
    """Walks out from the first guess in growing steps, which spares a codec extreme settings."""
    lowest, highest = math.log(knob.lowest), math.log(knob.highest)
    here, stride = math.log(min(max(knob.first_guess, knob.lowest), knob.highest)), math.log(2)
    too_high = distance(here) > 0
    while (there := min(max(here + (-stride if too_high == rises else stride), lowest), highest)) != here:
        if (distance(there) > 0) != too_high:
            return here, there
        here, stride = there, 1.5 * stride
    return None
