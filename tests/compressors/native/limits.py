"""Random arrays that are aimed at the limits of the two formats. A seed gives one case.

An aim takes a generator, a shape, a dtype and the mode of cuszp, if any, and returns an array and its bound.
"""

import sys
from typing import NamedTuple

import numpy as np

from compressors.native.cuszp.geometry import LANES, SLOTS, choose_geometry
from compressors.native.cuszp.plan import Window
from compressors.native.cuszp.reference.modes import to_codes
from compressors.native.cuszp.reference.sheets import Sheets
from compressors.native.quantiser import choose_steps
from tests.compressors.native.inputs import (
    DTYPES,
    QUANTISERS,
    SETTINGS,
    assert_kept,
    assert_twins_agree,
)
from tests.helpers import waves

UNIT_STEP_BOUND = np.nextafter(0.5 / (1 - 2**-8), 1)


def in_steps(rng, steps, dtype):
    """The array and its bound. A step that is a power of two makes every product exact."""
    bound = UNIT_STEP_BOUND * 2.0 ** rng.integers(-30, 30) * rng.choice([1, rng.uniform(1, 2)])
    return (steps * float(choose_steps(bound, dtype).step)).astype(dtype), bound


def some_of(rng, shape):
    """Scattered values, a stretch or a box, from very few to all."""
    size, share = np.prod(shape), rng.choice([0.002, 0.03, 0.2, 0.5, 1])
    stretch = (np.arange(size).reshape(shape) - rng.integers(size)) % size < share * size
    box = np.zeros(shape, bool)
    box[tuple(slice(start := rng.integers(n), start + 1 + int(n * share**0.5)) for n in shape)] = True
    return [rng.random(shape) < share, stretch, box][rng.integers(3)]


def random_bits(rng, shape, dtype):
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def random_nans(rng, shape, dtype):
    bits = f"u{dtype.itemsize}"
    return (random_bits(rng, shape, dtype).view(bits) | np.array(np.inf, dtype).view(bits)).view(dtype)


def sheets_of(shape, dtype, mode):
    geometry = choose_geometry(shape, dtype.itemsize, mode or "tiled")
    return Sheets(geometry, np.arange(geometry.tiles))


def to_array(sheets, grid, shape):
    array = np.empty(shape, grid.dtype)
    sheets.scatter(grid, Window.whole(sheets.geometry), array)
    return array


def from_residuals(rng, sheets, patches, shape, dtype):
    """The array and bound for which one of cuszp's predictors leaves these residuals."""
    residuals, count = sheets.to_grid(patches.astype(np.uint32)), len(patches)
    axes = np.full(count, rng.integers(4)) | 4 * (sheets.follows & (rng.random() < 0.5))
    codes = to_codes(residuals, axes, np.zeros(count, np.uint32), sheets.geometry.tile_sheets)
    return in_steps(rng, to_array(sheets, codes.view(np.int32), shape), dtype)


def ends_of_the_codes(rng, shape, dtype, mode):
    """Ties among them. In cuszi the ends are ±2^22, or ±2^30 for float64. In cuszp the plain codes end near
    ±2^14 or ±2^31, and the small ones at ±2^22."""
    edges = 2.0 ** np.array([14, 21, 22, 22, 23] if dtype == "float32" else [22, 29, 30, 30, 31, 31, 32])
    steps = np.zeros(shape)
    for _ in range(rng.integers(1, 5)):
        signs = rng.choice([-1, 1], shape if rng.random() < 0.5 else ())
        near = signs * (rng.choice(edges) + rng.integers(-12, 13, shape) / 4)
        steps = np.where(some_of(rng, shape), near, steps)
    return in_steps(rng, steps, dtype)


def largest_residuals(rng, shape, dtype, mode):
    """For the largest Rice and Golomb parameters, beside quiet values that keep the whole worth coding."""
    if mode and dtype == "float64" and rng.random() < 0.5:  # a few whole patches of residuals near ±2^31
        sheets = sheets_of(shape, dtype, mode)
        patches = 2**31 + rng.integers(-1, 2, (len(sheets.exists), LANES, SLOTS)) * 2 ** rng.integers(30)
        patches *= rng.random((*patches.shape[:2], 1)) < 0.1
        return from_residuals(rng, sheets, patches, shape, dtype)
    # Each axis doubles the residuals of a checkerboard.
    edge = 2 ** (22 if dtype == "float32" else rng.choice([30, 31, 31 - len(shape)], p=[0.2, 0.2, 0.6])) - 3
    checkerboard = 1 - 2 * (np.indices(shape).sum(axis=0) % 2)
    corner = (np.indices(shape) < 512 ** (1 / len(shape))).all(axis=0)  # holds a whole brick
    wild = [edge * checkerboard, rng.integers(-edge, edge, shape), edge * rng.integers(-1, 2, shape)]
    return in_steps(rng, wild[rng.choice(3, p=[0.6, 0.2, 0.2])] * (corner | some_of(rng, shape)), dtype)


