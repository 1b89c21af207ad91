"""Tables as Markdown, CSV and LaTeX, and in the terminal."""

import csv
import io
import shutil
import subprocess

import pytest
from rich.console import Console

from harness.report.table import Cell, Table, escape_latex, number, to_latex
from harness.report.tables import build_tables
from harness.results.frame import to_csv, to_frame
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
    assert r"\textbf{2.50}\textsuperscript{{!}} \\" in to_latex(TABLE)
    assert r"{[}bold{]}\textless{}b\textgreater{}{*}x{*} & \underline{1.00} \\" in to_latex(TABLE)
    assert (
        escape_latex("\\input{x} 5% --é λ 压")
        == r"\textbackslash{}input\{x\} 5\% -{}-\'{e} $\lambda$ {[U+538B]}"
    )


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
