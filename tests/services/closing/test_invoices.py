"""Invoices in a grid, in a list, in another currency and over the API, and the run's steps that follow them."""

import random
from fractions import Fraction

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from adjustments.planning import PlannedMove, parse_reclassification
from adjustments.services import preview
from ledger.tenancy import change_settings
from tests.books import call, run, run_json
from tests.pages import form_data, parsed, press, refusal
from tests.segments import open_departments
from tests.strictness import PREP, approve, be_strict
from veritally.closing.bill_steps import plan_steps
from veritally.closing.exchange import converted
from veritally.closing.invoice_lists import import_invoices
from veritally.closing.models import Invoice
from veritally.closing.reconciliation import reconciliations
from veritally.contracts.steps import plan_steps as contract_steps
from veritally.core.errors import InvalidInput, VeritallyError
from veritally.ingest.undo import undo_import
from veritally.tenants.roles import COMMAND_LINE

AP_LIST = """Bills, June 2026

Supplier;Invoice No.;Invoice Date;Type;Amount;VAT;Currency
OpenAI, LLC;A-1;02.07.2026;Bill;1.100,00;100,00;USD
ANTHROPIC PBC;B-1;30.06.2026;Bill;50,00;;USD
Anthropic Ireland, Limited;B-2;30.06.2026;Credit note;5,00;;USD
Anysphere, Inc.;C-1;15.06.2026;Bill;500,00;;USD
Microsoft Corporation;M-1;30.06.2026;Bill;70,00;;USD
Open Air Catering;;soon;Bill;n/a;;
OpenAI, LLC;P-1;20.06.2026;Bill Payment;900,00;;USD
"""


def imported(books, text, **options):
    return import_invoices(books.tenant, COMMAND_LINE, name="ap.csv", data=text.encode(), **options)


def entered(books):
    return [(each.provider, each.month, each.number, each.total_cents) for each in Invoice.of(books.tenant)]


def planned(books, so_far=(), month="2026-06"):
    steps = plan_steps(books.tenant, month, so_far)
    return {step.name: ([(m.to_account, m.amount_cents) for m in step.moves], step.note) for step in steps}


def test_a_run_trues_up_within_the_tolerance_after_its_earlier_steps_and_then_draws(books):
    open_departments(books)
    books.send(call("350", provider="cursor"), call("100", provider="cursor", gl="6000/SALES"), call("80", gl="6000"))
    books.send(call("40", provider="anthropic", gl="6000"))
    books.enter("top-up", "30", provider="anthropic", day="2026-06-01")
    books.invoice("450.27", provider="cursor")
    books.invoice("181.01")
    assert "0.27 more than the books have, and no tolerance is set" in planned(books)["true-up cursor"][1]

    change_settings(books.tenant, COMMAND_LINE, tolerance_cents=100)
    _, allocation = preview(books.tenant, parse_reclassification("6900", ["6000/ENG"]))
    seats = PlannedMove(None, "2026-06", "openai", None, None, None, "2026-06-30", "2000", "6000/ENG", 10000)
    paid_ahead = seats._replace(provider="github", from_account="1410")
    so_far = [*allocation, seats, paid_ahead]
    steps = planned(books, so_far)
    assert steps["true-up cursor"] == ([("6000/ENG", 21), ("6000/SALES", 6)], None)
    assert steps["true-up openai"][0] == [] and "1.01 more" in steps["true-up openai"][1]
    assert steps["drawdown anthropic"] == ([("2000", 3000)], "Prepaid credits fall 10.00 short. Enter any top-up.")
    after = {bill.provider: bill.figures for bill in reconciliations(books.tenant, "2026-06", so_far)}
    assert "github" not in after and (after["openai"]["Contracts"], after["openai"]["Unexplained"]) == (10000, 101)

    be_strict(books)
    run("true-up", "--provider", "cursor", "--month", "2026-06", "--reason", "So", *PREP, "--tenant", books.tenant.slug)
    assert "is waiting for approval" in planned(books, so_far)["true-up cursor"][1]


def test_the_next_run_books_an_invoice_that_came_after_its_accrual_was_closed(books):
    books.enter("accrual", "250", provider="github", account="6000")
    books.close()
    books.invoice("250", provider="github")
    assert planned(books, month="2026-07") == {"true-up github 2026-06": ([("6000", 25000)], None)}


