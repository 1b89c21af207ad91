"""What a value decodes to depends on that value and the bound alone, and keeps the bound."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compressors
from compressors.arrays import move
from compressors.bounds import Bound
from compressors.native.cuszp import quantisers
from compressors.native.cuszp.quantisers import Absolute, Pointwise, choose_quantiser
from tests.compressors.native.inputs import DTYPES, MODES, SETTINGS, bound_for
from tests.compressors.native.limits import AIMS, any_shape, random_bits, some_of

each_dtype = pytest.mark.parametrize("dtype", list(map(np.dtype, DTYPES)), ids=str)


def round_trip(data, setting, bound, device):
    codec, options = SETTINGS[setting]
    stream = compressors.compress(
        move(data, device), codec, device=device, **bound_for(setting, bound), **options
    )
    return move(compressors.decompress(stream, device=device), "cpu")


@pytest.mark.parametrize("setting", [*MODES[::3], "pointwise"])
@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(seed=st.integers(0, 2**32), aim=st.sampled_from(AIMS), dtype=st.sampled_from(DTYPES))
@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_decoded_values_survive_any_rewrite_of_the_others(seed, aim, dtype, setting, device):
    """As in a chunk that is decoded, partly overwritten and stored again. The changes turn tiles of every
    kind into every other, and move values into and out of the outliers."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    shape = any_shape(rng, 9000) if device == "cpu" else (9, 32, 32)
    with np.errstate(all="ignore"):
        data, bound = aim(rng, shape, dtype, None)
        others = [AIMS[rng.integers(len(AIMS))](rng, shape, dtype, None)[0], random_bits(rng, shape, dtype)]
    bound = max(float(bound), 5e-324)
    decoded = round_trip(data, setting, bound, device)
    for other in (*others, np.zeros_like(data)):
        changed = some_of(rng, shape)
        again = round_trip(np.where(changed, other, decoded), setting, bound, device)
        assert again[~changed].tobytes() == decoded[~changed].tobytes()
        decoded = again


def bounds_of(dtype):
    """All through the type's range, and on both sides of where the quantiser changes its ways."""
    real, rng = np.finfo(dtype), np.random.default_rng(0)
    least = real.minexp - real.nmant
    powers = [
        *range(least, least + 12),
        real.minexp - 1,
        real.maxexp - 35,
        *range(real.maxexp - 18, real.maxexp),
    ]
    powers += list(rng.integers(least, real.maxexp, 10))
    return [math.ldexp(share, int(power)) for power in powers for share in (1, 1.5, rng.uniform(1, 2))]


@each_dtype
def test_absolute_bound_holds_around_every_edge_of_its_tables(dtype):
    rng = np.random.default_rng(0)
    for bound in bounds_of(dtype):
        quantiser = Absolute(dtype, bound)
        infinity = int(np.array(np.inf, dtype).view(quantiser.bits))
        edges = np.array([0, infinity, *(binade.start for binade in quantiser.binades)])[:, None]
        offsets = np.append(
            np.arange(-40, 40), rng.integers(-1, 2, 600) * 2 ** rng.uniform(0, quantiser.real.nmant, 600)
        )
        magnitudes = np.unique(np.clip(edges + offsets.astype("i8"), 0, infinity - 1)).astype(quantiser.bits)
        values = magnitudes.view(dtype)
        decoded = quantiser.rounded(values)
        assert np.abs(values.astype(np.longdouble) - decoded).max() <= bound
        assert quantiser.rounded(decoded).tobytes() == decoded.tobytes()
        assert np.all(np.diff(quantiser.code(magnitudes).astype("i8")) >= 0)


@each_dtype
def test_each_binade_has_an_octave_of_codes_to_itself(dtype):
    """The GPU finds a code's binade by that, where NumPy searches."""
    for bound in bounds_of(dtype):
        firsts = sorted({binade.first_code for binade in Absolute(dtype, bound).binades[1:]})
        if firsts[0] > 100:  # or else the table starts at infinity, and is not used
            assert [int(np.log2(1.5 * code / firsts[0])) for code in firsts] == list(range(len(firsts)))


def test_kernels_quotient_is_exact_at_the_edges_of_every_bin():
    """For float32 they multiply, with no shift, where NumPy divides."""
    widths = set()
    for bound in np.linspace(0.5, 1, 512, endpoint=False):
        quantiser = Absolute(np.dtype("f4"), float(bound))
        for binade in (each for each in quantiser.binades if each.width not in widths):
            start, code, width = binade
            low, high, factor, _ = map(np.uint64, quantiser._binade_quotient(binade))
            reach = 2**23 if width > 1 else 0x7F800000 - start
            bins = np.append(np.arange(50), reach // width - np.arange(1, 50))
            offsets = (bins[:, None] * width + width // 2 + [0, 1]).ravel()
            found = (start + offsets).astype(np.uint64) * factor + (high << 32 | low) >> 32
            assert np.array_equal(found, code + (offsets + width // 2) // width), width
            widths.add(width)
    assert widths == set(range(1, 768, 2))


@each_dtype
@pytest.mark.parametrize("share", [0.999, 0.5, 0.1, 1e-2, 1e-4, 5e-5, 4e-5, 1e-6, 2.0**-23, 1e-12, 1e-300])
def test_pointwise_bound_holds_at_the_edges_of_the_bins(share, dtype):
    quantiser, rng = Pointwise(dtype, share), np.random.default_rng(0)
    values = np.abs(random_bits(rng, (20000,), dtype))
    real = quantiser.real
    ends = np.outer([real.smallest_normal, real.max / 2], 1 + rng.random(500) ** 8).astype(dtype)
    values = quantiser.rounded(np.append(values[np.isfinite(values)], ends))
    with np.errstate(over="ignore"):
        values = np.append(
            values, values / (1 + share * rng.choice([-1, 1], values.size) * dtype.type(0.999))
        )
        values = values.astype(dtype)[np.isfinite(values.astype(dtype))]
    decoded = quantiser.rounded(values)
    errors = np.abs(values - decoded)[values > 0] / values[values > 0].astype("f8")
    worst = np.flatnonzero(values > 0)[errors.argmax()]
    value, back = Fraction(float(values[worst])), Fraction(float(decoded[worst]))
    assert abs(value - back) <= Fraction(share) * value
    assert errors.max() >= 0.5 * min(share, 0.5) or share < 8 * real.eps, "the bins are too narrow"


@pytest.mark.parametrize("stride", [61, pytest.param(1, marks=pytest.mark.full)])
def test_polynomials_are_as_close_as_the_step_assumes(stride):
    """With room for the bits of a float64 that they do not see, and for a result in the next binade."""
    quantiser = choose_quantiser(np.dtype("f4"), Bound("pw_rel", 0.01))
    bits = np.arange(0x3F800000, 0x40000000, stride, dtype=np.uint32)
    linear, logarithms = (bits - 0x3F800000) / 2**23, quantiser.bend(bits, quantiser.polynomials[0])
    forth = np.abs((logarithms.astype("i8") - 0x3F800000) / 2**23 - np.log2(1 + linear)).max()
    back = np.abs(
        np.log2(quantiser.bend(bits, quantiser.polynomials[1]).view("f4").astype("f8")) - linear
    ).max()
    assert (forth + back) * 2**23 + 4 <= quantisers.POLYNOMIAL_ERROR
