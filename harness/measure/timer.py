"""The one timer for every codec."""

import statistics
from collections.abc import Callable

from compressors import Plan
from harness.measure.clocks import device_seconds, host_seconds, wall_seconds
from harness.measure.sampling import Timing, sample_until_steady
from harness.sweep.schema import TimingSettings

_WALL_SAMPLES = 3


def time_call(
    plan: Plan, call: Callable[[], object], wait: Callable[[], object], settings: TimingSettings
) -> Timing:
    """`call` starts one direction of the plan, and `wait` returns once the host has its outcome."""

    def call_and_wait() -> None:
        call()
        wait()

    call_and_wait()  # loads code and fills pools that a first call alone would pay for
    if plan.job.device == "cpu":
        return sample_until_steady(lambda: host_seconds(call_and_wait), settings)
    timing = sample_until_steady(lambda: device_seconds(call, plan.stream), settings)
    walls = [wall_seconds(call_and_wait, plan.stream) for _ in range(min(_WALL_SAMPLES, timing.samples))]
    return timing.model_copy(update={"wall_seconds": statistics.median(walls)})