def longest_unary_strings(rng, shape, dtype, mode):
    """Patches whose sums are at, or just past, the most that a Rice parameter takes: 55, and 24 a quarter."""
    sheets = sheets_of(shape, dtype, mode)
    count, past = len(sheets.exists), rng.choice([0, 0, 1])
    quarters = rng.permuted(np.broadcast_to([24, 24, 6, 1], (count, LANES, 4)), axis=2)
    quarters += past * (rng.random(quarters.shape) < 0.2)
    shares = np.full(8, 1 / 8) if rng.random() < 0.5 else np.eye(8)[rng.integers(1, 8)]
    numbers = rng.multinomial(quarters, shares).reshape(count, LANES, SLOTS) << rng.choice([0, 0, 1, 9])
    return from_residuals(rng, sheets, numbers >> 1 ^ -(numbers & 1), shape, dtype)


def full_sheets(rng, shape, dtype, mode):
    """So many outliers that a sheet is as long as 960 values, beyond which its tile is raw. For float64, also
    so many that its length needs another bit."""
    sheets, words = sheets_of(shape, dtype, mode), dtype.itemsize // 4
    count, overhead = len(sheets.exists), 38 if mode in (None, "tiled") else 44
    length = rng.choice([960 * words, 1024 if words == 2 else 960]) + rng.integers(-3, 3)
    outliers = (length - overhead) // words + 1 - rng.integers(rng.choice([1, 3]), size=count)
    ranks = rng.permuted(np.broadcast_to(np.arange(LANES * SLOTS), (count, LANES * SLOTS)), axis=1)
    chosen = ranks < (outliers * (rng.random(count) < rng.choice([0.3, 1])))[:, None]
    chosen = to_array(sheets, sheets.to_grid(chosen.reshape(count, LANES, SLOTS)), shape)
    return np.where(chosen, random_nans(rng, shape, dtype), 0), 1e-3


def extreme_steps(rng, shape, dtype, mode):
    """Around the smallest and largest step, with values from below one step to the type's largest."""
    real = np.finfo(dtype)
    smallest, largest = float(real.smallest_normal), 2.0 ** (real.maxexp - 34)
    tiniest = float(real.smallest_subnormal)
    bound = rng.choice([smallest, largest]) * UNIT_STEP_BOUND * rng.choice([0.5, 1 - 2**-20, 1, 1.25, 2, 2.1])
    if rng.random() < 0.3:
        bound = rng.choice([0, 5e-324, tiniest, float(real.max), sys.float_info.max])
    scale = np.clip(bound, tiniest, largest) * 2.0 ** rng.uniform(-3, 35)
    values = scale * (waves(shape, "f8") - 3 + rng.choice([0, 0.01, 1]) * rng.normal(size=shape))
    ends = rng.choice([real.max, real.smallest_normal, real.smallest_subnormal], shape) * np.sign(values)
    return np.where(some_of(rng, shape) & (rng.random() < 0.3), ends, values).astype(dtype), float(bound)


def every_width(rng, shape, dtype, mode):
    """Around the largest one-byte symbol, the longest unary code, each switch of mode and each bit width."""
    steps = np.zeros(shape)
    for size in rng.permutation([1, 3, 8, 16, 127, 127, 2 ** rng.integers(32)])[: rng.integers(1, 7)]:
        density = rng.choice([1, 4, 8, 15, 24, 64]) / 64 / rng.choice([1, 2 ** len(shape)])
        spikes = rng.choice([-size, size], shape) + rng.integers(-1, 2, shape)
        steps = np.where(some_of(rng, shape), spikes * (rng.random(shape) < density), steps)
    for axis in range(len(shape)) if rng.random() < 0.3 else ():  # the Lorenzo predictor undoes this
        steps = steps.cumsum(axis)
    return in_steps(rng, steps, dtype)


def barely_compressible(rng, shape, dtype, mode):
    """Coding and storing as it is come out about even."""
    noisy = rng.random(shape) < 1 - rng.uniform(0.05, 0.5) / dtype.itemsize
    return np.where(noisy, np.abs(random_bits(rng, shape, dtype)), 0), float(np.finfo(dtype).tiny)


