import csv
import io
import math

from rich.console import Console

from harness.measure.sampling import Timing
from harness.report.tables import build_tables
from harness.results.frame import to_csv, to_frame
from harness.results.record import Record


def record(size=100, seconds=1.0, **changes):
    timing = Timing(seconds=seconds, spread=0, samples=10, noisy=False, wall_seconds=seconds)
    usual = {
        **{"case_id": "c", "run_id": "r", "status": "ok", "dataset": "set", "field": "a", "origin": "real"},
        **{"shape": (10**9,), "dtype": "float32", "original_bytes": 4 * 10**9, "codec": "c", "label": "C"},
        **{"device": "gpu", "device_name": "Card", "copy_gb_s": 10, "kind": "error-bounded"},
        **{"bound_mode": "rel", "bound": 1e-3, "abs_bound": 1, "max_error": 1, "nrmse": 0.01, "psnr": 40},
        **{"compressed_bytes": size * 10**7, "compress": timing, "decompress": timing},
    }
    return Record(**usual | changes)


def tables(*records):
    return {table.title.split(",")[0]: table for table in build_tables(to_frame(records))}


def test_fields_are_pooled():
    made = tables(record(size=10, seconds=1), record(size=150, seconds=3, field="b", nrmse=0))
    assert made["Compression ratio"].header[-1] == "rel 1e-3"
    assert made["Compression ratio"].rows == [["set", "C", "GPU", "5.00"]]
    assert made["Throughput"].rows[0][-1] == "2.00 / 2.00"
    assert made["Share of the memory floor reached"].rows[0][-1] == "24 / 24"
    assert made["PSNR"].rows[0][-1] == "43.0"


def test_gaps_are_marked_and_kept_out_of_means():
    failed = record(
        label="D", field="c", status="failed", reason="crash", compressed_bytes=None, compress=None
    )
    ours = [record(size=size, field=field) for size, field in ((200, "a"), (50, "b"), (1, "c"))]
    made = tables(*ours, record(label="D"), record(label="D", field="b", status="violated"), failed)
    assert made["Compression ratio"].rows[1] == ["set", "D", "GPU", "4.00!†"]
    assert [row[:3] for row in made["Geometric means"].rows] == [["C", "GPU", "4.00"], ["D", "GPU", "4.00!"]]
    assert ["failed", "D", "set c, rel 1e-3", "crash", "1"] in made["Cases that did not go well"].rows


def test_lossless_rows():
    lossless = {"kind": "lossless", "bound": None, "bound_mode": None, "nrmse": 0, "psnr": math.inf}
    made = tables(record(**lossless), record(**lossless, origin="mirrored"))
    assert [(row[0], row[-1]) for row in made["Compression ratio"].rows] == [
        ("set", "4.00"),
        ("set (mirrored)", "withheld"),
    ]
    assert made["PSNR"].rows[0][-1] == "inf"


def test_settings_are_named_by_what_differs():
    made = tables(*(record(options={"level": level, "size": 64}) for level in (1, 2)))
    assert [row[1] for row in made["PSNR"].rows] == ["C level=1", "C level=2"]


def test_different_cards_are_never_pooled():
    made = tables(record(), record(field="b", device_name="Other"))
    assert [row[2] for row in made["Throughput"].rows] == ["Card", "Other"]


def test_run_with_nothing_measured_still_has_a_table():
    bare = dict.fromkeys(
        ["device", "device_name", "compressed_bytes", "compress", "decompress", "kind", "nrmse"]
    )
    assert list(tables(record(**bare, status="skipped", reason="no GPU"))) == ["Cases that did not go well"]


def test_names_stay_text():
    odd = record(dataset="=cmd|' /C calc'!A0", label="[bold]<b>*x*")
    table = tables(odd)["PSNR"]
    assert r"| =cmd\|' /C calc'!A0 | \[bold\]\<b\>\*x\* |" in table.to_markdown()
    console = Console(file=io.StringIO(), width=120)
    console.print(table.to_rich())
    assert odd.label in console.file.getvalue()
    (row,) = csv.DictReader(io.StringIO(to_csv(to_frame([odd])).decode()))
    assert row["dataset"] == "'" + odd.dataset


def test_infinity_survives_as_strict_json():
    line = record(psnr=math.inf).model_dump_json()
    assert '"psnr":"Infinity"' in line
    assert Record.model_validate_json(line).psnr == math.inf


def test_constant_fields_stay_out_of_the_psnr():
    constant = {"value_range": 0, "nrmse": math.inf, "psnr": -math.inf}
    made = tables(record(), record(field="b", **constant), record(dataset="flat", **constant))
    assert [row[-1] for row in made["PSNR"].rows] == ["40.0", "constant"]


def test_means_leave_out_missed_targets_and_mark_tightened_bounds():
    def matched(label, field, size, met=True, **changes):
        match = {"setting": 1e-3, "achieved": 60, "met": met, "trials": 1}
        return record(size, label=label, field=field, match=match, **changes)

    ours = [matched("C", field, size) for field, size in (("a", 100), ("b", 100), ("c", 1))]
    theirs = [matched("D", field, 200, met=field != "c", effective_bound=0.5) for field in "abc"]
    assert [row[2] for row in tables(*ours, *theirs)["Geometric means"].rows] == ["4.00", "2.00‡"]
