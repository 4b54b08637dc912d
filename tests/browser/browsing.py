"""Driving a real browser by keyboard."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.outside import TOOLS

expect.set_options(timeout=30_000)


@pytest.fixture
def open_page():
    """Opens a page in a session of its own. Any console error or request to another host fails the test."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=TOOLS["chromium"], args=["--disable-background-networking"]
        )

        def opened(url):
            page = browser.new_page()
            page.on("console", lambda message: message.type == "error" and faults.append((page.url, message.text)))
            page.on("pageerror", lambda error: faults.append((page.url, error)))
            page.on(
                "request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url)
            )
            page.goto(url)
            return page

        yield opened
        browser.close()
    assert faults == []


def tab_to(target):
    expect(target).to_be_visible()
    target.page.wait_for_load_state()
    for _ in range(150):
        if target.evaluate("element => element === document.activeElement"):
            return target.page.keyboard
        target.page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def fill(page, **fields):
    for name, text in fields.items():
        tab_to(page.locator(f"main [name={name}]").last).type(text)


def press(page, name, role="button"):
    keyboard = tab_to(page.get_by_role(role, name=re.compile(f"^{name}")).first)
    with page.expect_navigation():
        keyboard.press("Enter")
