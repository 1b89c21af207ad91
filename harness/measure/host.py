"""Host-to-host times: from a NumPy array to a stream's bytes and back, by the steps that the library's calls
take once they have their plan. They include the copies over the link, allocating, and the checksum."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from compressors import Batch, Plan
from compressors.arrays import Array, move
from compressors.stream import batches, container, payloads
from compressors.stream.container import Header
from harness.measure.timer import Timing, host_seconds, sample_until_steady
from harness.sweep.schema import TimingSettings


def time_from_host(
    coder: Plan | Batch, header: Header, arrays: Sequence[NDArray[Any]], settings: TimingSettings
) -> tuple[dict[str, Timing], Sequence[Array]]:
    """The record's two times, and the decoded arrays."""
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
