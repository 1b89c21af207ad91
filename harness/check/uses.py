"""Ways of using a plan that must give no worse a result than a plain round trip does."""

from dataclasses import replace

import numpy as np

from compressors.arrays import Array, move
from compressors.bounds import ValueRange
from compressors.verify import compare
from harness.check.fitting import ordinary_sample
from harness.check.outcome import Outcome, fails, holds
from harness.check.samples import Sample
from harness.check.subject import Subject
from harness.check.trip import try_sample, watch_trip
from harness.measure.round_trip import run_once


def tolerance(subject: Subject, sample: Sample) -> float:
    """The bound, or the error of a plain round trip if that is more. Bytes need not be reproducible."""
    return max(subject.bound(sample) or 0.0, try_sample(subject, sample).error)


def largest_error(original: Array, decoded: Array) -> float:
    return compare(original, decoded, ValueRange(0, 0)).max_error


def check_reuse(subject: Subject) -> Outcome:
    """The benchmark calls one plan many times."""
    sample = ordinary_sample(subject)
    shuffled = np.random.default_rng(0).permutation(sample.values.ravel()).reshape(sample.shape)
    turns = [sample, replace(sample, values=shuffled), sample]
    allowed = [tolerance(subject, each) for each in turns]
    with subject.prepare(sample) as plan:
        for turn, each in enumerate(turns):
            if (error := watch_trip(subject, plan, each).error) > allowed[turn]:
                return fails(f"array {turn + 1} through one plan came back with an error of {error:.3g}")
    return holds()


def check_alignment(subject: Subject) -> Outcome:
    sample = ordinary_sample(subject)
    allowed = tolerance(subject, sample)
    with subject.prepare(sample) as plan:
        error = watch_trip(subject, plan, sample, least_aligned=True).error
        where = f"with data aligned to {plan.alignment} bytes"
    return fails(f"an error of {error:.3g} {where}") if error > allowed else holds(where)


def check_region(subject: Subject) -> Outcome:
    sample = ordinary_sample(subject)
    region = tuple(slice(length // 3, length - 1, 3) for length in sample.shape)
    with subject.prepare(sample) as plan:
        data, buffer, whole = sample.on(subject.device), plan.new_buffer(), plan.new_array()
        payload = buffer[: run_once(plan, data, buffer, whole)]
        part = plan.decompress_region(payload, region)
        plan.wait()
        same = np.array_equal(move(part, "cpu"), move(whole, "cpu")[region])
    return holds() if same else fails("a region differs from that part of the whole array")
