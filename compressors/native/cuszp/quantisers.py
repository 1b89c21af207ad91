"""The three quantisers of `cuszp`, with the arithmetic of kernels/quantisers.cuh.

Each maps a magnitude, which is a value's bits without the sign, to an integer code and back. What a value
decodes to depends on that value and the bound alone, and decodes to itself. The constants are part of the
format: a stream stores only the bound.
"""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import round_down
from compressors.bounds import Bound
from compressors.cuda.kernel import c_struct
from compressors.native.quantiser import choose_steps

Bits: TypeAlias = NDArray[Any]
"""Unsigned integers as wide as the values."""

_BORDER_BINADES = 4


class Ranges(NamedTuple):
    """Thresholds on a magnitude's highest word, in the order of `Ranges` in quantisers.cuh."""

    start: int  # below it, all but zero is an outlier
    plain_end: int  # below it, a code is a small multiple of the step
    large: int  # from here on, a code may have more than 23 bits
    border: int  # just below `far`
    far: int  # from here on, values are outliers unless a sheet has many, or has some in the border
    end: int  # from here on, all are


class Quantiser(ABC):
    keeps_signs_apart = True
    """Whether signs and zeros are stored beside the codes, and not in them."""
    ranges: Ranges

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype, self.bits = dtype, np.dtype(f"u{dtype.itemsize}")
        self.real = np.finfo(dtype)
        self.sign = self.bits.type(1 << 8 * dtype.itemsize - 1)
        self.low_bits = 8 * dtype.itemsize - 32

    @abstractmethod
    def code(self, magnitudes: Bits) -> Bits: ...

    @abstractmethod
    def magnitude(self, codes: Bits) -> Bits: ...

    @abstractmethod
    def as_struct(self) -> NDArray[np.void]:
        """The structure of the same name in quantisers.cuh."""

    @property
    def c_type(self) -> str:
        return type(self).__name__

    def high_words(self, magnitudes: Bits) -> Bits:
        return magnitudes >> self.low_bits

    def rounded(self, values: NDArray[Any]) -> NDArray[Any]:
        """What these values decode to."""
        bits = values.view(self.bits)
        magnitudes = bits & ~self.sign
        high, decoded = self.high_words(magnitudes), self.magnitude(self.code(magnitudes))
        decoded |= (bits & self.sign) * (self.keeps_signs_apart | (decoded > 0))
        return np.where((high >= self.ranges.start) & (high < self.ranges.end), decoded, bits).view(
            self.dtype
        )

    def _bits_of(self, value: float) -> int:
        return int(round_down(value, self.dtype.type).view(self.bits))

    def _high_word(self, value: float) -> int:
        return self._bits_of(value) >> self.low_bits


