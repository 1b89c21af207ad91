"""From values to the 32-bit codes that a mode packs, and back. What those codes cannot hold goes into an
extension at the start of the sheet. See kernels/codes.cuh and kernels/extension.cuh."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszp.geometry import LANES
from compressors.native.cuszp.plan import BEYOND_PLAIN, EXTENDED, NEGATIVE
from compressors.native.cuszp.quantisers import Absolute, Bits, Lossless, Quantiser
from compressors.native.cuszp.reference.outliers import Outliers, bridge_outliers, find_outliers
from compressors.native.cuszp.reference.sheets import (
    Counts,
    Mask,
    Reader,
    Section,
    Words,
    bit_length,
    from_planes,
    joined,
    leading,
    read_values,
    section,
    to_flags,
    to_planes,
    to_word,
    value_words,
)
from compressors.native.quantiser import dequantise

# An extension's first word says which fields follow, and has a byte for each of two counts.
_SIGNS, _ZEROS, _LEAST = 1, 2, 4
_SHIFT_AT, _PLANES_AT = 8, 16
_EACH_SHEET = np.s_[:, None, None]


class Quantised(NamedTuple):
    codes: Words
    outliers: Outliers
    extension: Section
    traits: Counts  # for the index
    large: Mask  # the codes may have any size
    even: Mask  # equal codes mean equal values


class Frame(NamedTuple):
    """Which 32 bits of a sheet's codes are predicted. `planes` of the bits below are stored as they are.
    The rest, and those above, follow from the least code."""

    shift: Counts
    planes: Counts
    least: NDArray[np.int64]
    has_least: Mask


def quantise(values: NDArray[Any], inside: Mask, quantiser: Quantiser) -> Quantised:
    magnitudes, negative = values.view(quantiser.bits) & ~quantiser.sign, np.signbit(values)
    failed = find_outliers(magnitudes, inside, quantiser)
    kept, codes = inside & ~failed, quantiser.code(magnitudes)
    if quantiser.keeps_signs_apart:
        zeros, signs = kept & (magnitudes == 0), kept & negative
        all_negative = _anywhere(signs) & ~_anywhere(signs != kept)
        signs &= ~all_negative[_EACH_SHEET]
        traits, large = NEGATIVE * all_negative, np.full(len(codes), quantiser.ranges.large == 0)
    else:
        zeros = signs = np.zeros_like(kept)
        codes = np.where(negative, -codes, codes)
        high, ranges = quantiser.high_words(magnitudes), quantiser.ranges
        traits = BEYOND_PLAIN * _anywhere(kept & (high >= ranges.plain_end))
        large = _anywhere(kept & (high >= ranges.large))

    sound = kept & ~zeros
    frame = _choose_frame(codes, sound, quantiser)
    header = _SIGNS * _anywhere(signs) | _ZEROS * _anywhere(zeros) | _LEAST * frame.has_least
    header |= frame.shift << _SHIFT_AT | frame.planes << _PLANES_AT
    extension = joined(
        section(header, header > 0),
        _set_section(signs, kept),
        _set_section(zeros, kept),
        section(value_words(frame.least), frame.has_least[:, None]),
        _low_section(codes, sound, frame),
    )
    codes = (codes >> frame.shift.astype(codes.dtype)[_EACH_SHEET]).astype(np.uint32)
    return Quantised(
        codes if np.array_equal(sound, inside) else bridge_outliers(codes, sound),
        Outliers(values, failed),
        extension,
        traits | EXTENDED * (header > 0),
        large,
        ~_anywhere(signs) & (frame.planes == 0) & ~(_anywhere(zeros) & _anywhere(sound)),
    )


def is_noise(values: NDArray[Any], quantiser: Quantiser, patch_width: int) -> Mask:
    """Whether three neighbouring values lie many binades apart in half of the patches, as random bits do.
    With an absolute bound, the largest of them must be finite and far."""
    if not isinstance(quantiser, Absolute | Lossless):
        return np.zeros(len(values), np.bool_)
    magnitudes = values.view(quantiser.bits)[:, :, [0, 1, max(patch_width, 2)]] & ~quantiser.sign
    sizes = np.sort(quantiser.high_words(magnitudes))
    apart = np.diff(sizes).min(axis=2) >= 8 << quantiser.real.nmant - quantiser.low_bits
    if isinstance(quantiser, Absolute):
        apart &= (sizes[:, :, 2] >= quantiser.ranges.far) & (sizes[:, :, 2] < quantiser.ranges.end)
    return np.asarray(apart.sum(axis=1) >= LANES // 2)


def _anywhere(slots: Mask) -> Mask:
    return np.asarray(slots.any(axis=(1, 2)))


def _choose_frame(codes: Bits, sound: Mask, quantiser: Quantiser) -> Frame:
    none = np.zeros(len(codes), np.int64)
    if codes.itemsize == 4:  # data that was rounded to fewer bits has zeros at the end
        ones = np.bitwise_or.reduce(codes * sound, axis=(1, 2)) if isinstance(quantiser, Lossless) else none
        return Frame(_trailing_zeros(ones), none, none, none > 0)
    signed, limits = codes.view(np.int64), np.iinfo(np.int64)
    least = signed.min(axis=(1, 2), where=sound, initial=limits.max)
    most = signed.max(axis=(1, 2), where=sound, initial=limits.min)
    needed = (least < -(2**31)) | (most >= 2**31)
    differing = np.bitwise_or.reduce((signed ^ least[_EACH_SHEET]) * sound, axis=(1, 2))
    # Whole bytes, so that sheets one behind the other mostly agree.
    shift = 8 * sum(((most >> each) - (least >> each)).view(np.uint64) >= 2**32 for each in (0, 8, 16, 24))
    shared = np.minimum(_trailing_zeros(differing), 32)
    return Frame(np.maximum(shift, shared) * needed, np.maximum(shift - shared, 0) * needed, least, needed)


def _trailing_zeros(words: NDArray[Any]) -> Counts:
    """None in a zero."""
    return np.maximum(bit_length(words & -words) - 1, 0)


def _set_section(slots: Mask, among: Mask) -> Section:
    """The patches that have some of their slots in the set, those that have all, and the former's slots."""
    words, present = to_word(slots), _anywhere(slots)
    whole = (words != 0) & (words == to_word(among))
    partial = (words != 0) & ~whole
    patches = np.stack([to_word(partial), to_word(whole)], axis=1)
    return joined(section(patches, present[:, None]), section(words, partial))


