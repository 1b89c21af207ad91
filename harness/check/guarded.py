"""An array between guard bytes, which show a write outside it."""

import math
from typing import Any

import numpy as np

from compressors.arrays import Device, array_module, move

_GUARD_BYTES = 4096
_PATTERN = 0x5A


class Guarded:
    """The array starts out holding the guards' pattern, `offset` bytes past a well-aligned address."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, device: Device, offset: int = 0) -> None:
        self._start = _GUARD_BYTES + offset
        self._end = self._start + math.prod(shape) * np.dtype(dtype).itemsize
        self._room = array_module(device).full(self._end + _GUARD_BYTES, _PATTERN, np.uint8)
        self.array = self._room[self._start : self._end].view(dtype).reshape(shape)

    def trespass(self) -> str | None:
        """How far outside the array something was written; None if nothing was."""
        before, after = self._room[: self._start], self._room[self._end :]
        for guard, where in (
            (move(after, "cpu"), "past the end"),
            (move(before, "cpu")[::-1], "before the start"),
        ):
            if (touched := np.flatnonzero(guard != _PATTERN)).size:
                return f"{touched[-1] + 1} bytes {where}"
        return None
