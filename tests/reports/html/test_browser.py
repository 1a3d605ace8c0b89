import os
import re
import shutil

import pypdfium2
import pytest
from playwright.sync_api import sync_playwright

from tests.reports.sample_runs import AWKWARD

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",  # Chromium looks up its maker's hosts regardless
]
# The left and right edges of each chart's labels that are on show.
LABELS = """() => [...document.querySelectorAll('svg text')]
    .map(label => label.getBoundingClientRect()).filter(box => box.width)
    .map(box => [box.left, box.right, box.height])"""
A4_MARGIN = 14 / 25.4 * 72  # in points


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def opened(browser):
    with browser.new_context(offline=True) as context:

        def open_page(run, width=1280):
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 800})
            page.requested, page.complaints = [], []
            page.on("request", lambda sent: page.requested.append(sent.url))
            page.on("console", lambda message: page.complaints.append(message.text))
            page.goto((run.path / "report.html").as_uri())
            return page

        yield open_page


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("name", ["backtest_run", "cumulative_run"])
def test_the_page_loads_cleanly_and_fits(opened, request, name, width):
    page = opened(request.getfixturevalue(name), width)
    page.evaluate("document.querySelectorAll('.fold input').forEach(each => each.checked = true)")
    lefts, rights, heights = zip(*page.evaluate(LABELS), strict=True)
    assert 0 <= min(lefts) < max(rights) <= width
    assert min(heights) >= 12
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert AWKWARD in page.locator("#worst-1").inner_text()
    assert page.locator("script").count() == 0
    assert [url for url in page.requested if not url.startswith("data:")] == [page.url]
    assert page.complaints == []


def test_the_switches_choose_one_horizon_of_one_target(opened, cumulative_run):
    page = opened(cumulative_run)

    def charted():
        titles = " ".join(page.locator("figure:visible .caption").all_inner_texts())
        return set(re.findall(r"(sim_\w+), simulated returns over ([\w ]*?days?)", titles))

    assert charted() == {("sim_london", "1 day")}
    page.locator("label:has(#horizon-5)").click()
    assert charted() == {("sim_london", "the whole 5 days")}
    assert "each stock 1 day ahead" not in page.inner_text("main")
    page.locator("#target-1").press("ArrowRight")
    assert charted() == {("sim_new_york", "the whole 5 days")}


def test_on_a_phone_the_ticker_stays_beside_its_row(opened, backtest_run):
    table = opened(backtest_run, 360).locator("#quality .scroll:visible").first
    ticker = table.locator("tbody th").first
    before = ticker.bounding_box()["x"]
    assert table.evaluate("table => { table.scrollLeft = 999; return table.scrollLeft }") > 100
    assert (ticker.bounding_box()["x"], ticker.inner_text()) == (before, f"{AWKWARD}0")


def test_the_page_follows_a_dark_theme_but_prints_on_white(opened, backtest_run):
    page = opened(backtest_run)

    def brightness(**media):
        page.emulate_media(**media)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)))

    assert brightness(color_scheme="dark") < 50
    assert brightness(media="print") == 255


def test_on_a4_everything_is_there_uncut_and_legible(opened, cumulative_run):
    page = opened(cumulative_run)
    page.evaluate("document.querySelectorAll('.fold input').forEach(each => each.checked = false)")
    cells = page.locator("td:last-child, figure .caption").evaluate_all(
        "cells => cells.map(cell => cell.textContent)"
    )
    text, sizes = "", set()
    for sheet in pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True)):
        assert sheet.get_size() == pytest.approx((595, 842), abs=1)
        words = sheet.get_textpage()
        text += words.get_text_range()
        boxes = [words.get_rect(number) for number in range(words.count_rects())]
        assert max(right for _, _, right, _ in boxes) < 596 - A4_MARGIN
        digits = (
            at for at in range(0, words.count_chars(), 7) if words.get_text_range(at, 1).isdigit()
        )
        sizes |= {words.get_charbox(at)[3] - words.get_charbox(at)[1] for at in digits}
    assert min(sizes) > 0.68 * 7.5  # a digit is about 0.7 of its font's size in points

    def squeezed(words):
        return re.sub(r"[^0-9a-z%]", "", words)

    printed = squeezed(text)
    assert [cell for cell in set(cells) if squeezed(cell) not in printed] == []
