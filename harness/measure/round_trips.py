"""The timed round trips: of one array, of a batch of chunks, of a program, and from host to host."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from compressors import Batch, Codec, Plan
from compressors.arrays import Array, Device, move
from compressors.bounds import Bound
from compressors.codec import ProgramReport
from compressors.logarithm import Logarithm
from compressors.stream import batches, container, payloads
from compressors.stream.container import Header
from compressors.verify import Verifier
from harness.measure.chunks import Chunks
from harness.measure.gpu_state import gpu_state
from harness.measure.timer import Timing, host_seconds, sample_until_steady, time_call, timing_of
from harness.sweep.schema import TimingSettings


@dataclass(frozen=True)
class RoundTrip:
    payload_bytes: int
    decoded: Array | None
    """None if a program writes no output."""
    timings: dict[str, Timing]
    """By direction. A program may print none."""
    details: dict[str, Any]
    """Further fields of the record."""


def time_round_trip(prepare: Callable[[], Plan], verifier: Verifier, settings: TimingSettings) -> RoundTrip:
    """`prepare` must make a new codec each time, so that the plan which is verified has never compressed."""
    with prepare() as plan:
        buffer, out = plan.new_buffer(), plan.new_array()
        compress = time_call(
            plan, lambda: plan.compress(verifier.data, buffer), plan.payload_size, settings, buffer
        )
        payload = verifier.take_payload(plan, buffer)
        decompress = time_call(plan, lambda: plan.decompress(payload, out), plan.wait, settings, out)
        details = _details(plan)
    with prepare() as reader:
        verifier.decompress(reader, payload, out)
    return RoundTrip(payload.size, out, {"compress": compress, "decompress": decompress}, details)


def chunked_round_trip(
    prepare: Callable[[], Batch], chunks: Chunks, settings: TimingSettings | None
) -> RoundTrip:
    """As `time_round_trip`, and untimed without `settings`. Cutting and joining the field are not timed."""
    timings, details = {}, {}
    with prepare() as batch:
        plan, buffer, rows = batch.plan, batch.new_buffer(), chunks.new_rows()
        compress = partial(batch.compress, chunks.arrays, buffer)
        if settings:
            timings["compress"] = time_call(plan, compress, batch.payload_sizes, settings, buffer)
        else:
            plan.settle()
            compress()
        block, packed = chunks.take_payloads(batch, buffer)
        if settings:
            decompress = partial(batch.decompress, packed, chunks.listed(rows))
            timings["decompress"] = time_call(plan, decompress, batch.wait, settings, rows)
            details = _details(plan)
    return RoundTrip(int(packed.sizes.sum()), chunks.decode(prepare, block, packed, rows), timings, details)


def _details(plan: Plan) -> dict[str, Any]:
    state = gpu_state() if plan.job.device == "gpu" else None
    threads = dict(zip(("threads", "decompress_threads"), plan.threads() or (), strict=False))
    return {"gpu_state": state, "effective_bound": plan.effective_bound, **threads}


def run_program(
    codec: Codec, verifier: Verifier, bound: Bound | None, device: Device, timed: bool
) -> RoundTrip:
    """Its times are its own, but its size and error are measured from its files, where it writes them."""
    data = verifier.data
    if bound and codec.wrapper_for(bound):
        report = Logarithm(codec, data.shape, data.dtype, bound.value, device).run_program(data, timed)
    else:
        report = codec.run_program(codec.job_for(data.shape, data.dtype, bound, device), data, timed)
    timings = {
        direction: _own_timing(report, direction) for direction, seconds in report.seconds.items() if seconds
    }
    claim = f"its own check printed: {report.claimed_violation}" if report.claimed_violation else ""
    details = {"timed_by": "self-reported", "verified": report.verified, "reason": claim}
    details["effective_bound"] = report.effective_bound
    decoded = None if report.decoded is None else move(report.decoded, device)
    return RoundTrip(report.payload_bytes, decoded, timings, details)


def _own_timing(report: ProgramReport, direction: str) -> Timing:
    timing, process = (
        timing_of(report.seconds[direction]),
        statistics.median(report.process_seconds[direction]),
    )
    doubt = ""
    if timing.seconds > max(report.process_seconds[direction]):
        doubt = (
            f"it printed {timing.seconds:.3g} s, but its whole process took {process:.3g} s; check time_unit"
        )
    return timing.model_copy(update={"wall_seconds": process, "doubt": doubt})


def time_from_host(
    coder: Plan | Batch, header: Header, arrays: Sequence[NDArray[Any]], settings: TimingSettings
) -> tuple[dict[str, Timing], Sequence[Array]]:
    """From NumPy arrays to streams' bytes and back: the record's two times, and the decoded arrays.

    These are the steps that the library's calls take once they have their plan, with the copies over the
    link, allocating, and the checksum.
    """
    plan = coder.plan if isinstance(coder, Batch) else coder
    batch = coder if isinstance(coder, Batch) and plan.job.device == "gpu" else None

    def compress() -> Sequence[Any]:
        if batch:
            return batches.encode(batch, header, arrays)
        return [container.pack(header, payloads.encode(plan, each)) for each in arrays]

    def decompress() -> Sequence[Array]:
        coded = [container.unpack(each)[1] for each in streams]
        if batch:
            return batches.decode(batch, coded, None)
        return [move(payloads.decode(plan, each), "cpu") for each in coded]

    def timed(call: Callable[[], object]) -> Timing:
        return sample_until_steady(lambda: host_seconds(call), settings, plan.job.device)

    streams = compress()
    decoded = decompress()
    return {"host_compress": timed(compress), "host_decompress": timed(decompress)}, decoded