def special_values(rng, shape, dtype, mode):
    """Both zeros, infinities, fill values, and NaNs of any sign and bits."""
    data, nans = (waves(shape, dtype) - 3) * int(rng.integers(2)), random_nans(rng, shape, dtype)
    specials = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1e20, -1e30], dtype)
    for _ in range(rng.integers(1, 4)):
        planted = [nans, rng.choice(specials, shape), rng.choice(specials)][rng.integers(3)]
        data = np.where(some_of(rng, shape), planted, data)
    return data, rng.choice([0, 10 ** rng.uniform(-9, 1)], p=[0.2, 0.8])


def edges_of_binades(rng, shape, dtype, mode):
    """Values around successive powers of two, with a bound from under one of their spacings to thousands."""
    real, bits = np.finfo(dtype), f"u{dtype.itemsize}"
    top = 2 * real.maxexp - 1
    exponent = rng.choice([rng.integers(14), rng.integers(top), top - rng.integers(14)])
    spacings = rng.choice([rng.integers(1, 9), 2 ** rng.uniform(-2, 13), 3 * 2.0 ** rng.integers(10)])
    bound = np.ldexp(spacings, int(max(exponent, 1) + real.minexp - 1 - real.nmant))
    edges = np.clip(exponent + some_of(rng, shape) * rng.integers(-3, 14, rng.choice([1, shape[-1]])), 0, top)
    offsets = (waves(shape, "f8") - 3 + rng.normal(size=shape)) * (spacings + 1) * 2 ** rng.uniform(0, 8)
    magnitudes = np.clip((edges << real.nmant) + offsets.astype("i8"), 0, (top << real.nmant) - 1)
    data = np.where(some_of(rng, shape), -1, 1).astype(dtype) * magnitudes.astype(bits).view(dtype)
    return data, rng.choice([bound, np.nextafter(bound, 0), spacings * real.eps], p=[0.5, 0.2, 0.3])


def frames_and_sets(rng, shape, dtype, mode):
    """Magnitudes that span about 32 bits and whole bytes more, or end alike, among signs and zeros."""
    real, bits = np.finfo(dtype), f"u{dtype.itemsize}"
    span = 2 ** min(rng.choice([32, 40, 48, 56, rng.integers(1, 62)]), real.nmant + 6) + rng.integers(-2, 3)
    shares = [rng.random(shape) < 0.01, rng.random(shape), waves(shape, "f8") / 8 % 1][rng.integers(3)]
    offsets = np.where(shares == 1, span, (shares * span).astype("i8"))
    offsets &= -1 << rng.choice([0, rng.integers(real.nmant)])
    data = (np.array(rng.choice([1e-30, 1, np.pi, 1e19]), dtype).view(bits) + offsets.astype(bits)).view(
        dtype
    )
    for factor in rng.choice([-1, 0, 1], 3):
        data = np.where(some_of(rng, shape), data * int(factor), data)
    return data, rng.choice([1e-44, 1e-15, 1e-12, 1e-7, 1e-2])


AIMS = [
    *(ends_of_the_codes, largest_residuals, longest_unary_strings, full_sheets),
    *(extreme_steps, every_width, barely_compressible, special_values),
    *(edges_of_binades, frames_and_sets),
]
KINDS = [(aim, setting, dtype) for aim in AIMS for setting in SETTINGS for dtype in DTYPES]
WHOLE_SHEETS = [(2048,), (9216,), (64, 64), (16, 128), (9, 32, 32), (512, 8)]


def any_shape(rng, most_values):
    if rng.random() < 0.3:
        return WHOLE_SHEETS[rng.integers(len(WHOLE_SHEETS))]
    size = most_values ** (rng.random() ** 0.25)
    return tuple(round(size**share) for share in rng.dirichlet(np.full(rng.choice([1, 2, 2, 3, 3, 3, 4]), 2)))


class Case(NamedTuple):
    name: str
    setting: str
    data: np.ndarray
    bound: float


def case_of(seed):
    """Successive seeds take the kinds in turn. From the hundredth round on, a few arrays are large."""
    turn, (aim, setting, dtype) = seed // len(KINDS), KINDS[seed % len(KINDS)]
    # By name, so that a new kind leaves the cases of the others as they are.
    rng = np.random.default_rng([turn, *f"{aim.__name__} {setting} {dtype}".encode()])
    shape = any_shape(rng, 2_000_000 if turn >= 100 and rng.random() < 0.02 else 20_000)
    with np.errstate(all="ignore"):
        data, bound = aim(
            rng,
            shape,
            np.dtype(dtype),
            "tiled" if setting in QUANTISERS else SETTINGS[setting][1].get("mode"),
        )
    return Case(f"seed {seed}: {aim.__name__}, {setting}, {dtype} {shape}", setting, data, float(bound))


def check_case(case, device):
    name, setting, data, bound = case
    assert_kept(setting, data, assert_twins_agree(data, bound, setting, name, device), bound)
