import io

import pandas as pd
import pytest

from harness.report import figures
from harness.report.breakdown import TABLES
from harness.report.figures import NothingToDrawError, Style
from harness.report.tables import build_tables
from harness.results.frame import breakdown_frames, to_csv, to_frame
from tests.harness.report.layout import layout_faults
from tests.harness.report.made_up import FAILED, HOSTILE, LOSSLESS, cases, record, timing
from tests.harness.report.test_figures import words

FIGURES = [figures.kernels, figures.sections, figures.random_access, figures.spectrum]


def traced(*kernels, **changes):
    """Each is a name and its microseconds, of a call of 100 µs."""
    own = [{"name": name, "launches": 2, "seconds": time / 1e6} for name, time in kernels]
    return record(seconds=1e-4, copy_gb_s=None, kernels={"compress": own, "decompress": own[:1]}, **changes)


def region(size, seconds, **changes):
    return {"shape": (size,), "time": timing(seconds)} | changes


def table(name, *records):
    (found,) = (each for each in build_tables(cases(*records)) if each.name == name)
    return found


def lines(name, *records):
    return [" | ".join(map(str, row[3:])) for row in table(name, *records).cells]


def test_nothing_appears_unless_the_records_allow():
    frame = cases(record(), record(label="D", counters={}), record(label="E", **FAILED))
    assert not {each.name for each in build_tables(frame)} & set(TABLES)
    for draw in FIGURES:
        with pytest.raises(NothingToDrawError, match="in the sweep"):
            draw(frame)


def test_kernels_are_means_over_fields_and_leave_the_time_between_them():
    records = traced(("scan", 60), ("pack", 20)), traced(("scan", 40), field="b")
    assert lines("kernels", *records)[:4] == [
        "compress | scan | 2 | 50.0 | 50.0",
        "compress | pack | 1 | 10.0 | 10.0",
        "compress | between kernels |  | 40.0 | 40.0",
        "compress | timed call | 3 | 100 | ",
    ]
    figure = figures.kernels(cases(*records))
    bars = figure.axes[0].patches[::2]
    assert [each.get_x() for each in bars] == pytest.approx([0, 0.5, 0.6])
    assert "scan 50% pack 10% between kernels 40%" in words(figure)


def test_kernel_of_a_later_bound_stays_with_its_direction():
    found = lines("kernels", traced(("scan", 60), bound=0.01), traced(("scan", 60), ("fix", 1)))
    names = ["scan", "fix", "between kernels", "timed call", "scan", "between kernels", "timed call"]
    assert [line.split(" | ")[1] for line in found] == names


def test_kernels_that_overlap_leave_no_negative_time():
    both = traced(("one", 90), ("two", 60))
    assert lines("kernels", both)[1:3] == [
        "compress | two | 2 | 60.0 | 40.0",
        "compress | between kernels |  | 0 | 0.0",
    ]
    assert "more than the timed call, for C." in " ".join(table("kernels", both).notes)


@pytest.mark.parametrize("width", ["single", "double"])
def test_small_kernels_are_joined_and_names_fit(width):
    names = [*HOSTILE, *(f"stage_{number}" for number in range(20))]
    frame = cases(traced(*((name, 20 / number) for number, name in enumerate(names, 1))))
    figure = figures.kernels(frame, Style(width))
    assert "19 others" in words(figure)
    assert sum(each.get_width() for each in figure.axes[0].patches[::2]) == pytest.approx(1)
    assert layout_faults(figure) == []


def test_sections_leave_a_rest_and_other_counters_are_only_in_the_table():
    counted = record(counters={"outlier_share": 0.125, "raw_code_bytes": 6e8, "index_bytes": 1e8})
    assert lines("counters", counted) == [
        "outlier_share | 0.125",
        "raw_code_bytes | 600000000",
        "index_bytes | 100000000",
    ]
    assert "raw code 60% index 10% rest 30%" in words(figures.sections(cases(counted)))


def test_sections_do_not_give_away_a_withheld_ratio():
    frame = cases(record(counters={"code_bytes": 1}, mirrored=True, **LOSSLESS))
    assert "counters" not in [each.name for each in build_tables(frame)]


def test_random_access_is_by_size_with_its_marks():
    own = [region(10**6, 0.002, wrong=True), region(1000, 0.001, kernel_seconds=5e-6)]
    whole = [region(1000, 1, decodes_all=True, time_doubt="astray")]
    records = record(regions=own), record(label="D", regions=whole)
    assert lines("random-access", *records) == [
        "the region | 1000 | 1000 | 0.00400 | 1000 | 5.00",
        "the region | 1000000 | 2000✗ | 2.00✗ | 500✗ | ",
        "everything | 1000 | 1000000⊘ | 4.00e-06⊘ | 1.00⊘ | ",
    ]
    figure = figures.random_access(cases(*records))
    assert [axes.lines[0].get_xydata().tolist() for axes in figure.axes] == [
        [[1e3, 1e3], [1e6, 2e3]],
        [[1e3, 5]],
    ]
    assert "Everything is decoded by D." in figure.caption


def test_memory_and_spectrum_are_the_worst_over_fields():
    def case(field, scratch, error):
        costs = {"scratch_bytes": scratch, "peak_device_bytes": scratch + 8 * 10**9}
        spectrum = {"spectrum_wavenumbers": [0.1, 0.2], "spectrum_deviations": [0, -error]}
        return record(
            field=field,
            costs={"prepare_seconds": 0, "first_prepare_seconds": 0} | costs,
            metrics={"spectrum_error": error} | spectrum,
        )

    records = case("a", 2 * 10**9, 0.01), case("b", 0, 0.25)
    assert lines("memory", *records) == ["2000 | 10000 | 2.50"]
    assert lines("spectrum", *records) == ["25.0"]
    assert figures.spectrum(cases(*records)).axes[0].lines[0].get_xydata()[1].tolist() == [0.2, 0.25]


def test_each_has_a_csv_of_its_own_in_which_names_stay_text():
    frame = to_frame([traced(("=cmd()", 60)), record(label="D")])
    frames = breakdown_frames(frame)
    kernels = pd.read_csv(io.BytesIO(to_csv(frames["kernels"])))
    assert kernels[["direction", "kernel", "seconds", "call_seconds"]].to_numpy().tolist() == [
        [each, "'=cmd()", 6e-5, 1e-4] for each in ("compress", "decompress")
    ]
    assert to_csv(frames["counters"]).strip() == b""
    assert b"kernels" not in to_csv(frame)
