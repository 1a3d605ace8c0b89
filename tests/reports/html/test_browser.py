import os
import re
import shutil

import numpy as np
import pypdfium2
import pytest
from playwright.sync_api import expect, sync_playwright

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
# The cells whose text crosses the right edge of their table's frame.
CUT_CELLS = """cells => cells.filter(cell => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    const text = range.getBoundingClientRect();
    const edge = cell.closest('.scroll').getBoundingClientRect().right;
    return text.left < edge - 1 && text.right > edge + 1;
}).map(cell => cell.textContent)"""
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

        def open_page(run, width=1280, place=""):
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 800})
            page.requested, page.complaints = [], []
            page.on("request", lambda sent: page.requested.append(sent.url))
            page.on("console", lambda message: page.complaints.append(message.text))
            page.goto((run.path / "report.html").as_uri() + place)
            return page

        yield open_page


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("name", ["backtest_run", "cumulative_run"])
def test_the_page_loads_cleanly_and_fits(opened, request, name, width):
    page = opened(request.getfixturevalue(name), width)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    lefts, rights, heights = zip(*page.evaluate(LABELS), strict=True)
    assert 0 <= min(lefts) < max(rights) <= width
    assert min(heights) >= 12
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert AWKWARD in page.locator("[id='sim_london/1/worst']").inner_text()
    assert page.locator("script").count() == 0
    assert [url for url in page.requested if not url.startswith("data:")] == [page.url]
    assert page.complaints == []


def charted(page):
    titles = " ".join(page.locator("figure:visible .caption").all_inner_texts())
    return set(re.findall(r"(sim_\w+), simulated returns over ([\w ]*?days?)", titles))


def test_the_switches_choose_a_market_and_horizon_that_a_reload_keeps(opened, cumulative_run):
    page = opened(cumulative_run)
    assert charted(page) == {("sim_london", "1 day")}
    page.get_by_role("link", name="5", exact=True).click()
    assert charted(page) == {("sim_london", "the whole 5 days")}
    assert "each stock 1 day ahead" not in page.inner_text("main")
    page.get_by_role("link", name="sim_new_york").click()
    for link in ("Verdict", "and terms"):
        page.get_by_role("link", name=link).click()
        page.reload()
        assert charted(page) == {("sim_new_york", "the whole 5 days")}


def test_a_link_opens_one_section_of_one_market_and_horizon(opened, cumulative_run):
    page = opened(cumulative_run, place="#sim_new_york/5/held")
    assert charted(page) == {("sim_new_york", "the whole 5 days")}
    heading = page.get_by_role("heading", name="Has the risk held?").bounding_box()
    switches = page.locator(".switches:visible").bounding_box()
    assert switches["y"] + switches["height"] <= heading["y"] < 200
    assert charted(opened(cumulative_run, place="#no/such")) == {("sim_london", "1 day")}


def test_a_portfolio_shows_its_own_holdings_at_the_horizon_chosen(opened, holder_run):
    page = opened(holder_run, 390, "#sim_london/5/portfolios")
    table = page.locator(".listing:visible", has_text="Holdings of desk")
    assert "the 5 trading days to 2011-11-07" in table.inner_text()
    asked = holder_run.ask("desk").query("horizon == 5").dropna(subset="ticker")
    asked = asked.sort_values("shortfall_05")
    assert table.locator("tbody th").all_inner_texts() == [*asked["ticker"], "all"]
    parts = table.locator("tbody td:nth-child(4)").all_inner_texts()[:-1]
    assert parts == [f"{part:+.2%}" for part in asked["shortfall_05"]]
    assert page.locator("td:not(.long):visible").evaluate_all(CUT_CELLS) == []
    assert page.locator("header .alert").first.inner_text().startswith("Provisional loss: desk")


def test_a_search_finds_a_ticker_of_another_market_inside_a_closed_fold(opened, cumulative_run):
    page = opened(cumulative_run)
    row = page.locator("#every-stock tr", has_text="SIMN007")
    assert not row.is_visible()
    # A text fragment runs the browser's own search, which a test cannot reach by its keys.
    page = opened(cumulative_run, place="#:~:text=SIMN007")
    row = page.locator("#every-stock tr", has_text="SIMN007")
    expect(row).to_be_in_viewport()
    forecast = cumulative_run.forecast(ticker="SIMN007", target="sim_new_york")
    assert f"{np.expm1(forecast.quantile(0.05)):+.1%}" in row.inner_text()


@pytest.mark.parametrize("width", [320, 390])
def test_on_a_phone_no_figure_is_cut(opened, cumulative_run, width):
    page = opened(cumulative_run, width)
    cut = page.locator("td:not(.long):visible").evaluate_all(CUT_CELLS)
    assert cut == []
    expect(page.get_by_role("columnheader", name="95%", exact=True)).to_have_count(1)
    box = page.get_by_role("columnheader", name="95%", exact=True).bounding_box()
    assert box["x"] + box["width"] <= width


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


def test_on_a4_each_market_is_short_uncut_and_legible(opened, cumulative_run):
    page = opened(cumulative_run, place="#sim_london/5")
    page.emulate_media(media="print")
    assert charted(page) == {(target, "the whole 5 days") for target in cumulative_run.targets}
    cells = page.locator("td:last-child:visible, figure .caption:visible").all_text_contents()
    sheets = pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True))
    assert len(sheets) <= 10
    text, sizes = "", set()
    for sheet in sheets:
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
