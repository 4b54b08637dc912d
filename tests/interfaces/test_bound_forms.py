"""What a bound form does besides refusing: its month, a second click, live traffic, and what it keeps."""

import os

import lxml.html
import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.books import at_once, call
from tests.pages import form_data, press, refusal
from veritally.closing.invoices import document_of
from veritally.closing.models import Invoice
from veritally.gate.policy import change_limits, set_budget
from veritally.ingest.files.uploads import clear_old_uploads
from veritally.policies.limits import current_limits
from veritally.tenants.roles import COMMAND_LINE

BILL = "reconciliation/provider?month=2026-06&provider=openai"
INVOICE = {"provider": "openai", "number": "A", "total": "100"}


class Page:
    def __init__(self, books, path, role="admin"):
        self.browser, self.address = books.browser(role), books.base + path
        self.shown = self.browser.get(self.address)

    def press(self, action, on=None, **typed):
        return press(self.browser, self.address, on or self.shown, action, **typed)


def test_a_page_without_a_month_in_its_address_acts_on_the_one_it_showed(books):
    books.send(call("100", gl="6000"), call("7000", "2026-07-01", gl="6000"))
    close, second_tab, bills = Page(books, "close"), Page(books, "close"), Page(books, "reconciliation")
    waiver = {"waive-invoices": "June invoice is late"}
    assert close.press("close", **waiver).status_code == 302
    before = books.decisions()
    for refused in (
        close.press("close", **waiver),
        second_tab.press("close", **waiver),
        bills.press("accrual", provider="github", amount="250", account="6000", reason="Seats"),
    ):
        assert (refused.status_code, "closed" in refusal(refused), books.decisions()) == (409, True, before)
    bills.press("invoice", **INVOICE)
    assert [invoice.month for invoice in Invoice.of(books.tenant)] == ["2026-06"]


@pytest.mark.parametrize(
    ("path", "action", "typed"),
    [
        (BILL, "drawdown", {"amount": "20", "reason": "So"}),
        (BILL, "invoice", INVOICE),
        ("policy", "budget", {"amount": "5"}),
        ("prices", "rate", {"currency": "EUR", "rate": "2"}),
    ],
)
def test_a_double_click_posts_once_and_is_not_refused(books, path, action, typed):
    books.send(call("50"))
    books.enter("top-up", "100", day="2026-06-01")
    page = Page(books, path)
    before = books.decisions()
    clicks = at_once(*[lambda: page.press(action, **typed)] * 2)
    assert ([click.status_code for click in clicks], books.decisions()) == ([302, 302], before + 1)
    assert clicks[0].url == clicks[1].url


def test_dismissing_all_twice_leaves_what_arrived_in_between(books):
    books.send(call("5", currency="EUR"))
    page = Page(books, "held")
    page.press("all", reason="Tests")
    books.send(call("50000", currency="EUR"))
    page.press("all", reason="Tests")
    assert len(books.held()) == 1


def test_live_traffic_and_other_peoples_unrelated_work_refuse_nothing(books):
    def traffic():
        today = str(books.tenant.today())
        books.send(call("1", gl="6000"), call("1", currency="EUR"), call("1", today, provider="mistral"), feed="a")
        books.send(call("1", today, provider="mistral"), feed="b")
        books.invoice("3", provider="github")
        set_budget(books.tenant, COMMAND_LINE, scope="agent", name="other", amount=str(books.decisions()))

    traffic()
    books.enter("top-up", "100", day="2026-06-01")
    for path, action, typed in (
        (BILL, "drawdown", {"reason": "So"}),
        ("reconciliation?month=2026-06", "invoice", INVOICE),
        (BILL, "settlement", {"reason": "So"}),
        ("held", "@data-selecting", {"row": "1", "reason": "So"}),
        ("held", "rate", {"rate": "2"}),
        ("feeds", ".//button[@name='keep']", {"keep": "a"}),
        ("policy", "budget", {"amount": "5"}),
        ("policy", "settings", {"minutes": "5"}),
    ):
        page = Page(books, path)
        traffic()
        assert (sent := page.press(action, **typed)).status_code == 302, (action, refusal(sent))


