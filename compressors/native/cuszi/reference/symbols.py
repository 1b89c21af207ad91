"""What passes between a predictor and the entropy coder."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Counts: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Reals: TypeAlias = NDArray[Any]

MAX_CODE = {4: 2**22 - 2, 8: 2**30 - 2}
"""By the size of a value. One that would need this many steps is stored exactly."""


class Symbols(NamedTuple):
    """In the array's own shape, or views of part of it."""

    values: Reals
    """The encoder's input. For the decoder, only the exact values are set."""
    codes: NDArray[np.uint32]
    exact: Mask

    @classmethod
    def of(cls, values: Reals) -> Self:
        return cls(values, np.zeros(values.shape, np.uint32), np.zeros(values.shape, bool))

    def part(self, index: tuple[slice, ...]) -> Self:
        return type(self)(self.values[index], self.codes[index], self.exact[index])


def bits_of(values: Reals) -> NDArray[Any]:
    return values.view(f"u{values.itemsize}")


def zigzag(signed: NDArray[Any]) -> NDArray[np.uint32]:
    """0, -1, 1, -2, ... become 0, 1, 2, 3, ..."""
    narrow = signed.astype(np.int32)
    return (narrow << 1 ^ narrow >> 31).view(np.uint32)


def unzigzag(codes: NDArray[Any]) -> NDArray[np.int32]:
    return np.asarray((codes >> 1).astype(np.int32) ^ -(codes & 1).astype(np.int32))
