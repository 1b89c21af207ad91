"""Gives a pointwise-relative bound to a codec that has only an absolute one.

The codec compresses log2 |x| to within a little less than log2(1 + r). The wrapper stores the signs, and the
values that have no usable logarithm: the holes. It corrects nothing, so a codec that breaks its own bound
breaks the pointwise one too.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import FLOATS, Array, Device, array_module, dtype_named, move
from compressors.bounds import Bound
from compressors.codec import Codec, ProgramReport, source_hash
from compressors.errors import BoundError
from compressors.logarithm.cpu import CpuTransform
from compressors.logarithm.gpu import GpuTransform
from compressors.logarithm.layout import FLOAT32_FROM, HEAD_BYTES, Budget, Head
from compressors.plan import EmptyPlan, Job, Plan
from compressors.verify import checked_payload_size
from compressors.wrapper import TransformingPlan

_TIMED_RUNS = 5


def version() -> str:
    return source_hash(Path(__file__).parent)


class Logarithm:
    """The wrapper around one codec, for one job."""

    def __init__(self, codec: Codec, shape: tuple[int, ...], dtype: Any, bound: float, device: Device | None):
        values = logs = dtype_named(dtype).newbyteorder("=")
        job = codec.job_for(shape, values, Bound("abs", 1.0), device)
        if values.name not in FLOATS:
            raise BoundError(
                f"{codec.label} has pointwise bounds only for {' and '.join(FLOATS)}, not {values}"
            )
        if bound < FLOAT32_FROM and not codec.unsupported(job.shape, np.dtype("f8")):
            logs = np.dtype("f8")
        self._codec, self._budget = codec, Budget.of(bound, values, logs)
        self.job = replace(job, abs_bound=None, pw_rel_bound=bound)
        self.inner_job = replace(job, dtype=logs, abs_bound=self._budget.inner_bound)

    def plan(self) -> Plan:
        job = self.inner_job
        if not job.size:
            return EmptyPlan(self.job, 0)
        return _LogarithmPlan(self.job, self._codec.plan_for(job, job.bound, job.device), self._transform())

    def run_program(self, data: Array, timed: bool) -> ProgramReport:
        """The program's own timer cannot see the transform, so that is timed here and added."""
        job, transform, xp = self.job, self._transform(), array_module(self.job.device)
        logs, out = xp.empty(job.shape, self.inner_job.dtype), xp.empty_like(data)
        side = xp.empty(Head.largest(job).inner_start(job), np.uint8)
        head = transform.split(data, logs, side)
        report = self._codec.run_program(self.inner_job, logs, timed)
        report.payload_bytes += head.inner_start(job)
        decoded = logs if report.decoded is None else move(report.decoded, job.device)
        calls: dict[str, Callable[[], object]] = {
            "compress": lambda: transform.split(data, logs, side),
            "decompress": lambda: transform.join(head, side, decoded, out),
        }
        for direction, call in calls.items():
            added = statistics.median(self._seconds(call) for _ in range(_TIMED_RUNS if timed else 1))
            for times in (report.seconds, report.process_seconds):
                times[direction] = [each + added for each in times.get(direction, [])]
        report.decoded = None if report.decoded is None else move(out, "cpu")
        return report

    def _seconds(self, call: Callable[[], object]) -> float:
        started = time.perf_counter()
        call()
        if self.job.device == "gpu":
            array_module("gpu").cuda.get_current_stream().synchronize()
        return time.perf_counter() - started

    def _transform(self) -> CpuTransform | GpuTransform:
        transform = GpuTransform if self.job.device == "gpu" else CpuTransform
        return transform(self.job, self.inner_job.dtype, self._budget.reach)


class _LogarithmPlan(TransformingPlan):
    """On the GPU each call waits once for its stream: the host must know where the inner payload starts."""

    def __init__(self, job: Job, inner: Plan, transform: CpuTransform | GpuTransform) -> None:
        super().__init__(job, inner)
        self.max_payload_bytes += Head.largest(job).inner_start(job)
        self.min_payload_bytes += HEAD_BYTES
        self._transform, self._start = transform, 0

    def encode(self, data: Array, buffer: Array) -> None:
        with self.on_stream():
            head = self._transform.split(data, self.transformed, buffer)
            self._start = head.inner_start(self.job)
            if (padding := buffer[head.sections(self.job)[-1].stop : self._start]).size:
                padding.fill(0)
        self.inner.compress(self.transformed, buffer[self._start :][: self.inner.max_payload_bytes])

    def payload_size(self) -> int:
        return self._start + checked_payload_size(self.inner)

    def decode(self, payload: Array, out: Array) -> None:
        with self.on_stream():
            head = Head.read(move(payload[:HEAD_BYTES], "cpu").tobytes(), self.job, payload.size)
        self.inner.decompress(payload[head.inner_start(self.job) :], self.transformed)
        with self.on_stream():
            self._transform.join(head, payload, self.transformed, out)

    def wait(self) -> None:
        super().wait()
        self._transform.check()

    def counters(self) -> dict[str, float]:
        own = self.last_compressed()[1][self._start :]
        counters = self.inner_counters(self.transformed, own)
        if not any(name.endswith("_bytes") for name in counters):
            counters = counters | {"logarithm_bytes": own.size}
        return counters | {"sign_and_zero_bytes": self._start}
