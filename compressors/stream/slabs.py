"""How a file's array is cut into slabs, each of which is one run of values in the order of storage."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, TypeAlias

import pydantic

from compressors.arrays import divide_up

Box: TypeAlias = tuple[range, ...]
Order: TypeAlias = Literal["C", "F"]

DEFAULT_SLAB_BYTES = 2**27
_WHOLE_BLOCKS = 16  # along any axis, the codecs' blocks and tiles are mostly a divisor of this


class Slabbing(pydantic.BaseModel):
    """The part of a header that only a stream in slabs has."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")

    slab_shape: tuple[Annotated[int, pydantic.Field(ge=1, lt=2**63)], ...]
    """Of the array as it is stored."""
    order: Order = "C"
    fill_values: tuple[int | float, ...] = ()
    """Only for the reader's information."""

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether the slabs are whole along all axes after their first of more than one value."""
        stored, slab = stored_shape(shape, self.order), self.slab_shape
        first = next((axis for axis, length in enumerate(slab) if length > 1), len(slab))
        whole_after = len(slab) == len(stored) > 0 and slab[first + 1 :] == stored[first + 1 :]
        return whole_after and all(part <= length for part, length in zip(slab, stored, strict=True))

    def count(self, shape: tuple[int, ...]) -> int:
        return math.prod(divide_up(length, part) for length, part in self._axes(shape))

    def boxes(self, shape: tuple[int, ...]) -> Iterator[Box]:
        """Of the stored array, in order. Lazily, since a header can claim any number."""
        axes = self._axes(shape)
        for number in range(self.count(shape)):
            box = []
            for length, part in reversed(axes):
                number, place = divmod(number, divide_up(length, part))
                box.append(range(place * part, min((place + 1) * part, length)))
            yield tuple(reversed(box))

    def _axes(self, shape: tuple[int, ...]) -> list[tuple[int, int]]:
        """The array's length and a slab's, along each stored axis."""
        return list(zip(stored_shape(shape, self.order), self.slab_shape, strict=True))


def stored_shape(shape: tuple[int, ...], order: Order) -> tuple[int, ...]:
    """An array in order F is stored as its transpose."""
    return shape[::-1] if order == "F" else shape


def choose_slab_shape(stored: tuple[int, ...], most_values: int) -> tuple[int, ...]:
    """Whole planes if one fits, or else whole rows of one plane, and so on."""
    axis = next(axis for axis in range(len(stored)) if math.prod(stored[axis + 1 :]) <= most_values)
    length = most_values // math.prod(stored[axis + 1 :])
    if _WHOLE_BLOCKS < length < stored[axis]:
        length -= length % _WHOLE_BLOCKS
    return (*[1] * axis, min(length, stored[axis]), *stored[axis + 1 :])


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))
