"""The import page's preview: what it shows, what it asks, and that just that is booked."""

from datetime import date

import lxml.html
import pytest

from tests.books import everything_stored, run, run_json
from tests.outside import SAMPLES
from tests.pages import act, drop, form_data, parsed, settled
from tests.tables import with_column, workbook
from veritally.ingest.overlap.finding import Choice


@pytest.fixture
def page(books):
    class Page:
        browser = books.browser()

        def drop(self, *contents):
            self.address = drop(books, self.browser, *(c if isinstance(c, bytes) else c.encode() for c in contents))
            return self.text

        @property
        def text(self):
            return " ".join(parsed(self.browser.get(self.address)).text_content().split())

        def form(self, part=0):
            return form_data(self.browser.get(self.address), f"@id='reading{part or ''}'")

        def preview(self, part=0, **changes):
            changes = {name.replace("map_", "map-").replace("set_", "set-"): value for name, value in changes.items()}
            return act(self.browser, self.address, **self.form(part) | changes)

        def book(self):
            shown = form_data(self.browser.get(self.address), ".//button[@value='confirm']")
            return act(self.browser, self.address, action="confirm", **shown)

        def rows(self):
            found = parsed(self.browser.get(self.address)).xpath("//*[contains(@class, 'sheet')]//tbody/tr")
            return {int(row[1].text): (row.get("class"), " ".join(row.text_content().split())) for row in found}

    return Page()


def test_each_field_shows_the_column_that_it_uses_and_a_dash_is_not_read(page):
    page.drop("date,cost,agent,provider\n2026-06-01,1,bot,openai\n")
    shown = {name: value for name, [value] in page.form().items() if name.startswith("map-") and value}
    assert shown == {f"map-{field}": field for field in ("date", "cost", "agent", "provider")}
    assert "unknown1 1.00 USD" in page.preview(map_provider="")
    page.drop("Day,Amount,id,provider\n2026-06-01,100,A,openai\n2026-06-01,40,A,openai\n")
    assert [page.form()[f"map-{field}"] for field in ("date", "cost", "provider", "id")] == [
        ["Day"],
        ["Amount"],
        ["provider"],
        [""],
    ]
    assert "Book 140.00 USD" in page.preview()


def test_an_invoice_number_that_repeats_is_not_taken_for_an_id(page):
    page.drop((SAMPLES / "misread/own_repeated_ids.csv").read_bytes())
    assert "Book 430.00 USD" in page.preview()


def test_the_rows_are_shown_as_read_with_marks_and_one_can_be_left_out(page, books):
    rows = "2026-06-01,a,10,USD,my secret\n2026-06-02,b,-2,USD,\n2026-06-03,b,5,EUR,\nTotal,,13,,\n"
    text = page.drop("date,provider,cost,currency,prompt\n" + rows)
    assert [mark for mark, _ in page.rows().values()] == [None, "odd", "held", "skipped"]
    assert "a refund" in page.rows()[3][1] and "secret" not in text
    assert "b2 5.00 EUR-2.00 USD (2.00)" in text and "Total5.00 EUR8.00 USD8.00" in text
    assert "Book 10.00 USD" in page.preview(skip=["3"])
    assert (page.rows()[3][0], page.form()["skip"]) == ("left-out", ["3"])
    assert "10.00 USD was added" in page.book()
    assert b"my secret" not in everything_stored()


def test_a_row_that_cannot_be_read_is_marked_and_can_be_left_out(page):
    page.drop("date,cost\n2026-06-01,1\nsoon,2\n")
    assert page.rows()[3][0] == "bad"
    assert "Book 1.00 USD" in page.preview(skip=["3"])


def test_a_question_is_answered_on_the_page_once(page):
    assert '"cost"300.00 USD"Net amount"270.00 USD' in page.drop(with_column("Net amount", 90, 180))
    assert "Which is what was charged?" in page.preview()
    assert "Book 270.00 USD" in page.preview(answer="1")
    page.book()
    assert "Book 3.00 USD" in page.drop(with_column("Net amount", 1, 2).replace("-06-", "-07-"))
    assert "Book 3.00 USD" in page.preview()
    assert "Which is what was charged?" in page.preview(action="afresh")


def test_the_page_gives_constants_units_a_filter_and_months_as_columns(page, books):
    page.drop("Team,Jan 2026,Feb 2026\nR&D,100,200\nSales,300,400\n")
    filter = {"filter-0": "Team", "filter-0-kind": "without", "filter-0-value": "sales"}
    page.preview(month_columns="on", set_provider="Mistral", **{"unit-cost": "cents"}, **filter)
    assert "Book 3.00 USD" in page.preview()
    page.book()
    assert books.provider_months() == {("mistral", "2026-01"): "1.00", ("mistral", "2026-02"): "2.00"}