def test_a_true_up_to_a_chosen_account_is_not_bound_to_the_spread(books):
    books.send(call("1000", gl="6000"))
    books.invoice("1200")
    page = Page(books, BILL)
    books.reclassify("5100", source="6000")
    page.press("true-up", account="6000", reason="So")
    assert books.balances() == {"2000": "-1200.00", "5100": "1000.00", "6000": "200.00"}


def test_a_true_up_is_bound_to_the_accrual_that_it_releases(books):
    books.enter("accrual", "250", account="6000")
    books.invoice("260")
    page = Page(books, BILL)
    books.enter("accrual", "10", account="5100")
    assert "Accrued on 5100: nothing became 10.00" in refusal(page.press("true-up", account="6000", reason="So"))


def test_a_refused_form_keeps_what_was_typed_and_takes_on_what_someone_else_changed(books):
    page = Page(books, "policy")
    change_limits(books.tenant, COMMAND_LINE, mode="monitor", models=["a", "b"])
    page.press("settings", on=page.press("settings", minutes="5"))
    limits = current_limits(books.tenant)
    assert (limits.mode, limits.allowed_models, limits.reservation_minutes) == ("monitor", ("a", "b"), 5)


def test_a_damaged_form_stores_nothing(books):
    page = Page(books, "reconciliation")
    assert [page.press("invoice", **INVOICE, **{name: "[1"}).status_code for name in ("shown", "month_shown")] == [
        400
    ] * 2
    assert not Invoice.of(books.tenant).exists()


def kept_files():
    return list(settings.DATA_FOLDER.glob("incoming-*"))


def mistype(page, on=None, content=b"%PDF-1"):
    return page.press("invoice", on, **INVOICE | {"total": "12oo", "document": SimpleUploadedFile("june.pdf", content)})


def test_a_refused_invoice_keeps_its_document(books):
    page = Page(books, "reconciliation")
    refused = page.press("invoice", mistype(page, mistype(page), b"%PDF-2"), total="12o0")
    assert "june.pdf is still attached" in lxml.html.fromstring(refused.text).text_content()
    assert [path.stat().st_mode & 0o777 for path in kept_files()] == [0o600]
    assert [page.press("invoice", refused, total="1200").status_code for _ in range(2)] == [302, 302]
    [invoice] = Invoice.of(books.tenant)
    assert (invoice.total_cents, invoice.document_name, document_of(invoice)) == (120000, "june.pdf", b"%PDF-2")
    assert kept_files() == []


def test_a_kept_document_can_be_left_out(books):
    page = Page(books, "reconciliation")
    page.press("invoice", mistype(page), total="1200", without_kept="on")
    assert (Invoice.of(books.tenant).get().document_name, kept_files()) == (None, [])


def test_a_kept_document_is_its_senders_alone_and_is_deleted_after_a_day(books):
    page = Page(books, "reconciliation")
    refused, other = mistype(page), Page(books, "reconciliation", "preparer")
    assert "june.pdf" not in other.shown.text
    assert "no longer kept" in refusal(other.press("invoice", refused, total="1200"))
    [path] = kept_files()
    os.utime(path, (0, 0))
    clear_old_uploads()
    late = page.press("invoice", refused, total="1200")
    assert ("Attach it again" in refusal(late), kept_files(), Invoice.of(books.tenant).count()) == (True, [], 0)
    assert "kept_token" not in form_data(late, ".//*[@name='document']")


def test_a_conflict_is_not_accepted_against_an_amount_that_was_not_shown(books):
    books.send(call("100", id="a"))
    books.send(call("80", id="a"))
    page = Page(books, "held")
    books.send(call("5000", id="a"))
    sent = page.press("accept", row="1", reason="Lower")
    assert (sent.status_code != 302, books.balances()["6900"]) == (True, "5000.00")
