from tests.books import call
from tests.outside import SAMPLES
from tests.pages import csv_rows, parsed
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE


def text_of(books, page):
    return " ".join(parsed(books.browser().get(books.base + page)).text_content().split())


def test_overview_opens_on_the_latest_month_with_spend(books):
    books.load("date,provider,cost\n2026-06-01,openai,10\n")
    books.load("date,provider,cost\n2026-09-01,openai,20\n")
    undo_import(books.tenant, COMMAND_LINE, seq=2, reason="A mistake")
    assert "Spend in Jun 2026" in text_of(books, "")
    undo_import(books.tenant, COMMAND_LINE, seq=1, reason="A mistake")
    assert "Spend in Sep 2026" in text_of(books, "")


def test_settings_says_that_other_currencies_are_converted(books):
    assert "converted at the rate entered, and held only while there is none" in text_of(books, "settings")


def test_focus_fills_what_usage_rows_require_and_leaves_tax_without_a_sku(books):
    books.load(SAMPLES / "openai_cost.csv")
    books.send(call("5", model=None))
    books.invoice("6", tax="1")
    books.true_up("6000")
    rows = csv_rows(books.export("focus"))
    empty = {name for row in rows if row["ChargeCategory"] == "Usage" for name, value in row.items() if not value}
    assert empty <= {"ChargeClass", "Tags"}
    assert [row["SkuId"] for row in rows if row["BilledCost"] == "1.23" or row["ChargeCategory"] == "Tax"] == [
        "openai",
        "",
    ]
