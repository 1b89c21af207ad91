"""The published figures are those of the records in reports/."""

import re

import pytest

from benchmarks import publish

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


@pytest.mark.parametrize("folder", sorted(publish.REPORTS.iterdir()), ids=lambda folder: folder.name)
def test_reports_hold_only_records_and_the_pictures_shown(folder):
    held = {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
    assert held == publish.records_in(folder) | publish.pictures_shown(folder.name)