class Lossless(Quantiser):
    """A magnitude is its own code."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        super().__init__(dtype)
        far = 2.0**63  # the usual fill values lie above
        limits = far / 2**_BORDER_BINADES, far, math.inf
        self.ranges = Ranges(0, 0, 0, *map(self._high_word, limits))

    def code(self, magnitudes: Bits) -> Bits:
        return magnitudes

    def magnitude(self, codes: Bits) -> Bits:
        return codes.copy()

    def as_struct(self) -> NDArray[np.void]:
        return c_struct("I" * 6, *self.ranges)


# For u from 1 to 2, these give 1.5 plus what takes u - 1 to log2(u), and 1.5 plus what takes it back.
_TO_LOGARITHM = np.array([0.04487421, -0.41656917, 1.6311681, -3.5508258, 4.0917377, -0.3003727], "f4")
_FROM_LOGARITHM = np.array([0.013697675, -0.0031003063, 0.16875324, -0.6900301, 2.0106833], "f4")
POLYNOMIAL_ERROR = 170  # of both together, in 2^-23 of a binade
_LARGEST_SHARE = 0.5
_ONE, _ONE_AND_A_HALF = 0x3F800000, 0x3FC00000


class Pointwise(Quantiser):
    """Bins of equal width in the logarithm.

    A magnitude is already its logarithm, but linear within each binade. A polynomial bends it, which makes
    the bins up to 1.44 times as wide. For bounds near the polynomial's own error it is left out.
    """

    def __init__(self, dtype: np.dtype[Any], share: float) -> None:
        super().__init__(dtype)
        share, self._finer_bits = min(share, _LARGEST_SHARE), self.real.nmant - 23
        up, down = (
            int(_least_log2(share / (2 + sign * share)) * 2**23) - POLYNOMIAL_ERROR << self._finer_bits
            for sign in (1, -1)
        )
        self.polynomials = _TO_LOGARITHM, _FROM_LOGARITHM
        if up + down <= 2 * (linear := int(share * 2**self.real.nmant)):
            up = down = linear
            self.polynomials = np.array([0, 0, 0, 0, 0, 1.5], "f4"), np.array([0, 0, 0, 0, 1.5], "f4")
        self.rise, self.width = up, up + down + 1
        # Decoded values stay normal and finite.
        start = self._high_word(float(self.real.smallest_normal) / (1 - share)) + 2
        end = self._high_word(float(self.real.max) / (1 + share)) - 1
        self.ranges = Ranges(start, 0, end * (self.width >= 512 << self.low_bits), end, end, end)

    def code(self, magnitudes: Bits) -> Bits:
        return np.asarray((self.bend(magnitudes, self.polynomials[0]) + self.rise) // self.width)

    def magnitude(self, codes: Bits) -> Bits:
        return self.bend(codes * self.width, self.polynomials[1])

    def bend(self, bits: Bits, polynomial: NDArray[np.float32]) -> Bits:
        u = ((bits >> self._finer_bits).astype(np.uint32) & 0x7FFFFF | _ONE).view(np.float32)
        total = polynomial[:1]
        for coefficient in polynomial[1:]:  # exact in float64, so this rounds as a fused multiply-add does
            total = (total * u.astype(np.float64) + float(coefficient)).astype(np.float32)
        return np.asarray(
            bits + ((total.view(np.int32) - _ONE_AND_A_HALF).astype(self.bits) << self._finer_bits)
        )

    def as_struct(self) -> NDArray[np.void]:
        return c_struct(
            "I" * 6 + "f" * 11 + self.bits.char * 5,
            *(*self.ranges, *self.polynomials[0], *self.polynomials[1]),
            *(*_quotient(self.rise, self.width, self.bits), self.width),
        )


def _least_log2(z: float) -> float:
    """Just under log2((1 + z) / (1 - z)). A library's logarithm would differ between machines."""
    square = z * z
    return 2.885390081 * z * (1 + square * (1 / 3 + square * (1 / 5 + square / 7)))


def _quotient(addend: int, divisor: int, bits: np.dtype[Any]) -> tuple[int, int, int, int]:
    """`Quotient` in quantisers.cuh. Below 2^31 or 2^63, n // divisor is the high half of (n + 1) × factor,
    shifted right."""
    shift, width = divisor.bit_length() - 1, 8 * bits.itemsize
    factor = ((1 << width + shift) - 1) // divisor
    high, low = divmod((addend + 1) * (factor if width == 32 else 1) % 2**64, 1 << width)
    return low, high, factor, shift


class Binade(NamedTuple):
    """Bins of `width` successive magnitudes. The first is centred on `start`."""

    start: int
    first_code: int
    width: int


_BINADES = 16
_RESCALE = 2.0**64