def test_a_contract_in_arrears_is_not_trued_up_by_hand_before_the_run_posts_it(books):
    terms = ("--provider", "github", "--amount", "1200", "--start", "2026-06-01", "--end", "2027-05-31", "--to", "6000")
    assert run("contract", "add", "Seats", *terms, "--in-arrears", "--tenant", books.tenant.slug).exit_code == 0
    imported(books, 'Vendor,Number,Period,Total\n"GitHub, Inc.",G,2026-06,100\n')
    with pytest.raises(VeritallyError, match=r"100\.00 of contracts"):
        books.true_up("6000", provider="github")
    so_far = [move for step in contract_steps(books.tenant, "2026-06", []) for move in step.moves]
    assert [bill.state for bill in reconciliations(books.tenant, "2026-06", so_far)] == ["reconciled"]


def test_entries_by_hand_take_codings_and_need_required_segments(books):
    open_departments(books, required=True)
    books.enter("top-up", "30", day="2026-06-01")
    books.invoice("260", provider="github")
    for ask in (
        lambda: books.enter("accrual", "250", account="6000"),
        lambda: books.enter("expiry", "5"),
        lambda: books.true_up("6000", provider="github"),
    ):
        with pytest.raises(InvalidInput, match="needs a value for Department"):
            ask()
    browser, address = books.browser(), f"{books.base}reconciliation?month=2026-06"
    typed = {"provider": "github", "amount": "250", "account": "6000", "account_department": "SALES", "reason": "So"}
    assert press(browser, address, browser.get(address), "accrual", **typed).status_code == 302
    books.true_up(provider="github")
    books.enter("expiry", "5", account="/ENG")
    assert books.codings() == {"6000/SALES": "260.00", "6950/ENG": "5.00"}


def test_what_is_due_to_the_rate_is_posted_apart_and_taken_back(books):
    open_departments(books)
    books.term("rate", "2026-06-01", currency="EUR", rate="1.10")
    books.term("rate", "2026-06-15", currency="EUR", rate="1.20")
    books.load("date,provider,cost,currency,gl\n2026-06-03,mistral,999,EUR,6000\n")
    undo_import(books.tenant, COMMAND_LINE, seq=1, reason="Wrong")
    euros = {"provider": "mistral", "currency": "EUR"}
    books.send(call("300", gl="6000/ENG", **euros), call("100", "2026-06-20", gl="6000/SALES", **euros))
    books.invoice("428", tax="20", booked="535.00", **euros)  # At 1.25, where the usage averages 1.125.
    bill = books.bill("mistral")
    figures = [bill[name] for name in ("metered", "exchange_difference", "unexplained", "tax", "invoice")]
    assert figures == ["450.00", "51.00", "9.00", "25.00", "535.00"]
    assert bill["invoices"][0]["original"]["rate"] == "1.25"

    request = books.true_up(provider="mistral").request.seq
    assert books.codings() == {"6000/ENG": "354.93", "6000/SALES": "129.07", "6960/ENG": "37.40", "6960/SALES": "13.60"}
    assert books.bill("mistral")["state"] == "reconciled"
    books.reverse(request)
    assert books.codings() == {"6000/ENG": "330.00", "6000/SALES": "120.00"}
    assert books.invoice("10", **euros).total_cents == 1200
    with pytest.raises(InvalidInput, match="No rate for GBP"):
        books.invoice("10", currency="gbp")
    assert books.verify()["valid"]


def test_converting_is_within_half_a_unit_and_the_same_for_a_credit_note():
    chance = random.Random(13)
    for _ in range(500):
        cents, rate = chance.randrange(10**9), Fraction(chance.randrange(1, 10**6), chance.randrange(1, 10**4))
        for currency, unit in (("USD", 1), ("JPY", 100)):
            booked = converted(cents, rate, currency)
            assert booked % unit == 0 and 2 * abs(booked - cents * rate) <= unit
            assert converted(-cents, rate, currency) == -booked


def test_a_list_enters_the_providers_invoices_once_and_names_what_it_leaves_out(books):
    books.enter("top-up", "500", provider="cursor", day="2026-06-15")
    arguments = ("invoice", "import", books.file(AP_LIST), "--month", "2026-06", "--tenant", books.tenant.slug)
    result = run_json(*arguments)
    assert entered(books) == [
        ("openai", "2026-06", "A-1", 110000), ("anthropic", "2026-06", "B-1", 5000),
        ("anthropic", "2026-06", "B-2", -500),
    ]  # fmt: skip
    left_out = [(each["line"], each["reason"]) for each in result["left_out"]]
    assert left_out == [(7, "prepayment"), (8, "other_vendor"), (9, "other_vendor"), (10, "no_bill")]
    decisions = books.decisions()
    said = run(*arguments).stdout
    assert "3 were entered before" in said and "Microsoft Corporation; Open Air Catering" in said
    assert books.decisions() == decisions

    run(*arguments, "--vendor", "Microsoft Corp.=azure")
    upload = SimpleUploadedFile("ap.csv", b"Vendor,Number,Period,Total\nMicrosoft,M-2,May 2026,1\n")
    books.browser().post(f"{books.base}reconciliation", {"action": "invoice-list", "invoice_list": upload})
    assert entered(books)[3:] == [("azure", "2026-06", "M-1", 7000), ("azure", "2026-05", "M-2", 100)]


