"""Where a codec's time goes: kernel by kernel, and for a part of the array."""

import pydantic

from harness.measure.timer import Timing


class KernelTime(pydantic.BaseModel, frozen=True):
    """Of one kernel, or one kind of copy or fill, in one call."""

    name: str
    launches: float
    seconds: float
    """Of all its launches together."""


class RegionTime(pydantic.BaseModel, frozen=True):
    """Of decoding one region."""

    shape: tuple[int, ...]
    time: Timing
    decodes_all: bool = False
    """The codec has no random access, and decodes the whole array for any region."""
