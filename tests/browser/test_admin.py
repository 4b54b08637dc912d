"""The operators' admin site."""

import pytest

from tests.books import PASSWORD, call, run
from tests.browser.browsing import fill, press
from tests.outside import serving


@pytest.mark.only_on("postgresql")
@pytest.mark.needs("chromium")
def test_the_admin_keeps_to_the_content_security_policy(books, open_page):
    books.send(call("1"))
    books.reclassify("6000")
    run("user", "create", "op@example.com", "--role", "admin", "--operator", "--password-stdin", stdin=PASSWORD)
    with serving() as server:
        page = open_page(f"{server.url}/login?next=/admin/")
        fill(page, username="op@example.com", password=PASSWORD)
        press(page, "Sign in")
        links = "links => links.map((link) => link.href)"
        lists = page.eval_on_selector_all("#content-main th a", links)
        assert len(lists) > 5
        for address in lists:
            assert page.goto(address).ok
            for first in page.eval_on_selector_all("#result_list tbody th a", links)[:1]:
                assert page.goto(first).ok
