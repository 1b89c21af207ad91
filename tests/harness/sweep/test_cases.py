import pickle
from typing import Literal

import pytest

from harness.errors import UsageError
from harness.run.planning import plan_work
from harness.sweep.options import swept_values
from harness.sweep.yaml_reader import Unquoted


@pytest.fixture
def plan(read):
    def work(codecs, datasets="{name: zeros, size: 8}", bounds="{rel: [1e-2, 1e-3], abs: 0.5}"):
        return plan_work(read(f"datasets: [{datasets}]\ncodecs: [{codecs}]\nbounds: {bounds}"))

    return work


def test_options_and_bounds_multiply_and_repeats_run_once(plan):
    (work,) = plan("{name: cuszp, mode: [plain, outlier]}, {name: CUSZP, mode: plain}")
    bounds = [("rel", 1e-2), ("rel", 1e-3), ("abs", 0.5)]
    expected = [(mode, bound) for mode in ("plain", "outlier") for bound in bounds]
    assert [(case.codec.options["mode"], case.bound) for case in work.cases] == expected
    assert pickle.loads(pickle.dumps(work)) == work


def test_a_lossless_codec_runs_once_per_setting(plan):
    (work,) = plan(
        "{name: nvcomp-ans, chunk_size: [16KiB, 64KiB], states_per_lane: [1, 2], skip_validate: yes}"
    )
    options = [case.codec.options for case in work.cases]
    assert [(each["chunk_size"], each["states_per_lane"]) for each in options] == [
        (size, states) for size in (16384, 65536) for states in (1, 2)
    ]
    assert all(each["skip_validate"] is True for each in options)
    assert {case.bound for case in work.cases} == {None}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("[RLE, for]", [["rle", "for"]]), ("[[for], [delta, for]]", [["for"], ["delta", "for"]])],
)
def test_an_option_that_is_a_list_is_swept_by_a_list_of_lists(plan, typed, expected):
    (work,) = plan(f"{{name: nvcomp-cascaded, encodings: {typed}}}")
    assert [case.codec.options["encodings"] for case in work.cases] == expected


@pytest.mark.parametrize(
    ("annotation", "typed", "expected"),
    [
        (str, "1.10", "1.10"),
        (float, "1e-3", 1e-3),
        (Literal["on", "off"], "off", "off"),
        (int | str, "010", 10),
    ],
)
def test_an_options_type_decides_what_unquoted_text_means(annotation, typed, expected):
    (value,) = swept_values("option", Unquoted(typed), annotation)
    assert (value, type(value)) == (expected, type(expected))


def test_a_list_within_a_mapping_is_swept(plan):
    program = (
        "name: command, kind: lossless, device: CPU, compress: [cp, '{input}', '{stream}', '{a}', '{b}']"
    )
    (work,) = plan(f"{{{program}, variables: [{{a: [1, 2], b: [x, 1.10]}}, {{a: 3, b: y}}]}}")
    swept = [tuple(case.codec.options["variables"].values()) for case in work.cases]
    assert swept == [("1", "x"), ("1", "1.10"), ("2", "x"), ("2", "1.10"), ("3", "y")]


def test_the_sweep_needs_no_codecs_if_every_data_set_has_its_own(read):
    (work,) = plan_work(read("datasets: {name: zeros, codecs: lz4}\nworkloads: []"))
    assert [case.codec.name for case in work.cases] == ["lz4"]


def test_a_codecs_bounds_come_before_a_data_sets_and_those_before_the_sweeps(plan):
    work = plan(
        "{name: cuszp, mode: plain, bounds: {abs: 1}}, cuszp",
        "{name: zeros, size: 8, bounds: {abs: 2}}, {name: random, size: 8}",
        "{abs: 3}",
    )
    assert [[case.bound.value for case in each.cases] for each in work] == [[1, 2], [1, 3]]


@pytest.mark.parametrize(
    ("codec", "message"),
    [
        ("cuzsp", r"codecs\[0\] \(cuzsp\): unknown codec.*Did you mean 'cuszp'"),
        ("{name: cuszp, mod: plain}", "Did you mean 'mode'"),
        ("{name: cuszp, mode: [plain, fast]}", "option mode = 'fast'"),
        ("{name: zstd, level: yes}", "option level = 'yes'"),
        ("{name: command, variables: {a: []}}", "variables.a is an empty list"),
        (f"{{name: command, variables: {dict.fromkeys('abcde', [1] * 7)}}}", "over 10,000 combinations"),
        ("{name: cuszp, mode: []}", "empty list"),
        ("{name: nvcomp-lz4, bounds: {rel: 1}}", "a lossless codec takes no bounds"),
    ],
)
def test_a_bad_codec_entry_is_named(plan, codec, message):
    with pytest.raises(UsageError, match=message):
        plan(codec)


def test_an_error_bounded_codec_needs_bounds(plan):
    with pytest.raises(UsageError, match="needs bounds"):
        plan("cuszp", bounds="")


def test_two_entries_may_not_give_the_same_field(plan):
    with pytest.raises(UsageError, match=r"datasets\[1\].*give one of them a label"):
        plan("cuszp", "zeros, zeros")
    assert len(plan("cuszp", "zeros, {name: zeros, label: again}")) == 2


def test_too_many_settings_are_refused_without_expanding_them(plan):
    many = list(range(1000))
    with pytest.raises(UsageError, match="1,000,000,000 cases, above the limit of 1,000,000"):
        plan(f"{{name: nvcomp-ans, chunk_size: {many}, states_per_lane: {many}, skip_validate: {many}}}")


def test_fields_count_towards_the_limit(plan):
    with pytest.raises(UsageError, match="1,001,000 cases"):
        plan("cuszp", "{name: rtm, steps: {first: 1, last: 1001}}", f"{{abs: {list(range(1, 1001))}}}")


def _bounds(plan, typed):
    (work,) = plan("cuszp", bounds=typed)
    return [case.bound.value for case in work.cases]


def test_a_range_of_bounds_is_even_in_the_logarithm(plan):
    values = _bounds(plan, "{rel: {first: 1e-1, last: 1e-5, count: 9}}")
    assert values[::2] == [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]
    assert values == pytest.approx([10 ** (-1 - step / 2) for step in range(9)], rel=1e-14)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("{abs: {first: 3e-7, last: 0.3, count: 7}}", [3e-7, 3e-6, 3e-5, 3e-4, 3e-3, 3e-2, 0.3]),
        ("{ratio: {first: 2, last: 16, count: 4}}", [2, 4, 8, 16]),
        ("{abs: {first: 1e-300, last: 1e300, count: 3}}", [1e-300, 1, 1e300]),
        ("{psnr: [50, {first: 10, last: 100, count: 2}, 100]}", [50, 10, 100]),
    ],
)
def test_round_values_of_a_range_equal_typed_ones(plan, typed, expected):
    assert _bounds(plan, typed) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("first: 1, last: 2", "bounds.rel.count: this key is missing"),
        ("first: 0, last: 2, count: 3", "bounds.rel.first: .* greater than 0"),
        ("first: 1, last: 2, count: 1", "bounds.rel.count: .* equal to 2"),
        ("first: 1, last: 2, count: 1001", "bounds.rel.count: .* equal to 1000"),
        ("first: 1, last: 2, counts: 3", "unknown key 'counts'. Did you mean"),
    ],
)
def test_a_mistake_in_a_range_names_its_key(plan, keys, message):
    with pytest.raises(UsageError, match=message):
        _bounds(plan, f"{{rel: {{{keys}}}}}")
