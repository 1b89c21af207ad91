"""Puts runs of the shipped sweeps into reports/, and makes the docs' tables again from the records there.

    python benchmarks/publish.py [results/SWEEP ...]

Of a run it keeps the records, and the pictures that the docs show. A picture of the page needs Chromium.
A table is made here if a line `<!-- records: NAME -->` comes before it.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from harness.report.cases import load_results
from harness.report.marks import SELF_REPORTED
from harness.report.table import Table, digits
from harness.results.folder import RECORDS_FILE, SETTINGS_FILE

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "reports"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGE_PICTURE = "report.png"
MARKED_TABLE = re.compile(r"(<!-- records: ([\w-]+) -->\n)(?:\|.*\n)*")

# Each makes one cell of a row's cases.
Columns = Mapping[str, Callable[[pd.DataFrame], str]]


@cache
def measured(sweep: str) -> pd.DataFrame:
    cases = load_results(REPORTS / sweep)
    return cases[cases["measured"]]


def mean(column: str, cases: pd.DataFrame, where: str = "measured") -> str:
    values = cases.query(where)[column].dropna()
    return digits(geometric_mean(values)) if len(values) else ""


def each_way(cell: Callable[[str], str]) -> str:
    return " / ".join(cell(f"{direction}_gb_s") for direction in ("compress", "decompress"))


def markdown(cases: pd.DataFrame, heading: str, names: "pd.Series[str]", columns: Columns) -> str:
    rows = [
        [str(name), *(cell(own) for cell in columns.values())]
        for name, own in cases.groupby(names, sort=False)
    ]
    return Table("", [heading, *columns], rows, 1, []).to_markdown().partition("\n\n")[2]


def by_codec(cases: pd.DataFrame, columns: Columns) -> str:
    names = cases["setting"].mask(cases["timed_by"] != "gpress", cases["setting"] + f" {SELF_REPORTED}")
    return markdown(cases, "Codec", names, columns)


def real_fields(*settings: str) -> str:
    cases = measured("ratio").query("kind != 'lossless'")
    cases = cases[cases["setting"].isin(settings)] if settings else cases
    bounds = {each: partial(mean, "ratio", where=f"bound_name == '{each}'") for each in cases["bound_name"]}
    return by_codec(cases, {"Mean ratio": partial(mean, "ratio"), **bounds})


def each_real_field() -> str:
    def ratios(setting: str, own: pd.DataFrame) -> str:
        return " / ".join(map(digits, own.loc[own["setting"] == setting, "ratio"]))

    cases = measured("ratio")
    return markdown(cases, "Field", cases["field"], {each: partial(ratios, each) for each in HEADLINE})


def lossless() -> str:
    return by_codec(measured("ratio").query("kind == 'lossless'"), {"Mean ratio": partial(mean, "ratio")})


def within_bound(cases: pd.DataFrame) -> str:
    if not cases["verified"].all():
        return "unverified"
    return "takes none" if cases["bound"].isna().all() else f"{sum(cases['status'] == 'ok')} of {len(cases)}"


def side_by_side() -> str:
    columns: Columns = {
        "Ratio, mirrored fields": partial(mean, "ratio", where="origin != 'generated'"),
        "Compress GB/s": partial(mean, "compress_gb_s"),
        "Decompress GB/s": partial(mean, "decompress_gb_s"),
        "Cases within the bound": within_bound,
    }
    return by_codec(measured("side-by-side"), columns)


def one_core() -> str:
    """A lossless codec is set against SZ3 at every bound."""
    cases = measured("cpu-speed").query("threads == 1")
    sz3 = cases[cases["codec"] == "sz3"]

    def against_sz3(summary: Callable[["pd.Series[float]"], float], own: pd.DataFrame) -> str:
        alike = ["field"] if own["bound"].isna().all() else ["field", "bound"]
        pairs = own.merge(sz3, on=alike, suffixes=("", "_sz3"))
        return each_way(lambda speed: f"{summary(pairs[speed] / pairs[speed + '_sz3']):.1f}")

    columns: Columns = {
        "Ratio": partial(mean, "ratio"),
        "GB/s": lambda own: each_way(partial(mean, cases=own)),
        "Times SZ3's speed": partial(against_sz3, geometric_mean),
        "In the least favourable case": partial(against_sz3, min),
    }
    return by_codec(cases, columns)


HEADLINE = "cuSZp-like tiled", "cuSZ-I-like", "SZ3", "SPERR"
TABLES: dict[str, Callable[[], str]] = {
    "headline-ratios": partial(real_fields, *HEADLINE),
    "real-fields": real_fields,
    "each-real-field": each_real_field,
    "lossless": lossless,
    "side-by-side": side_by_side,
    "one-core": one_core,
}


def with_current_tables(text: str) -> str:
    return MARKED_TABLE.sub(lambda found: found[1] + TABLES[found[2]](), text)


def pictures_shown(sweep: str) -> set[Path]:
    text = "".join(page.read_text() for page in PAGES)
    return set(map(Path, re.findall(rf"reports/{re.escape(sweep)}/(\S+\.png)\)", text)))


def records_in(folder: Path) -> set[Path]:
    patterns = f"**/{RECORDS_FILE}", "**/runs/*.json", SETTINGS_FILE
    return {path.relative_to(folder) for pattern in patterns for path in folder.glob(pattern)}


def publish(run: Path) -> None:
    """The earlier run goes only once all of the new one is at hand."""
    with tempfile.TemporaryDirectory() as staged:
        for name in {Path(RECORDS_FILE)} | records_in(run) | pictures_shown(run.name):
            (copy := staged / name).parent.mkdir(parents=True, exist_ok=True)
            if name.name == PAGE_PICTURE:
                flags = "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1280,1130"
                page = (run / "report.html").resolve(strict=True).as_uri()
                subprocess.run(["chromium", *flags, f"--screenshot={copy}", page], check=True)
            else:
                shutil.copy(run / name, copy)
        shutil.rmtree(REPORTS / run.name, ignore_errors=True)
        shutil.copytree(staged, REPORTS / run.name)


def main(*runs: str) -> None:
    for run in runs:
        publish(Path(run))
    for page in PAGES:
        page.write_text(with_current_tables(page.read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
