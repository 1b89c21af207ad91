"""One entry under `datasets:`."""

from pathlib import PurePath
from typing import Any, Self

import pydantic

from harness.sweep.values import Bounds, DtypeName, OneOrMore, Section, Shape


class DatasetEntry(Section):
    """A data set from the catalogue by `name`, or the user's file by `path`."""

    name: str | None = None
    path: str | None = None
    label: str | None = None
    shape: Shape | None = None
    dtype: DtypeName | None = None
    steps: OneOrMore[pydantic.PositiveInt] | None = None
    mirror: Shape | None = None
    bounds: Bounds | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @pydantic.model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.name or self.path):
            raise ValueError("give the name of a data set, or the path of a file")
        return self

    @property
    def title(self) -> str:
        """The data set's name in results."""
        return self.label or self.name or PurePath(self.path or "").stem
