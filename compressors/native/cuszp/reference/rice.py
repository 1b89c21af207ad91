"""Rice codes with one parameter per patch. See kernels/rice.cuh."""

import numpy as np

from compressors.errors import StreamError
from compressors.native.cuszp.geometry import LANES
from compressors.native.cuszp.reference.words import (
    Counts,
    Mask,
    Reader,
    Section,
    Words,
    bit_length,
    from_planes,
    joined,
    leading,
    plane_section,
    section,
)

EMPTY, SPARSE, DENSE = 0, 1, 2
_QUARTERS, _QUARTER = 4, 8
_PATCH_SUM_LIMIT, _QUARTER_SUM_LIMIT = 56, 25
_CLASS_BITS = np.array([1, 2, 3, 6])  # by selector
_MAX_STRING_WORDS = 96


def pack_rice(residuals: Words) -> tuple[Section, Counts]:
    """The words of each sheet, and its selector of the class width."""
    numbers = residuals << 1 ^ (residuals.view(np.int32) >> 31).view(np.uint32)
    sums = numbers.reshape(-1, LANES, _QUARTERS, _QUARTER).sum(axis=3, dtype=np.int64)
    k = bit_length(sums.sum(axis=2) // _PATCH_SUM_LIMIT | sums.max(axis=2) // _QUARTER_SUM_LIMIT)
    quarters = (sums > 0) | (k > 0)[..., None]
    classes = np.where(quarters.all(axis=2), DENSE + k, np.where(quarters.any(axis=2), SPARSE, EMPTY))
    selector = np.minimum(bit_length(classes.max(axis=1) | 1) - 1, 3)
    k = _parameters(classes)
    string = _string_section(numbers >> k[..., None].astype(np.uint32), quarters, classes == SPARSE)
    return joined(plane_section(classes, _CLASS_BITS[selector]), plane_section(numbers, k), string), selector


def unpack_rice(reader: Reader, selector: Counts, coded: Mask) -> Words:
    classes = from_planes(reader.read(leading(_CLASS_BITS[selector] * coded))).astype(np.int64)
    k = _parameters(classes)
    low = from_planes(reader.read(leading(k)))
    string = reader.read(
        leading(np.minimum(reader.end - reader.cursor, _MAX_STRING_WORDS), _MAX_STRING_WORDS)
    )
    numbers = _read_string(string, classes) << k[..., None].astype(np.uint32) | low
    return np.asarray(numbers >> 1 ^ -(numbers & 1), np.uint32)


def _parameters(classes: Counts) -> Counts:
    """The sums can ask for a k of 32. That class is stored as it is, but is coded with 31."""
    return np.clip(classes - DENSE, 0, 31)


def _string_section(high: Words, quarters: Mask, sparse: Mask) -> Section:
    """Four mask bits per sparse patch, its last quarter first; then each number as zeros and a one."""
    sheets = len(high)
    bits = np.zeros((sheets, 32 * _MAX_STRING_WORDS), np.bool_)
    mask_bits = _QUARTERS * sparse.sum(axis=1)
    bits[leading(mask_bits, bits.shape[1])] = quarters[sparse][:, ::-1].ravel()

    coded = np.repeat(quarters, _QUARTER, axis=2).reshape(sheets, -1)
    ends = mask_bits[:, None] + np.cumsum((high.reshape(sheets, -1) + 1) * coded, axis=1, dtype=np.int32)
    bits[coded.nonzero()[0], ends[coded] - 1] = True
    words = np.packbits(bits, axis=1).view(">u4")
    return section(words, leading((ends[:, -1] + 31) // 32, _MAX_STRING_WORDS))


def _read_string(string: Words, classes: Counts) -> Words:
    sheets = len(string)
    bits = np.unpackbits(string.astype(">u4").view(np.uint8), axis=1).view(np.bool_)
    sparse = classes == SPARSE
    mask_bits = _QUARTERS * sparse.sum(axis=1)
    in_masks = leading(mask_bits, bits.shape[1])
    quarters = np.repeat((classes >= DENSE)[..., None], _QUARTERS, axis=2)
    quarters[sparse] = bits[in_masks].reshape(-1, _QUARTERS)[:, ::-1]

    coded = np.repeat(quarters, _QUARTER, axis=2).reshape(sheets, -1)
    ones = bits & ~in_masks
    ones &= np.cumsum(ones, axis=1, dtype=np.int16) <= coded.sum(axis=1, keepdims=True)
    if ones.sum() != coded.sum():
        raise StreamError("the stream is damaged: a sheet has fewer codes than values")
    ends = np.repeat(mask_bits[:, None], coded.shape[1], axis=1)
    ends[coded] = ones.nonzero()[1] + 1
    lengths = np.diff(np.maximum.accumulate(ends, axis=1), axis=1, prepend=mask_bits[:, None])
    return np.asarray(lengths - coded, np.uint32).reshape(sheets, LANES, -1)
