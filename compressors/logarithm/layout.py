"""What the logarithmic wrapper gives its inner codec, and what it stores itself.

Every constant here is part of the format, which docs/stream-format.md describes.
"""

import decimal
import math
import struct
from typing import Any, NamedTuple, Self

import numpy as np

from compressors.arrays import divide_up, round_up
from compressors.errors import StreamError
from compressors.plan import PAYLOAD_ALIGNMENT, Job

CHUNK = 1024
"""Values that are marked together, by one warp."""
PLANES = 3
"""Of marks, with a bit for each value: it is negative, it is a hole, and it is a literal."""
LEVELS = 3
"""How many times the marks are replaced by their bytes that are not zero, and a mask of those."""
SAMPLES, SAMPLE_STRIDE = 4096, 2654435761
"""Of the values whose mean exponent is the centre. The stride is a prime, so it keeps to no column."""
LONGEST_BRIDGE = 3
"""Holes in runs of this mean length repeat their neighbour. In wider areas that would draw stripes."""
FLOAT32_FROM = 1e-4
"""Under a tighter bound, rounding logarithms to float32 would use up too much of it."""
DAMAGED = "the payload is damaged: its signs and zeros do not fit their masks"

_HEAD = struct.Struct(f"<q{1 + LEVELS}Q")
HEAD_BYTES = _HEAD.size
_EXACT = decimal.Context(prec=60)  # the inner bound must be the same everywhere, and libm's is not
_LN2 = _EXACT.ln(2)


class Budget(NamedTuple):
    """How a pointwise bound is shared between the inner codec and the wrapper's own roundings."""

    inner_bound: float
    reach: int
    """A value more than so many octaves from the centre is stored exactly. With 0, every value is."""

    @classmethod
    def of(cls, pw_rel_bound: float, values: np.dtype[Any], logs: np.dtype[Any]) -> Self:
        whole = float(_EXACT.divide(_EXACT.ln(_EXACT.add(1, decimal.Decimal(pw_rel_bound))), _LN2))
        unit = float(np.finfo(logs).epsneg)
        # log2 and the power are each good to a few units. Wider results are rounded once more.
        fixed = 16 * unit + (1.5 * float(np.finfo(values).epsneg) if values != logs else 0)
        reach = 128 if values.itemsize == 4 else 2048
        while reach and reach * unit / 2 > whole / 4:
            reach //= 2
        left = whole - fixed - reach * unit / 2
        if not reach or left < whole / 8:
            return cls(1.0, 0)
        fraction, exponent = math.frexp(left)  # 20 bits, which a codec can hold in a float
        return cls(math.ldexp(math.floor(fraction * 2**20) - 1, exponent - 20), reach)


def power_series(logs: np.dtype[Any]) -> list[Any]:
    """Of 2^f for |f| ≤ ½, from the highest power down."""
    degree = 7 if logs.itemsize == 4 else 13
    terms = (_EXACT.divide(_EXACT.power(_LN2, k), math.factorial(k)) for k in range(degree, -1, -1))
    return [logs.type(float(term)) for term in terms]


def level_bytes(job: Job) -> list[int]:
    """Of the marks, and of each mask after them."""
    marks = PLANES * divide_up(job.size, CHUNK) * CHUNK // 8
    return [divide_up(marks, 8**level) for level in range(LEVELS + 1)]


class Head(NamedTuple):
    centre: int
    literals: int
    kept: tuple[int, ...]
    """The bytes that are not zero, at each level."""

    @classmethod
    def largest(cls, job: Job) -> Self:
        return cls(0, job.size, tuple(level_bytes(job)[:LEVELS]))

    @classmethod
    def read(cls, raw: bytes, job: Job, payload_bytes: int) -> Self:
        centre, literals, *kept = _HEAD.unpack(raw)
        head, limits = cls(centre, literals, tuple(kept)), np.finfo(job.dtype)
        if not (
            limits.minexp <= centre <= limits.maxexp
            and all(kept) == any([literals, *kept])
            and head.inner_start(job) <= payload_bytes
        ):
            raise StreamError(DAMAGED)
        return head

    def __bytes__(self) -> bytes:
        return _HEAD.pack(self.centre, self.literals, *self.kept)

    def sections(self, job: Job) -> list[slice]:
        """The literals, each level's kept bytes, and the last mask, which is left out if it is all zero."""
        places, start = [], HEAD_BYTES
        for size in self.literals * job.dtype.itemsize, *self.kept, level_bytes(job)[-1] * any(self.kept):
            places.append(slice(start, start := start + size))
        return places

    def inner_start(self, job: Job) -> int:
        return round_up(self.sections(job)[-1].stop, PAYLOAD_ALIGNMENT)
