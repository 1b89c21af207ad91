"""The `ring` workload, after Wei et al., PASC 2021."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from compressors.codec import source_hash
from harness.data import Field
from harness.errors import SkipError, UsageError
from harness.workloads.accuracy import largest_magnitude, refuse_overflow, rounding_allowance
from harness.workloads.interface import Count, Outcome, Trial, Workload, WorkloadOptions
from harness.workloads.ranks import Ranks, cuda_aware
from harness.workloads.ring.circuit import Circuit, Slice, Transport, block_of, choose_buffers


class RingOptions(WorkloadOptions):
    ring_size: Count | None = None
    """By default, all the ranks."""
    depth: Count = 8
    """The size of the accumulator, in blocks."""
    buffers: Literal["auto", "device", "pinned"] = "auto"


class Ring(Workload):
    Options = RingOptions
    description = "Blocks go round a ring of MPI ranks, into an accumulator that is split among them"
    axis = "ring_size"
    headings: ClassVar[Mapping[str, str]] = {
        "sent_bytes": "Sent",
        "sum_seconds": "Final sum",
        "buffers_used": "Buffers",
    }
    time_note = (
        "Time is one pass of the slowest rank: compressing, every step and every fold. Sent is per rank. The "
        "final sum of the sub-rings is never compressed, and is timed apart, in the uncompressed rows."
    )
    memory_note = (
        "Memory is per rank: its slice, its block, its buffers on the device, and a GPU codec's scratch."
    )
    uses_ranks = True

    @property
    def version(self) -> str:
        return source_hash(Path(__file__).parent)

    def check(self, field: Field) -> None:
        if not field.shape:
            raise UsageError(f"{field.dataset} {field.name} is a single value; a ring needs an array")

    def run(self, trial: Trial) -> Outcome:
        assert trial.ranks
        ranks, size = trial.ranks, self.options.ring_size or trial.ranks.size
        if ranks.size % size:
            raise SkipError(
                f"a ring of {size} needs a multiple of {size} ranks, and the job has {ranks.size}"
            )
        if size == 1 and trial.compression:
            raise SkipError("a ring of one rank sends nothing, so only its baseline is run")
        with _split(ranks, *divmod(ranks.rank, size)) as (ring, across), np.errstate(all="ignore"):
            return self._run_in(ring, across, ranks, trial)

    def _run_in(self, ring: Any, across: Any, ranks: Ranks, trial: Trial) -> Outcome:
        field, compression = trial.data, trial.compression
        buffers = choose_buffers(self.options.buffers, trial.device, ranks.comm.allgather(cuda_aware()))
        transport, plan, scratch_bytes = Transport(buffers), None, 0
        with ranks.together():
            magnitude = largest_magnitude(field)
            refuse_overflow(field.dtype, ranks.size * magnitude)
            block = block_of(field, ranks.rank, ranks.size)
            if compression:
                plan, scratch_bytes = compression.prepare(block), compression.scratch_bytes(block)
                compression.pack(plan, block)
                magnitude += compression.max_error
            part = Slice(field, self.options.depth, ring.rank, ring.size)
            circuit, staging = Circuit(ranks, ring, transport, block, part, plan), transport.new_sum_staging()

        def sum_rings() -> None:
            if across.size > 1:
                transport.sum_across(ranks, across, part.values, staging)

        time = trial.time(circuit.run)
        summing = trial.time(sum_rings) if across.size > 1 and not compression else None

        with ranks.together():
            part.values.fill(0)
        circuit.run()
        sum_rings()
        with ranks.together():
            if plan:
                plan.wait()
            error = part.error(field, ranks.size)

        everyone = range(ranks.size)
        return Outcome(
            time=time,
            memory_bytes=circuit.device_bytes + scratch_bytes,
            result_error=error,
            # In each sub-ring, the rank that holds this slice folds its own block uncompressed.
            gain=part.total_weight(each for each in everyone if each % ring.size != ring.rank),
            rounding=rounding_allowance(field.dtype, ranks.size, part.total_weight(everyone), magnitude),
            figures={
                "ring_size": ring.size,
                "sent_bytes": max(ranks.comm.allgather(circuit.sent_bytes)),
                "slice_bytes": max(ranks.comm.allgather(part.values.nbytes)),
                "pinned_bytes": circuit.staging_bytes,
                "sum_seconds": summing.seconds if summing else None,
                "buffers_used": buffers,
            },
        )


@contextlib.contextmanager
def _split(ranks: Ranks, number: int, position: int) -> Iterator[tuple[Any, Any]]:
    """This rank's ring, and the ranks that hold the same slice in the other rings."""
    ring, across = ranks.comm.Split(number, position), ranks.comm.Split(position, number)
    try:
        yield ring, across
    finally:
        ring.Free()
        across.Free()
