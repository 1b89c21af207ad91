"""The arrays that a codec is tried on, and how they are fitted to what the codec under test declares."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import compressors
from compressors import Codec, CodecError, Kind, Plan
from compressors.arrays import FLOATS, Array, Device, array_module, as_bits, divide_up, dtype_named, move
from compressors.bounds import Bound
from harness.sweep.options import parse_options
from harness.sweep.values import shape_text

ORDINARY_SIZE = 2**16
ORDINARY = "ordinary fields"


@dataclass(frozen=True)
class Sample:
    values: NDArray[Any]
    bound: float
    """Absolute. Only an error-bounded codec is given it."""
    repeated_to: tuple[int, ...] | None = None
    """A shape that is filled with the values, over and over, where the codec runs."""
    smooth: bool = False
    """So easy that any working codec, at any rate, comes closer to it than its mean does."""
    pw_rel: float | None = None
    """A pointwise bound, in place of the absolute one."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.repeated_to or self.values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def on(self, device: Device) -> Array:
        values = move(self.values, device)
        if not self.repeated_to:
            return values
        return array_module(device).resize(as_bits(values), self.repeated_to).view(values.dtype)

    def __str__(self) -> str:
        at = f" at {self.pw_rel:g}" if self.pw_rel else ""
        return f"{self.values.dtype} {shape_text(self.shape)}{at}"


