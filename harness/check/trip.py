"""One round trip, watched for every way in which a codec can break its promises."""

import enum
import math
from dataclasses import dataclass, field

import numpy as np

from compressors import CodecError, Kind, Plan, StreamError, UnavailableError
from compressors.arrays import Array, array_module
from compressors.bounds import Bound, ValueRange, value_range
from compressors.codec import PAYLOAD_ALIGNMENT
from compressors.errors import PayloadOverflowError
from compressors.external.command import Command
from compressors.external.command.printed import ProgramError
from compressors.verify import Quality, compare
from harness.check.guarded import Guarded
from harness.check.samples import ORDINARY_SIZE, Sample
from harness.check.subject import Subject
from harness.measure.programs import measure_program
from harness.measure.round_trip import isolate_payload, poison

_HEADER_BYTES = 1024  # what a fixed-rate codec may write beyond its rate


class Promise(enum.StrEnum):
    """What every round trip is watched for, besides its values."""

    OUTPUT = "writes every value"
    GUARDS = "stays inside its arrays"
    INPUT = "leaves its input unchanged"
    SIZE = "keeps to its declared size"
    BOUND = "keeps to its effective bound"


@dataclass
class Trip:
    refusal: str | None = None
    fault: str | None = None
    """What is wrong with the values that came back."""
    error: float = 0.0
    share_of_bound: float = 0.0
    broken: dict[Promise, str] = field(default_factory=dict)
    completed: bool = False
    verified: bool = True


def try_sample(subject: Subject, sample: Sample) -> Trip:
    try:
        if not subject.in_process and isinstance(codec := subject.create(), Command):
            return _watch_program(codec, subject, sample)
        with subject.prepare(sample) as plan:
            return watch_trip(subject, plan, sample)
    except ProgramError as error:
        return Trip(fault=str(error))
    except (StreamError, UnavailableError):
        raise
    except PayloadOverflowError as error:
        return Trip(fault=str(error), broken={Promise.SIZE: str(error)})
    except CodecError as error:
        if not str(error):
            return Trip(fault="it refused without naming a limit")
        return Trip(refusal=str(error).removeprefix(f"{subject.label}: "))
    except MemoryError as error:
        if sample.size < 2**30:
            raise
        return Trip(refusal=f"the device has too little memory: {error}")


def _watch_program(codec: Command, subject: Subject, sample: Sample) -> Trip:
    """It works on files, so there are no arrays of ours to guard."""
    bound = subject.bound(sample)
    job = codec.job_for(sample.shape, sample.values.dtype, Bound.absolute(bound), subject.device)
    trip = measure_program(codec, job, sample.on(subject.device), value_range(sample.values), runs=1)
    if trip.quality is None:
        claim = trip.claimed_violation
        return Trip(fault=claim and f"its own check printed: {claim}", verified=False)
    error, fault = trip.quality.max_error, _judge(subject.kind, sample, trip.quality)
    return Trip(fault=fault, error=error, share_of_bound=error / bound if bound else 0.0, completed=True)


def watch_trip(subject: Subject, plan: Plan, sample: Sample, least_aligned: bool = False) -> Trip:
    job, trip = plan.job, Trip()
    offset = max(plan.alignment, job.dtype.itemsize) if least_aligned else 0
    original = sample.on(job.device)
    data, out = (Guarded(job.shape, job.dtype, job.device, offset) for _ in range(2))
    buffer = Guarded((plan.max_payload_bytes,), np.uint8, job.device, PAYLOAD_ALIGNMENT * least_aligned)
    array_module(job.device).copyto(data.array, original)

    plan.settle()
    plan.compress(data.array, buffer.array)
    size = plan.payload_size()
    if not _identical(original, data.array):
        trip.broken[Promise.INPUT] = "compressing changed the data"
    if 0 <= size <= plan.max_payload_bytes:
        payload = isolate_payload(buffer.array, size)
        _watch_decoding(plan, payload, original, (out.array, data.array), trip)
        quality = compare(original, out.array, value_range(sample.values))
        trip.error, trip.fault = quality.max_error, _judge(subject.kind, sample, quality)
        trip.share_of_bound = trip.error / job.abs_bound if job.abs_bound else 0.0
        trip.broken |= _false_declarations(subject, plan, size, quality.max_error)
        trip.completed = True
    else:
        trip.fault = f"it reports {size} bytes, but max_payload_bytes is {plan.max_payload_bytes}"
        trip.broken[Promise.SIZE] = trip.fault
    for name, guarded in (("data", data), ("buffer", buffer), ("output", out)):
        if trespass := guarded.trespass():
            trip.broken[Promise.GUARDS] = f"it wrote {trespass} of the {name}"
    return trip


def _watch_decoding(
    plan: Plan, payload: Array, original: Array, outs: tuple[Array, Array], trip: Trip
) -> None:
    """Decodes over wrong values and over right ones: any value that is skipped then differs."""
    poisoned, primed = outs
    poison(poisoned, original)
    array_module(plan.job.device).copyto(primed, original)
    kept = payload.copy()
    for out in outs:
        plan.settle()
        plan.decompress(payload, out)
        plan.wait()
        if not _identical(kept, payload):
            trip.broken[Promise.INPUT] = "decompressing changed the payload"
            return
    if not _identical(poisoned, primed):
        trip.broken[Promise.OUTPUT] = "the result depends on what the output held before"


def _identical(first: Array, second: Array) -> bool:
    return not first.size or compare(first, second, ValueRange(0, 0)).identical


def _judge(kind: Kind, sample: Sample, quality: Quality) -> str | None:
    error = quality.max_error
    if kind is Kind.LOSSLESS:
        return None if quality.identical else f"the bytes differ, and values by up to {error:.3g}"
    if kind is Kind.FIXED_RATE and not np.isfinite(sample.values).all():
        return None
    if error == math.inf:
        return "a NaN or an infinity was lost, or appeared"
    if kind is Kind.ERROR_BOUNDED:
        return _excess(error, sample.bound)
    if sample.smooth and quality.nrmse * float(np.ptp(sample.values)) >= sample.values.std(dtype="f8"):
        return f"a PSNR of {quality.psnr:.1f} dB is no better than the field's mean would give"
    return None


def _excess(error: float, bound: float) -> str | None:
    if error <= bound:
        return None
    if not bound:
        return f"an error of {error:.3g} at a bound of 0"
    if error < 1.1 * bound:
        return f"an error {100 * (error - bound) / bound:.2g}% over the bound of {bound:.3g}"
    return f"an error {error / bound:.3g} times the bound of {bound:.3g}"


def _false_declarations(subject: Subject, plan: Plan, size: int, error: float) -> dict[Promise, str]:
    job, effective = plan.job, plan.effective_bound
    if job.abs_bound is not None:
        if effective is None or not 0 <= effective <= job.abs_bound:
            return {Promise.BOUND: f"effective_bound is {effective} where {job.abs_bound} was asked for"}
        # An error over the bound that was asked for is the input's own finding.
        if effective < error <= job.abs_bound:
            return {Promise.BOUND: str(_excess(error, effective))}
    # Other shapes may have to be padded to whole blocks.
    if subject.kind is Kind.FIXED_RATE and job.size == ORDINARY_SIZE:
        codec = subject.create()
        rate = getattr(codec.options, codec.rate_option)
        if size > rate * job.size / 8 + _HEADER_BYTES:
            return {Promise.SIZE: f"it wrote {8 * size / job.size:.3g} bits per value at a rate of {rate:g}"}
    return {}
