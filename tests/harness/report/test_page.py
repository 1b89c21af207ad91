"""The page, in a real browser."""

import shutil

import pytest

from harness.report.writing import PAGE_FILE, write_report
from harness.sweep.report_settings import ReportSettings
from tests.harness.report.made_up import FAILED, HOSTILE, record

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
SCRIPTED = "</script><img src=x onerror=alert(1)>\"'"
pytestmark = [pytest.mark.full, pytest.mark.skipif(not BROWSER, reason="needs Chromium")]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    folder = tmp_path_factory.mktemp("page")
    codecs = {SCRIPTED: (4, 4), "Fast": (100, 1), HOSTILE[2]: (40, 8), "Middle": (50, 2)}
    records = [record(*point, label=label) for label, point in codecs.items()] + [
        record(label="Crash", **FAILED)
    ]
    write_report(records, [folder], ReportSettings(figures=["pareto", "rate-distortion"]), folder)
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=BROWSER).new_page(), []
        for name in ("console", "pageerror", "dialog"):
            page.on(name, lambda event: events.append(event))
        page.on("request", lambda request: events.append(request.url))
        page.goto(address := (folder / PAGE_FILE).as_uri())
        yield page
    assert events == [address]  # nothing else was loaded, refused or run


def test_it_opens_with_the_verdict_and_every_link_leads_somewhere(page):
    assert f"Ratio: {SCRIPTED} leads with 100" in page.inner_text("#verdict")
    assert page.locator("#verdict").bounding_box()["y"] < 200
    assert page.locator("img").count() == 0
    targets = page.eval_on_selector_all("nav a", "links => links.map(link => link.hash.slice(1))")
    assert page.evaluate("names => names.filter(name => !document.getElementById(name))", targets) == ["top"]


def test_a_link_unfolds_its_table(page):
    assert not page.is_visible("#compliance table")
    page.click("nav a[href='#compliance']")
    assert page.is_visible("#compliance table")


def test_tables_sort_by_value_and_filter(page):
    table = page.locator("#ratio")
    shown, head = table.locator("tbody tr:visible td:last-child"), table.locator("th").last
    for order in (
        ["100", "10.0", "8.00", "4.00"],
        ["4.00", "8.00", "10.0", "100"],
        ["100", "4.00", "10.0", "8.00"],
    ):
        head.click()
        assert shown.all_inner_texts() == [*order, "failed"]
    table.locator("input").fill("ALERT bold")
    assert shown.all_inner_texts() == ["10.0"]


@pytest.mark.parametrize("name", ["pareto", "rate-distortion"])
def test_a_point_tells_its_case_and_a_codec_can_be_switched_off(page, name):
    figure = page.locator(f"#figure-{name}")
    point = figure.locator("[data-codec='0'] .point")
    point.hover()
    assert page.inner_text("#tip").splitlines()[:3] == [
        f"{SCRIPTED} (GPU)",
        "set, rel 1e-3, 1 field",
        "Ratio 100",
    ]
    figure.get_by_label(SCRIPTED).uncheck()
    assert (point.is_visible(), figure.locator(".point:visible").count()) == (False, 3)
    assert not page.is_visible("#tip")
    figure.get_by_label(SCRIPTED).check()


def test_front_is_that_of_the_codecs_that_are_shown(page):
    figure = page.locator("#figure-pareto")
    assert figure.locator(".front").get_attribute("d").count("V") == 3
    figure.get_by_label("Middle").uncheck()
    assert figure.locator(".front").get_attribute("d").count("V") == 2
    figure.get_by_label("Middle").check()