def test_each_header_keeps_its_own_mapping(page, books):
    page.drop("Day,Amount\n2026-06-01,10\n", "When,Charge\n2026-07-01,20\n", "Day,Amount\n2026-08-01,30\n")
    assert "file 2.csv is not an export" in page.preview()
    assert "Book 60.00 USD" in page.preview()
    assert "Book 40.00 USD" in page.preview(1, skip=["2"])


def test_the_list_keeps_every_sheet(page):
    page.drop(
        workbook(June=[["Day", "Amount"], [date(2026, 6, 1), 10]], July=[["When", "Charge"], [date(2026, 7, 1), 20]])
    )
    assert "Book 10.00 USD" in page.preview(sheet="June")
    assert "Book 10.00 USD" in page.preview()
    page.preview(sheet="July")
    assert "Book 20.00 USD" in page.preview()
    listed = lxml.html.fromstring(page.browser.get(page.address).text).xpath("//select[@name='sheet']/option/@value")
    assert listed == ["", "June", "July", "*"]


def test_a_workbook_with_a_sheet_for_each_month_is_booked_in_one_go(page):
    page.drop(workbook(**{f"M{n}": [["Day", "Amount"], [date(2026, n, 1), 100 * n]] for n in (1, 2)}))
    assert "Book 300.00 USD" in page.preview(sheet="*")
    assert "Book 300.00 USD" in page.preview(1)
    page.preview(sheet="M2")
    assert "Book 200.00 USD" in page.preview()


def test_if_the_books_changed_nothing_is_booked_and_the_new_preview_is_shown(page, books):
    books.load(SAMPLES / "anthropic_cost.csv")
    assert "Book 0.00 USD" in page.drop((SAMPLES / "anthropic_cost.csv").read_bytes())
    run("imports", "undo", 1, "--reason", "x")
    text = page.book()
    assert ("Nothing was booked, because" in text, "Book 199.06 USD" in text, books.balances()) == (True, True, {})
    assert "199.06 USD was added" in page.book()

    books.term("rate", "2026-01-01", currency="EUR", rate="1.085")
    assert "Book 108.50 USD" in page.drop("date,cost,currency\n2026-06-01,100,EUR\n")
    books.term("rate", "2026-01-01", currency="EUR", rate="2")
    assert "Book 200.00 USD" in page.book()


def test_a_preview_that_another_tab_has_changed_is_not_booked(page, books):
    page.drop("date,cost\n2026-06-01,1\n2026-06-02,2\n")
    first_tab = form_data(page.browser.get(page.address), ".//button[@value='confirm']")
    page.preview(skip=["2"])
    assert "Nothing was booked, because" in act(page.browser, page.address, action="confirm", **first_tab)
    assert (settled().state, books.balances()) == ("ready", {})


def test_the_command_books_only_what_its_dry_run_showed(books):
    path = books.file("date,cost,currency\n2026-06-01,100,EUR\n")
    preview = run_json("import", path, "--dry-run")["preview"]
    books.term("rate", "2026-01-01", currency="EUR", rate="2")
    assert (run_json("import", path, "--expect", preview)["error"]["code"], books.balances()) == ("preview_changed", {})


def test_a_remembered_overlap_choice_is_selected_and_can_be_changed(page, books):
    header = "id,date,provider,cost\n"
    books.load(header + "a,2026-06-01,openai,10\nb,2026-07-01,openai,10\n", feed="gateway")
    books.load(header + "c,2026-06-01,openai,12\n", overlap=Choice.CHECK)
    assert "Keep it for reconciling" in page.drop(header + "d,2026-07-01,openai,12\n")
    assert page.form()["overlap"] == ["check"]
    page.book()
    page.drop(header + "d,2026-07-01,openai,12\n")
    assert "Post it as well" in page.text and "Book 12.00 USD" in page.preview(overlap="post")


def test_a_corrected_file_takes_the_place_of_its_import_in_one_step(page, books):
    page.drop((SAMPLES / "misread/own_june.csv").read_bytes())
    page.preview()
    page.book()
    assert "It corrects import 1" in page.drop((SAMPLES / "misread/own_june_corrected.csv").read_bytes())
    page.preview(overlap="corrects")
    page.book()
    assert books.balances()["6900"] == "600.00"
