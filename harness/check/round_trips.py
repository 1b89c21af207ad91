"""Round trips that are watched for every broken invariant, and the outcomes that they add up to."""

import enum
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from compressors import CodecError, Kind, Plan, StreamError, UnavailableError
from compressors.arrays import Device, array_module, as_bits, move
from compressors.bounds import Bound
from compressors.errors import InputChangedError, PayloadOverflowError
from compressors.external.command.program import ProgramError
from compressors.plan import PAYLOAD_ALIGNMENT
from compressors.verify import Quality, Verifier, digest
from harness.check.inputs import ORDINARY_SIZE, CodecUnderTest, Sample
from harness.measure.round_trips import run_program

_GUARD_BYTES = 4096
_PATTERN = 0x5A
_HEADER_BYTES = 1024  # what a fixed-rate codec may write beyond its rate


class Verdict(enum.StrEnum):
    HOLDS = "holds"
    FAILS = "FAILS"
    DOES_NOT_APPLY = "does not apply"


class Outcome(NamedTuple):
    verdict: Verdict
    detail: str


def holds(detail: str = "") -> Outcome:
    return Outcome(Verdict.HOLDS, detail)


def fails(cause: str) -> Outcome:
    return Outcome(Verdict.FAILS, cause)


def does_not_apply(reason: str) -> Outcome:
    return Outcome(Verdict.DOES_NOT_APPLY, reason)


