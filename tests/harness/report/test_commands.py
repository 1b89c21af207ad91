"""`gpress report`, `compare` and `advise`."""

import math
import sys
from html.parser import HTMLParser

import pytest

from harness.cli import main as cli
from harness.cli.advise import parse_bandwidth
from tests.command import run_gpress
from tests.harness.report.made_up import (
    FAILED,
    FILLED,
    HOSTILE,
    LOSSLESS,
    OFF_STREAM,
    UNVERIFIED,
    record,
    sampled_once,
    save,
    workload,
)


@pytest.fixture
def gpress(tmp_path, monkeypatch, capsys):
    """Runs the command, and returns all that it printed with single spaces."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "show_notices", lambda: None)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["gpress", *arguments])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        output = " ".join("".join(capsys.readouterr()).split())
        assert ending.value.code == status, output
        return output

    return run


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_of_two_runs_is_one_page_of_plain_text(gpress, tmp_path):
    for folder, card in (("a", "Old"), ("b", HOSTILE[2])):
        save(tmp_path / folder, [record(label=name, device_name=card, citation=name) for name in HOSTILE])
    (tmp_path / "style.yaml").write_text("report: {title: <i>Ours, figures: Speed_up, tables: [ratio]}")
    gpress("report", "a", "b/results.jsonl", "--config", "style.yaml")
    made = {path.relative_to(tmp_path / "report").as_posix() for path in tmp_path.glob("report/*/*")}
    assert made == {
        "figures/speed-up.pdf",
        "figures/speed-up.png",
        "figures/speed-up.tex",
        *(f"tables/ratio.{end}" for end in ("md", "csv", "tex")),
    }
    page = Page(tmp_path / "report/report.html")
    assert not page.tags & {"i", "link"}
    assert (tmp_path / "report/report.html").read_text().count("<script") == 1
    assert {link[:5] for link in page.links if link[0] != "#"} == {"data:"}
    assert all(name in page.text for name in ("<i>Ours", *HOSTILE))


def test_report_opens_without_slices_and_removes_only_its_own_old_files(gpress, tmp_path):
    folder = save(tmp_path / "a", [record(field="step_2", bound=1e-2)])
    (folder / "report-settings.json").write_text('{"figures": ["slices"]}')
    gpress("report", "a")
    assert (folder / "figures/slices.pdf").exists()
    (folder / "figures/mine.pdf").touch()
    next(folder.glob("slices/*")).unlink()
    gpress("report", "a")
    assert [path.name for path in folder.glob("figures/*")] == ["mine.pdf"]
    assert "slices: it needs the slices folder" in Page(folder / "report.html").text


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{figures: [thruput]}", "report.figures[0].name: unknown figure. Did you mean 'throughput'?"),
        ("{figures: [{name: pareto, zoom: [1, 2, 3]}]}", "zoom applies only to slices"),
        ("{width: 8.5}\nreport: {}", "appears twice"),
        ("{width: '8,5cm'}", "report.width: write single, double, or"),
        ("{template: lncs}", "report.template: unknown template"),
        ("{style: none.mplstyle}", "report.style: there is no file"),
        ("{colours: {C: reddish}}", "write a name such as teal"),
        ("{tables: [{name: ratio, file: ../x}]}", "with no folder and no ending"),
        ("{tables: [{name: ratio, file: a}, {name: psnr, file: A}]}", "two entries have the file a"),
        ("{tables: [{name: ratio, rows: codec, columns: codec}]}", "codec is given twice"),
        ("{tables: [{name: ratio, rows: feild}]}", "Did you mean 'field'?"),
        ("{figures: [{name: bars, scale: {x: log}}]}", "the x axis of bars takes no scale or limits"),
        ("{figures: [{name: pareto, limits: [2, 1]}]}", "write limits as [least, greatest]"),
        ("{figures: [{name: pareto, limits: 50}]}", "write [least, greatest], as in [0, 50] or [null, 50]"),
        ("{figures: [{name: pareto, limits: {x: [1]}}]}", "limits.x: write [least, greatest]"),
        ("{figures: [{name: slices, zoom: 64}]}", "zoom: write [row, column, side]"),
        ("{figures: [{name: pareto, height: 2mm}]}", "write 1 to 9 inches"),
        ("{colour: red}", "report: unknown key 'colour'"),
    ],
)
def test_mistakes_in_the_section_are_named(gpress, tmp_path, section, message):
    save(tmp_path / "a", [record()])
    (tmp_path / "style.yaml").write_text(f"report: {section}")
    assert message in gpress("report", "a", "--config", "style.yaml", status=2)


def test_folder_without_results_is_refused(gpress):
    assert "is not a results folder" in gpress("report", ".", status=2)
    assert "there is no folder x" in gpress("compare", "x:C", ".", status=2)


@pytest.mark.parametrize(
    ("changes", "status", "shown"),
    [
        ({"seconds": 1.04}, 0, "-3.8% ±0.0%"),
        ({"seconds": 1.1}, 1, "compress, decompress -9.1% ±0.0%"),
        ({"seconds": 1.1, "spread": 0.2}, 0, "~-9.1% ±20.0%"),
        ({"seconds": 0.5}, 0, "+100.0%"),
        ({"size": 110}, 1, "rel 1e-3 ratio"),
        ({"psnr": 39}, 1, "-1.00 dB"),
        ({"psnr": math.inf}, 0, "+inf dB"),
        ({"status": "violated", "max_error": 1.001}, 1, "rel 1e-3 bound"),
        ({"verified": False}, 1, "rel 1e-3 unverified"),
        ({"compress": None}, 1, "rel 1e-3 untimed"),
        (FAILED, 1, "rel 1e-3 failed"),
        ({"field": "another"}, 1, "rel 1e-3 missing"),
    ],
)
def test_compare_fails_beyond_the_threshold_and_the_noise(gpress, tmp_path, changes, status, shown):
    save(tmp_path / "a", [record(codec_version="1"), record(field="same")])
    save(tmp_path / "b", [record(codec_version="2", **changes), record(field="same")])
    assert shown in gpress("compare", "a", "b", "--threshold", "5%", status=status)
    gpress("compare", "a", "b")


def test_compare_two_codecs_of_one_run(gpress, tmp_path):
    levels = [record(size, 2, label="D", codec="d", options={"level": size}) for size in (50, 25)]
    save(tmp_path / "r:1", [record(), *levels])
    assert "C → D level=50 rel 1e-3 +100.0%" in gpress(
        "compare", "r:1:c", "r:1:D level=50", "--metric", "ratio"
    )
    assert "'D level=50', 'D level=25'" in gpress("compare", "r:1:c", "r:1:d", status=2)
    assert "has no codec 'x'" in gpress("compare", "r:1:c", "r:1:x", status=2)
    assert "as in 5%" in gpress("compare", "r:1", "r:1", "--threshold", "0.05", status=2)


@pytest.mark.parametrize(("loss", "status"), [(1e-13, 0), (1e-5, 1)])
def test_compare_tells_a_worse_psnr_from_another_order_of_summing(gpress, tmp_path, loss, status):
    save(tmp_path / "a", [record(psnr=40, device="cpu")])
    save(tmp_path / "b", [record(psnr=40 - loss)])
    assert "+0.00 dB" in gpress("compare", "a", "b", "--metric", "psnr", "--threshold", "0%", status=status)


@pytest.fixture
def _choices(tmp_path):
    copies = {f"{way}_{what}_seconds": 1 for way in ("upload", "download") for what in ("raw", "compressed")}
    costs = {"prepare_seconds": 0, "first_prepare_seconds": 0, **copies}
    records = [
        record(100, 0.1, label="Quick", psnr=70, max_error=0.5, costs=costs),
        record(10, 1, label="Tight", psnr=60, device="cpu"),
        record(1, 0.01, label="Coarse", psnr=30, max_error=50, abs_bound=50, bound=0.05),
        record(300, 0.25, label="Exact", **LOSSLESS),
        record(1, 0.001, label="Broken", psnr=90, status="violated", max_error=1.5),
        record(1, 0.001, label="Unverified", **UNVERIFIED),
    ]
    records = [each.model_copy(update={"copy_gb_s": 1e4}) for each in records]
    second = [each.model_copy(update={"field": "b", "case_id": each.label}) for each in records]
    save(tmp_path / "a", [*records, *second, record(1, 0.001, label="Partial", psnr=90, copy_gb_s=1e4)])


@pytest.mark.usefixtures("_choices")
@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (
            "1GB/s --min-psnr 60",
            "use Quick at rel 1e-3 on the GPU. At 1 GB/s it takes 2.40 s against 8.00 s raw",
        ),
        (
            "1GB/s --min-psnr 60",
            "a gain of 3.33×, with a PSNR of at least 60 dB. Compressing stops paying above 15.0 GB/s",
        ),
        ("0.1GB/s --min-psnr 60", "use Tight at rel 1e-3 on the CPU"),
        ("0.1GB/s --max-error 0.5", "use Quick"),
        ("1GB/s --max-rel-error 0.05", "use Coarse"),
        ("1GB/s --min-psnr 60 --from-host", "use Tight"),
        ("1GB/s --min-psnr 60 --field a", "use Partial"),
        ("1GB/s", "use Exact on the GPU"),
        (
            "25GB/s --min-psnr 60",
            "send it raw, in 320 ms at 25 GB/s. Compressing stops paying above 15.0 GB/s",
        ),
    ],
)
def test_advice(gpress, flags, advice):
    assert advice in gpress("advise", "a", "--bandwidth", *flags.split())


def test_bandwidths_as_people_write_them(gpress):
    spellings = {"25GB/s": 25, "100 Gbit/s": 12.5, "100Gbps": 12.5, "1GiB/s": 1.073741824, "500 MB/s": 0.5}
    assert {text: parse_bandwidth(text) for text in spellings} == spellings
    for text in ("25", "25GB", "0GB/s", "2,5GB/s", "25gb/s", "1e-320B/s"):
        assert "--bandwidth: " in gpress("advise", ".", "--bandwidth", text, status=2)


def test_advice_refuses_a_mistyped_name_among_good_ones(gpress, tmp_path):
    save(tmp_path / "a", [record(spread=0.2)])
    flags = "advise", "a", "--bandwidth", "1GB/s", "--min-psnr", "30", "--dataset", "set"
    assert "use C at rel 1e-3" in gpress(*flags)
    assert "fits --dataset sett;" in gpress(*flags, "--dataset", "sett", status=2)
    assert "fits --field b;" in gpress(*flags, "--field", "a", "--field", "b", status=2)


def test_codecs_with_no_bound_in_common_are_told_why(gpress, tmp_path):
    save(tmp_path / "a", [record(), record(label="L", codec="l", **LOSSLESS)])
    assert "set at rel 1e-3, against set at lossless" in gpress("compare", "a:c", "a:l", status=2)


def test_report_that_cannot_be_written_names_the_way_out(gpress, tmp_path):
    (save(tmp_path / "a", [record(**FAILED)]) / "report.html").mkdir()
    assert "--out OTHER" in gpress("report", "a", status=2)


@pytest.mark.parametrize("changes", [sampled_once(4), {"seconds": 4} | OFF_STREAM, {"seconds": 4} | FILLED])
def test_compare_gives_no_verdict_on_unknown_noise_or_doubt(gpress, tmp_path, changes):
    save(tmp_path / "a", [record()])
    save(tmp_path / "b", [record(**changes)])
    for sides, shown in (("ab", "-75.0%"), ("ba", "+300.0%")):
        said = gpress("compare", *sides, "--threshold", "5%")
        assert f"{shown} (no verdict)" in said
        assert "C Compress 0 0 0 1 0" in said
        assert "results have no verdict" in said
        assert all(text in said for name, text in changes.items() if name.endswith("doubt"))


def test_compare_sums_up_each_codec_and_sets_aside_the_same_measurement(gpress, tmp_path):
    kept = [record(label="D"), record(field="b")]
    save(tmp_path / "a", [record(seconds=1.49), *kept])
    save(tmp_path / "b", [record(run_id="later"), *kept])
    said = gpress("compare", "a", "b", "--metric", "compress")
    assert "C Compress +49.0% 1 0 0 0 1 D Compress 0 0 0 0 1" in said
    assert "D rel 1e-3 (same measurement)" in said
    assert "2 cases with the same measurement" in said


@pytest.mark.parametrize(
    ("changes", "status", "shown"),
    [
        ({"seconds": 2}, 1, "ring ring_size=2 set a C rel 1e-3 time -50.0% ±0.0%"),
        ({"seconds": 1.1, "spread": 0.2}, 0, "~-9.1% ±20.0%"),
        ({"seconds": 2, "samples": 2}, 0, "-50.0% (no verdict)?"),
        ({"seconds": 2} | OFF_STREAM, 0, "-50.0% (no verdict)⊘"),
        ({"seconds": 0.5}, 0, "C in ring Time +100.0% 1 0 0 0 1"),
        ({"status": "failed", "time": None}, 1, "rel 1e-3 failed"),
    ],
)
def test_compare_pairs_workloads(gpress, tmp_path, changes, status, shown):
    save(tmp_path / "a", [], [workload(), workload("C"), workload("C", ring=4)])
    save(tmp_path / "b", [], [workload(), workload("C", **changes), workload("C", ring=4)])
    assert shown in gpress("compare", "a", "b", "--threshold", "5%", status=status)


def test_compare_two_codecs_in_round_trips_and_workloads(gpress, tmp_path):
    save(tmp_path / "a", [record(), record(label="D")], [workload(), workload("C"), workload("D", 0.5)])
    said = gpress("compare", "a:C", "a:D")
    assert "C → D Compress +0.0%" in said
    assert "C → D in ring Time +100.0%" in said
    assert "Compress" not in gpress("compare", "a:C", "a:D", "--metric", "time")
    save(tmp_path / "b", [record()])
    assert "no case with that metric" in gpress("compare", "b", "b", "--metric", "time", status=2)


@pytest.mark.parametrize(
    ("best", "flag", "advice"),
    [
        ({}, "--min-psnr", "use Best"),
        (OFF_STREAM, "--min-psnr", "use C"),
        (FILLED, "--max-error", "use C"),
        (FILLED | {"bound_mode": "abs"}, "--max-error", "use Best"),
        (FILLED | {"bound_mode": "abs"}, "--min-psnr", "use C"),
        (FILLED | {"bound_mode": "abs"}, "--max-rel-error", "use C"),
        (sampled_once(0.5), "--min-psnr", "no verdict, as under three samples"),
    ],
)
def test_advice_rests_on_nothing_in_doubt(gpress, tmp_path, best, flag, advice):
    save(tmp_path / "a", [record(), record(10, 0.5, label="Best", **best), record(dataset="x", **FAILED)])
    said = gpress("advise", "a", "--bandwidth", "1GB/s", flag, "30")
    assert f"set: {advice}" in said
    assert "x: no case was measured" in said
    assert all(text in said for name, text in best.items() if name.endswith("doubt"))


def test_advice_on_unpacked_data_has_the_time_of_the_stored_bytes(gpress, tmp_path):
    save(tmp_path / "a", [record(stored_dtype="int8")])
    assert "stores it, it takes 1.00 s" in gpress("advise", "a", "--bandwidth", "1GB/s", "--max-error", "1")
    assert "no setting passes" in gpress("advise", "a")


@pytest.mark.parametrize(
    ("baseline", "codec", "flags", "advice"),
    [
        ({}, {}, "--max-error 1", "use C at rel 1e-3 on the GPU. It takes 500 ms against 1.00 s"),
        ({}, {}, "--max-rel-error 1e-3", "use C"),
        ({}, {}, "--min-psnr 59", "use C"),
        ({}, {}, "--min-psnr 61", "uncompressed is fastest. The fastest codec, L on the GPU, takes 3.00 s"),
        ({}, {}, "", "uncompressed is fastest"),
        ({}, OFF_STREAM, "--max-error 1", "uncompressed is fastest"),
        ({}, {"status": "violated"}, "--max-error 1", "uncompressed is fastest"),
        (
            {"seconds": 0.51, "spread": 0.1},
            {},
            "--max-error 1",
            "leave it uncompressed. The fastest codec, C",
        ),
        ({"samples": 1}, {}, "--max-error 1", "no verdict"),
        (OFF_STREAM, {}, "--max-error 1", "no verdict"),
    ],
)
def test_advice_for_each_setting_of_a_workload(gpress, tmp_path, baseline, codec, flags, advice):
    ring = [workload(**baseline), workload("C", 0.5, **codec), workload("L", 3, **LOSSLESS)]
    save(tmp_path / "a", [], [*ring, workload(ring=4)])
    said = gpress("advise", "a", *flags.split())
    assert f"ring ring_size=2 on set a, GPU: {advice}" in said
    assert "ring ring_size=4 on set a, GPU: leave it uncompressed. No codec" in said


def test_report_warns_of_each_doubt_once(gpress, tmp_path, caplog):
    records = [record(label=label, **FILLED) for label in "CD"]
    folder = save(tmp_path / "a", records, [workload(**OFF_STREAM), workload("C", 0.5, **FILLED)])
    (folder / "report-settings.json").write_text('{"figures": []}')
    gpress("report", "a")
    tables = (folder / "tables.md").read_text()
    for said in (caplog.text, tables, Page(folder / "report.html").text):
        assert said.count(f"set a: {FILLED['range_doubt']}") == 1
        assert f"Uncompressed on set: {OFF_STREAM['time_doubt']}" in said
    assert "| Uncompressed | 1000⊘ |" in tables
    assert "| 500◊ | 2.00⊘◊ |" in tables
    assert f"| time in doubt | ring | Uncompressed | set | {OFF_STREAM['time_doubt']} |" in tables


def test_report_opens_with_the_verdict_and_keeps_a_papers_own_files(gpress, tmp_path, caplog):
    folder = save(tmp_path / "a", [record(), record(50, label="D")])
    (folder / "report-settings.json").write_text('{"figures": [], "ours": ["D", "Lorz"]}')
    (folder / "macros.tex").write_text("mine")
    assert gpress("report", "a", "--template", "ACM").startswith("Ratio: D reaches 2.00× that of C")
    assert "{acmart}" in (folder / "evaluation.tex").read_text()
    assert "no codec is called 'Lorz'" in caplog.text
    assert "macros.tex is not from gpress" in caplog.text
    (folder / "report-settings.json").write_text('{"figures": []}')
    assert "Ratio: D leads with 8.00, 2.00× that of C." in gpress("report", "a")
    assert (folder / "macros.tex").read_text() == "mine"
    assert "--template: write ieee or acm" in gpress("report", "a", "--template", "lncs", status=2)


def test_compare_ignores_an_option_that_a_codec_has_gained(gpress, tmp_path):
    save(tmp_path / "a", [record(options={"chunk": chunk}) for chunk in (1, 2)])
    save(
        tmp_path / "b",
        [record(options={"chunk": chunk, "backend": "cuda"}, run_id="later") for chunk in (1, 3)],
    )
    assert "The ratios are equal, to the byte, in the one case" in gpress("compare", "a", "b")


def judged(label, size, dssim, **changes):
    columns = {"dssim": {"label": "DSSIM", "better": "higher", "nines": True}}
    metrics = {"dssim": dssim, "pearson": 1 - 1 / size**3, "sources": {"dssim": {"columns": columns}}}
    return record(size, **{"label": label, "codec": label, "metrics": metrics} | changes)


def test_advice_names_the_smallest_that_meets_every_condition_on_each_field(gpress, tmp_path):
    records = [
        judged("A", 10, 0.99),
        judged("A", 40, 0.995, bound=1e-4),
        judged("B", 50, 0.999, **OFF_STREAM),
    ]
    records += [judged("Broken", 5, 1, status="violated", max_error=9), judged("Filled", 5, 1, **FILLED)]
    records += [judged("A", 10, 0.994996, field="b"), judged("B", 20, 0.9, field="b")]
    records += [judged("A", 10, None, field="line"), judged("L", 300, None, field="line", **LOSSLESS)]
    save(tmp_path / "r", records)
    said = gpress("advise", "r", "--require", "dssim>=0.995")
    assert (
        "set a: use A at rel 1e-4 on the GPU. At a ratio of 10.0 it is the smallest with dssim >= 0.995."
        in said
    )
    assert "set b: no setting passes." in said
    assert "The nearest dssim is 0.994996, from A at rel 1e-3" in said
    assert "set line: use L on the GPU" in said
    several = ["advise", "r", "--field", "a", "--require", "dssim>=0.995", "--require"]
    assert "set a: use B at" in gpress(*several, "pearson >= 0.99999, ratio > 2")
    assert "no setting passes" in gpress(*several, "pearson >= 0.99999, compress_gb_s > 1")
    assert "no setting passes" in gpress(*several, "ratio > 2", "--min-psnr", "50")
    assert "set b: use A at" in gpress("advise", "r", "--min-psnr", "40")
    assert "use A at rel 1e-4" in gpress(*several, "ratio > 2", "--bandwidth", "100MB/s")


def test_advice_on_a_condition_that_cannot_be_tested(gpress, tmp_path):
    save(tmp_path / "r", [judged("A", 10, 0.99)])
    for condition, message in {
        "dssim": "cannot read the condition 'dssim'",
        "dsim>1": "these results have no 'dsim'. Did you mean 'dssim'?",
        "ks_p>0.05": "add `metrics: [ks]` to the sweep",
        "codec>1": "these results have no 'codec'",
    }.items():
        assert message in gpress("advise", "r", "--require", condition, status=2)


def test_a_workload_meets_a_condition_if_its_round_trip_does(gpress, tmp_path):
    trips = [judged("A", 10, 0.9), judged("B", 20, 0.999)]
    save(tmp_path / "r", trips, [workload(seconds=3), workload("A"), workload("B", 2)])
    assert "use B at rel 1e-3 on the GPU. It takes 2.00 s" in gpress("advise", "r", "--require", "dssim>0.99")


def test_advice_with_no_condition_names_the_smallest_exact_result(gpress, tmp_path):
    exact = [record(size, label=label, **LOSSLESS) for label, size in (("L", 300), ("M", 200))]
    save(tmp_path / "r", [record(10), *exact])
    said = gpress("advise", "r")
    assert "set a: use M on the GPU. At a ratio of 2.00 it is the smallest with no error at all." in said
    assert "The first is the codec c. 2 of 3 settings qualify" in said


def test_advice_gives_the_setting_that_a_search_found_and_what_qualifies_it(gpress, tmp_path):
    searched = {"bound_mode": "require", "bound": None, "criteria": "psnr >= 40"}
    found = searched | {"match": {"setting": 1e-3, "met": True, "trials": 9}}
    records = [record(**found, status="violated", max_error=1.001)]
    records += [record(**found, field="b", stored_dtype="bfloat16")]
    records += [record(**LOSSLESS | searched, field="set", match={"met": True, "trials": 0})]
    save(tmp_path / "r", records)
    said = gpress("advise", "r", "--require", "psnr>=40")
    assert "set a: use C at abs 1 (rel 1e-3) on the GPU (it exceeds that bound by up to 1%)." in said
    assert "At a ratio of 4.00 as float32 (2.00 against the stored bfloat16) it is" in said
    assert " set: use C on the GPU." in said


@pytest.mark.parametrize(("kind", "at"), [({}, " at its loosest passing setting"), (LOSSLESS, "")])
def test_advice_for_a_link_words_the_end_of_a_search(kind, at, gpress, tmp_path):
    searched = {"bound_mode": "require", "bound": None, "criteria": "psnr >= 40"}
    save(tmp_path / "r", [record(**kind | searched, match={"met": True, "trials": 9})])
    assert f"use C{at} on the GPU." in gpress("advise", "r", "--require", "psnr>=40", "--bandwidth", "1B/s")


@pytest.mark.parametrize(
    ("chunks", "notes"), [(None, ["than a whole field"]), ((8, 8), ["do not divide"]), ((10, 8), [])]
)
def test_advice_says_when_the_store_will_have_another_ratio(chunks, notes, gpress, tmp_path):
    save(tmp_path / "r", [record(codec="cuszp", shape=(20, 16), chunks=chunks)])
    said = gpress("advise", "r", "--min-psnr", "30").partition("To store it so")[2]
    assert "ZarrCodec" in said
    assert [each for each in ("than a whole field", "do not divide") if each in said] == notes


def test_report_finds_its_style_file_after_the_project_has_moved(gpress, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "paper.mplstyle").write_text("font.size: 9")
    sweep = "datasets: {name: nyx-like, fields: velocity_x, shape: [8, 8, 8]}\ncodecs: lz4\n"
    report = "timing: {max_seconds: 0.01}\nreport: {style: paper.mplstyle, figures: [bars]}"
    (project / "s.yaml").write_text(sweep + report)
    run_gpress(["run", project / "s.yaml", "--out", project / "results"])
    moved = project.rename(tmp_path / "moved")
    run_gpress(["report", moved / "results", "--out", tmp_path / "again"])
    assert (tmp_path / "again/figures/bars.pdf").exists()
