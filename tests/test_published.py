"""The published figures are those of the records in reports/."""

import re

import pandas as pd
import pytest

from benchmarks import publish, published_tables

README, PERFORMANCE = publish.ROOT / "README.md", publish.ROOT / "docs" / "performance.md"


def rows_of_figures(text):
    return set(re.findall(r"^\|.*\| \d.*", text, re.MULTILINE))


@pytest.mark.parametrize(
    "page", [README, PERFORMANCE, PERFORMANCE.with_name("workloads.md")], ids=lambda page: page.name
)
def test_marked_tables_are_those_of_the_records(page):
    text = page.read_text()
    assert publish.MARKED_TABLE.search(text)
    assert text == publish.with_current_tables(text), "run python -m benchmarks.publish"


def test_other_figures_of_the_readme_are_those_of_the_manual():
    others = rows_of_figures(publish.MARKED_TABLE.sub("", README.read_text()))
    assert others
    assert others <= rows_of_figures(PERFORMANCE.read_text())


def test_a_codec_that_failed_a_case_is_set_beside_ours_without_that_case():
    cases = pd.DataFrame(
        {"setting": ["ours", "ours", "peer", "peer"], "data": "f", "bound": [1e-2, 1e-4] * 2}
    )

    def shown(measured, failed):
        rows = published_tables.beside_equals(measured, failed, "ours")
        return rows.groupby("setting")["bound"].agg(list).to_dict()

    assert shown(cases[:3], cases[3:]) == {"ours": [1e-2, 1e-4], "peer †": [1e-2], "ours †": [1e-2]}
    assert shown(cases, cases[:0]) == {"ours": [1e-2, 1e-4], "peer": [1e-2, 1e-4]}


@pytest.mark.parametrize("folder", sorted(publish.REPORTS.iterdir()), ids=lambda folder: folder.name)
def test_reports_hold_only_records_and_the_pictures_shown(folder):
    held = {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
    assert held == publish.records_in(folder) | publish.pictures_shown(folder.name)
