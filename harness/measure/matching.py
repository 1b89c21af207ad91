"""Searches a codec's bound or rate for a given PSNR or ratio, so that unlike codecs can be compared."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import pydantic

from compressors import CodecError
from compressors.bounds import Bound

_PSNR_TOLERANCE_DB, _RATIO_TOLERANCE = 0.1, 0.01
_MAX_REFINEMENTS = 24
_SMALLEST_STRIDE = 0.01
_FAR = 1000.0  # stands in for an infinite distance from the target


class Match(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    setting: int | float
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
    choices: Sequence[float] = ()
    """If only some settings are allowed."""

    def at(self, log_setting: float) -> float:
        wanted = math.exp(log_setting)
        return min(self.choices, key=lambda choice: abs(choice - wanted), default=wanted)

    @classmethod
    def relative_bound(cls, target: Bound) -> "Knob":
        # Errors spread evenly over ±bound have an RMSE of bound / √3.
        guess = math.sqrt(3) * 10 ** (-target.value / 20) if target.mode == "psnr" else 1e-3
        return cls(guess, 1e-16, 1.0, raises_ratio=True)

    @classmethod
    def rate(cls, target: Bound, value_bits: int, annotation: Any) -> "Knob":
        """`annotation` is the type of the codec's rate option."""
        choices: Sequence[float] = range(1, value_bits + 1) if annotation is int else ()
        if get_origin(annotation) is Literal:
            choices = get_args(annotation)
        guess = target.value / 6.02 if target.mode == "psnr" else value_bits / target.value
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
