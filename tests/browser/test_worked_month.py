"""A company's September through the pages, set-up included, and then October with that set-up kept."""

from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.books import PASSWORD
from tests.browser.browsing import go
from tests.browser.worked_month import book_september, drop, set_up, submit, type_invoice
from tests.outside import serving
from tests.worked_month import SEPTEMBER, netsuite_totals

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.only_on("sqlite")]

OCTOBER = {
    "1710/ENG": "3764.70",
    "5100/SUPPORT": "5294.12",
    "6000/ENG": "8541.18",
    "6000/SALES": "3000.00",
    "6000/SUPPORT": "1800.00",
}
# Forms that are not posted, such as filters, whether a person or a script sends them.
NOTE_OTHER_FORMS = """
const note = form => form.getAttribute("method") === "post" || noteForm(location.href);
addEventListener("submit", event => note(event.target), true);
const send = HTMLFormElement.prototype.submit;
HTMLFormElement.prototype.submit = function () { note(this); send.call(this) };
"""


def end_month(controller, approver, title, invoices, **batch):
    """From the booked files to NetSuite's, whose totals it gives."""
    expect(controller.get_by_text("was added to the books")).to_be_visible()
    controller.get_by_role("link", name="Go on with the month end").click()
    expect(controller.locator("h1")).to_have_text(f"Close {title}")
    for provider, total in invoices.items():
        type_invoice(controller, provider, f"{provider} {title}", total)
    submit(controller, "Enter invoices")
    submit(controller, "Submit the run")
    approver.goto(controller.url)
    submit(approver, "Approve and post")
    submit(approver, f"Close {title}")
    submit(approver, f"Make the batch for {title}", **batch)
    with approver.expect_download() as download:
        approver.get_by_role("link", name="for NetSuite").click()
    return netsuite_totals(download.value.path().read_bytes())


def test_september_ends_with_its_figures_and_october_takes_at_most_twelve_submissions(books, open_page):
    emails, sent = [books.member(role).user.email for role in ("admin", "approver")], []
    with serving() as server:
        controller, approver = pages = [open_page(server.url) for _ in emails]
        for page, email in zip(pages, emails, strict=True):
            page.on("request", lambda request: request.method == "GET" or sent.append(request.url))
            page.expose_function("noteForm", sent.append)
            page.add_init_script(NOTE_OTHER_FORMS)
            submit(page, "Sign in", username=email, password=PASSWORD)
        set_up(controller, approval="second")
        book_september(controller)
        journal = end_month(controller, approver, "Sep 2026", {"cursor": "450.27", "openai": "9,700"}, erp="netsuite")
        assert journal == SEPTEMBER | {"1410": "-12000.00", "2000": "-10150.27"}
        assert (books.codings(), books.balances()["1410"]) == (SEPTEMBER, "132000.00")

        sent.clear()
        go(controller, "Month end")
        controller.get_by_role("link", name="Go on to Oct 2026").click()
        drop(controller, "2026-10")
        submit(controller, "Book 10,400.00 USD")
        journal = end_month(controller, approver, "Oct 2026", {"cursor": "400", "openai": "10,000"})
        assert journal == OCTOBER | {"1410": "-12000.00", "2000": "-10400.00"}
        assert len(sent) == 7, sent

        approver.goto(f"{server.url}{books.base}trial-balance?month=2026-09&by=department")
        rows = approver.get_by_role("region", name="Balances").locator("tbody tr td:last-child")
        assert {f"{Decimal(text):,.2f}" for text in SEPTEMBER.values()} <= set(rows.all_inner_texts())
    assert books.verify()["valid"]