def test_a_bad_list_names_its_line_and_stores_nothing(books):
    books.invoice("7", number="OLD")
    decisions = books.decisions()
    for row, cause in (
        ("OpenAI,B,2026-06-30,lots,", "not an amount"),
        ("OpenAI,,2026-06-30,5,", "it is empty"),
        ("OpenAI,a,2026-06-30,5,", "given twice: see line 2"),
        ("OpenAI,old,2026-06-30,8,", "already entered, with 7.00"),
        ("OpenAI,B,2026-07-02,5,", "that month or the one before"),
        ("OpenAI,B,2026-06-30,5,EUR", "No rate for EUR"),
        ("OpenAI,B,2026-06-30,5.001,", "whole number of cents"),
    ):
        with pytest.raises(VeritallyError, match=f"^Line 3.*{cause}"):
            imported(books, f"Vendor,Invoice #,Date,Amount,Currency\nOpenAI,A,2026-06-30,5.00,\n{row}\n")
    with pytest.raises(InvalidInput, match="different months"):
        imported(books, "Vendor,Number,Date,Amount\nOpenAI,A,2026-06-01,5\nOpenAI,B,2026-07-01,5\n", month="2026-06")
    assert books.decisions() == decisions


def test_under_strict_a_list_with_a_credit_note_waits_whole(books):
    be_strict(books)
    asked = run_json(
        "invoice", "import", books.file(AP_LIST), "--month", "2026-06", *PREP, "--tenant", books.tenant.slug
    )
    assert "B-2" in asked["message"] and "3 invoices, of 1,650.00 USD" in asked["message"] and not entered(books)
    approve(books, asked["request"])
    assert len(entered(books)) == 4


def test_the_grid_enters_all_or_none_and_keeps_what_was_typed_beside_its_provider(books):
    books.send(call("5"), call("6", provider="cursor"))
    browser, address = books.browser(), f"{books.base}reconciliation?month=2026-06"
    page = browser.get(address)
    grid = ".//button[@value='invoices']"
    keys = {values[0]: name[9:] for name, values in form_data(page, grid).items() if name.startswith("provider-")}
    typed = {f"number-{keys['openai']}": "A", f"total-{keys['openai']}": "five", f"number-{keys['cursor']}": "C"}
    typed |= {f"total-{keys['cursor']}": "6", "provider-new1": "GitHub", "number-new1": "G", "total-new1": "19"}
    books.send(call("1", provider="anthropic"))
    refused = press(browser, address, page, "invoices", **typed)
    assert "is not an amount" in refusal(refused) and not entered(books)
    again = form_data(refused, grid, action="invoices")
    assert {name: again[name][0] for name in typed} == typed
    assert refused.text.index('value="five"') < refused.text.rindex("is not an amount") < refused.text.index("GitHub")
    done = browser.post(address, again | {f"total-{keys['openai']}": "5"}, follow=True)
    assert "3 invoices are entered" in parsed(done).text_content()
    assert [(row[0], row[3]) for row in entered(books)] == [("cursor", 600), ("openai", 500), ("github", 1900)]


def test_the_api_enters_lists_voids_and_reconciles(books):
    books.send(call("5"))
    api, one = books.api("preparer"), {"provider": "OpenAI", "month": "2026-06", "number": "A", "total": "6"}

    def post(path, body):
        return api.post(f"/v1/{path}", body, content_type="application/json")

    for bad in ({"number": "B", "total": "x"}, {"totl": "1"}):
        refused = post("invoices", [one, one | bad])
        assert refused.status_code == 400 and "Item 2" in refused.json()["error"]["message"]
    assert post("invoices", one).status_code == 201 and post("invoices", one).status_code == 409
    assert (
        post("invoices", [one | {"number": "B", "currency": "EUR", "rate": 1.5}]).json()["invoices"][0]["total"]
        == "9.00"
    )
    assert post("invoices/1/void", {"reason": "Wrong"}).json()["number"] == "A"
    assert [each["number"] for each in api.get("/v1/invoices?month=2026-06&provider=OpenAI").json()["results"]] == ["B"]
    assert api.get("/v1/months/2026-06/reconciliation").json()["providers"][0]["unexplained"] == "4.00"
