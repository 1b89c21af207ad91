"""The kinds of value that several parts of a sweep file share."""

from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
import pydantic

from compressors.codec import NUMBERS
from compressors.errors import did_you_mean

_Item = TypeVar("_Item")


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _dtype_name(value: Any) -> str:
    if str(value) not in NUMBERS:
        raise ValueError(f"unknown dtype. {did_you_mean(str(value), NUMBERS)}")
    return str(np.dtype(value).name)


OneOrMore = Annotated[list[_Item], pydantic.BeforeValidator(as_list), pydantic.Field(min_length=1)]
PositiveNumber = Annotated[
    float, pydantic.Field(gt=0, allow_inf_nan=False), pydantic.BeforeValidator(_not_a_flag)
]
Shape = Annotated[
    tuple[pydantic.PositiveInt, ...], pydantic.BeforeValidator(as_list), pydantic.Field(min_length=1)
]
DtypeName = Annotated[str, pydantic.BeforeValidator(_dtype_name)]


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


class Bound(NamedTuple):
    mode: Literal["rel", "abs"]
    value: float


class Bounds(Section):
    rel: OneOrMore[PositiveNumber] = []
    abs: OneOrMore[PositiveNumber] = []

    @pydantic.model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not self.expand():
            raise ValueError("give rel, abs or both")
        return self

    def expand(self) -> list[Bound]:
        bounds = [Bound("rel", value) for value in self.rel] + [Bound("abs", value) for value in self.abs]
        return list(dict.fromkeys(bounds))
