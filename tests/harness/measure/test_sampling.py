import itertools
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest

from compressors import CodecError
from compressors.bounds import Bound
from harness.measure import gpu_state, timer
from harness.measure.matching import Knob, match_target
from harness.measure.timer import sample_until_steady
from harness.sweep.schema import TimingSettings

PATIENT = TimingSettings(max_seconds=1e6)


def test_steady_samples_stop_at_the_minimum_and_ignore_an_outlier():
    timing = sample_until_steady(itertools.chain([50.0], itertools.repeat(2.0)).__next__, PATIENT)
    assert (timing.seconds, timing.spread, timing.samples, timing.noisy) == (2, 0, 10, False)


def test_noise_takes_more_samples_and_is_flagged():
    timing = sample_until_steady(itertools.cycle([0.95, 1.0, 1.05]).__next__, PATIENT)
    assert (timing.seconds, timing.noisy) == (1, True)
    assert timing.spread == pytest.approx(0.1)
    assert 300 < timing.samples < 400


def test_budget_ends_the_sampling():
    timing = sample_until_steady(lambda: 1.0, TimingSettings(max_seconds=1e-12))
    assert (timing.samples, timing.noisy) == (1, True)


def test_throttled_samples_are_left_out(monkeypatch):
    monkeypatch.setattr(timer, "throttling", itertools.chain(["hot"] * 4, itertools.repeat("")).__next__)
    timing = sample_until_steady(itertools.chain([9.0] * 4, itertools.repeat(2.0)).__next__, PATIENT, "gpu")
    assert (timing.seconds, timing.spread, timing.samples) == (2, 0, 10)
    assert (timing.throttled_samples, timing.doubt) == (4, "")


def test_a_gpu_that_stays_throttled_gives_a_time_in_doubt(monkeypatch):
    monkeypatch.setattr(timer, "throttling", lambda: "thermal")
    timing = sample_until_steady(lambda: 9.0, TimingSettings(max_seconds=0.05), "gpu")
    assert (timing.seconds, timing.doubt) == (9, "the GPU was throttled in most samples (thermal)")


@pytest.mark.parametrize(
    ("reasons", "clock", "found"),
    [
        (0x44, 600, "power cap, thermal (hardware): 600 of 1980 MHz"),
        (0x4, 1900, ""),
        (0x3, 600, ""),
        (0, 345, ""),
    ],
)
def test_only_a_slowdown_that_costs_much_of_the_clock_is_throttling(monkeypatch, reasons, clock, found):
    nvml = SimpleNamespace(
        NVML_CLOCK_SM=1,
        nvmlDeviceGetCurrentClocksThrottleReasons=lambda _: reasons,
        nvmlDeviceGetClockInfo=lambda *_: clock,
        nvmlDeviceGetMaxClockInfo=lambda *_: 1980,
    )
    monkeypatch.setattr(gpu_state, "ask_nvml", lambda question: question(nvml, None))
    assert gpu_state.throttling() == found


@pytest.mark.parametrize(
    ("achieve", "achieved"), [(lambda bound: -6.0 * np.floor(np.log2(bound)), 60), (lambda _: np.inf, np.inf)]
)
def test_search_ends_where_the_target_cannot_be_met(achieve, achieved):
    target = Bound("psnr", 62)
    match = match_target(target, Knob.relative_bound(target), achieve)
    assert (match.achieved, match.met) == (achieved, False)
    assert match.trials < 35


def test_search_stops_short_of_settings_that_the_codec_refuses():
    def ratio(bound):
        if bound < 2e-5:
            raise CodecError("the codes overflow")
        return 32 / -np.log2(bound)

    target = Bound("ratio", 2.1)
    assert match_target(target, Knob.relative_bound(target), ratio).met
    assert match_target(Bound("ratio", 1.5), Knob.relative_bound(target), ratio).setting == pytest.approx(
        2e-5, rel=0.03
    )


@pytest.mark.parametrize(("annotation", "rate"), [(int, 15), (Literal[8, 24], 24)])
def test_search_keeps_to_the_rates_that_the_option_allows(annotation, rate):
    target = Bound("ratio", 2.1)
    match = match_target(target, Knob.rate(target, 32, annotation), lambda rate: 32 / rate)
    assert (match.setting, type(match.setting), match.met) == (rate, int, False)
