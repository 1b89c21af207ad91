import math

import pytest

from harness.report.tables import build_tables, missing_tables
from harness.results.record import Record
from harness.sweep.report_settings import ReportSettings
from tests.harness.report.made_up import (
    FAILED,
    FILLED,
    LOSSLESS,
    OFF_STREAM,
    SKIPPED,
    UNVERIFIED,
    cases,
    record,
    sampled_once,
    study,
    timing,
)


def tables(*records, **style):
    return {table.name: table for table in build_tables(cases(*records, **style))}


def text(table):
    return [[str(cell) for cell in row] for row in table.cells]


def last_column(table):
    return [(str(row[-1]), row[-1].rank) for row in table.cells]


def test_fields_are_pooled():
    made = tables(record(size=10, seconds=1), record(size=150, seconds=3, field="b", nrmse=0))
    assert made["ratio"].header[-1] == "rel 1e-3"
    assert text(made["ratio"]) == [["set", "C", "GPU", "5.00"]]
    assert text(made["ratio-range"])[0][3:] == ["2.67", "40.0", "21.3"]
    assert text(made["throughput"])[0][3:] == ["2.00", "2.00"]
    assert text(made["floor"])[0][3:] == ["24", "24"]
    assert text(made["psnr"])[0][-1] == "43.0"


def test_only_fields_that_all_completed_count():
    ours = [record(size=size, field=field) for size, field in ((200, "a"), (50, "b"), (1, "c"))]
    theirs = [record(label="D"), record(label="D", field="b"), record(label="D", field="c", **FAILED)]
    made = tables(*ours, *theirs, record(label="E", **FAILED), record(label="F", **SKIPPED))
    assert last_column(made["ratio"]) == [("3.20", 2), ("4.00†", 1), ("failed", None)]
    assert "Those are 2 of 3 in set." in made["ratio"].notes
    assert [row[:3] for row in text(made["means"])] == [["C", "GPU", "4.00"], ["D", "GPU", "4.00"]]
    assert ["skipped", "F", "set a, rel 1e-3", "no library", "1"] in text(made["problems"])


def test_codecs_with_no_field_in_common_are_shown_but_not_ranked():
    made = tables(record(), record(50, label="D", field="b"))
    assert last_column(made["ratio"]) == [("4.00†", None), ("8.00†", None)]


def test_broken_bounds_are_ranked_up_to_one_percent():
    errors = {"far": (10, 1.0101), "near": (20, 1.01), "lost": (5, math.inf)}
    broken = [
        record(size, label=label, field=field, status="violated", max_error=error)
        for label, (size, error) in errors.items()
        for field in "ab"
    ]
    made = tables(*broken, record(), record(field="b"))
    assert last_column(made["ratio"]) == [("40.0✗", None), ("20.0!", 1), ("80.0✗", None), ("4.00", 2)]
    assert [row[2].rank for row in made["means"].cells] == [None, 1, None, 2]
    assert [row[2:] for row in text(made["compliance"])[:2]] == [
        ["2", "0", "0", "2", "0", "0", "1.0101✗"],
        ["2", "0", "2", "0", "0", "0", "1.01!"],
    ]


def test_breach_in_a_field_that_is_left_out_still_shows():
    made = tables(record(), record(field="b", status="violated", max_error=2), record(50, label="D"))
    assert text(made["ratio"])[0][-1] == "4.00✗"


def test_self_reported_and_unverified_rows_are_marked():
    made = tables(record(timed_by="self-reported"), record(label="D", **UNVERIFIED, decompress=None))
    assert [row[3:] for row in text(made["throughput"])] == [["4.00§", "4.00§"], ["4.00§¶", "untimed¶"]]
    assert [row[-1] for row in text(made["ratio"])] == ["4.00", "4.00¶"]
    assert [row[-1] for row in text(made["psnr"])] == ["40.0", "unknown¶"]
    assert [note[0] for note in made["throughput"].footnotes[-2:]] == ["§", "¶"]


def test_one_untimed_field_leaves_the_pool_untimed():
    made = tables(record(), record(field="b", compress=None, decompress=timing(1, 0.2)))
    assert text(made["throughput"])[0][3:] == ["untimed", "4.00?"]


