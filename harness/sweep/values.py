"""The kinds of value that several parts of a sweep file share."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self, TypeVar, get_args

import pydantic

from compressors.bounds import Bound
from compressors.errors import did_you_mean
from harness.sweep.conditions import Conditions

_Item = TypeVar("_Item")

MAX_FIELD_VALUES = 10**12
MAX_BOUNDS_IN_RANGE = 1000
_MAX_AXES = 32
REQUIRE = Bound("require", 1.0)
WHOLE = "whole"


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _lengths(value: Any) -> list[Any]:
    items = list(value) if isinstance(value, tuple) else as_list(value)
    if len(items) == 1 and isinstance(items[0], str):
        return re.split(r"\s*[xX×*,]\s*", items[0].strip("() ,"))
    return items


def _within_reason(shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) > _MAX_AXES or math.prod(shape) > MAX_FIELD_VALUES:
        raise ValueError(f"a field has at most {_MAX_AXES} axes and {MAX_FIELD_VALUES:,} values")
    return shape


ANY_CASE = pydantic.BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

OneOrMore = Annotated[list[_Item], pydantic.BeforeValidator(as_list), pydantic.Field(min_length=1)]
PositiveNumber = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]
Shape = Annotated[
    tuple[pydantic.PositiveInt, ...],
    pydantic.BeforeValidator(_lengths),
    pydantic.Field(min_length=1),
    pydantic.AfterValidator(_within_reason),
]


def _chunk_shapes(value: Any) -> list[Any]:
    """A list of plain numbers is one shape, as it is in Zarr and h5py."""
    items = as_list(value)
    if items and all(str(each).isdigit() for each in items):
        return [items]
    if any(str(each).count("(") != str(each).count(")") for each in items):
        raise ValueError("YAML cuts a list at every comma, even in (...); write a shape as 16x64x64")
    if None in items and any(str(each).isdigit() for each in items):
        raise ValueError("give every axis a length; null does not stand for all of one")
    return [None if str(each).lower() == WHOLE else each for each in items]


def shape_text(shape: Iterable[int] | None) -> str:
    return "x".join(map(str, shape or ()))


ChunkShapes = Annotated[
    tuple[Shape | None, ...], pydantic.BeforeValidator(_chunk_shapes), pydantic.Field(min_length=1)
]
"""None stands for the whole field."""


class Section(pydantic.BaseModel):
    """A mapping in the sweep file that refuses keys it does not know."""

    model_config = pydantic.ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config.get("extra") != "allow":
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {did_you_mean(str(key), cls.model_fields)}")
        return data


class NamedEntry(Section):
    """An entry with a `name`, which may also be written as that name alone."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        if isinstance(data, str) and "," in data:
            raise ValueError("write several names as a list, in [brackets]")
        if isinstance(data, dict) and len(data) == 1:
            ((key, value),) = data.items()
            if key not in cls.model_fields and isinstance(value, dict | None):
                raise ValueError(f"the name goes beside the other keys, as in {{name: {key}, key: value}}")
        return {"name": data} if isinstance(data, str) else data


class _LogRange(Section):
    first: PositiveNumber
    last: PositiveNumber
    count: Annotated[int, pydantic.Field(ge=2, le=MAX_BOUNDS_IN_RANGE)]

    def values(self) -> list[float]:
        """In decimal, with digits to spare, so that a round value equals the same value typed."""
        first, last = Decimal(repr(self.first)), Decimal(repr(self.last))
        shares = (Decimal(step) / (self.count - 1) for step in range(self.count))
        return [float(first * (last / first) ** share) for share in shares]


def _expand_ranges(value: Any) -> list[Any]:
    return [
        number
        for item in as_list(value)
        for number in (_LogRange.model_validate(item).values() if isinstance(item, dict) else [item])
    ]


BoundValues = Annotated[OneOrMore[PositiveNumber], pydantic.BeforeValidator(_expand_ranges)]


class Bounds(Section):
    rel: BoundValues = []
    abs: BoundValues = []
    pw_rel: BoundValues = []
    psnr: BoundValues = []
    ratio: BoundValues = []
    require: Conditions = ()

    @pydantic.model_validator(mode="before")
    @classmethod
    def _says_of_which_kind(cls, data: Any) -> Any:
        if isinstance(data, str | list):
            raise ValueError("expected keys with values, as in {rel: [1e-2, 1e-3]} or {abs: 0.5}")
        return data

    @pydantic.model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not self.expand():
            raise ValueError("give rel, abs, pw_rel, psnr, ratio or require")
        for value in self.pw_rel:
            Bound.given(str, pw_rel=value)
        return self

    def expand(self) -> list[Bound]:
        values = dict(self) | {"require": [REQUIRE.value] * bool(self.require)}
        modes = get_args(Bound.__annotations__["mode"])
        return list(dict.fromkeys(Bound(mode, value) for mode in modes for value in values[mode]))


def matches(name: str, words: Iterable[str]) -> bool:
    """In any case. A word is the name itself, or a pattern such as `velocity_*`."""
    name = folded(name)
    return any(name == word or fnmatchcase(name, word) for word in map(folded, words))


def folded(name: str) -> str:
    """One form for every case, and for a switch as it is typed or as tables print it."""
    return re.sub(r"=false\b", "=off", re.sub(r"=true\b", "=on", name.lower()))