class _Guarded:
    """The array starts out holding the guards' pattern, `offset` bytes past a well-aligned address."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, device: Device, offset: int = 0) -> None:
        self._start = _GUARD_BYTES + offset
        self._end = self._start + math.prod(shape) * np.dtype(dtype).itemsize
        self._room = array_module(device).full(self._end + _GUARD_BYTES, _PATTERN, np.uint8)
        self.array = self._room[self._start : self._end].view(dtype).reshape(shape)

    def trespass(self) -> str | None:
        """How far outside the array something was written; None if nothing was."""
        before, after = self._room[: self._start], self._room[self._end :]
        for guard, where in (
            (move(after, "cpu"), "past the end"),
            (move(before, "cpu")[::-1], "before the start"),
        ):
            if (touched := np.flatnonzero(guard != _PATTERN)).size:
                return f"{touched[-1] + 1} bytes {where}"
        return None


class Invariant(enum.StrEnum):
    """What every round trip is watched for, besides its values."""

    OUTPUT = "writes every value"
    GUARDS = "stays inside its arrays"
    INPUT = "leaves its input unchanged"
    SIZE = "keeps to its declared size"
    BOUND = "keeps to its effective bound"


@dataclass
class RoundTrip:
    refusal: str | None = None
    fault: str = ""
    """What is wrong with the values that came back."""
    error: float = 0.0
    share_of_bound: float = 0.0
    broken: dict[Invariant, str] = field(default_factory=dict)
    completed: bool = False
    verified: bool = True


def try_sample(tested: CodecUnderTest, sample: Sample) -> RoundTrip:
    try:
        if not tested.in_process:
            return _watch_program(tested, sample)
        with tested.prepare(sample) as plan, tested.prepare(sample) as reader:
            return watch_round_trip(tested, plan, sample, reader)
    except ProgramError as error:
        return RoundTrip(fault=str(error))
    except (StreamError, UnavailableError):
        raise
    except PayloadOverflowError as error:
        return RoundTrip(fault=str(error), broken={Invariant.SIZE: str(error)})
    except CodecError as error:
        if not str(error):
            return RoundTrip(fault="it refused without naming a limit")
        return RoundTrip(refusal=str(error).removeprefix(f"{tested.label}: "))
    except MemoryError as error:
        if sample.size < 2**30:
            raise
        return RoundTrip(refusal=f"the device has too little memory: {error}")


def _watch_program(tested: CodecUnderTest, sample: Sample) -> RoundTrip:
    """It works on files, so there are no arrays of ours to guard."""
    verifier = Verifier(sample.on(tested.device))
    ran = run_program(tested.create(), verifier, tested.bound(sample), tested.device, timed=False)
    if ran.decoded is None:
        return RoundTrip(fault=ran.details["reason"], verified=False)
    return _judged(tested, sample, verifier.compare(ran.decoded))


def watch_round_trip(
    tested: CodecUnderTest,
    plan: Plan,
    sample: Sample,
    reader: Plan | None = None,
    least_aligned: bool = False,
) -> RoundTrip:
    """Without a `reader`, the plan decodes its own payload."""
    job, reader = plan.job, reader or plan
    offset = max(plan.alignment, job.dtype.itemsize) if least_aligned else 0
    data, out = (_Guarded(job.shape, job.dtype, job.device, offset) for _ in range(2))
    buffer = _Guarded((plan.max_payload_bytes,), np.uint8, job.device, PAYLOAD_ALIGNMENT * least_aligned)
    array_module(job.device).copyto(as_bits(data.array), as_bits(sample.on(job.device)))
    verifier = Verifier(data.array)
    try:
        payload = verifier.compress(plan, buffer.array)
        trip = _judged(tested, sample, verifier.compare(verifier.decompress(reader, payload, out.array)))
    except InputChangedError as error:
        return RoundTrip(broken={Invariant.INPUT: str(error)})
    trip.broken |= _false_declarations(tested, plan, payload.size, trip.error)
    # Once more, now over the right values: one that the decoder skips then differs from the first time.
    reader.settle()
    reader.decompress(payload, data.array)
    reader.wait()
    if int(digest(data.array)) != int(digest(out.array)):
        trip.broken[Invariant.OUTPUT] = "the result depends on what the output held before"
    for name, guarded in (("data", data), ("buffer", buffer), ("output", out)):
        if trespass := guarded.trespass():
            trip.broken[Invariant.GUARDS] = f"it wrote {trespass} of the {name}"
    return trip


def _judged(tested: CodecUnderTest, sample: Sample, quality: Quality) -> RoundTrip:
    bound, values = tested.bound(sample), sample.values
    fault = quality.violation(tested.kind, bound)
    if tested.kind is Kind.FIXED_RATE:
        if not np.isfinite(values).all():
            fault = ""
        elif not fault and sample.smooth and quality.nrmse * float(np.ptp(values)) >= values.std(dtype="f8"):
            fault = f"a PSNR of {quality.psnr:.1f} dB is no better than the field's mean would give"
    error = quality.max_pw_rel_error if bound and bound.mode == "pw_rel" else quality.max_error
    share = error / bound.value if bound and bound.value else 0.0
    return RoundTrip(fault=fault, error=quality.max_error, share_of_bound=share, completed=True)


def _false_declarations(tested: CodecUnderTest, plan: Plan, size: int, error: float) -> dict[Invariant, str]:
    job, effective = plan.job, plan.effective_bound
    if job.abs_bound is not None:
        if effective is None or not 0 <= effective <= job.abs_bound:
            return {Invariant.BOUND: f"effective_bound is {effective} where {job.abs_bound} was asked for"}
        # An error over the bound that was asked for is the input's own finding.
        if effective < error <= job.abs_bound:
            return {Invariant.BOUND: Quality(error, 0, False).violation(tested.kind, Bound("abs", effective))}
    # Other shapes may have to be padded to whole blocks.
    if tested.kind is Kind.FIXED_RATE and job.size == ORDINARY_SIZE:
        codec = tested.create()
        rate = getattr(codec.options, codec.rate_option)
        if size > rate * job.size / 8 + _HEADER_BYTES:
            return {
                Invariant.SIZE: f"it wrote {8 * size / job.size:.3g} bits per value at a rate of {rate:g}"
            }
    return {}


Tried = list[tuple[Sample, RoundTrip]]


def judge_input(tested: CodecUnderTest, tried: Tried) -> Outcome:
    if faulty := [(sample, trip) for sample, trip in tried if trip.fault]:
        sample, worst = max(faulty, key=lambda each: (not each[1].completed, each[1].share_of_bound))
        return fails(f"{sample}: {worst.fault}" + _and_more(len(faulty)))
    refusals = [trip.refusal for _, trip in tried if trip.refusal]
    if len(refusals) == len(tried):
        return does_not_apply(refusals[0])
    if not all(trip.verified for _, trip in tried):
        return does_not_apply("it ran, but writes no output to check")
    if tested.kind is Kind.FIXED_RATE and not np.isfinite(tried[0][0].values).all():
        return does_not_apply("a fixed rate guarantees nothing about them")
    notes = [f"refuses {len(refusals)} of {len(tried)}: {refusals[0]}"] if refusals else []
    if tested.kind is Kind.ERROR_BOUNDED:
        share = max(trip.share_of_bound for _, trip in tried)
        exact = not any(trip.error for _, trip in tried)
        notes.insert(0, "exact" if exact else f"up to {share:.3f} of the bound")
    elif tested.kind is Kind.FIXED_RATE:
        notes.insert(0, "no bound to judge by")
    return holds("; ".join(notes))


def judge_invariant(tested: CodecUnderTest, invariant: Invariant, tried: Tried) -> Outcome:
    if broken := [
        f"{sample}: {trip.broken[invariant]}" for sample, trip in tried if invariant in trip.broken
    ]:
        return fails(broken[0] + _and_more(len(broken)))
    if invariant is Invariant.BOUND and tested.kind is not Kind.ERROR_BOUNDED:
        return does_not_apply(f"it is {tested.kind}")
    completed = sum(trip.completed for _, trip in tried)
    return holds(f"in {completed} round trips") if completed else does_not_apply("no round trip ended")


def _and_more(count: int) -> str:
    return f" (and {count - 1} more)" if count > 1 else ""