def test_lossless_ratios_on_mirrored_data_are_withheld():
    origins = [{}, {"origin": "mirrored"}, {"origin": "generated"}, {"origin": "generated", "mirrored": True}]
    made = tables(*(record(**LOSSLESS, **origin) for origin in origins))
    assert [(row[0], row[-1]) for row in text(made["ratio"])] == [
        ("set", "4.00"),
        ("set (mirrored)", "withheld"),
        ("set (generated)", "4.00"),
        ("set (generated, mirrored)", "withheld"),
    ]
    assert text(made["psnr"])[0][-1] == "inf"


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({"level": 1, "size": 64}, {"level": 2, "size": 64}, ["C level=1", "C level=2"]),
        ({"level": None}, {"level": 2}, ["C", "C level=2"]),
        ({"chunk_size": 65536}, {"chunk_size": 1000}, ["C chunk_size=64KiB", "C chunk_size=1000"]),
        ({"variables": {"level": "1"}}, {"variables": {"level": "x"}}, ["C level=1", "C level=x"]),
    ],
)
def test_settings_are_named_by_what_differs(first, second, names):
    assert [row[1] for row in text(tables(record(options=first), record(options=second))["psnr"])] == names


def test_order_and_labels_never_merge_two_codecs():
    records = [record(label=label) for label in ("C", "D", "E")]
    made = tables(*records, order=["e"], labels={"C": "D", "E": "Ours", "set": "Set"})
    assert [row[:2] for row in text(made["psnr"])] == [["Set", "Ours"], ["Set", "D (C)"], ["Set", "D"]]


def test_different_cards_and_shapes_are_never_pooled():
    made = tables(record(), record(field="b", device_name="Other"))
    assert [row[2] for row in text(made["throughput"])] == ["Card", "Other"]
    made = tables(record(), record(shape=(10, 10**8)))
    assert [row[0] for row in text(made["ratio"])] == [
        "set (1000000000 float32)",
        "set (10x100000000 float32)",
    ]


def test_later_run_replaces_a_case_unless_it_did_not_measure_it():
    assert text(tables(record(), record(50), record(**FAILED))["ratio"]) == [["set", "C", "GPU", "8.00"]]


def test_run_with_nothing_measured_still_has_a_table():
    assert list(tables(record(**SKIPPED, kind=None))) == ["problems"]


def test_infinity_survives_as_strict_json():
    line = record(psnr=math.inf).model_dump_json()
    assert '"psnr":"Infinity"' in line
    assert Record.model_validate_json(line).psnr == math.inf


def test_constant_fields_stay_out_of_the_psnr():
    constant = {"value_range": 0, "nrmse": math.inf, "psnr": -math.inf}
    made = tables(record(), record(field="b", **constant), record(dataset="flat", **constant))
    assert [row[-1] for row in text(made["psnr"])] == ["40.0", "constant"]


def test_means_leave_out_missed_targets_and_mark_tightened_bounds():
    def matched(label, field, size, met=True, **changes):
        match = {"setting": 1e-3, "achieved": 60, "met": met, "trials": 1}
        return record(size, label=label, field=field, match=match, **changes)

    ours = [matched("C", field, size) for field, size in (("a", 100), ("b", 100), ("c", 1))]
    theirs = [matched("D", field, 200, met=field != "c", effective_bound=0.5) for field in "abc"]
    assert [row[2] for row in text(tables(*ours, *theirs)["means"])] == ["4.00", "2.00‡"]


def test_excesses_fold_into_one_row_for_each_codec_and_never_round_to_the_bound():
    errors = {"a": 1.000001, "b": 1.000002, "c": 2, "d": 3}
    over = [
        record(field=name, status="violated", reason=name, max_error=error) for name, error in errors.items()
    ]
    assert [row[3:] for row in text(tables(*over)["problems"])] == [
        ["errors of up to 1.0001 times the bound", "2"],
        ["errors of up to 3 times the bound", "2"],
    ]
    assert text(tables(over[0])["compliance"])[0][-1] == "1.0001!"


def test_means_leave_out_ratios_that_were_asked_for():
    free = [record(field=field) for field in "ab"]
    assert text(tables(*free, record(1, bound_mode="ratio", bound=400))["means"])[0][2] == "4.00"


def ranks(table, column=-1):
    return [row[column].rank for row in table.cells]


def two_fields(*codecs):
    return tables(*(record(field=field, **codec) for codec in codecs for field in "ab"))


