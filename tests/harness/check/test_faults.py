"""Each check fails for a codec with that fault, says why, and blames no other part of the contract."""

import re

import numpy as np
import pytest

from harness.check.checker import Checker
from harness.check.inputs import Sample, fitted, large_arrays
from harness.check.round_trips import Verdict, try_sample
from harness.check.uses import check_stream

SIZES = "tiny and odd sizes"
GUARDS, INPUT, SIZE = "stays inside its arrays", "leaves its input unchanged", "keeps to its declared size"

ON_EITHER_DEVICE = {
    "Copy": {},
    "SkipsTheLastValue": {SIZES: "1025: the bits differ", "writes every value": "what the output held"},
    "OverrunsBuffer": {GUARDS: "33: it wrote 12 bytes past the end of the buffer"},
    "UnderrunsOutput": {GUARDS: "8 bytes before the start of the output"},
    "ChangesData": {INPUT: "changed its input"},
    "ChangesPayload": {INPUT: "decompressing changed the payload"},
    "NeedsMoreAlignment": {"needs only its declared alignment": "error of 1 .* aligned to 4 bytes"},
}
ON_THE_CPU = {
    "OnlyPointwise": {},
    "UnderstatesSize": {SIZES: "32768: the bits differ"},
    "OverstatesSize": dict.fromkeys([SIZES, SIZE], "reports 133 bytes, but max_payload_bytes is 132"),
    "OutgrowsItsMaximum": dict.fromkeys([SIZES, SIZE], "132 bytes, more than its max_payload_bytes of 131"),
    "WorksOnce": {"reuses a plan": "array 2 through one plan"},
    "MisplacesRegions": {"decodes a region": "differs"},
    "KeepsStateInAGlobal": {"decodes in a fresh process": "IndexError"},
    "ForgetsToStoreAnOption reverse=true": {"decodes in a fresh process": "stored_options"},
    "RefusesEverything": {"ordinary fields": "refuses them all.*it takes nothing"},
    "LosesNan": {"NaN": "a NaN or an infinity appeared, vanished"},
    "FlushesSubnormals": {"subnormals": r"3e\+03 times the bound"},
    "BoastsOfItsBound": {"keeps to its effective bound": "4 times the bound of 1e-07"},
    "ExceedsItsRate": {SIZE: "32 bits per value at a rate of 8"},
    "FixedRateOfZeros": dict.fromkeys(["ordinary fields", SIZES, "odd shapes", "axes of length 1"], "PSNR"),
}


def outcomes_of(checker, codec, device="cpu"):
    name, *options = codec.split()
    return dict(checker.check(checker.find(name, options, device), leaks=False))


def failures(outcomes):
    return {name: detail for name, (verdict, detail) in outcomes.items() if verdict is Verdict.FAILS}


def assert_fails_only(outcomes, expected):
    found = failures(outcomes)
    assert found.keys() == expected.keys(), found
    for name, pattern in expected.items():
        assert re.search(pattern, found[name]), found[name]


@pytest.mark.parametrize("codec", ON_EITHER_DEVICE)
def test_faults_in_memory(checker, codec, device):
    assert_fails_only(outcomes_of(checker, codec, device), ON_EITHER_DEVICE[codec])


@pytest.mark.parametrize("codec", ON_THE_CPU)
def test_other_faults(checker, codec):
    assert_fails_only(outcomes_of(checker, codec), ON_THE_CPU[codec])


def test_textbook_quantiser_fails_the_inputs_that_aim_at_it(checker):
    found = failures(outcomes_of(checker, "TrustsItsRounding"))
    assert "1.56 times the bound of 0.005" in found["ramp beyond float32's resolution"]
    assert "% over the bound of 0.01" in found["rounding ties"]
    assert "times the bound" in found["codes that overflow"]
    assert "9.97e+38 times the bound" in found["fill values"]
    assert found.keys() >= {
        "NaN",
        "infinities",
        "huge bound",
        "tiny range",
        "constant field, bound 0",
        "incompressible data",
        "relative bounds 1e-1 to 1e-16",
        "integer runs and wide integers",
    }


@pytest.mark.full
def test_a_crash_a_hang_and_an_error_each_fail_one_check(checker, worker):
    tested = checker.find("CrashesHangsAndRaises", [], "cpu")
    outcomes = dict(Checker(worker, time_limit=3).check(tested, leaks=False))
    expected = {SIZES: "31: .*signal 11", "odd shapes": "time limit", "axes of length 1": "too narrow"}
    assert_fails_only(outcomes, expected)
    assert outcomes["decodes in a fresh process"].verdict is Verdict.HOLDS


def test_without_a_reader_the_worker_is_restarted_to_decode(worker):
    found = failures(outcomes_of(Checker(worker, 120), "KeepsStateInAGlobal"))
    assert list(found) == ["decodes in a fresh process"]


def test_inputs_are_fitted_to_the_declarations_and_limits_are_no_failures(checker):
    outcomes = outcomes_of(checker, "OnlyCubesOfDoubles")
    assert not failures(outcomes)
    assert outcomes["NaN"] == outcomes["odd shapes"] == (Verdict.HOLDS, "exact")
    assert outcomes[SIZES] == (Verdict.HOLDS, "exact; refuses 5 of 13: it needs at least 32 values")
    outcomes = outcomes_of(checker, "OnlyBytes")
    assert not failures(outcomes)
    assert outcomes["NaN"] == outcomes["odd shapes"] == (Verdict.HOLDS, "")


def test_large_inputs_stay_large_when_fitted(checker):
    tested = checker.find("OnlyCubesOfDoubles", [], "cpu")
    for samples in large_arrays().values():
        for sample in (fitted(tested, each) for each in samples):
            assert len(sample.shape) == 3
            assert sample.size * sample.values.itemsize > 2**32


def test_repeated_sample_is_checked_to_its_end(checker, worker, device):
    sample = Sample(np.arange(251, dtype="f4"), 1e-2, (25, 41))
    assert worker.call(try_sample, checker.find("Copy", [], device), sample).completed
    assert worker.call(try_sample, checker.find("SkipsTheLastValue", [], device), sample).fault


def test_host_leak(checker):
    assert checker.check_leaks(checker.find("Copy", [], "cpu")).verdict is Verdict.HOLDS
    verdict, detail = checker.check_leaks(checker.find("LeaksArrays", [], "cpu"))
    assert verdict is Verdict.FAILS
    assert re.search(r"host memory grows by 1\d\d\.\d kB per plan", detail)


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
@pytest.mark.parametrize("codec", ["LeaksArrays", "LeaksAtTheDriver"])
def test_device_leak(checker, codec):
    verdict, detail = checker.check_leaks(checker.find(codec, [], "gpu"))
    assert verdict is Verdict.FAILS
    assert "device memory grows" in detail


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("codec", "verdict", "detail"),
    [
        ("CompressesOnTheNullStream", Verdict.FAILS, "compressing: its work ran outside"),
        ("DecompressesOnTheNullStream", Verdict.FAILS, "decompressing: its work ran outside"),
        ("DeclaresTheNullStream", Verdict.HOLDS, "a stream of its own"),
    ],
)
def test_work_on_another_stream(checker, worker, codec, verdict, detail):
    outcome = worker.call(check_stream, checker.find(codec, [], "gpu"))
    assert outcome.verdict is verdict, outcome
    assert detail in outcome.detail


@pytest.mark.gpu
def test_format_that_differs_by_device(checker):
    expected = {"decodes on the other device": "an error of"}
    assert_fails_only(outcomes_of(checker, "DiffersByDevice", "gpu"), expected)
