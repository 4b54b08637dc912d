import pytest
from playwright.sync_api import sync_playwright

from tests.outside import TOOLS

# Without a graphics card Chromium would imitate one, at great cost for every frame.
OPTIONS = ["--disable-background-networking", "--disable-gpu", "--disable-smooth-scrolling"]


@pytest.fixture(scope="package")
def chromium():
    """It ends with this folder, since its event loop would keep other tests from running one."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=TOOLS["chromium"], args=OPTIONS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Opens a page in a session of its own. Any console error or request to another host fails the test."""
    faults = []

    def opened(url):
        page = chromium.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append((page.url, message.text)))
        page.on("pageerror", lambda error: faults.append((page.url, error)))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        page.goto(url)
        return page

    yield opened
    for context in chromium.contexts:
        context.close()
    assert faults == []