@pytest.mark.parametrize(
    ("doubt", "reason"),
    [
        (OFF_STREAM, OFF_STREAM["time_doubt"]),
        # As the first release recorded them, with no doubt stated.
        ({"seconds": 0.45 / 143.18}, "less than half of what copying the data would take"),
        ({"compress": timing(0.5).model_copy(update={"wall_seconds": 340})}, "outside the timed stream"),
    ],
)
def test_doubted_times_are_marked_and_not_ranked_but_their_ratio_is(doubt, reason):
    made = two_fields({"size": 50, "seconds": 0.5} | doubt, {"label": "D"}, {"label": "E", "seconds": 2})
    for name in ("throughput", "floor", "means"):
        assert [row[-1].marks for row in made[name].cells] == ["⊘", "", ""]
    assert ranks(made["throughput"]) == ranks(made["means"]) == [None, 1, 2]
    assert last_column(made["ratio"])[0] == ("8.00", 1)
    ((status, codec, _, said, count),) = text(made["problems"])
    assert (status, codec, count) == ("time in doubt", "C", "2")
    assert reason in said


def test_fast_cpu_calls_and_programs_that_time_themselves_are_not_doubted():
    own_clock = {"timed_by": "self-reported", "compress": timing(1).model_copy(update={"wall_seconds": 3e3})}
    assert "problems" not in tables(record(seconds=0.01, device="cpu"), record(label="D", **own_clock))


def test_time_of_one_sample_takes_no_place_and_gives_none_away():
    made = two_fields(sampled_once(0.5), {"label": "D"}, {"label": "E", "seconds": 2})
    for name in ("throughput", "means"):
        assert last_column(made[name]) == [("8.00?", None), ("4.00", 2), ("2.00", None)]
        assert any("unknown noise" in note for note in made[name].notes)


def test_doubted_range_unranks_relative_bounds_and_every_psnr():
    codecs = [{"size": 50, "nrmse": 0.001}, {"label": "D", "seconds": 2}]
    made = two_fields(*(codec | FILLED for codec in codecs))
    assert last_column(made["ratio"]) == [("8.00◊", None), ("4.00◊", None)]
    assert ranks(made["throughput"]) == [None, None]
    assert "means" not in made
    made = two_fields(*(codec | FILLED | {"bound_mode": "abs"} for codec in codecs))
    assert last_column(made["ratio"]) == [("8.00", 1), ("4.00", 2)]
    assert last_column(made["psnr"]) == [("60.0◊", None), ("40.0◊", None)]


def test_unpacked_data_has_its_ratio_against_the_stored_bytes_too():
    packed = {"dtype": "float64", "stored_dtype": "int16", "original_bytes": 8 * 10**9}
    made = tables(record(271, **packed), record(dataset="plain"))
    assert [row[-1] for row in text(made["ratio"])] == ["2.95°", "4.00"]
    assert text(made["stored-ratio"]) == [["set", "C", "GPU", "0.738"]]
    assert "Stored as int16 in set, and widened to float64: a." in made["stored-ratio"].notes
    assert made["ratio"].footnotes[-1].startswith("° Unpacked")
    assert "stored-ratio" not in tables(record())


def test_every_table_has_or_names_every_data_set_and_codec():
    fixed = {"kind": "fixed-rate", "bound": None, "bound_mode": None}
    others = {
        "Host": {"device": "cpu"},
        "Exact": LOSSLESS,
        "Rated": fixed,
        "Crash": FAILED,
        "Absent": SKIPPED,
    }
    (full, *_) = study(["C"])
    extras = {name: getattr(full, name) for name in ("metrics", "costs", "kernels", "counters", "regions")}
    records = [record(field=field, **extras) for field in "ab"]
    records += [record(label=name, field=field, **own) for name, own in others.items() for field in "ab"]
    made = tables(*records, record(dataset="single"), record(dataset="doomed", **FAILED))
    assert ["single", "C", "GPU", "4.00", "4.00", "4.00"] in [row[:6] for row in text(made["ratio-range"])]
    assert missing_tables(cases(*records), list(made.values()), None) == []
    for name in made.keys() - {"problems"}:
        assert [word for word in (*others, "single", "doomed") if word not in made[name].to_markdown()] == []


def test_table_that_cannot_be_made_says_what_it_needs():
    asked = ReportSettings(tables=["ssim", "ratio", {"name": "ratio", "codecs": "other"}]).tables
    frame = cases(record())
    assert missing_tables(frame, build_tables(frame, asked), asked) == [
        "the table ssim: it needs `metrics: ssim` in the sweep.",
        "the table ratio-2: no case fits its datasets, fields, codecs and bounds.",
    ]


