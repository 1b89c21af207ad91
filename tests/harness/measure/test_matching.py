"""The search for the loosest setting that meets conditions, and pointwise bounds in a sweep."""

import json
import math
from typing import Literal

import numpy as np
import pytest

import compressors
from compressors import CodecError
from compressors.errors import InputChangedError
from harness.errors import UsageError
from harness.measure.matching import Knob, loosest_passing
from harness.sweep.values import REQUIRE
from tests.compressors.measuring import measure
from tests.helpers import waves

BOUND = Knob.relative_bound(REQUIRE)
FIELD = waves((24, 32))


def search(knob, passes):
    tried = {}

    def noted(setting):
        assert setting not in tried
        return tried.setdefault(setting, passes(setting))

    return loosest_passing(knob, noted), tried


@pytest.mark.parametrize("limit", [1.0, 0.3, 1e-3, 2.2e-4, 7e-9, 3e-15])
def test_it_ends_just_below_the_limit(limit):
    match, tried = search(BOUND, lambda bound: bound <= limit)
    assert match.met
    assert limit / 1.04 < match.setting <= limit
    assert match.trials == len(tried) <= 40


def test_it_looks_beyond_a_failure_and_reports_only_what_passed():
    assert 5.8e-4 < search(BOUND, lambda bound: bound < 1e-4 or 4e-4 < bound < 6e-4)[0].setting < 6e-4
    assert 4.8e-3 < search(BOUND, lambda bound: bound < 1.5e-3 or 3e-3 < bound < 5e-3)[0].setting < 5e-3
    assert search(BOUND, lambda bound: bound > 0.1)[0].setting == 1
    for seed in range(20):
        rng = np.random.default_rng(seed)
        match, tried = search(BOUND, lambda bound, rng=rng: rng.random() < 1e-4 / bound)
        assert match.setting == max(bound for bound, passed in tried.items() if passed)


@pytest.mark.parametrize(
    ("annotation", "needed", "found"), [(int, 10.5, 11), (int, 0, 0), (Literal[4, 8, 16], 9, 16)]
)
def test_a_discrete_setting_is_found_exactly(annotation, needed, found):
    assert search(Knob.rate(REQUIRE, 32, annotation), lambda rate: rate >= needed)[0].setting == found


def test_refusals_end_the_range_and_broken_rules_end_the_search():
    def within(least, most, error=CodecError):
        def passes(rate):
            if not least <= rate <= most:
                raise error("out of range")
            return False

        return passes

    knob = Knob.rate(REQUIRE, 32, int)
    match = loosest_passing(knob, within(2, 23))
    assert (match.met, match.setting) == (False, 23)
    with pytest.raises(CodecError, match="out of range"):
        loosest_passing(knob, within(99, 99))
    with pytest.raises(InputChangedError):
        loosest_passing(knob, within(2, 23, InputChangedError))


def test_the_setting_found_passes_and_its_metrics_are_recorded(tmp_path):
    found, _ = measure(tmp_path, FIELD, "cuszp", "{require: {psnr: '>= 70', ssim: '>= 0.9'}}")
    assert (found["status"], found["reason"], found["match"].met) == ("ok", "", True)
    assert 70 <= found["psnr"] < 70.6
    assert found["metrics"].ssim >= 0.9
    assert found["abs_bound"] == pytest.approx(found["match"].setting * np.ptp(FIELD))


def test_it_says_when_nothing_passes_and_an_exact_copy_needs_no_defined_metric(tmp_path):
    found, _ = measure(tmp_path, FIELD, "{name: zfp, mode: rate}", "{require: {pearson: '> 1'}}")
    assert (found["match"].met, found["match"].option, found["match"].setting) == (False, "rate", 32)
    assert "no setting meets the conditions; at the tightest setting, pearson > 1 fails" in found["reason"]
    found, _ = measure(tmp_path, FIELD.ravel(), "zstd", "{require: {dssim: '>= 0.995'}}")
    assert (found["match"].met, found["match"].setting, found["metrics"].dssim) == (True, None, None)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ("{require: {dsim: '>= 0.9'}}", "unknown metric 'dsim'. Did you mean 'dssim'"),
        ("{require: {dssim: 0.9}}", "cannot read the condition"),
        ("{require: {dssim: >= 0.9}}", "put quotes around a value with"),
        ("{require: {dssim: }}", "cannot read the condition 'dssim';"),
        ("{require: {ks: '>= 0.05'}}", "write ks_p >= 0.05"),
        ("{require: {}}", "give rel, abs, pw_rel, psnr, ratio or require"),
        ("{pw_rel: 1}", "pw_rel must be below 1"),
    ],
)
def test_mistakes_are_found_before_anything_runs(tmp_path, bounds, message):
    with pytest.raises(UsageError, match=message):
        measure(tmp_path, FIELD, "cuszp", bounds)


