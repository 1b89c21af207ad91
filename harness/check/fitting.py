"""Fits the inputs to the dtypes, dimensions and kind that a codec declares."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors import Kind
from compressors.arrays import FLOATS
from harness.check.inputs import HARD_VALUES, hard_arrays
from harness.check.samples import ORDINARY_SIZE, Sample, folded, smooth_field
from harness.check.subject import Subject

ORDINARY = "ordinary fields"


def ordinary_sample(subject: Subject) -> Sample:
    return smooth_field(folded(ORDINARY_SIZE, subject.dimensions[0]), subject.dtypes[0])


def inputs_for(subject: Subject) -> dict[str, list[Sample]]:
    layouts = [(subject.dimensions[0], dtype) for dtype in subject.dtypes]
    layouts += [(dimensions, subject.dtypes[0]) for dimensions in subject.dimensions[1:]]
    inputs = {ORDINARY: [smooth_field(folded(ORDINARY_SIZE, count), dtype) for count, dtype in layouts]}
    for name, (values, bound) in HARD_VALUES.items():
        inputs[name] = _in_each_dimension(subject, Sample(values, bound))
    for name, samples in hard_arrays().items():
        if subject.kind is not Kind.ERROR_BOUNDED:  # bounds alone make no difference to it
            samples = list({id(sample.values): sample for sample in samples}.values())
        inputs[name] = [fitted(subject, sample) for sample in samples]
    return inputs


def fitted(subject: Subject, sample: Sample) -> Sample:
    """What cannot be fitted stays as it is, and the codec says why it refuses it."""
    if sample.smooth and sample.values.dtype.name not in subject.dtypes:
        sample = smooth_field(sample.shape, subject.dtypes[0])
    elif sample.values.dtype.name not in subject.dtypes and not sample.repeated_to:
        sample = replace(sample, values=_retyped(subject, sample.values))
    if len(sample.shape) in subject.dimensions:
        return sample
    shape = folded(sample.size, min(subject.dimensions, key=lambda count: abs(count - len(sample.shape))))
    if sample.smooth:
        return smooth_field(shape, sample.values.dtype.name)
    return replace(sample, repeated_to=shape)


def _in_each_dimension(subject: Subject, flat: Sample) -> list[Sample]:
    """A lossy codec may have another predictor, and so other rounding, for each number of axes."""
    first = fitted(subject, flat)
    others = [] if subject.kind is Kind.LOSSLESS else subject.dimensions[1:]
    size = max(first.size, ORDINARY_SIZE // 2)
    return [first, *(replace(first, repeated_to=folded(size, count)) for count in others if count <= 3)]


def _retyped(subject: Subject, values: NDArray[Any]) -> NDArray[Any]:
    """The same values as other floats if that can be, or else for a lossless codec the same bytes."""
    lossless = subject.kind is Kind.LOSSLESS
    for name in FLOATS if values.dtype.kind == "f" or not lossless else ():
        with np.errstate(over="ignore"):
            cast = values.astype(name)
        if name in subject.dtypes and np.array_equal(np.isfinite(cast), np.isfinite(values)):
            return cast
    if not lossless:
        return values
    dtype = min(map(np.dtype, subject.dtypes), key=lambda each: each.itemsize)
    return np.frombuffer(values.tobytes() + bytes(-values.nbytes % dtype.itemsize), dtype)
