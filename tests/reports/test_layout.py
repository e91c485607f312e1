"""The reports on paper and on a phone, in a real Chromium."""

import shutil
import subprocess
from collections import Counter

import pytest

import ppcf_fed
from tests.browser import IN_CHROMIUM
from tests.browser import browser as browser

A4_WIDTH = 680  # pixels between the margins
pytestmark = IN_CHROMIUM


@pytest.fixture(scope="module")
def reports(quickstart, sweep_page, tmp_path_factory):
    poster = ppcf_fed.run("poster", tmp_path_factory.mktemp("poster"), {"quick": True}, progress=False)
    return {
        "run": quickstart.folder / "report.html",
        "sweep": sweep_page,
        "poster": poster.folder / "report.html",
    }


@pytest.fixture(params=["run", "sweep", "poster"])
def page(request, browser, reports):
    url = reports[request.param].as_uri()
    page, requests = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("request", lambda sent: requests.append(sent.url))
    page.goto(url)
    yield page
    page.close()
    assert requests == [url]


def test_on_a_phone_only_tables_scroll_and_their_rows_keep_their_names(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    scrolled = page.eval_on_selector_all(".scroll", "all => all.map(e => (e.scrollLeft = 999, e.scrollLeft))")
    assert max(scrolled) > 100
    names = page.eval_on_selector_all(
        ".scroll td:first-child", "all => all.map(e => e.getBoundingClientRect())"
    )
    assert all(0 <= name["left"] < name["right"] < 240 for name in names)


def test_on_paper_nothing_is_wider_than_the_sheet_or_only_a_background(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    beyond = (
        "all => all.map(e => e.getBoundingClientRect().right - e.parentNode.getBoundingClientRect().right)"
    )
    assert max(page.eval_on_selector_all("table, svg", beyond)) < 1
    inked = "all => all.every(e => parseFloat(getComputedStyle(e).borderTopWidth) > 3)"
    assert page.eval_on_selector_all(".bar", inked)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_the_print_has_every_cell_and_no_title_is_parted_from_its_plot(page):
    pdf = page.pdf(format="A4")
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    sheets = text.decode().split("\f")
    cells = Counter(" ".join(page.locator("td.number").all_inner_texts()).split())
    assert cells <= Counter(" ".join(sheets).split())

    def packed(words):
        return "".join(words.split()).replace("ﬁ", "fi").replace("ﬀ", "ff").replace("ﬂ", "fl")

    for figure in page.locator("figure:has(svg)").all():
        title, last = figure.locator("figcaption").inner_text(), figure.locator("text").last.text_content()
        sheet = next(sheet for sheet in map(packed, sheets) if packed(title) in sheet)
        assert packed(last) in sheet.partition(packed(title))[2]
    for heading in page.locator("h2").all_inner_texts():
        assert not any(packed(sheet).endswith(packed(heading)) for sheet in sheets)