def folded(size: int, dimensions: int) -> tuple[int, ...]:
    """A shape near to a cube that holds at least `size` values."""
    side = 2 ** (int(math.log2(size)) // dimensions)
    return (*[side] * (dimensions - 1), divide_up(size, side ** (dimensions - 1)))


def smooth_field(shape: tuple[int, ...], dtype: str) -> Sample:
    """Between 10 and 110, which every dtype can hold, and different along every axis."""
    indices = np.indices(shape, sparse=True)
    waves = sum(np.sin(index / (9 + 4 * axis) + axis) for axis, index in enumerate(indices))
    return Sample(np.asarray(60 + 50 * waves / len(shape)).astype(dtype_named(dtype)), 0.05, smooth=True)


@dataclass(frozen=True)
class CodecUnderTest:
    """As plain data, so that the process that supervises never has to load the codec."""

    name: str
    options: dict[str, Any]
    device: Device
    label: str
    kind: Kind
    dtypes: tuple[str, ...]
    """Those that it takes with these options, float32 and float64 first."""
    dimensions: tuple[int, ...]
    """Likewise, of 1 to 4."""
    in_process: bool = True
    decodes: bool = True
    """False for a program that only compresses, or does both in one run."""
    only_pointwise: bool = False

    def create(self) -> Codec:
        return compressors.create(self.name, **self.options)

    def bound(self, sample: Sample) -> Bound | None:
        if sample.pw_rel or self.only_pointwise:
            return Bound("pw_rel", sample.pw_rel or 1e-3)
        return Bound("abs", sample.bound) if self.kind is Kind.ERROR_BOUNDED else None

    def prepare(self, sample: Sample) -> Plan:
        return self.create().plan_for(sample, self.bound(sample), self.device)


def find_codec(name: str, options: list[str], device: str | None) -> CodecUnderTest | str:
    """`options` are KEY=VALUE, as typed. A mistake comes back as its message."""
    try:
        values = parse_options(name, options)
        codec = compressors.create(name, **values)
        chosen = codec.choose_device(cast(Device | None, device))
    except CodecError as error:
        return str(error)
    # Options can narrow what the class declares, and only `unsupported` knows.
    declared = [
        (dtype, dimensions)
        for dtype in sorted(codec.dtypes, key=lambda dtype: dtype not in FLOATS)
        for dimensions in [count for count in range(1, 5) if count in codec.dimensions] or [1]
    ]
    taken = [
        (dtype, dimensions)
        for dtype, dimensions in declared
        if not codec.unsupported(folded(ORDINARY_SIZE, dimensions), dtype_named(dtype))
    ]
    dtypes, dimensions = (tuple(dict.fromkeys(column)) for column in zip(*taken or declared, strict=True))
    traits = (
        codec.in_process,
        codec.decodes,
        codec.kind is Kind.ERROR_BOUNDED and "abs" not in codec.bound_modes,
    )
    return CodecUnderTest(name, values, chosen, codec.label, codec.kind, dtypes, dimensions, *traits)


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


def ordinary_sample(tested: CodecUnderTest) -> Sample:
    return smooth_field(folded(ORDINARY_SIZE, tested.dimensions[0]), tested.dtypes[0])


def inputs_for(tested: CodecUnderTest) -> dict[str, list[Sample]]:
    layouts = [(tested.dimensions[0], dtype) for dtype in tested.dtypes]
    layouts += [(dimensions, tested.dtypes[0]) for dimensions in tested.dimensions[1:]]
    inputs = {ORDINARY: [smooth_field(folded(ORDINARY_SIZE, count), dtype) for count, dtype in layouts]}
    for name, (values, bound) in HARD_VALUES.items():
        inputs[name] = _in_each_dimension(tested, Sample(values, bound))
    for name, samples in hard_arrays().items():
        if tested.kind is not Kind.ERROR_BOUNDED:  # bounds alone make no difference to it
            samples = list({id(sample.values): sample for sample in samples}.values())
        inputs[name] = [fitted(tested, sample) for sample in samples]
    if tested.kind is Kind.LOSSLESS:
        inputs["bfloat16, float8 and complex"] = _any_bits(tested.dimensions[0])
    if tested.kind is Kind.ERROR_BOUNDED:
        inputs["pointwise-relative bounds"] = [fitted(tested, each) for each in _pointwise_samples()]
    return inputs


def _any_bits(dimensions: int) -> list[Sample]:
    """A codec may get them as its own floats, among which they make every kind of NaN."""
    shape, rng = (*[3] * (dimensions - 1), 4111), np.random.default_rng(0)
    dtypes = map(dtype_named, ("bfloat16", "float8_e4m3fn", "complex64"))
    return [
        Sample(np.frombuffer(rng.bytes(math.prod(shape) * each.itemsize), each).reshape(shape), 0.0)
        for each in dtypes
    ]


def _pointwise_samples() -> Iterator[Sample]:
    """Both signs over many octaves, among zeros and subnormals. Other checks have NaN and infinities."""
    wave = smooth_field((64, 128), "float64").values - 60
    values = _every(29, np.resize([0, 1e-44, -0.0, -3e-39], wave.size), (np.sinh(wave / 2) / 1e4).ravel())
    for dtype, bound in itertools.product(FLOATS, (1e-1, 1e-3)):
        yield Sample(values.astype(dtype).reshape(wave.shape), 0, pw_rel=bound)


def fitted(tested: CodecUnderTest, sample: Sample) -> Sample:
    """What cannot be fitted stays as it is, and the codec says why it refuses it."""
    if sample.smooth and sample.values.dtype.name not in tested.dtypes:
        sample = smooth_field(sample.shape, tested.dtypes[0])
    elif sample.values.dtype.name not in tested.dtypes and not sample.repeated_to:
        sample = replace(sample, values=_retyped(tested, sample.values))
    if len(sample.shape) in tested.dimensions:
        return sample
    shape = folded(sample.size, min(tested.dimensions, key=lambda count: abs(count - len(sample.shape))))
    if sample.smooth:
        return smooth_field(shape, sample.values.dtype.name)
    return replace(sample, repeated_to=shape)


def _in_each_dimension(tested: CodecUnderTest, flat: Sample) -> list[Sample]:
    """A lossy codec may have another predictor, and so other rounding, for each number of axes."""
    first = fitted(tested, flat)
    others = [] if tested.kind is Kind.LOSSLESS else tested.dimensions[1:]
    size = max(first.size, ORDINARY_SIZE // 2)
    return [first, *(replace(first, repeated_to=folded(size, count)) for count in others if count <= 3)]


def _retyped(tested: CodecUnderTest, values: NDArray[Any]) -> NDArray[Any]:
    """The same values as other floats if that can be, or else for a lossless codec the same bytes."""
    lossless = tested.kind is Kind.LOSSLESS
    for name in FLOATS if values.dtype.kind == "f" or not lossless else ():
        with np.errstate(over="ignore"):
            cast = values.astype(name)
        if name in tested.dtypes and np.array_equal(np.isfinite(cast), np.isfinite(values)):
            return cast
    if not lossless:
        return values
    dtype = min(map(dtype_named, tested.dtypes), key=lambda each: each.itemsize)
    return np.frombuffer(values.tobytes() + bytes(-values.nbytes % dtype.itemsize), dtype)