def _read_set(reader: Reader, present: Mask) -> Mask:
    partial, whole = to_flags(reader.read(present)), to_flags(reader.read(present))
    return np.asarray(to_flags(reader.read(partial)) | whole[..., None])


def _low_section(codes: Bits, sound: Mask, frame: Frame) -> Section:
    """The patches that have any low bits, and then plane by plane, a word of each."""
    if not frame.planes.any():
        return section(np.zeros((len(codes), 1)), False)
    lows = codes >> (frame.shift - frame.planes).astype(codes.dtype)[_EACH_SHEET]
    lows = (lows & ((1 << frame.planes) - 1).astype(codes.dtype)[_EACH_SHEET]).astype(np.uint32) * sound
    patches, planes = lows.any(axis=2), to_planes(lows, int(frame.planes.max())).swapaxes(1, 2)
    return joined(
        section(to_word(patches), frame.planes > 0),
        section(planes, leading(frame.planes)[..., None] & patches[:, None]),
    )


class Extension:
    """Reads the extensions of some sheets, and then turns their codes into values."""

    def __init__(self, reader: Reader, traits: Counts, quantiser: Quantiser) -> None:
        self._traits, self._quantiser = traits, quantiser
        header = reader.read(traits & EXTENDED > 0).astype(np.int64)
        self._signs, self._zeros = (_read_set(reader, header & field > 0) for field in (_SIGNS, _ZEROS))
        has_least = header & _LEAST > 0
        least = np.where(has_least, read_values(reader.read, has_least, np.dtype(np.int64)), -(2**31))
        shift = np.minimum(header >> _SHIFT_AT & 255, 32)
        self._frame = Frame(shift, planes := np.minimum(header >> _PLANES_AT & 255, shift), least, has_least)
        patches = to_flags(reader.read(planes > 0)).reshape(-1, 1, LANES)
        self._lows = from_planes(
            reader.read(leading(planes, planes.max() or 1)[..., None] & patches).swapaxes(1, 2)
        )

    def values(self, codes: Words) -> NDArray[Any]:
        quantiser, traits = self._quantiser, self._traits[_EACH_SHEET]
        if not isinstance(quantiser, Absolute):
            magnitudes = quantiser.magnitude(self._whole(codes)) * ~self._zeros
            negative = self._signs | (traits & NEGATIVE > 0)
            return np.asarray((magnitudes | negative * quantiser.sign).view(quantiser.dtype))
        values = dequantise(codes, quantiser.plain_steps)
        if (beyond := traits & BEYOND_PLAIN > 0).any():
            whole = self._whole(codes)
            magnitudes = quantiser.magnitude(np.where(whole & quantiser.sign, -whole, whole))
            values = np.where(beyond, (magnitudes | whole & quantiser.sign).view(quantiser.dtype), values)
        return values

    def _whole(self, codes: Words) -> Bits:
        shift, planes, least, _ = (field[_EACH_SHEET] for field in self._frame)
        if self._quantiser.bits == np.uint32:
            return np.asarray(codes << shift.astype(np.uint32))
        top = (least >> shift) + (codes - (least >> shift).astype(np.uint32))
        shared = shift - planes
        whole = top << shift | self._lows.astype(np.int64) << shared | least & (1 << shared) - 1
        return np.asarray(whole.view(np.uint64))
