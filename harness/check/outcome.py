"""What a check finds."""

import enum
from typing import NamedTuple


class Verdict(enum.StrEnum):
    HOLDS = "holds"
    FAILS = "FAILS"
    DOES_NOT_APPLY = "does not apply"


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str


def holds(detail: str = "") -> Outcome:
    return Outcome(Verdict.HOLDS, detail)


def fails(cause: str) -> Outcome:
    return Outcome(Verdict.FAILS, cause)


def does_not_apply(reason: str) -> Outcome:
    return Outcome(Verdict.DOES_NOT_APPLY, reason)
