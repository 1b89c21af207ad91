"""Whether a stream holds all that decoding needs. One process writes it and another reads it."""

from typing import Any, NamedTuple

import compressors
from compressors import CodecError
from compressors.arrays import Device
from compressors.stream.container import unpack
from harness.check.fitting import ordinary_sample
from harness.check.outcome import Outcome, does_not_apply, fails, holds
from harness.check.subject import Subject
from harness.check.uses import largest_error, tolerance


class Written(NamedTuple):
    stream: bytes
    tolerance: float


def write_stream(subject: Subject) -> Written:
    sample = ordinary_sample(subject)
    allowed, bound = tolerance(subject, sample), subject.bound(sample)
    stream = compressors.compress(
        sample.values, subject.name, abs_bound=bound, device=subject.device, **subject.options
    )
    return Written(bytes(stream), allowed)


def check_fresh_decoding(subject: Subject, written: Written) -> Outcome:
    return _read(subject, written, subject.device)


def check_other_device(subject: Subject, written: Written) -> Outcome:
    other: Device = "cpu" if subject.device == "gpu" else "gpu"
    if not subject.in_process:
        return does_not_apply("the same program would run")
    if problem := subject.create().unavailable(other):
        return does_not_apply(problem)
    return _read(subject, written, other)


def _read(subject: Subject, written: Written, device: Device) -> Outcome:
    given = _options_to_load(subject, written.stream, device)
    decoded = compressors.decompress(written.stream, device=device, **given)
    if (error := largest_error(ordinary_sample(subject).values, decoded)) > written.tolerance:
        return fails(
            f"an error of {error:.3g}: it needs something that is not in the payload or stored_options"
        )
    return holds(f"given {', '.join(given)}" if given else "")


def _options_to_load(subject: Subject, stream: bytes, device: Device) -> dict[str, Any]:
    """None, unless the codec cannot even start without them, as with the path of a library."""
    stored = unpack(stream)[0].options
    try:
        compressors.create(subject.name, **stored).choose_device(device)
    except CodecError:
        return {key: value for key, value in subject.options.items() if key not in stored}
    return {}
