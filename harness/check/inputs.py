"""Inputs that break compressors, grouped by the kind of fault that they bring out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.check.samples import Sample, smooth_field


def _every(period: int, special: Any, values: NDArray[Any]) -> NDArray[np.float32]:
    return np.where(np.arange(values.size) % period == 3, special, values).astype("f4")


HARD_VALUES: dict[str, tuple[NDArray[Any], float]] = {
    "ramp beyond float32's resolution": (np.linspace(0, 2.5e5, 70001, dtype="f4"), 5e-3),
    "rounding ties": (((np.arange(200001) + 0.5) * 0.02).astype("f4"), 0.01),
    "NaN": (_every(17, np.nan, np.arange(100) / 7), 1e-3),
    "infinities": (_every(17, np.resize([np.inf, -np.inf], 100), np.arange(100) / 7), 1e-3),
    "fill values": (_every(5, 9.96921e36, np.linspace(0, 10, 999)), 1e-2),
    "codes that overflow": (_every(99, 3e9, np.arange(5000) / 1e4), 1e-4),
    "huge bound": (np.array([3e38, -3e38, 0, 1] * 64, "f4"), 1e300),
    "huge values": (np.array([1.7e308, -1.7e308, 0] * 64), 1e306),
    "tiny range": (1 + np.arange(3000) * 2.0**-52, 2.0**-60),
    "subnormals": (np.array([1e-40, 3e-39, 0] * 64, "f4"), 1e-42),
    # A relative bound on a range of zero is zero.
    "constant field, bound 0": (np.full(9999, 0.1, "f4"), 0.0),
    "runs of zeros": (np.repeat(np.array([0, 9, 0], "f4"), 16384), 1e-3),
}
"""Flat arrays whose values are the difficulty, with their absolute bounds."""


def hard_arrays() -> dict[str, list[Sample]]:
    """Arrays whose size, shape or type is part of the difficulty."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 10, (12, 12, 12, 12)).astype("f4")
    return {
        "incompressible data": [
            Sample(rng.uniform(-1e3, 1e3, (200, 300)).astype("f4"), 1e-7),
            *(Sample(rng.integers(0, 256, size, dtype="u1"), 1e-7) for size in (65535, 65536, 65537)),
        ],
        "relative bounds 1e-1 to 1e-16": [
            Sample(noise, 10.0**-exponent * float(np.ptp(noise))) for exponent in range(1, 17)
        ],
        "tiny and odd sizes": [
            *(Sample(np.arange(size, dtype="u1"), 1e-2) for size in (1, 3, 7, 37)),
            *(Sample(rng.normal(size=size), 1e-6) for size in (1, 2, 31, 32, 33, 1023, 1025, 32769)),
            smooth_field((32768,), "float32"),
        ],
        "odd shapes": [smooth_field(shape, "float32") for shape in ((999, 999), (19, 35, 67))],
        "axes of length 1": [smooth_field(shape, "float32") for shape in ((4099, 1), (65, 1, 67))],
        "integer runs and wide integers": [
            Sample(np.repeat(np.array([0, 9, 0], "i4"), 16384), 0.25),
            Sample(np.arange(9000, dtype="i8") * (2**33 + 1), 0.25),
        ],
    }


def large_arrays() -> dict[str, list[Sample]]:
    """Their periods are primes, so that an index which wraps at a power of two finds another value."""
    noise = np.random.default_rng(0).uniform(0, 4000, 1000003).astype("f4")
    return {
        "over 4 GiB": [
            Sample(np.arange(1009, dtype="f4"), 1e-2, (2**30 + 77,)),
            Sample(np.arange(251, dtype="f4"), 1e-2, (2**31 + 33,)),
        ],
        "over 4 GiB of payload": [Sample(noise, 1e-2, (2**31 + 33,))],
        "over 2^32 values": [Sample(np.arange(251, dtype="u1"), 1e-2, (2**32 + 16,))],
    }
