"""Values that get no code, and are stored exactly. See kernels/outliers.cuh."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszp.quantisers import Bits, Quantiser
from compressors.native.cuszp.reference.sheets import (
    Mask,
    Reader,
    Section,
    Words,
    first_in_sheet,
    joined,
    read_values,
    section,
    to_flags,
    to_word,
    value_words,
)


def find_outliers(magnitudes: Bits, inside: Mask, quantiser: Quantiser) -> Mask:
    """Far values get codes only where the first slots of the patches show them to be the field itself, and
    not its spikes or its fill value."""
    high, ranges = quantiser.high_words(magnitudes), quantiser.ranges
    sampled, near = inside[:, :, 0], high[:, :, 0] < ranges.far
    far = sampled & ~near & (high[:, :, 0] < ranges.end)
    others = far & (magnitudes[:, :, 0] != first_in_sheet(magnitudes[:, :, 0], far)[:, None])
    in_border = sampled & near & (high[:, :, 0] >= ranges.border)
    far_is_coded = in_border.any(axis=1) | (others.sum(axis=1) > (sampled & near).sum(axis=1) + 1)
    limit = np.where(far_is_coded, ranges.end, ranges.far).astype(high.dtype)[:, None, None]
    return np.asarray(inside & ((high >= limit) | (high < ranges.start) & (magnitudes > 0)))


class Outliers:
    """Values stored exactly, at the end of their sheet. The first is its fill; others are literals."""

    def __init__(self, values: NDArray[Any], failed: Mask) -> None:
        self._values = values
        self.present: Mask = np.asarray(failed.any(axis=(1, 2)))
        self.fill = first_in_sheet(values, failed)
        same_as_fill = value_words(values) == value_words(self.fill)[:, None, None]
        self.fills: Mask = failed & same_as_fill.all(axis=-1)
        self._literals = failed & ~self.fills

    def section(self) -> Section:
        literal_masks, fill_masks = to_word(self._literals), to_word(self.fills)
        lanes = np.stack([to_word(literal_masks != 0), to_word(fill_masks != 0)], axis=1)
        return joined(
            section(value_words(self._values), self._literals[..., None]),
            section(literal_masks, literal_masks != 0),
            section(fill_masks, fill_masks != 0),
            section(np.hstack([value_words(self.fill), lanes]), self.present[:, None]),
        )


def bridge_outliers(codes: Words, sound: Mask) -> Words:
    """Gives every other slot the last sound code before it in its patch; failing that, the patch's
    first; failing that, the sheet's first, or zero."""
    last_sound = np.maximum.accumulate(np.where(sound, np.arange(sound.shape[2]), 0), axis=2)
    source = np.maximum(last_sound, sound.argmax(axis=2, keepdims=True))
    of_sheet = first_in_sheet(codes * sound, sound)[:, None, None]
    return np.where(sound.any(axis=2, keepdims=True), np.take_along_axis(codes, source, axis=2), of_sheet)


def restore_outliers(reader: Reader, present: Mask, values: NDArray[Any]) -> NDArray[Any]:
    """Puts the exact values in place of decoded ones."""
    lanes_with_fills, lanes_with_literals = reader.read_back(present), reader.read_back(present)
    fill = read_values(reader.read_back, present, values.dtype)
    fills = to_flags(reader.read_back(to_flags(lanes_with_fills)))
    literals = to_flags(reader.read_back(to_flags(lanes_with_literals)))
    exact = np.where(literals, read_values(reader.read_back, literals, values.dtype), fill[:, None, None])
    return np.where(fills | literals, exact, values)
