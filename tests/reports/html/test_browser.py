import os
import shutil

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
# How far each chart is scaled from the size at which it was drawn.
SCALES = """async () => Promise.all([...document.images].map(async image => {
    await image.decode();
    return image.clientWidth / image.naturalWidth;
}))"""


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


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(("name", "charts"), [("backtest_run", 10), ("daily_run", 9)])
def test_the_page_loads_cleanly_and_fits(browser, request, name, charts, width):
    address = (request.getfixturevalue(name).path / "report.html").as_uri()
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda sent: requests.append(sent.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")

    scales = page.evaluate(SCALES)
    assert len(scales) == charts
    assert min(scales) * 12 >= 9.5  # the smallest lettering is drawn at 12 pixels
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert AWKWARD in page.locator("#worst").inner_text()
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == []
    page.close()
