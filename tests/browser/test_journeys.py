"""The main job in a real browser, by keyboard alone."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.books import PASSWORD
from tests.browser.browsing import fill, press, tab_to
from tests.outside import SAMPLES, SHARED, serving
from tests.pages import figure, sheet_rows

pytestmark = pytest.mark.needs("chromium")


@pytest.mark.only_on("sqlite")
def test_from_first_start_to_an_approved_split_and_the_workbook(first_use, open_page):
    with serving() as server:
        maker = open_page(re.search(r"\S+/setup/\S+", server.printed)[0])
        fill(maker, email="maker@example.com", password=PASSWORD, again=PASSWORD)
        press(maker, "Create admin")
        press(maker, "Sign out")
        fill(maker, username="maker@example.com", password=PASSWORD)
        press(maker, "Sign in")

        with maker.expect_file_chooser() as chooser:
            tab_to(maker.locator("#files")).press("Space")
        chooser.value.set_files(SAMPLES / "anthropic_cost.csv")
        press(maker, "Preview")
        press(maker, "Book 199.06 USD")
        expect(maker.get_by_text("199.06 USD was added")).to_be_visible()

        press(maker, "Set up", "link")
        press(maker, "Settings", "link")
        tab_to(maker.locator("[value=single]")).press("ArrowDown")
        press(maker, "Save settings")
        press(maker, "Members", "link")
        fill(maker, email="checker@example.com", role="Approver")
        press(maker, "Make an invitation link")
        checker = open_page(maker.input_value("#secret"))
        fill(checker, password=PASSWORD, again=PASSWORD)
        press(checker, "Join")

        press(maker, "Books", "link")
        press(maker, "Unallocated", "link")
        tab_to(maker.get_by_label("Select every row shown")).press("Space")
        press(maker, "Reclassify selected")
        for number, (account, share) in enumerate([("6000", "60"), ("5100", "40")], 1):
            tab_to(maker.get_by_label(f"Account {number}")).type(account)
            tab_to(maker.get_by_label(f"Share {number}")).type(share)
        fill(maker, reason="Shared by two teams")
        with maker.expect_navigation():
            maker.keyboard.press("Enter")
        press(maker, "Send for approval")
        expect(maker.get_by_role("button", name="Approve and post")).to_have_count(0)

        press(checker, "Approvals", "link")
        press(checker, "1 Shared by two teams", "link")
        press(checker, "Approve and post")
        press(checker, "See balances", "link")
        for account, closing in (("6000", "119.44"), ("5100", "79.62"), ("6900", "0.00")):
            expect(checker.get_by_role("row", name=account).get_by_role("cell").last).to_have_text(closing)
        press(checker, "Verify now")
        expect(checker.get_by_role("status")).to_contain_text("Verified.")
        with checker.expect_download() as download:
            tab_to(checker.get_by_role("link", name="Full workbook")).press("Enter")
        rows = sheet_rows(download.value.path().read_bytes(), "Trial balance", 1)
    assert {row["Account"]: row["Closing"] for row in rows if row["Closing"]} == {
        "2000": -199.06,
        "5100": 79.62,
        "6000": 119.44,
    }


@pytest.mark.only_on("sqlite")
def test_a_finance_person_maps_a_table_chooses_services_and_settles_held_rows(books, open_page, tmp_path):
    books.member("preparer", "ana@example.com")
    unknown = tmp_path / "vendor.csv"
    unknown.write_text("Day;Amount (EUR)\n30.06.2026;10,00\n")
    with serving() as server:
        page = open_page(server.url)
        fill(page, username="ana@example.com", password=PASSWORD)
        press(page, "Sign in")

        def preview(path):
            page.goto(f"{server.url}{books.base}import")
            page.set_input_files("#files", path)
            press(page, "Preview")

        preview(unknown)
        page.select_option("[name=map-date]", "Day")
        page.select_option("[name=map-cost]", "Amount (EUR)")
        press(page, "Preview again")
        press(page, "Book 0.00 USD")
        press(page, "See the held rows", "link")
        fill(page, rate="1.1")
        press(page, "Enter the rate and book")
        expect(page.get_by_role("status")).to_contain_text("Settled 1 held row, posting 11.00 USD")

        preview(SAMPLES / "focus_1.0.csv")
        page.get_by_label("Amazon Simple Queue Service").check()
        expect(page.get_by_role("button", name="Book 89.35 USD")).to_be_disabled()
        press(page, "Preview with the ticked services")
        press(page, "Book 90.15 USD")
        expect(page.get_by_text("was added")).to_be_visible()

        preview(SAMPLES / "langfuse_events.csv")
        page.get_by_label("Post it as well").check()
        press(page, "Preview again")
        press(page, "Book 0.1")
        press(page, "See the held rows", "link")
        fill(page, input="100", output="0")
        press(page, "Enter the price and book")
        expect(page.get_by_text("No rows are held.")).to_be_visible()
        press(page, "Feeds", "link")
        expect(page.get_by_role("row", name="focus")).to_contain_text("30 Sep 2026")
    assert books.provider_months()["unknown", "2026-10"] == "7.90"


@pytest.mark.only_on("postgresql")
@pytest.mark.needs("shared")
def test_a_new_user_takes_real_files_to_a_workbook_that_ties_out(books, open_page):
    books.member("preparer", "ana@example.com")
    public = sorted(path for path in (SHARED / "public/usage").iterdir() if path.stem not in ("expected", "SOURCES"))
    with serving() as server:
        page = open_page(server.url)
        fill(page, username="ana@example.com", password=PASSWORD)
        press(page, "Sign in")

        def click(name, role="button"):
            with page.expect_navigation():
                page.get_by_role(role, name=re.compile(f"^{name}")).first.click()

        def book(*paths):
            page.goto(f"{server.url}{books.base}import")
            page.set_input_files("#files", paths)
            click("Preview")
            if paths[0].suffix == ".xlsx":
                expect(page.locator("[name=map-currency]")).to_have_value("Cur.")
                click("Preview again")
            shown = page.get_by_role("button", name=re.compile("^Book ")).inner_text().split()[1]
            click("Book ")
            expect(page.get_by_text(f"{shown} USD was added")).to_be_visible()
            return figure(shown)

        booked = book(*public)
        assert book(SAMPLES / "misread/own_footnote.xlsx") == Decimal("1120.50")
        books.term("rate", "2026-11-01", currency="EUR", rate="1.085")
        books.term("price", "2026-11-01", model="acme-9", input="2", output="8")
        page.goto(f"{server.url}{books.base}trial-balance?from=2024-01-01&to=2099-12-31")
        with page.expect_download() as download:
            page.get_by_role("link", name="Full workbook").click()
        rows = sheet_rows(download.value.path().read_bytes(), "Trial balance", 1)
    [clearing] = (row["Closing"] for row in rows if row["Account"] == "2000")
    assert Decimal(str(clearing)) == -booked - Decimal("1386.66")
