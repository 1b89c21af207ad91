"""One entry under `datasets:`."""

import os
import re
from collections.abc import Collection
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import pydantic

from compressors.options import ByteCount, DtypeName
from harness.errors import UsageError
from harness.sweep.codec_entry import CodecEntry
from harness.sweep.values import ANY_CASE, MAX_FIELD_VALUES, Bounds, ChunkShapes, OneOrMore, Section, Shape

MAX_STEPS = 10_000

_FOR_EVERY_ENTRY = (
    "name",
    "path",
    "label",
    "fields",
    "mirror",
    "cast",
    "codecs",
    "bounds",
    "chunks",
    "citation",
)
_BYTE_ORDERS = {"<": "little", ">": "big"}


class _StepRange(Section):
    first: pydantic.NonNegativeInt
    last: pydantic.NonNegativeInt
    every: pydantic.PositiveInt = 1


def _expand_steps(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    series = _StepRange.model_validate(value)
    if not 0 <= (series.last - series.first) // series.every < MAX_STEPS:
        raise ValueError(f"first must not be after last, and a series has at most {MAX_STEPS:,} steps")
    return list(range(series.first, series.last + 1, series.every))


Steps = Annotated[OneOrMore[pydantic.NonNegativeInt], pydantic.BeforeValidator(_expand_steps)]
Size = Annotated[ByteCount, pydantic.Field(gt=0, le=MAX_FIELD_VALUES)]


def as_text(name: str) -> str:
    """A file's name may be bytes that are not UTF-8, which no record or page can hold. They are escaped."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


class DatasetEntry(Section):
    """A data set from the catalogue by `name`, or the user's files by `path`."""

    name: str | None = None
    path: str | None = None
    label: str | None = None
    fields: OneOrMore[str] | None = None
    mirror: Shape | None = None
    cast: DtypeName | None = None
    codecs: OneOrMore[CodecEntry] | None = None
    bounds: Bounds | None = None
    chunks: ChunkShapes | None = None
    citation: str | None = None

    shape: Shape | None = None
    dtype: DtypeName | None = None
    steps: Steps | None = None
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**64)] | None = None
    size: OneOrMore[Size] | None = None

    format: Annotated[str, ANY_CASE] | None = None
    byte_order: Annotated[Literal["little", "big"], ANY_CASE] | None = None
    offset: pydantic.NonNegativeInt | None = None
    order: Annotated[Literal["c", "f", "fortran"], ANY_CASE] | None = None
    fill_value: OneOrMore[pydantic.FiniteFloat] | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_short_forms(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"name": data}
        if isinstance(data, dict) and (order := _BYTE_ORDERS.get(str(data.get("dtype"))[:1])):
            if str(data.get("byte_order") or order).lower() != order:
                raise ValueError(f"dtype {data['dtype']} is {order}-endian, but byte_order is not; keep one")
            # With a byte order in front, the name is NumPy's beyond doubt.
            name = {"i8": "int64", "u8": "uint64"}.get(data["dtype"][1:], data["dtype"][1:])
            return data | {"dtype": name, "byte_order": order}
        return data

    @pydantic.model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.name or self.path):
            raise ValueError("give the name of a data set, or the path of a file")
        return self

    @property
    def title(self) -> str:
        """The data set's name in results."""
        if title := self.label or self.name:
            return title
        parts = PurePath(os.path.expandvars(self.path or "")).parts
        plain = [part for part in parts if not re.search(r"[*?]", part) and part not in ("/", "..")]
        name = (
            re.sub(r"(?<=\.zarr)\.zip$|(?<=\.safetensors)\.index\.json$", "", plain[-1]) if plain else "files"
        )
        return as_text(PurePath(name).stem)

    def allow_only(self, keys: Collection[str], subject: str) -> None:
        """Refuses every other key, except those that suit any entry."""
        for key, value in self:
            if value is not None and key not in keys and key not in _FOR_EVERY_ENTRY:
                hint = f", or widen the values with cast: {value}" * (key == "dtype" and value == "float64")
                raise UsageError(f"{key} does not apply to {subject}; remove it{hint}")
