"""Gains, BD-rates, ablations, the verdict and the macros."""

import csv
import io
import math
import re

import numpy as np
import pytest

from harness.report.claims import OVERALL, rate_factor
from harness.report.paper import macros
from harness.report.tables import build_tables
from harness.report.verdict import Claims, verdict
from harness.sweep.report_settings import TableEntry
from tests.harness.report import made_up
from tests.harness.report.made_up import (
    FAILED,
    FILLED,
    HOSTILE,
    LOSSLESS,
    OFF_STREAM,
    SKIPPED,
    cases,
    sampled_once,
)

FAR_BROKEN = {"status": "violated", "reason": "over", "max_error": 2}


def record(*numbers, label="C", **changes):
    """Each label is a codec of its own, so that `ours="C"` fits one."""
    return made_up.record(*numbers, label=label, **{"codec": label.lower()} | changes)


def table(frame, name, **entry):
    return build_tables(frame, [TableEntry(name=name, **entry)])[0]


def lines(made):
    return list(csv.DictReader(io.StringIO(made.to_csv())))


def said(*records, **style):
    frame = cases(*records, **style)
    return " ".join(verdict(frame, Claims(frame)))


def test_gains_are_geometric_means_per_data_set_and_overall_with_their_noise():
    sizes = {("one", "a"): 50, ("one", "b"): 25, ("two", "a"): 200}
    ours = [
        record(size, size / 100, 0.03, dataset=data, field=field) for (data, field), size in sizes.items()
    ]
    theirs = [record(spread=0.04, label="D", dataset=data, field=field) for data, field in sizes]
    found = lines(table(cases(*ours, *theirs, ours="C"), "gains"))
    assert [line["Data set"] for line in found] == ["one", "two", OVERALL]
    for metric in ("Ratio", "Compression speed", "Decompression speed"):
        numbers = [float(line[f"{metric} {each}"]) for line in found for each in ("mean", "min", "max")]
        assert numbers == pytest.approx([8**0.5, 2, 4, 0.5, 0.5, 0.5, 4 ** (1 / 3), 0.5, 4], rel=1e-12)
    assert float(found[-1]["Compression speed ±%"]) == pytest.approx(5)


@pytest.mark.parametrize("flaw", [FAR_BROKEN, FAILED, FILLED])
def test_no_gain_rests_on_a_case_that_is_not_ranked(flaw):
    ours = [record(50), record(1, field="b", **flaw)]
    frame = cases(*ours, record(label="D"), record(label="D", field="b"), ours="C")
    assert [str(cell) for cell in table(frame, "gains").cells[0][3:6]] == ["2.00⊂", "2.00", "2.00"]
    assert (
        "2.00× that of D (from 2.00× to 2.00× over 1 case; some cases failed"
        in verdict(frame, Claims(frame))[0]
    )
    assert r"{\gpRatioGainOverD}{2.00\gpMarks{$\subset$}}" in macros(frame, Claims(frame))


@pytest.mark.parametrize("lacking", "CD")
def test_a_skipped_case_leaves_the_claim_partial(lacking):
    second = [record(label=each, field="b", **SKIPPED if each == lacking else {}) for each in "CD"]
    frame = cases(record(50), record(label="D"), *second, ours="C")
    assert str(table(frame, "gains").cells[0][3]) == "2.00⊂"
    assert f"Some cases were skipped for {lacking}." in verdict(frame, Claims(frame))
    ours = re.search(r"\{\\gpRatio\}.*", macros(frame, Claims(frame)))[0]
    assert ("subset" in ours) == (lacking == "C")


def test_doubted_time_gives_no_speed_up_and_unknown_noise_is_said():
    frame = cases(record(50, 0.5, **OFF_STREAM), record(label="D"), ours="C")
    assert [str(cell) for cell in table(frame, "gains").cells[0][3:7:3]] == ["2.00", "none⊘"]
    assert "CompressGain" not in macros(frame, Claims(frame))
    assert "noise unknown" in said(record(**sampled_once(0.5)), record(label="D"), ours="C")
    assert "within the noise" in said(record(seconds=0.99, spread=0.04), record(label="D"), ours="C")


def test_gains_never_compare_two_gpus_or_unequal_errors_and_filters_keep_ours():
    fixed = record(label="Z", kind="fixed-rate", bound=None, bound_mode=None)
    others = [record(label=label) for label in "DE"]
    frame = cases(record(), *others, record(label="F", device_name="Other"), fixed, ours="C")
    assert [line["Baseline"] for line in lines(table(frame, "gains"))] == ["D (Card)", "E (Card)"]
    assert "Not compared: F (Other), Z (Card)." in table(frame, "gains").notes
    assert [line["Baseline"] for line in lines(table(frame, "gains", codecs="E"))] == ["E"]


def test_bd_rate_agrees_with_an_independent_implementation():
    import bjontegaard

    random = np.random.default_rng(0)
    for _ in range(50):
        ours, theirs = (
            np.c_[
                np.sort([*random.uniform(40, 100, count), low, low + 70]),
                np.exp(random.uniform(0.1, 1, count + 2).cumsum()),
            ]
            for count, low in zip(random.integers(1, 8, 2), random.uniform(30, 40, 2), strict=True)
        )
        expected = bjontegaard.bd_rate(
            *theirs.T[::-1], *ours.T[::-1], "pchip", require_matching_points=False, min_overlap=0
        )
        assert 100 * (rate_factor(ours[::-1], theirs)[0] - 1) == pytest.approx(expected, abs=1e-9)


