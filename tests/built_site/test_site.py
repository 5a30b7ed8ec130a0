"""The site in browsers. Build it first; `.ci/run` does, and then names this folder to pytest."""

from pathlib import Path

import pytest
from browsers import ENGINES

SITE = Path(__file__).resolve().parents[2] / "build" / "site"
PAGES = sorted(SITE.glob("*.html"))


def pages_with(mark):
    found = [page for page in PAGES if mark in page.read_text("utf-8")]
    assert found, "build the site first: sphinx-build -W docs build/site"
    return found


@pytest.mark.parametrize("engine", ENGINES)
def test_every_formula_is_typeset(browser_for, engine):
    browser = browser_for(engine)
    for page in pages_with('class="math'):
        browser.get(page.as_uri())
        formulas = browser.execute_script("""
            return [...document.querySelectorAll("article .math")].map((one) => [
              one.textContent,
              !one.querySelector(".katex-error") &&
                one.querySelector("math")?.getBoundingClientRect().width,
            ])""")
        assert formulas
        assert [text for text, width in formulas if not width] == [], page.name


def test_on_a_phone_printed_tables_scroll_and_the_page_does_not(browser_for):
    browser = browser_for("chromium")
    phone = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    for page in pages_with("printed"):
        browser.get(page.as_uri())
        width, wrapped = browser.execute_script("""
            const lines = (pre) => pre.textContent.trimEnd().split("\\n").length;
            const drawn = (pre) => pre.scrollHeight / parseFloat(getComputedStyle(pre).lineHeight);
            const blocks = [...document.querySelectorAll(".printed pre")];
            return [document.documentElement.scrollWidth,
                    blocks.filter((pre) => drawn(pre) > lines(pre) + 3).length]""")
        assert (width <= 360, wrapped) == (True, 0), page.name


def test_the_explorer_is_live_on_its_page(browser_for):
    browser = browser_for("chromium")
    browser.get((SITE / "explorer.html").as_uri())
    browser.get(browser.find_element("partial link text", "lecture.html").get_attribute("href"))
    assert "give the same solution" in browser.find_element("id", "match").text
