"""Follow first-month.md in Chromium, check its figures, and retake its pictures.

Run `.venv/bin/python -m docs.take_screenshots` after `make test` has installed Playwright.
"""

import csv
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from openpyxl import load_workbook
from playwright.sync_api import Locator, Page, expect, sync_playwright

from tests.browser.browsing import go
from tests.browser.worked_month import book_september, set_up, submit, type_invoice
from tests.worked_month import SEPTEMBER, netsuite_totals
from veritally.core.money import cents_from_text

DOCS = Path(__file__).resolve().parent
SAMPLES = [DOCS.parent / "tests" / "samples" / name for name in ("openai_cost.csv", "anthropic_cost.csv")]
PASSWORD = "a month of sample spend"


@contextmanager
def empty_books() -> Iterator[str]:
    """Serve a new data folder, and give the link that creates its first admin."""
    # Inherited settings could name somebody's real books.
    env = {key: value for key, value in os.environ.items() if not key.startswith(("VERITALLY", "DATABASE", "CELERY"))}
    command = [sys.executable, "-m", "veritally", "serve", "--port", "0"]
    with (
        TemporaryDirectory() as home,
        subprocess.Popen(command, env=env | {"VERITALLY_HOME": home}, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            yield next(line.strip() for line in server.stdout or () if "/setup/" in line)
        finally:
            server.kill()


def follow(page: Page, link: str) -> None:
    with page.expect_navigation():
        page.get_by_role("link", name=link, exact=True).first.click()


def download(page: Page, link: str) -> Path:
    with page.expect_download() as started:
        page.get_by_role("link", name=link).click()
    return started.value.path()


def shoot(name: str, part: Locator) -> None:
    part.screenshot(path=DOCS / "images" / f"{name}.png", style=":focus { outline: none !important }")


def check(found: object, documented: object) -> None:
    if found != documented:
        sys.exit(f"Found {found}, but first-month.md says {documented}.")


def import_files(page: Page) -> None:
    page.set_input_files("#files", SAMPLES)
    submit(page, "Preview")
    expect(page.locator(".big")).to_have_text(["65.18", "199.06"])
    expect(page.locator(".counts").first.locator("dd")).to_have_text(["26", "25", "0", "0", "0", "1"])
    shoot("preview", page.locator("main .card").first)
    submit(page, "Book 264.24 USD")
    follow(page, "Review unallocated spend")


def code_spend(page: Page) -> None:
    for agents, account, reason, total in (
        ({"research-agent": "54.52", "Research": "21.54"}, "6000", "Internal research", "76.06"),
        ({"Support, EMEA": "20.32", "support-bot": "4.10"}, "5100", "Customer support", "24.42"),
    ):
        for agent, amount in agents.items():
            tick = page.get_by_label(f"{agent}, Sep 2026")
            expect(page.locator("tr", has=tick)).to_contain_text(amount)
            tick.check()
        if account == "6000":
            shoot("unallocated", page.locator("form.card"))
        submit(page, "Reclassify selected")
        page.get_by_label("Account 1").select_option(account)
        page.get_by_label("Also make this a rule").check()
        submit(page, "Preview the journal", reason=reason)
        expect(page.locator("#preview")).to_contain_text(total)
        if account == "6000":
            shoot("reclassify", page.locator("main form"))
        submit(page, "Post it")
        go(page, "Books", "Unallocated")
    expect(page.locator(".big")).to_have_text("163.76")


def reconcile(page: Page) -> None:
    go(page, "Month end")
    type_invoice(page, "anthropic", "ANT-0926", "58.62")
    row = type_invoice(page, "openai", "OAI-0926", "46.44")
    row.get_by_text("Tax and more").click()
    row.locator("xpath=following-sibling::tr[1]").get_by_label("Tax and fees").fill("3.44")
    shoot("invoices", page.locator("#invoices"))
    submit(page, "Enter invoices")
    follow(page, "Settle the first open item")
    expect(page.locator("table").first.locator("td")).to_have_text(["41.86", "0.00", "3.44", "0.00", "1.14", "46.44"])
    expect(page.locator(".if-spread td.num")).to_have_text(["0.55", "0.59", "1.67", "1.77"])
    shoot("true-up", page.locator("main .grid"))
    submit(page, "Post true-up", reason="Per the invoice")
    expect(page.get_by_text("Reconciled", exact=True)).to_be_visible()


def close(page: Page) -> None:
    go(page, "Month end")
    expect(page.locator(".checklist .pill")).to_have_text(["Done"] * 6)
    shoot("close", page.locator("form", has=page.locator("#checklist")))
    submit(page, "Close Sep 2026")
    expect(page.locator("h1")).to_have_text("Sep 2026 is closed")
    expect(page.get_by_role("region", name="Balances").locator("tbody td:last-child")).to_have_text(
        ["(105.06)", "26.64", "78.42", "0.00"]
    )
    with download(page, "Full workbook").open("rb") as file:
        _, *checks = load_workbook(file)["Checks"].values
    check([row[3] for row in checks], ["yes"] * 7)
    check(checks[0][1], 205.54)


def send_to_erp(page: Page) -> None:
    submit(page, "Make the batch for Sep 2026", erp="quickbooks")
    shoot("batch", page.locator("#erp"))
    _, *lines = csv.reader(download(page, "QuickBooks").read_text().splitlines())
    totals: Counter[str] = Counter()
    for _, _, account, debit, credit, *_ in lines:
        totals[account] += cents_from_text(debit or "0") - cents_from_text(credit or "0")
    check(totals, {"AI Cost of Sales": 2664, "AI Services": 7842, "AI Spend Clearing": -10506})


def run_september(page: Page) -> None:
    follow(page, "Go on with the month end")
    type_invoice(page, "cursor", "CUR-0926", "450.27")
    type_invoice(page, "openai", "OAI-0926", "9,700.00")
    submit(page, "Enter invoices")
    expect(page.locator("#run .step summary .num")).to_have_text(["9,700.00", "3,104.00", "12,000.00", "0.27"])
    shoot("run", page.locator("#run"))
    submit(page, "Post the run")
    submit(page, "Close Sep 2026")
    submit(page, "Make the batch for Sep 2026", erp="netsuite")
    journal = netsuite_totals(download(page, "for NetSuite").read_bytes())
    check(journal, SEPTEMBER | {"1410": "-12000.00", "2000": "-10150.27"})


def main() -> None:
    first_part = (import_files, code_spend, reconcile, close, send_to_erp)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for steps in (first_part, (set_up, book_september, run_september)):
            with empty_books() as link:
                page = browser.new_page(viewport={"width": 1400, "height": 1000})
                page.goto(link)
                submit(page, "Create admin", email="controller@example.com", password=PASSWORD, again=PASSWORD)
                for step in steps:
                    step(page)


if __name__ == "__main__":
    main()