def test_a_bound_or_an_option_that_no_case_has_is_named():
    frame = cases(record(bound=1e-3, bound_mode="rel"))
    entries = [{"name": "ratio", "bounds": {"rel": [1e-3, 1e-7]}}, {"name": "ablation", "option": "mdoe"}]
    asked = ReportSettings(tables=list(entries)).tables
    lacking, mistyped = missing_tables(frame, build_tables(frame, asked), asked)
    assert lacking == "the table ratio at rel 1e-7: no case has that bound."
    assert mistyped.endswith("several values of the option `mdoe`.")


def asked_for(*entries, records, **style):
    made = build_tables(cases(*records, **style), ReportSettings(tables=list(entries)).tables)
    return {table.name: table for table in made}


GRID = [
    record(size * factor, label=label, field=field, bound=bound)
    for label, size in (("C", 10), ("D", 20))
    for field, factor in (("a", 1), ("b", 4))
    for bound in (1e-2, 1e-3)
]


def test_one_sweep_gives_several_tables_with_their_own_filters_files_and_captions():
    main = {"name": "ratio", "codecs": "D", "fields": "b", "bounds": {"rel": 1e-3}, "file": "main"}
    made = asked_for("ratio", main | {"caption": "Ours"}, "ratio", records=GRID)
    assert list(made) == ["ratio", "main"]
    assert (made["main"].title, text(made["main"])) == ("Ours", [["set", "D", "GPU", "5.00"]])
    assert "Only the fields b." in made["main"].notes


def test_rows_and_columns_are_chosen_and_fields_are_ranked_apart():
    entry = {"name": "ratio", "rows": ["field", "bound"], "columns": "codec"}
    table = asked_for(entry, records=GRID)["ratio"].condensed()
    assert table.header == ["Field", "Bound", "C", "D"]
    assert text(table)[1:3] == [["a", "rel 1e-3", "40.0", "20.0"], ["b", "rel 1e-2", "10.0", "5.00"]]
    assert ranks(table, 2) == [1] * 4
    assert table.notes[:2] == ["Data: set.", "On the GPU."]


def test_means_can_be_taken_for_each_field():
    table = asked_for({"name": "means", "rows": "field"}, records=GRID)["means"]
    assert [row[:4:3] for row in text(table)] == [["a", "40.0"], ["a", "20.0"], ["b", "10.0"], ["b", "5.00"]]


def test_reader_sees_a_data_set_once_and_no_constant_column_but_a_spreadsheet_has_all():
    made = tables(*(record(label=label, dataset=data) for data in ("one", "two") for label in "CD"))
    assert made["ratio"].condensed().to_markdown().splitlines()[2:8:2] == [
        "| Data set | Codec | rel 1e-3 |",
        "| one | C | 4.00 |",
        "| two | C | 4.00 |",
    ]
    assert "|  | D | 4.00 |" in made["ratio"].condensed().to_markdown()
    assert "one,D,GPU,4.0," in made["ratio"].to_csv()
    assert made["compliance"].condensed().header == ["Codec", "Cases", "Kept", "Largest error / bound"]


def test_any_variant_is_renamed_by_its_printed_name_and_still_found_by_the_old_one():
    records = [record(options={"mode": mode, "level": level}) for mode in "xy" for level in (1, 2)]
    labels = {"C mode=x": "X", "C mode=y level=2": "Best"}
    assert [row[1] for row in text(tables(*records, labels=labels)["psnr"])] == [
        *("X level=1", "X level=2", "C mode=y level=1", "Best")
    ]
    made = asked_for({"name": "psnr", "codecs": "C mode=y level=2"}, records=records, labels=labels)
    assert [row[1] for row in text(made["psnr"])] == ["Best"]


def test_bound_from_a_range_has_a_short_name_that_filters_take():
    records = [record(bound=10**-2.5), record(bound=1.2345e-3)]
    assert tables(*records)["ratio"].header[3:] == ["rel 3.16e-3", "rel 1.2345e-3"]
    made = asked_for({"name": "ratio", "bounds": {"rel": 3.16e-3}}, records=records)
    assert made["ratio"].header[3:] == ["rel 3.16e-3"]


def settings_of(*records, **style):
    return list(cases(*records, **style)["setting"])


