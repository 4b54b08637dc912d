"""Driving a real browser by keyboard."""

import re

from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def tab_to(target):
    expect(target).to_be_visible()
    target.page.wait_for_load_state()
    element = target.element_handle()
    for _ in range(150):
        if element.evaluate("element => element === document.activeElement"):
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


def go(page, job, tab=None):
    """Open a job from the sidebar, and then one of its tabs."""
    page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link", name=job).click()
    if tab:
        page.get_by_role("navigation", name=f"{job} pages").get_by_role("link", name=tab, exact=True).click()
