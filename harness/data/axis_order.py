"""Notices a raw file whose shape was given with the fastest axis first.

Values a true row apart are neighbours, so they differ little: far less than at a wrong row length,
and less than at half a row. The second test keeps a few long, unrelated series from passing as an image.
"""

import math

import numpy as np

from compressors.arrays import Array

_RUNS, _RUN_LENGTH = 64, 512
_FAR_SMOOTHER = 0.5


def looks_reversed(stored: Array) -> bool:
    """`stored` is C-contiguous. Only a sample is read."""
    shape = [length for length in stored.shape if length > 1]
    if len(shape) < 2 or shape[0] == shape[-1]:
        return False
    flat = stored.reshape(-1)
    as_given, as_reversed, at_half = (_roughness(flat, lag) for lag in (shape[-1], shape[0], shape[0] // 2))
    return as_reversed < _FAR_SMOOTHER * min(as_given, at_half)


def _roughness(flat: Array, lag: int) -> float:
    """The mean difference between values `lag` apart."""
    length = min(_RUN_LENGTH, flat.size - lag)
    starts = np.linspace(0, flat.size - lag - length, _RUNS, dtype=np.int64)
    positions = starts[:, None] + np.arange(length)
    with np.errstate(all="ignore"):
        differences = np.abs(flat[positions + lag].astype(np.float64) - flat[positions])
        finite = differences[np.isfinite(differences)]
        return float(finite.mean()) if finite.size else math.nan
