"""A part of an array, as NumPy's basic indexing names it."""

import operator
from typing import Any, NamedTuple

from compressors.errors import CodecError


class Region(NamedTuple):
    ranges: tuple[range, ...]
    """One per axis, ascending."""
    finish: tuple[Any, ...]
    """The index that then reverses and drops axes as the caller asked."""


def parse_region(index: Any, shape: tuple[int, ...]) -> Region:
    """From integers, slices and at most one ellipsis."""
    parts = list(index) if isinstance(index, tuple) else [index]
    gap = next((position for position, part in enumerate(parts) if part is Ellipsis), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    if (missing := len(shape) - len(before) - len(after)) < 0:
        raise CodecError(f"the region has more indices than the array's {len(shape)} axes")
    axes = [
        _parse_axis(*each) for each in zip([*before, *[slice(None)] * missing, *after], shape, strict=True)
    ]
    return Region(tuple(chosen for chosen, _ in axes), (*(finish for _, finish in axes), ...))


def _parse_axis(part: Any, length: int) -> tuple[range, int | slice]:
    try:
        if not isinstance(part, slice):
            position = range(length)[operator.index(part)]
            return range(position, position + 1), 0
        chosen = range(length)[part]
    except (TypeError, ValueError, IndexError) as error:
        raise CodecError(f"cannot take {part!r} from an axis of length {length}: {error}") from None
    return (chosen, slice(None)) if chosen.step > 0 else (chosen[::-1], slice(None, None, -1))
