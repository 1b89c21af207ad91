"""Tables as Markdown, CSV and LaTeX, and in the terminal."""

import csv
import io
import shutil
import subprocess
from dataclasses import replace

import pytest
from rich.console import Console

from harness.report.latex import escape_latex, to_latex
from harness.report.table import Cell, Table, number
from harness.report.tables import build_tables
from harness.results.frame import to_csv, to_frame
from harness.sweep.report_settings import TableEntry
from tests.harness.report.made_up import HOSTILE, cases, record, study

RANKED = [[HOSTILE[0], Cell("2.50", 2.503, "!", 1)], ["[bold]<b>*x*", Cell("1.00", 1.0, rank=2)]]
TABLE = Table("Ratio", ["Codec", "=1"], RANKED, 1, [], "ratio")


def test_markdown():
    assert TABLE.to_markdown().splitlines()[4:] == [
        r"| =cmd\|' /C calc'!A0 | **2.50**! |",
        r"| \[bold\]\<b\>\*x\* | <ins>1.00</ins> |",
        "",
        "! Bound broken, by at most 1%.",
    ]


def test_terminal():
    console = Console(file=io.StringIO(), width=120)
    console.print(TABLE.to_rich())
    assert "[bold]<b>*x*" in console.file.getvalue()


def test_spreadsheets_get_numbers_and_no_formulas():
    header, first, _ = csv.reader(io.StringIO(TABLE.to_csv()))
    assert (header, first) == (["Codec", "'=1", "Marks"], ["'" + HOSTILE[0], "2.503", "'=1: !"])
    assert Table("", ["a"], [[number(-1.5)]], 0, []).to_csv().splitlines()[1] == "-1.5,"
    (row,) = csv.DictReader(io.StringIO(to_csv(to_frame([record(dataset=HOSTILE[0])])).decode()))
    assert row["dataset"] == "'" + HOSTILE[0]


def test_latex():
    assert r"\textbf{2.50}\rlap{\textsuperscript{{!}}} \\" in to_latex(TABLE)
    three = replace(TABLE, rows=[*RANKED, ["third", number(0.5)]])
    assert "underline" not in to_latex(TABLE)
    assert r"{[}bold{]}\textless{}b\textgreater{}{*}x{*} & \underline{\smash{1.00}} \\" in to_latex(three)
    assert (
        escape_latex("\\input{x} 5% --é λ 压")
        == r"\textbackslash{}input\{x\} 5\% -{}-\'{e} $\lambda$ {[U+538B]}"
    )


def latex_of(name, datasets, codecs, bounds=(1e-2, 1e-3, 1e-4), others=()):
    records = [
        record(dataset=f"set{data}", label=f"Codec {codec}", bound=bound)
        for data in range(datasets)
        for codec in range(codecs)
        for bound in bounds
    ]
    (table,) = build_tables(cases(*records, *others), [TableEntry(name=name)])
    return to_latex(table, "ieee")


def test_table_takes_one_column_if_it_fits_and_names_a_data_set_once():
    narrow, wide = latex_of("ratio", 3, 15), latex_of("throughput", 3, 15)
    assert (narrow.count(r"\begin{table}"), wide.count(r"\begin{table*}")) == (1, 1)
    for latex in (narrow, wide):
        assert (latex.count("set1"), latex.count("Codec 7"), latex.count("Device")) == (1, 1, 0)


def test_table_too_large_for_a_page_splits_between_data_sets():
    floats = latex_of("throughput", 8, 20).split(r"\end{table")[:-1]
    assert len(floats) > 1
    for data in range(8):
        (own,) = [each for each in floats if f"set{data}" in each]
        assert all(f"Codec {codec} &" in own for codec in range(20))


def test_codec_with_no_bound_spans_the_bounds_and_a_mark_of_a_whole_row_is_set_once():
    fixed = record(dataset="set0", label="Z", kind="fixed-rate", bound=None, bound_mode=None)
    own_clock = [
        record(dataset="set0", label="S", bound=each, timed_by="self-reported") for each in (1e-2, 1e-3)
    ]
    latex = latex_of("throughput", 1, 1, (1e-2, 1e-3), [fixed, *own_clock])
    assert r"Z & \multicolumn{2}{c}{4.00} & \multicolumn{2}{c}{4.00} \\" in latex
    assert r"S\textsuperscript{$\mathsection$} & 4.00 & 4.00 & 4.00 & 4.00 \\" in latex


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(tmp_path):
    labels = [*HOSTILE, *(f"Codec {number}" for number in range(10))]
    records = study(labels, HOSTILE[1::3], bounds=[10.0**-power for power in range(2, 10)], flaws=True)
    body = "\\clearpage\n".join(map(to_latex, build_tables(cases(*records))))
    preamble = (
        r"\documentclass[twocolumn]{article}\usepackage[text={7in,9.25in}]{geometry}\usepackage{booktabs}"
    )
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}", "ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    assert "too large" not in done.stdout
