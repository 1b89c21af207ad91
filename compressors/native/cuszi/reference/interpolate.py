"""Predicts the points halfway between known ones, with the roundings of kernels/interpolate.cuh."""

from typing import Any

import numpy as np

from compressors.native.cuszi.reference.symbols import MAX_CODE, Reals
from compressors.native.quantiser import Steps


def neighbours(known: Reals, axis: int, count: int) -> list[Reals]:
    """The four known points around each of the first `count` new ones. A line continues straight on
    beyond its ends."""
    line = np.moveaxis(known, axis, 0)
    before = line[:1] + (line[:1] - line[1:2]) if len(line) > 1 else line
    last, second_last = line[-1:], line[-2:-1] if len(line) > 1 else before
    after = last + (last - second_last)
    extended = np.concatenate([before, line, after, after + (after - last)])
    return [np.moveaxis(extended[first : first + count], 0, axis) for first in range(4)]


def interpolate(around: list[Reals], weight: Any, steps: Steps) -> Reals:
    """Beside NaN, infinities and fill values, the tamer of the two nearest points stands in."""
    far_left, left, right, far_right = around
    real = left.dtype.type
    slope, curvature = right - left, (left - far_left) + (right - far_right)
    smooth = left + (real(0.5) * slope + real(weight) * curvature)
    tame = np.abs(slope) + np.abs(curvature) < steps.step * real(MAX_CODE[left.itemsize])
    takes_right = (np.abs(right) < np.abs(left)) | (np.isnan(left) & ~np.isnan(right))
    return np.where(tame, smooth, np.where(takes_right, right, left))