def test_a_pointwise_case_names_its_wrapper_and_counts_its_bytes(tmp_path):
    found, _ = measure(tmp_path, FIELD - 3, "cuszi", "{pw_rel: 1e-2}")
    assert (found["status"], found["wrapper"], found["abs_bound"]) == ("ok", "log", None)
    assert 0.009 < found["max_pw_rel_error"] <= 0.01
    assert found["sign_change_share"] == 0
    stream = compressors.compress(FIELD - 3, "cuszi", pw_rel_bound=1e-2, device="cpu")
    assert found["compressed_bytes"] == len(stream)
    found, _ = measure(tmp_path, FIELD - 3, "cuszi", "{abs: 0.5}")
    assert (found["wrapper"], found["sign_change_share"] > 0) == (None, True)


def test_a_program_gets_the_logarithms_and_their_time_is_added_to_its_own(tmp_path):
    script = 'cp "$0" "$1"; echo $2 > bound; echo took 1e-7'
    entry = {
        "name": "command",
        "compress": ["sh", "-c", script, "{input}", "{stream}", "{abs_bound}"],
        "decompress": ["cp", "{stream}", "{output}"],
        **{"compress_time_pattern": "took (.*)", "time_unit": "s", "runs": 1},
    }
    found, _ = measure(tmp_path, FIELD - 3, json.dumps(entry), "{pw_rel: 0.1}")
    assert (found["status"], found["wrapper"], found["timed_by"]) == ("ok", "log", "self-reported")
    assert float((tmp_path / "bound").read_text()) == pytest.approx(math.log2(1.1), rel=1e-3)
    assert found["compress"].seconds > 1e-7
    assert found["decompress"] is None


def test_conditions_on_small_values_are_met_by_a_pointwise_bound(tmp_path):
    density = np.exp(4 * (FIELD - FIELD.mean()) / FIELD.std())
    found, _ = measure(tmp_path, density, "sz3", "{require: {max_pw_rel_error: '<= 0.05'}}")
    assert (found["status"], found["match"].met, found["match"].option) == ("ok", True, "pw_rel")
    assert (found["wrapper"], found["abs_bound"]) == ("log", None)
    assert found["max_pw_rel_error"] <= 0.05
    assert found["match"].setting > 0.048
    stream = compressors.compress(density, "sz3", pw_rel_bound=found["match"].setting)
    assert found["compressed_bytes"] == len(stream)


def test_a_pointwise_bound_that_takes_more_bytes_is_passed_over(tmp_path):
    noise = np.random.default_rng(0).normal(size=(64, 64)).astype("f4")
    found, _ = measure(tmp_path, noise, "sz3", "{require: {max_error: '<= 5e-4'}}")
    assert (found["match"].met, found["match"].option, found["wrapper"]) == (True, None, None)
    assert found["match"].setting < 1e-4


@pytest.mark.parametrize(("codec", "package"), [("zfp", "zfpy"), ("sperr", "imagecodecs")])
def test_a_codec_that_loses_or_refuses_a_mask_is_searched_through_the_wrapper(tmp_path, codec, package):
    pytest.importorskip(package)
    masked = FIELD.copy()
    masked[:4, :4] = np.nan
    found, _ = measure(tmp_path, masked, codec, "{require: {pearson: '>= 0.999'}}")
    assert (found["status"], found["match"].met, found["wrapper"]) == ("ok", True, "log")
