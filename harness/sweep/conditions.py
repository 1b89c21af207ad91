"""Conditions on a case's results, as `bounds: {require: ...}` and `gpress advise --require` take them."""

import operator
import re
from typing import Annotated, Any, NamedTuple

import pydantic

from harness.errors import UsageError

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "==": operator.eq}
_SPELLINGS = {"≥": ">=", "≤": "<=", "=": "=="}
_CONDITION = re.compile(
    r"(?:abs\(\s*(?P<inside>\w+)\s*\)|(?P<column>\w+))?\s*(?P<sign>[<>=]=?|[≥≤])\s*"
    r"(?P<limit>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
)


class Condition(NamedTuple):
    column: str
    sign: str
    limit: float
    absolute: bool = False
    """Whether it is on the column's magnitude."""

    def holds(self, value: Any) -> Any:
        """Of a number, or of each in a Series. None and NaN never pass."""
        if value is None:
            return False
        return _COMPARISONS[self.sign](abs(value) if self.absolute else value, self.limit)

    def __str__(self) -> str:
        name = f"abs({self.column})" if self.absolute else self.column
        return f"{name} {self.sign} {repr(self.limit).removesuffix('.0')}"


def parse_conditions(typed: Any) -> tuple[Condition, ...]:
    """From `dssim>=0.995, abs(bias)<0.01`, from `{dssim: '>= 0.995'}`, or from a list of either."""
    if isinstance(typed, Condition):
        return (typed,)
    if isinstance(typed, dict):
        typed = [
            f"{column} {'' if test is None else test}"
            for column, tests in typed.items()
            for test in (tests if isinstance(tests, list) else [tests])
        ]
    if isinstance(typed, list | tuple):
        return tuple(dict.fromkeys(condition for each in typed for condition in parse_conditions(each)))
    conditions: list[Condition] = []
    for part in re.split(r",|\band\b", str(typed)):
        found = _CONDITION.fullmatch(part.strip())
        if not found or not (found["inside"] or found["column"] or conditions):
            raise UsageError(
                f"cannot read the condition {str(typed).strip()!r}; write a column, one of "
                f"{' '.join(_COMPARISONS)} and a number, in quotes, as in 'dssim >= 0.995'"
            )
        sign, limit = _SPELLINGS.get(found["sign"], found["sign"]), float(found["limit"])
        if column := found["inside"] or found["column"]:
            conditions.append(Condition(column, sign, limit, bool(found["inside"])))
        else:  # the second half of `bias >= -1, <= 1`
            conditions.append(conditions[-1]._replace(sign=sign, limit=limit))
    return tuple(conditions)


Conditions = Annotated[
    tuple[Condition, ...],
    pydantic.BeforeValidator(parse_conditions),
    pydantic.PlainSerializer(lambda conditions: list(map(str, conditions))),
]
"""For a field of a sweep file's section."""