class Absolute(Quantiser):
    """Multiples of one step, as far as rounding cannot take them over the bound.

    Beyond that, each binade has the widest bins of whole magnitudes that keep the bound. They end as single
    magnitudes, so a bound that is finer than the data's resolution is lossless.
    """

    keeps_signs_apart = False

    def __init__(self, dtype: np.dtype[Any], bound: float) -> None:
        super().__init__(dtype)
        real = self.real
        self.plain_steps = choose_steps(bound, dtype)
        bound = min(bound, 2.0 ** (real.maxexp - 2))
        # An extreme step is brought into range by a power of two.
        self.scale = {0: _RESCALE, 2.0 ** (real.maxexp - 34): 1 / _RESCALE}.get(
            float(self.plain_steps.step), 1
        )
        self.steps = choose_steps(bound * self.scale, dtype)
        step = Fraction(float(self.steps.step)) / Fraction(self.scale)

        # The step leaves 2^-8 of the bound for rounding, which costs up to 1.5 × 2^-24 or 2^-52 of a value.
        fraction, power = math.frexp(bound)
        end = min(power - 1 - (fraction < 0.75) + (16 if dtype.itemsize == 4 else 44), real.maxexp)
        exponent = end - real.minexp + 1  # as it is stored
        self.uniform_end = exponent << real.nmant if exponent > 1 else 0
        self.uniform_codes = math.ceil(Fraction(2) ** end / step) if self.uniform_end else 0
        self.binades = self._cut_binades(bound, max(exponent, 1))

        plain_codes = min(self.uniform_codes, 2**31) - 1 if self.scale == 1 else 0
        exact = next((each.start for each in self.binades if each.width == 1), math.inf)
        limits = exact, exact + (_BORDER_BINADES << real.nmant), math.inf
        plain_end = self._high_word(float(plain_codes * step))
        self.ranges = Ranges(
            0,
            plain_end,
            max(plain_end, self._high_word(min(bound * (2**23 - 64), float(real.max)))),
            *(int(min(limit, self._bits_of(math.inf))) >> self.low_bits for limit in limits),
        )

    @property
    def c_type(self) -> str:
        return f"Absolute<{int(self.scale != 1)}>"

    def _cut_binades(self, bound: float, exponent: int) -> list[Binade]:
        """The first is that of the subnormal values, which serves if no code is a multiple of the step. The
        last goes on to the end of the type."""
        mantissa = self.real.nmant

        def width(exponent: int) -> int:
            return 2 * int(Fraction(bound) / Fraction(2) ** (self.real.minexp - 1 + exponent - mantissa)) + 1

        def bins(width: int) -> int:
            return -(-(1 << mantissa) // width)

        first = Binade(exponent << mantissa, self.uniform_codes or bins(width(1)), width(exponent))
        binades = [first if self.uniform_end else Binade(0, 0, first.width), first]
        while len(binades) < _BINADES:
            start, code, wide = last = binades[-1]
            is_last = wide == 1 or start == self._bits_of(math.inf)
            binades.append(
                last if is_last else Binade(start + (1 << mantissa), code + bins(wide), wide >> 1 | 1)
            )
        return binades

    def code(self, magnitudes: Bits) -> Bits:
        with np.errstate(all="ignore"):
            # For float32 the product is exact in float64, as it is inside the GPU's fused multiply-add.
            scaled = (magnitudes.view(self.dtype) * self.dtype.type(self.scale)).astype(np.float64)
            codes = np.rint(scaled * float(self.steps.inverse_step)).astype(self.bits)
        if (beyond := magnitudes >= self.uniform_end).any():
            start, first_code, width = self._binades_of(magnitudes[beyond], by=0)
            codes[beyond] = first_code + (magnitudes[beyond] - start + width // 2) // width
        return np.asarray(codes)

    def magnitude(self, codes: Bits) -> Bits:
        with np.errstate(over="ignore"):
            values = codes.astype(self.dtype) * self.steps.step * self.dtype.type(1 / self.scale)
        magnitudes = values.view(self.bits)
        if (beyond := codes >= self.uniform_codes).any():
            start, first_code, width = self._binades_of(codes[beyond], by=1)
            magnitudes[beyond] = start + (codes[beyond] - first_code) * width
        return np.asarray(np.minimum(magnitudes, self._bits_of(math.inf) - 1))

    def _binades_of(self, keys: Bits, by: int) -> Bits:
        table = np.array(self.binades, self.bits).T
        return np.asarray(table[:, np.searchsorted(table[by], keys, side="right") - 1])

    def _binade_quotient(self, binade: Binade) -> tuple[int, int, int, int]:
        """For float32 it needs no shift. From the binade's middle, the factor's rounding moves a quotient by
        2^-11 at most, and bins of under 1024 magnitudes leave more room than that."""
        start, code, width = binade
        if self.low_bits:
            return _quotient(code * width + width // 2 - start, width, self.bits)
        factor, middle = min((2**32 + width // 2) // width, 2**32 - 1), 2**22
        offset = (code << 32) + (2 * middle + width << 31) // width - (start + middle) * factor
        return offset % 2**32, (offset >> 32) % 2**32, factor, 0

    def as_struct(self) -> NDArray[np.void]:
        modulus, first = 1 << 8 * self.dtype.itemsize, self.binades[1]
        forth = list(map(self._binade_quotient, self.binades))
        back = [(width, (start - code * width) % modulus, code, 0) for start, code, width in self.binades]
        return c_struct(
            self.bits.char * (8 * _BINADES + 1) + self.dtype.char * 8 + "f" + "I" * 8,
            *(field for entry in forth + back for field in entry),
            *(self.uniform_codes, *self.plain_steps, *self.steps, self.scale, 1 / self.scale),
            *(1.5 / first.first_code, first.start >> self.real.nmant, self.uniform_end >> self.low_bits),
            *self.ranges,
        )


@lru_cache(maxsize=64)
def choose_quantiser(dtype: np.dtype[Any], bound: Bound | None) -> Quantiser:
    if bound and bound.mode == "pw_rel":
        return Pointwise(dtype, bound.value)
    if bound and bound.value >= float(np.finfo(dtype).smallest_subnormal):
        return Absolute(dtype, bound.value)
    return Lossless(dtype)
