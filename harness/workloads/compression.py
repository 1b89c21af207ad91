"""A codec at its bound, as a workload uses it, and the account of what it did to the workload's data."""

import contextlib
from dataclasses import dataclass
from functools import partial

from compressors import Plan
from compressors.arrays import Array, array_module, device_of
from compressors.bounds import Bound, value_range
from compressors.verify import compare
from harness.errors import SkipError
from harness.measure.costs import measure_preparation
from harness.measure.round_trip import checked_payload_size, poison
from harness.results.record import Record
from harness.sweep.codec_entry import CodecSetting


@dataclass(frozen=True)
class Packed:
    """What became of one array."""

    original_bytes: int
    compressed_bytes: int
    max_error: float
    violation: str


class Compression(contextlib.ExitStack):
    """Takes the bound or rate of the codec's plain round trip on the field. Its plans end with the case."""

    def __init__(self, setting: CodecSetting, round_trip: Record) -> None:
        super().__init__()
        self._setting, self._round_trip = setting, round_trip
        self.account: list[Packed] = []
        self.in_process = True

    def prepare(self, like: Array) -> Plan:
        """A plan for arrays like this one."""
        return self.enter_context(self._new_plan(like))

    def pack(self, plan: Plan, data: Array) -> Array:
        """Untimed: the payload of `data`, verified and entered in the case's ratio and error.

        A workload packs, once, every array that it holds or sends compressed.
        """
        buffer = plan.new_buffer()
        plan.settle()
        plan.compress(data, buffer)
        payload = buffer[: checked_payload_size(plan)].copy()
        decoded = plan.new_array()
        poison(decoded, data)
        with self._new_plan(data) as reader:
            decompress_in_order(reader, payload, decoded)
            reader.wait()
        quality = compare(data, decoded, value_range(data))
        assert self._round_trip.kind
        violation = quality.violation(self._round_trip.kind, Bound.absolute(self._round_trip.abs_bound))
        self.account.append(Packed(data.nbytes, payload.size, quality.max_error, violation))
        return payload

    @property
    def max_error(self) -> float:
        """Of all that was packed."""
        return max((each.max_error for each in self.account), default=0.0)

    def scratch_bytes(self, data: Array) -> int:
        """The GPU memory that a plan for `data` holds. What a CPU codec takes is not known, and is 0."""
        if device_of(data) == "cpu":
            return 0
        costs = self._round_trip.costs
        # Where it can be had, the round trip's figure is better: no other rank was allocating meanwhile.
        if not costs or data.shape != self._round_trip.shape:
            costs = measure_preparation(partial(self._new_plan, data), data)
        return costs.scratch_bytes or 0

    def _new_plan(self, like: Array) -> Plan:
        codec, match = self._setting.create(), self._round_trip.match
        if match and self._round_trip.abs_bound is None:
            codec = self._setting.create(**{codec.rate_option: match.setting})
        self.in_process = codec.in_process
        if problem := codec.unsupported(like.shape, like.dtype):
            raise SkipError(problem)
        return codec.prepare(like.shape, like.dtype, self._round_trip.abs_bound, device_of(like))


def on_callers_stream(plan: Plan) -> bool:
    return plan.job.device == "gpu" and plan.stream.ptr == array_module("gpu").cuda.get_current_stream().ptr


def decompress_in_order(plan: Plan, payload: Array, out: Array) -> None:
    """Work that is queued afterwards finds `out` complete. The host waits only where that takes it."""
    if on_callers_stream(plan):
        plan.decompress(payload, out)
    else:
        plan.settle()
        plan.decompress(payload, out)
        plan.wait()
