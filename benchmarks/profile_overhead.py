"""Shows whether tracing kernels slows the timings that follow it in the same process. Needs a GPU."""

import statistics
import sys
from functools import partial

import numpy as np

import compressors
from compressors.arrays import move
from harness.measure.breakdown import time_kernels
from harness.measure.timer import device_seconds, wall_seconds
from harness.sweep.schema import TimingSettings

_SAMPLES = 300


def main(codec: str, side: int) -> None:
    data = move(np.sin(np.arange(side**3, dtype=np.float32) / 50).reshape(side, side, side), "gpu")
    with compressors.create(codec).prepare(data.shape, data.dtype, 1e-3, "gpu") as plan:
        call = partial(plan.compress, data, plan.new_buffer())

        def call_and_wait() -> None:
            call()
            plan.payload_size()

        def show(when: str) -> None:
            events = statistics.median(device_seconds(call, plan.stream) for _ in range(_SAMPLES))
            wall = statistics.median(wall_seconds(call_and_wait, plan.stream) for _ in range(_SAMPLES))
            print(
                f"{codec} {side}³, {when}: {1e6 * events:.1f} µs by events, {1e6 * wall:.1f} µs on the host"
            )

        for _ in range(2):
            show("before")
        for count in range(1, 21):
            kernels = time_kernels(plan, {"compress": call}, TimingSettings())["compress"]
            if count in (1, 20):
                show(f"after trace {count}")
        print(f"Its kernels add up to {1e6 * sum(each.seconds for each in kernels):.1f} µs")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
