"""Dual quantisation: values become integers first, and those are differenced along each axis of a tile."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszi.layout import lorenzo_tile
from compressors.native.cuszi.reference.symbols import MAX_CODE, Reals, Symbols, bits_of, unzigzag, zigzag
from compressors.native.quantiser import Steps, dequantise, quantise


def encode_lorenzo(symbols: Symbols, steps: Steps) -> None:
    values = symbols.values
    in_range = np.abs(values) < steps.step * values.dtype.type(MAX_CODE[values.itemsize])
    integers, kept = quantise(np.where(in_range, values, 0), steps)
    symbols.exact[...] = ~(in_range & kept) & (bits_of(values) != 0)
    symbols.codes[...] = zigzag(
        _along_tiles(integers, lambda lines: np.diff(lines, axis=1, prepend=np.uint32(0)))
    )


def decode_lorenzo(symbols: Symbols, steps: Steps) -> Reals:
    integers = _along_tiles(unzigzag(symbols.codes), lambda lines: np.cumsum(lines, 1, np.int32))
    return np.where(symbols.exact, symbols.values, dequantise(integers.view(np.uint32), steps))


def _along_tiles(integers: NDArray[Any], transform: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
    """Transforms each tile's lines along each axis in turn. Sums and differences wrap round."""
    for axis, side in enumerate(lorenzo_tile(integers.shape)):
        lines, length = integers.swapaxes(0, axis), integers.shape[axis]
        side = min(side, length)
        padded = np.pad(lines, ((0, -length % side), (0, 0), (0, 0)))
        tiled = transform(padded.reshape(-1, side, *lines.shape[1:]))
        integers = tiled.reshape(padded.shape)[:length].swapaxes(0, axis)
    return integers
