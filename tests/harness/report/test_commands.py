"""`gpress report`, `compare` and `advise`."""

import math
import sys
from html.parser import HTMLParser

import pytest

from harness.cli import main as cli
from harness.cli.advise import parse_bandwidth
from tests.harness.report.made_up import FAILED, HOSTILE, LOSSLESS, UNVERIFIED, record, save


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
    (tmp_path / "look.yaml").write_text("report: {title: <i>Ours, figures: Speed_up, tables: [ratio]}")
    gpress("report", "a", "b/results.jsonl", "--config", "look.yaml")
    made = {path.relative_to(tmp_path / "report").as_posix() for path in tmp_path.glob("report/*/*")}
    assert made == {
        "figures/speed-up.pdf",
        "figures/speed-up.png",
        *(f"tables/ratio.{end}" for end in ("md", "csv", "tex")),
    }
    page = Page(tmp_path / "report/report.html")
    assert not page.tags & {"script", "i", "link"}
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
        ("{colour: red}", "report: unknown key 'colour'"),
    ],
)
def test_mistakes_in_the_section_are_named(gpress, tmp_path, section, message):
    save(tmp_path / "a", [record()])
    (tmp_path / "look.yaml").write_text(f"report: {section}")
    assert message in gpress("report", "a", "--config", "look.yaml", status=2)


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
    second = [each.model_copy(update={"field": "b", "case_id": each.label}) for each in records]
    save(tmp_path / "a", [*records, *second, record(1, 0.001, label="Partial", psnr=90)])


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