def test_a_label_may_be_given_by_the_codecs_name():
    records = [record(codec="sz3", label="SZ"), *(record(codec="two", label=each) for each in "AB")]
    assert settings_of(*records, labels={"SZ3": "Theirs", "two": "X", "B": "Y"}) == ["Theirs", "X", "Y"]
    assert settings_of(*records, labels={"two": "X"}) == ["SZ", "X (A)", "X (B)"]
    records = [record(codec="lz", label=each) for each in ("LZ", "Shuffled LZ")]
    assert settings_of(*records, labels={"LZ": "X"}) == ["X", "Shuffled LZ"]


def test_a_switch_is_printed_as_on_or_off_and_called_either_way():
    records = [record(options={"fast": each}) for each in (True, False)]
    assert settings_of(*records) == ["C fast=on", "C fast=off"]
    assert settings_of(*records, labels={"C fast=True": "F", "C fast=off": "S"}) == ["F", "S"]
    assert list(cases(*records, ours=["C fast=False"]).query("ours")["setting"]) == ["C fast=off"]


def test_chains_are_told_apart_by_the_option_that_varies():
    def chain(first, second):
        return record(options={"chain": [{"id": "a", "level": first}, {"id": "b", "level": second}]})

    assert settings_of(chain(1, 1), chain(9, 1)) == ["C level=1", "C level=9"]
    assert settings_of(chain(1, 1), chain(1, 9)) == ["C chain[1].level=1", "C chain[1].level=9"]


@pytest.mark.parametrize(
    ("changes", "where"),
    [
        ([{}, {"label": "D"}], "set a, rel 1e-3"),
        ([{}, {"bound": 1e-2}], "set a"),
        ([{}, {"field": "b"}], "set"),
        ([{"field": "set"}], "set, rel 1e-3"),
    ],
)
def test_a_problem_is_placed_as_narrowly_as_its_cases_agree(changes, where):
    assert text(tables(*(record(**FAILED | each) for each in changes))["problems"])[0][2] == where


def test_the_ratio_against_stored_bytes_may_be_asked_for():
    def made(frame, *entries):
        return {each.name: each for each in build_tables(frame, ReportSettings(tables=list(entries)).tables)}

    widened = cases(record(stored_dtype="int16"), record(stored_dtype="int16", field="b"))
    assert list(made(widened, "stored-ratio", "ratio")) == ["stored-ratio", "ratio"]
    by_field = made(widened, {"name": "stored-ratio", "rows": ["field"]})["stored-ratio"]
    assert [row[-1].value for row in by_field.cells] == [2, 2]
    assert not made(cases(record()), "stored-ratio")


def test_chunk_shapes_are_compared_on_the_fields_with_as_many_axes():
    plane, cube = {"field": "plane", "shape": (40, 40)}, {"field": "cube", "shape": (9, 9, 9)}
    records = [record(50, **plane), record(100, **plane, chunks=(4, 4))]
    records += [record(200, **cube), record(400, **cube, chunks=(3, 3, 3))]
    records += [record(**plane, **SKIPPED, chunks=(3, 3, 3)), record(**cube, **SKIPPED, chunks=(4, 4))]
    assert [(row[0], *row[4:6]) for row in text(tables(*records)["chunk-shape"])] == [
        ("set (2D fields)", "4x4", "4.00"),
        ("set (2D fields)", "whole", "8.00"),
        ("set (3D fields)", "3x3x3", "1.00"),
        ("set (3D fields)", "whole", "2.00"),
    ]


def test_chunk_shapes_share_their_fields_and_are_never_ranked_against_each_other():
    cut = [record(size=200, seconds=2, chunks=(10, 10)), record(size=400, seconds=4, chunks=(9, 2))]
    made = tables(record(), record(field="b", size=1), *cut)
    assert text(made["chunk-shape"]) == [
        ["set", "rel 1e-3", "C", "GPU", *results]
        for results in (
            ("9x2", "1.00", "1.00", "1.00"),
            ("10x10", "2.00", "2.00", "2.00"),
            ("whole", *["4.00"] * 3),
        )
    ]
    assert [row[0] for row in text(made["ratio"])] == ["set", "set (chunks of 10x10)", "set (chunks of 9x2)"]


def test_host_to_host_stands_beside_the_devices_own_with_its_own_noise():
    timed = record(host_compress=timing(8), host_decompress=timing(16, 0.2))
    table = tables(timed, record(label="D"))["host-to-host"]
    assert text(table) == [["set", "C", "GPU", "4.00", "4.00", "0.500", "0.250?"]]
    assert "Not timed from the host: D." in table.notes
    assert "host-to-host" not in tables(record())
