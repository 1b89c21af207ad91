"""The timer is tried on codecs that take a known time."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from compressors import Job, Plan
from compressors.arrays import array_module
from harness.measure import timer
from harness.measure.timer import spin, time_call
from harness.sweep.schema import TimingSettings

SPIN = 0.02
SETTINGS = TimingSettings(min_samples=3, max_seconds=0.1)


class Idle(Plan):
    def __init__(self, device):
        super().__init__(Job((1,), np.dtype("f4"), None, device), 0)

    def encode(self, data, buffer):
        pass

    def payload_size(self):
        self.wait()
        return 0

    def decode(self, payload, out):
        pass


class Spinning(Idle):
    """Returns at once, and leaves a kernel running on a stream that no other waits for."""

    def __init__(self, seconds):
        super().__init__("gpu")
        self._seconds, self._stream = seconds, array_module("gpu").cuda.Stream(non_blocking=True)

    @property
    def stream(self):
        return self._stream

    def encode(self, data, buffer):
        spin(self._stream, self._seconds)


def compressing(plan):
    data, buffer = plan.new_array(), plan.new_buffer()
    return lambda: plan.encode(data, buffer)


@pytest.mark.gpu
def test_work_on_the_codecs_own_stream_is_timed():
    plan = Spinning(SPIN)
    timing = time_call(plan, compressing(plan), plan.payload_size, SETTINGS, plan.new_array())
    assert timing.seconds >= SPIN
    assert timing.wall_seconds >= SPIN


@pytest.mark.gpu
def test_events_on_the_callers_stream_would_miss_that_work(cupy):
    plan, callers = Spinning(0.5), cupy.cuda.get_current_stream()
    spin(plan.stream, 0)  # loading a kernel, or allocating, could wait for the whole GPU
    timer.device_seconds(lambda: None, callers)
    timer.device_seconds(compressing(plan), callers)
    assert not plan.stream.done
    plan.wait()


@pytest.mark.gpu
def test_event_time_lies_between_the_spin_and_the_wall_time_around_it():
    plan = Spinning(SPIN)
    call = compressing(plan)
    for _ in range(3):
        start = time.perf_counter()
        seconds = timer.device_seconds(call, plan.stream)
        assert SPIN <= seconds <= time.perf_counter() - start


def test_work_that_ends_only_in_the_wait_is_timed_on_the_cpu():
    assert time_call(Idle("cpu"), lambda: None, lambda: time.sleep(SPIN), SETTINGS, None).seconds >= SPIN


def test_first_call_is_left_out(monkeypatch):
    elapsed = []
    monkeypatch.setattr(timer, "time", SimpleNamespace(perf_counter=lambda: sum(elapsed)))

    def compile_once_then_work():
        elapsed.append(SPIN if elapsed else 60)

    timing = time_call(Idle("cpu"), compile_once_then_work, lambda: None, TimingSettings(min_samples=1), None)
    assert (timing.seconds, timing.samples) == (pytest.approx(SPIN), 1)
