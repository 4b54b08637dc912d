"""A waiver is for one finding at its amount, and the close and ERP forms act on what they showed."""

import pytest

from ledger.periods import Periods
from tests.books import call, run, run_json
from tests.pages import form_data
from veritally.closing.erp_setup import current_setup
from veritally.core.errors import Refused


def filled(browser, address, action, **typed):
    return form_data(browser.get(address), f".//button[@value='{action}']", action=action, **typed)


def test_each_finding_is_waived_alone_with_its_reason_and_amount(books):
    books.send(call("1000"), call("500", provider="anthropic"), call("70", currency="EUR"))
    some = ("--waive-item", "held", "No rate", "--waive-item", "invoices:openai=1000", "Late")
    refusal = run("close", "2026-06", *some).stderr
    assert ("anthropic" in refusal, "1,500.00" in refusal, "openai," in refusal) == (True, True, False)
    for item, code in (("invoices:openai=25", "amount_differs"), ("invoices:opneai", "not_open")):
        assert run_json("close", "2026-06", "--waive", "ok", "--waive-item", item, "Late")["error"]["code"] == code
    closed = run_json("close", "2026-06", *some, "--waive", "ok")
    assert {f["key"]: (f["waiver"], *f["amounts"].values()) for i in closed["checklist"] for f in i["findings"]} == {
        "held": ("No rate", "70.00"),
        "unallocated": ("ok", "1500.00"),
        "invoices:anthropic:2026-06": ("ok", "500.00"),
        "invoices:openai:2026-06": ("Late", "1000.00"),
    }
    page = books.browser().get(books.base + "close?month=2026-06").text
    assert ("Waived: Late" in page, "Waived: No rate" in page) == (True, True)


def test_the_page_refuses_a_waiver_whose_amount_has_changed(books):
    books.send(call("1000", gl="6000"))
    books.invoice("1025")
    browser, address = books.browser(), books.base + "close?month=2026-06"
    form = filled(browser, address, "close", **{"waive-invoices:openai:2026-06": "25 is immaterial"})
    books.invoice("50000")
    before, refused = books.decisions(), browser.post(address, form)
    assert (refused.status_code, books.decisions()) == (409, before)
    assert "25.00 became 50,025.00" in refused.text
    assert browser.post(address, form_data(refused, ".//button[@value='close']", action="close")).status_code == 302
    assert Periods(books.tenant).latest.reason == "25 is immaterial"


def test_a_second_sending_does_not_close_the_next_month(books):
    books.send(call("100", gl="6000"), call("7000", "2026-07-01", gl="6000"))
    browser, address = books.browser(), books.base + "close"
    form = filled(browser, address, "close", **{"waive-invoices:openai:2026-06": "June invoice is late"})
    assert browser.post(address, form).status_code == 302
    assert "2026-06 is already closed" in browser.post(address, form).text
    assert Periods(books.tenant).latest.month == "2026-06"


def test_a_stale_form_does_not_reopen_a_later_close(books):
    books.send(call("1", gl="6000"))
    books.close()
    browser, address = books.browser(), books.base + "close?month=2026-06"
    form = filled(browser, address, "reopen", reason="An error")
    books.reopen()
    books.close()
    assert (browser.post(address, form).status_code, Periods(books.tenant).latest.month) == (409, "2026-06")


def test_an_earlier_months_waiver_holds_only_at_its_amount(books):
    books.send(call("1000", gl="6000"))
    books.invoice("1025")
    books.close()
    books.enter("settlement", day="2026-07-10")
    books.close("2026-07", waive=None)
    books.invoice("-50")
    with pytest.raises(Refused, match=r"openai, 2026-06: 25\.00 is unexplained"):
        books.close("2026-08", waive=None)


def test_the_erp_forms_refuse_what_they_did_not_show(books):
    books.send(call("100", gl="6000"))
    browser, address = books.browser(), books.base + "erp"

    def refusal(form):
        before, response = books.decisions(), browser.post(address, form)
        assert (response.status_code, books.decisions()) == (409, before)
        return response.text

    batch, setup = filled(browser, address, "batch"), filled(browser, address, "setup", tax_rate="No VAT")
    books.send(call("50000", gl="6000"))
    assert "100.00 became 50,100.00" in refusal(batch)
    run("erp", "map", "6000", "--code", "7100")
    assert "code for 6000: nothing became 7100" in refusal(setup)
    assert browser.post(address, filled(browser, address, "setup", tax_rate="No VAT")).status_code == 302
    assert current_setup(books.tenant).mapping == {"6000": {"code": "7100"}}
    assert browser.post(address, filled(browser, address, "batch")).status_code == 302
    withdrawal = filled(browser, address, "withdraw", reason="Refused")
    run("erp", "withdraw", "1", "--reason", "Refused")
    assert "standing became withdrawn" in refusal(withdrawal)