def curve(label, sizes, psnrs, **changes):
    points = enumerate(zip(sizes, psnrs, strict=True), 1)
    return [record(size, label=label, psnr=psnr, bound=10.0**-at, **changes) for at, (size, psnr) in points]


def test_bd_rate_covers_only_the_shared_range_and_joins_fixed_rates():
    ours = curve("C", [10, 20, 40, 80], [20, 40, 60, 80])
    fixed = {"label": "Z", "kind": "fixed-rate", "bound": None, "bound_mode": None}
    rates = [
        record(40 * rate, psnr=40 + 20 * math.log2(rate), options={"rate": rate}, **fixed)
        for rate in (1, 2, 8)
    ]
    apart, short = curve("D", [1, 2, 3], [90, 100, 110]), curve("E", [1, 2], [30, 50])
    broken = curve("F", [1, 2, 3], [30, 50, 70], **FAR_BROKEN)
    found = lines(table(cases(*ours, *rates, *apart, *short, *broken, ours="C"), "bd-rate"))
    assert [float(found[0][name]) for name in ("BD-rate, %", "From dB", "To dB")] == pytest.approx(
        [-50, 40, 80]
    )
    assert [(line["Baseline"], line["BD-rate, %"]) for line in found[1:]] == [
        (each, "none") for each in "DEF"
    ]
    assert "C needs 50.0% fewer bits than Z" in said(*ours, *rates, ours="C")


@pytest.mark.parametrize(
    ("values", "names"), [((8, 2), ["2", "8"]), (("b", "a"), ["b", "a"]), ((True, False), ["on", "off"])]
)
def test_ablation_of_a_number_a_name_or_a_switch(values, names):
    sizes = dict(zip(names, (100, 50), strict=True))
    texts = {True: "on", False: "off"} if values[0] is True else {}
    records = [
        record(
            sizes[texts.get(value, str(value))],
            label=f"C{value}",
            codec="c",
            field=field,
            options={"k": value, "fixed": 1},
        )
        for value in values
        for field in "ab"
    ]
    found = lines(table(cases(*records, record(label="D", codec="d")), "ablation", option="k"))
    assert [line["Setting"] for line in found] == [f"k={name}" for name in names]
    assert [float(line["Ratio ×"]) for line in found] == pytest.approx([1, 2])


def test_ablation_starts_from_ours_and_changes_one_option_at_a_time():
    grid = [record(25 * x * y, options={"x": x, "y": y}) for x in (1, 2) for y in (1, 4)]
    found = lines(table(cases(*grid, ours="C x=2 y=4"), "ablation"))
    assert [(line["Study"], line["Setting"], round(float(line["Ratio ×"]), 9)) for line in found] == [
        ("C y=4, x", "x=2", 1),
        ("C y=4, x", "x=1", 2),
        ("C x=2, y", "y=4", 1),
        ("C x=2, y", "y=1", 4),
    ]


def test_verdict_without_ours_names_the_leaders_that_are_ranked():
    cheat = record(1, 0.5, label="Cheat", **FAR_BROKEN)
    text = said(record(50, 2), record(label="D"), cheat, record(label="L", **LOSSLESS))
    assert "Ratio: C leads with 8.00, 2.00× that of D." in text
    assert "Compression speed: D leads with 4.00 GB/s, 2.00× that of C." in text
    assert "broken by more than 1%, or data is lost, by Cheat." in text
    assert "Lossless codecs, by geometric means over 1 case in set: Ratio: L," in text
    assert "C and D are level within the noise" in said(record(seconds=0.99, spread=0.04), record(label="D"))
    assert "speed: C leads" not in said(record(**sampled_once(0.5)), record(label="D"))
    assert "set (generated)" in said(record(origin="generated")).rpartition("The data includes")[2]


def test_macros_have_names_of_their_own_and_users_names_stay_text():
    baselines = [record(label=name) for name in (*HOSTILE, "SZ3", "SZ-3")]
    frame = cases(record(50, label="50% \\ours"), *baselines, ours="50*")
    text = macros(frame, Claims(frame))
    names = re.findall(r"^\\newcommand\{\\(.*?)\}", text, re.MULTILINE)
    assert len(set(names)) == len(names)
    assert all(name.isalpha() and name.isascii() for name in names)
    assert r"\newcommand{\gpOurs}{50\% \textbackslash{}ours}" in text
    assert r"\newcommand{\gpRatioGainOverSZThree}{2.00}" in text
    assert r"\input" not in text


def test_a_bd_rate_does_not_mix_pointwise_results_into_a_curve():
    def curve(label, size, psnrs, **changes):
        return [record(size * each, label=label, psnr=each, bound=1 / each, **changes) for each in psnrs]

    pointwise = curve("C", 5, (30, 50, 70), bound_mode="pw_rel", abs_bound=None)
    theirs = curve("D", 2, (20, 40, 60, 80))
    rates = Claims(cases(*curve("C", 1, (20, 40, 60, 80)), *pointwise, *theirs, ours="C")).bd_rates
    assert [each.percent for each in rates.values()] == pytest.approx([-50, -50])


def test_a_data_set_that_not_all_codecs_ran_on_has_a_verdict_of_its_own():
    sizes = {"one": {"A": 10, "B": 20, "C": 40}, "two": {"A": 40, "B": 20}}
    records = [
        record(size, label=label, dataset=data) for data in sizes for label, size in sizes[data].items()
    ]
    text = said(*records, record(dataset="three", match={"met": False, "trials": 1}))
    assert "in one: Ratio: A leads" in text
    assert "in two: Ratio: B leads" in text
    assert "For the other data sets, see the tables: three." in text
