"""A whole month's close through the pages: one provider billed in arrears, one prepaid, one without a feed."""

from collections import Counter
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.books import PASSWORD
from tests.browser.browsing import go
from tests.outside import serving
from tests.pages import csv_rows

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.only_on("postgresql")]

HEADER = "id,date,provider,agent,cost,gl\n"
JUNE = """1,2026-06-10,A,support,26000,6000
2,2026-06-11,A,lab,4000,
3,2026-06-12,B,support,10000,6000
4,2026-06-13,B,lab,2000,
"""


def submit(page, button, opening=None, **fields):
    if opening:
        page.locator("summary", has_text=opening).click()
    form = page.locator("form", has=page.get_by_role("button", name=button, exact=True))
    for name, value in fields.items():
        field = form.locator(f"[name={name}]")
        field.select_option(value) if name == "account" else field.fill(value)
    with page.expect_navigation():
        form.get_by_role("button", name=button, exact=True).click()
    assert page.get_by_role("alert").all_inner_texts() == []


def book(page, rows, button):
    go(page, "Import")
    page.set_input_files("#files", {"name": "usage.csv", "mimeType": "text/csv", "buffer": (HEADER + rows).encode()})
    page.get_by_role("button", name="Preview", exact=True).click()
    page.get_by_role("button", name=button).click()
    expect(page.get_by_text("was added")).to_be_visible()


def closing_balances(page):
    rows = page.get_by_role("region", name="Balances").locator("tbody tr")
    found = {row.locator(".code").inner_text(): row.locator("td").last.inner_text() for row in rows.all()}
    return {code: text for code, text in found.items() if text != "0.00"}


def test_june_is_reconciled_closed_and_sent_to_the_erp_and_late_spend_is_expensed_once(books, open_page):
    email = books.member("admin").user.email
    with serving() as server:
        page = open_page(server.url)
        submit(page, "Sign in", username=email, password=PASSWORD)
        book(page, JUNE, "Book 42,000.00 USD")

        go(page, "Books", "Unallocated")
        page.get_by_label("Select every row shown").check()
        page.get_by_role("button", name="Reclassify selected").click()
        for number, (account, share) in enumerate([("5100", "60"), ("6000", "40")], 1):
            page.get_by_label(f"Account {number}").select_option(account)
            page.get_by_label(f"Share {number}").fill(share)
        page.fill("[name=reason]", "Shared")
        page.get_by_role("button", name="Preview").click()
        page.locator("[value=submit]").click()

        go(page, "Month end", "Clearing and prepaid")
        submit(
            page, "Post top-up", "Enter a top-up", provider="B", amount="20,000.00", day="2026-05-31", reason="Opening"
        )
        submit(page, "Post expiry", "Write off expired", provider="B", amount="500", reason="Unused")
        go(page, "Month end", "Reconciliation")
        submit(page, "Post accrual", "Accrue spend", provider="C", amount="800", account="6000", reason="Estimate")
        page.get_by_role("link", name="b", exact=True).click()
        submit(page, "Post drawdown", reason="June")
        page.get_by_role("link", name="All providers").click()
        page.get_by_role("link", name="a", exact=True).click()
        page.set_input_files("[name=document]", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF"})
        submit(page, "Enter invoice", number="A-6", total="30,450.00")
        expect(page.locator("tr", has_text="Unexplained")).to_contain_text("450.00")
        submit(page, "Post true-up", account="6000", reason="Per invoice")

        go(page, "Month end")
        expect(page.locator(".checklist .pill")).to_have_text(["Done"] * 6)
        submit(page, "Close Jun 2026")
        june = {
            "1400": "7,500.00", "2000": "(30,450.00)", "2100": "(800.00)", "2200": "(20,000.00)", "5100": "3,600.00",
            "6000": "39,650.00", "6950": "500.00",
        }  # fmt: skip
        assert closing_balances(page) == june

        go(page, "Month end", "ERP batches")
        submit(page, "Make the batch for Jun 2026")
        with page.expect_download() as download:
            page.get_by_role("link", name="NetSuite").click()
        sent = Counter()
        for row in csv_rows(download.value.path().read_bytes()):
            sent[row["Account"]] += Decimal(row["Debit"] or 0) - Decimal(row["Credit"] or 0)
        assert sent == {"5100": 3600, "6000": 39650, "6950": 500, "1400": -12500, "2000": -30450, "2100": -800}
        expect(page.locator("tfoot:visible").last).to_contain_text("43,750.00")

        book(page, "5,2026-06-28,A,support,120,6000\n", "Book 120.00 USD")
        expect(page.get_by_text("A true-up had already covered 120.00")).to_be_visible()
        page.goto(f"{server.url}{books.base}out-of-period")
        expect(page.locator(".counts dd")).to_have_text(["120.00", "(120.00)", "0.00"])
        expect(page.locator("tbody tr").first).to_contain_text("1 Jul 202628 Jun 2026")
        page.goto(f"{server.url}{books.base}trial-balance?month=2026-06")
        assert closing_balances(page) == june
        page.goto(f"{server.url}{books.base}reconciliation/provider?month=2026-06&provider=a")
        expect(page.locator("table").first.locator("td")).to_have_text(
            ["30,120.00", "330.00", "0.00", "0.00", "0.00", "30,450.00"]
        )
    assert books.balances()["2000"] == "-30450.00"
