"""Whether a plan's work is ordered on the CUDA stream that it names, which is the one that is timed."""

from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import array_module
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import Source
from harness.check.fitting import ordinary_sample
from harness.check.outcome import Outcome, does_not_apply, fails, holds
from harness.check.subject import Subject
from harness.check.trip import watch_trip
from harness.check.uses import largest_error, tolerance

_SPIN = Source(Path(__file__).with_name("spin.cu"))
_HEAD_START = 0.05  # seconds for work on another stream to overtake


def spin(stream: Any, seconds: float) -> None:
    """Queues a kernel that holds the stream for this long."""
    with stream:
        load_kernel(_SPIN).launch(1, 1, np.uint64(round(seconds * 1e9)))


def check_stream(subject: Subject) -> Outcome:
    if subject.device != "gpu":
        return does_not_apply("it runs on the CPU")
    cupy, sample = array_module("gpu"), ordinary_sample(subject)
    allowed, finish = tolerance(subject, sample), cupy.cuda.Device().synchronize
    with cupy.cuda.Stream(non_blocking=True) as callers, subject.prepare(sample) as plan:
        watch_trip(subject, plan, sample)  # a first call loads code, which waits for the whole GPU
        stream, original = plan.stream, sample.on("gpu")
        data, out, seen = (cupy.zeros_like(original) for _ in range(3))
        buffer = cupy.zeros(plan.max_payload_bytes, np.uint8)
        finish()

        spin(stream, _HEAD_START)
        data.data.copy_from_device_async(original.data, original.nbytes, stream)
        plan.compress(data, buffer)
        payload = buffer[: plan.payload_size()]
        finish()
        plan.decompress(payload, out)
        finish()
        if largest_error(original, out) > allowed:
            return fails("compressing did not wait for the work before it on plan.stream")

        spin(stream, _HEAD_START)
        out.data.memset_async(0, out.nbytes, stream)
        plan.decompress(payload, out)
        seen.data.copy_from_device_async(out.data, out.nbytes, stream)
        finish()
        if largest_error(original, seen) > allowed:
            return fails("decompressing is not ordered with the other work on plan.stream")
        return holds("" if stream.ptr == callers.ptr else "on a stream of its own, not the caller's")
