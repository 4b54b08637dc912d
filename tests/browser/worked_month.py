"""The steps of docs/first-month.md in a browser, for its test and its pictures."""

from playwright.sync_api import expect

from tests.browser.browsing import go
from tests.worked_month import COMPANY, DEPARTMENTS


def take_up(page, feature):
    """A feature that is not yet in use is listed under Set up's More."""
    go(page, "Set up")
    tabs = page.get_by_role("navigation", name="Set up pages")
    tabs.get_by_text("More", exact=True).click()
    tabs.get_by_role("link", name=feature, exact=True).click()


def submit(page, button, **typed):
    """Fills in the button's form by the fields' names, and sends it."""
    pressed = page.get_by_role("button", name=button, exact=True)
    expect(pressed).to_be_visible()
    form = page.locator("form", has=pressed)
    for name, value in typed.items():
        field = form.locator(f"[name='{name}']").first
        match field.evaluate("field => field.type"):
            case "select-one":
                field.select_option(value)
            case "radio":
                form.locator(f"[name='{name}'][value='{value}']").check()
            case "file":
                field.set_input_files(value)
            case _:
                field.fill(value)
    with page.expect_navigation():
        pressed.click()
    expect(page.locator(".bad[role=alert]")).to_have_text([])


def set_up(page, **settings):
    go(page, "Set up")
    submit(page, "Open account", code="1710", name="Capitalised Software", type="asset")
    go(page, "Set up", "Segments")
    submit(page, "Create segment", name="Department", required="yes")
    submit(page, "Add to Department", pasted="\n".join(map(", ".join, DEPARTMENTS.items())))
    submit(page, "Import the list", file=COMPANY / "people.csv")
    go(page, "Set up", "Rules")
    for rule in (
        {"name": "Cursor", "provider": "cursor", "account": "6000"},
        {"name": "Support", "agent": "support-bot", "account": "5100", "account_department": "SUPPORT"},
        {"name": "Review", "agent": "code-review", "account": "6000", "account_department": "ENG"},
    ):
        submit(page, "Preview matches", **rule)
        submit(page, "Add rule")
    take_up(page, "Allocations")
    submit(page, "Upload driver", name="headcount", file=COMPANY / "headcount.csv")
    submit(page, "Add allocation", name="Gateway", agent="gateway", split="feed", feed="gateway")
    source = {"source": "6000", "source_department": "ENG", "provider": "openai"}
    submit(page, "Add allocation", name="Capitalised", **source, to="1710", share="80")
    take_up(page, "Contracts")
    term = {"start": "2026-09-01", "end": "2027-08-31"}
    submit(
        page, "Enter contract", name="Seats", provider="openai", amount="144,000", **term, to="6000", driver="headcount"
    )
    go(page, "Set up", "Settings")
    submit(page, "Save settings", tolerance="1.00", **settings)


def drop(page, month):
    submit(page, "Preview", files=[COMPANY / f"{name}-{month}.csv" for name in ("cursor", "openai", "gateway")])


def book_september(page):
    go(page, "Import")
    drop(page, "2026-09")
    submit(page, "Preview again", overlap="measure")
    submit(page, "Book 10,150.00 USD")


def type_invoice(page, provider, number, total):
    row = page.locator(".invoice-grid tr", has_text=provider)
    row.get_by_label("Invoice number").fill(number)
    row.get_by_label("Total to pay").fill(total)
    return row
