"""Every form, sent after someone else has changed what its page showed.

A new form needs a line in CASES or, with the reason, in NEED_NO_BINDING.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from tests.books import Books, call, run
from tests.interfaces.test_access import assert_listed
from tests.one_person import add_mailing_list
from tests.pages import drop, press, refusal, settled
from tests.services.contracts.test_commitments import bill, share
from veritally.gate import services as gate
from veritally.gate.calls import Call
from veritally.gate.policy import change_limits, set_budget
from veritally.ingest.overlap.choices import Choice
from veritally.pulls.models import Pull
from veritally.pulls.services import set_pull
from veritally.tenants.roles import COMMAND_LINE, Actor
from veritally.web.forms.base import PageForm, all_forms

JUNE = "?month=2026-06"
BILL = f"reconciliation/provider{JUNE}&provider=openai"
WHY = {"reason": "So"}
ANN = Actor.on_page("ann@example.com", "preparer")
HAS_REASON = ".//input[@name='reason']"

NEED_NO_BINDING = {
    "VerifyForm": "It checks the chains, and changes no books",
    "FilesForm": "It only starts a preview",
    "ReadingForm": "It only starts another preview",
    "OpenAccountForm": "All of it is typed, and a code that is taken is refused",
    "WithdrawTermForm": "It names a term that never changes, and one that is withdrawn is refused",
    "InviteForm": "All of it is typed, and nobody's access changes until the link is used",
    "ResetLinkForm": "It names a person, whose right to a link is checked when it is made",
    "WithdrawLinkForm": "Whichever link is open for that person is meant to end",
    "KeyForm": "All of it is typed, and it alters no other key",
    "RevokeKeyForm": "It names a key that never changes",
    "FirstAdminForm": "It shows nothing, and is refused once there is a user",
    "LinkForm": "The link is checked when it is used",
    "ChangePasswordForm": "It asks for the present password",
    "SegmentForm": "All of it is typed, and a name that is taken is refused",
    "ValuesForm": "All of it is typed, and a code that is taken is refused",
    "PeopleForm": "All of it is in the file, and it codes only later spend",
    "DriverForm": "All of it is in the file, and a run shows what it would move",
    "AllocationForm": "All of it is typed, a name that is taken is refused, and a run shows what it would move",
    "RecodeForm": "It applies today's rules, whatever they are, and a run shows what that would move",
    "RecurringForm": "All of it is typed, and one that overlaps another is refused",
    "InvoiceListForm": "Each row is compared with what is entered by then",
    "BudgetSheetForm": "All of it is in the file, and it posts nothing",
    "AddChannelForm": "All of it is typed, and a name that is taken is refused",
    "TryChannelForm": "It only sends a test",
    "OperatorLinkForm": "The link is checked when it is used",
    "SecondStepForm": "The code is checked when it is used",
    "SetUpFactorForm": "It asks for a code from the key that it showed",
    "ChangeFactorForm": "It asks for a present code",
}


@dataclass
class Case:
    """`before` and `meanwhile` are lists of steps. A step is a command, or a function of the books."""

    path: str
    button: str
    before: list[str | Callable]
    meanwhile: list[str | Callable]
    says: str
    typed: dict = field(default_factory=dict)
    preview: dict | None = None
    """What is posted to get the page, where the form follows a preview."""
    still_offered: bool = True


def spend(cost, **fields):
    return lambda books: books.send(call(cost, **{"gl": "6000"} | fields))


def invoice(total, **parts):
    return lambda books: books.invoice(total, number=f"N{total}", **parts)


def enter(kind, amount, **typed):
    return lambda books: books.enter(kind, amount, **typed)


def row(id, cost, currency="USD", **options):
    content = f"id,date,provider,cost,currency\n{id},2026-06-01,openai,{cost},{currency}\n"
    return lambda books: books.load(content, **options)


def unpriced(id):
    return lambda books: books.load(f"id,date,model,input_tokens,output_tokens\n{id},2026-06-01,ours,10,10\n")


def of_no_department(cost):
    return lambda books: books.load(f"id,date,cost,department\n{cost},2026-06-01,{cost},HR\n")


def live(cost, feed):
    return lambda books: books.send(call(cost), feed=feed)


def budget(amount):
    return lambda books: set_budget(books.tenant, COMMAND_LINE, scope="tenant", name=None, amount=amount)


def pull(since):
    return lambda books: set_pull(books.tenant, COMMAND_LINE, provider="openai", key="sk-admin-key", since=since)


def term(kind, **given):
    return lambda books: books.term(kind, "2026-06-01", **given)


def waiting_call(books):
    change_limits(books.tenant, COMMAND_LINE, threshold="0")
    gate.ask(books.tenant, COMMAND_LINE, call=Call("bot", "gpt-4o", 10**9))


def waiting_top_up(books):
    books.require_approval()
    books.enter("top-up", "5", day="2026-06-01", by=ANN)


TOP_UP = enter("top-up", "100", day="2026-06-01")
CREDITS = {"provider": "OpenAI", "amount": "10", "day": "2026-06-02"} | WHY
BATCH = "export xero --month 2026-06 -o -"
RULE = "rule add Bots --account 6000 --agent bot"
OTHER_RULE = "rule add Others --account 5100 --agent other"
DEPARTMENT = ["segment create department", "segment add department ENG"]
ALLOCATION = "allocation add All --from 6900 --to 6000"
CONTRACT = "contract add Seats --provider cursor --amount 1200 --start 2026-06-01 --end 2027-05-31 --to 6000"
MORE_SEATS = "contract change Seats --amount 2400"

CASES = {
    "InvoiceForm": Case(
        "reconciliation", "invoice", [spend("9")], [invoice("9")], "openai, invoices: nothing became N9 for 9.00",
        {"provider": "OpenAI", "number": "A", "total": "9"},
    ),
    "VoidInvoiceForm": Case(
        BILL, "void", [invoice("9")], [enter("settlement", "9")], "Settled: 0.00 became 9.00", WHY
    ),
    "AccrualForm": Case(
        f"reconciliation{JUNE}", "accrual", [], [enter("accrual", "250", account="6000")], "nothing became 250.00",
        {"provider": "openai", "amount": "250", "account": "6000"} | WHY,
    ),
    "TrueUpForm": Case(
        BILL, "true-up", [spend("1000"), invoice("1200")], [lambda books: books.reclassify("5100", source="6000")],
        "on 6000: 200.00 became nothing. Share of true-up on 5100: nothing became 200.00", WHY,
    ),
    "SettlementForm": Case(
        BILL, "settlement", [invoice("50")], [enter("settlement", "20")], "Settled: 0.00 became 20.00", WHY
    ),
    "DrawdownForm": Case(
        BILL, "drawdown", [spend("50"), TOP_UP], [enter("drawdown", "20")], "credits: 0.00 became 20.00",
        {"amount": "20"} | WHY,
    ),
    "TopUpForm": Case("clearing", "top-up", [], [TOP_UP], "nothing became 100.00", CREDITS),
    "ExpiryForm": Case(
        "clearing", "expiry", [TOP_UP], [enter("expiry", "10", day="2026-06-02")], "100.00 became 90.00", CREDITS
    ),
    "DecisionForm": Case(
        "requests/1", "approve", [spend("5"), waiting_top_up], [Books.close],
        "Dated: 2026-06-01 became 2026-07-01",
    ),
    "ReversalForm": Case(
        "requests/1", "reverse", [spend("50"), invoice("60"), Books.true_up], [spend("4")], "-10.00 became -6.00",
        {"comment": "So"},
    ),
    "ReclassifyForm": Case(
        "reclassify", "@data-reclassify", [spend("10", gl=None)], [spend("5", gl=None)], "10.00 became 15.00",
        {"step": "submit"}, preview={"account": "6900", "everything": "{}", "to": "6000", "step": "preview"} | WHY,
    ),
    "RulingForm": Case(
        "gate/1", "approve", [waiting_call, budget("500")], [budget("5")], "500.00 became 5.00", WHY
    ),
    "BudgetForm": Case("policy", "budget", [], [budget("5")], "nothing became 5.00", {"amount": "9"}),
    "RemoveBudgetForm": Case("policy", "remove", [budget("5")], [budget("7")], "5.00 became 7.00"),
    "LimitsForm": Case(
        "policy", "settings", [], [lambda books: change_limits(books.tenant, COMMAND_LINE, mode="monitor")],
        "Mode: enforcing became monitor", {"minutes": "5"},
    ),
    "SettleOverlapForm": Case(
        "feeds", ".//button[@name='keep']", [live("10", "a"), live("10", "b")], [live("5000", "b")],
        "“b”: 10.00 became 5,010.00", {"keep": "a"},
    ),
    "RememberedChoiceForm": Case(
        "feeds", "forget", [row("a", 10, feed="gateway"), row("b", 12, overlap=Choice.CHECK)],
        ["feeds choose generic gateway post"], "kept only for reconciling became posted as well",
    ),
    "PullForm": Case("feeds", "stop", [pull("2026-06-01")], [pull("2026-01-01")], "became openai from 2026-01-01"),
    "AddPullForm": Case(
        "feeds", "add", [], [pull("2026-01-01")], "nothing became openai from 2026-01-01",
        {"provider": "openai", "key": "sk-admin-other"},
    ),
    "PriceForm": Case(
        "prices", "price", [], [term("price", model="ours", input="1", output="2")], "ours, input 1, output 2",
        {"model": "ours", "input": "3", "output": "4"},
    ),
    "DiscountForm": Case("prices", "discount", [], [term("discount", percent="5")], "percent 5", {"percent": "9"}),
    "RateForm": Case(
        "prices", "rate", [], [term("rate", currency="EUR", rate="1.1")], "EUR, rate 1.1",
        {"currency": "eur", "rate": "1.2"},
    ),
    "HeldPriceForm": Case(
        "held", "price", [unpriced("a")], [unpriced("b")], "became 2 rows", {"input": "3", "output": "4"}
    ),
    "HeldRateForm": Case(
        "held", "rate", [row("a", 5, "EUR")], [row("b", 50000, "EUR")], "became 2 rows for 50,005.00 EUR", {"rate": "2"}
    ),
    "RetryHeldForm": Case("held", "retry", [row("a", 5, "EUR")], [row("b", 7, "GBP")], "5.00 EUR and 7.00 GBP"),
    "HeldRowsForm": Case(
        "held", "all", [row("a", 5, "EUR")], [spend("50000", currency="EUR")], "became 2 rows for 50,005.00 EUR", WHY
    ),
    "CloseForm": Case(
        "close", "close", [spend("1000"), invoice("1025")], [invoice("50000")], "25.00 became 50,025.00",
        {"waive-invoices": "25 is immaterial"},
    ),
    "ReopenForm": Case(
        f"close{JUNE}", "reopen", [spend("5"), Books.close], [Books.require_approval], "became by a second person", WHY
    ),
    "BatchForm": Case("erp", "batch", [spend("100")], [spend("50000")], "100.00 became 50,100.00"),
    "WithdrawBatchForm": Case(
        "erp", "withdraw", [spend("100"), BATCH], ["erp withdraw 1 --reason So"], "withdrawn", WHY, still_offered=False
    ),
    "ErpSetupForm": Case("erp", "setup", [], ["erp map 6000 --code 7100"], "became 7100", {"tax_rate": "Exempt"}),
    "SettingsForm": Case(
        "settings", ".//input[@name='threshold']", [], ["tenant set --two-person --approval-threshold 100"], "100.00",
        {"name": "Acme"},
    ),
    "MemberForm": Case(
        "members", "role", [lambda books: books.member("viewer", "a@example.com")],
        [lambda books: books.member("approver", "a@example.com")], "viewer became approver", {"role": "preparer"},
    ),
    "RuleForm": Case(
        "rules", "add", [], [OTHER_RULE], "became",
        preview={"action": "preview", "name": "Bots", "account": "6000", "agent": "bot"},
    ),
    "MoveRuleForm": Case("rules", "remove", [RULE], [OTHER_RULE], "became"),
    "RenameAccountForm": Case(
        "accounts", "rename", [], ["account rename 1400 Credits"], "became Credits", {"name": "Advances"}
    ),
    "UndoForm": Case("import/1", HAS_REASON, [row("a", 5)], [Books.close], "2026-07-01 or later", WHY),
    "ChangeSegmentForm": Case(
        "segments", "change", DEPARTMENT, ["segment set department --required"], "no became yes", {"name": "Team"}
    ),
    "ChangeValueForm": Case(
        "segments?change-department=ENG", "rename", DEPARTMENT, ["segment set department ENG --erp-name R&D"],
        "became R&D", {"name": "Engineering"},
    ),
    "HeldValueForm": Case(
        "held", "value", [*DEPARTMENT, of_no_department(5)], [of_no_department(50000)], "50,005.00"
    ),
    "MoveAllocationForm": Case(
        "allocations", "remove", [ALLOCATION], ["allocation remove All", ALLOCATION.replace("6000", "5100")], "to 5100"
    ),
    "ContractForm": Case(
        "contracts", "add-contract", [spend("5")], [Books.close], "became 2026-07-01",
        {"name": "S", "provider": "x", "amount": "12", "start": "2026-06-01", "end": "2027-05-31", "to": "6000"},
    ),
    "ChangeContractForm": Case("contracts/1", "change-contract", [CONTRACT], [MORE_SEATS], "2,400.00", {"seats": "9"}),
    "EndContractForm": Case("contracts/1", "end-contract", [CONTRACT], [MORE_SEATS], "2,400.00", {"day": "2026-09-30"}),
    "CommitmentBalanceForm": Case(
        "contracts", "commitment-balance", [lambda books: books.load(bill(share(10)))],
        ["contract opening-balance sp-1 --amount 90"], "0.00 became 90.00", {"amount": "90"},
    ),
    "EndRecurringForm": Case(
        "recurring", "end", ["recurring add --provider x --amount 5 --to 6000 --from 2026-06"],
        ["recurring end 1 --until 2099-09"], "until 2099-09", {"last_month": "2026-08"},
    ),
    "InvoiceGridForm": Case(
        f"reconciliation{JUNE}", "invoices", [spend("9")], [invoice("9")], "nothing became N9 for 9.00",
        {"provider-new1": "OpenAI", "number-new1": "A", "total-new1": "9"},
    ),
    "RunForm": Case(
        f"close{JUNE}", "month-end", [ALLOCATION, spend("9", gl=None)], [spend("5000", gl=None)],
        "no longer the one you saw",
    ),
    "CommentaryForm": Case(f"explain{JUNE}", "comment", [spend("5")], [spend("9")], "became 14.00", {"text": "So"}),
    "SpikeFloorsForm": Case("alerts", "floors", [], ["alert settings --spike-percent 77"], "became 77"),
    "ChannelForm": Case("alerts", "remove", [add_mailing_list], ["alert channel set Finance --kind feed"], "became"),
    "GroupForm": Case(
        "members", "map", ["user group set staff --role viewer"], ["user group set staff --role approver"], "became",
        {"role": "preparer"},
    ),
}  # fmt: skip
APART = {"BookingForm"}
"""A worker answers it, so it has a test of its own below."""


def perform(books, steps):
    for step in steps:
        if callable(step):
            step(books)
        else:
            assert (result := run(*step.split())).exit_code == 0, result.output


def stored(books):
    """Every write but a pull's state is a decision row."""
    return books.decisions(), list(Pull.all_tenants.values())


def test_every_form_is_tried_here_or_needs_no_binding():
    forms = {form.__name__: form for form in all_forms()}
    assert_listed(forms, [*CASES, *APART, *NEED_NO_BINDING])
    assert [name for name in CASES if forms[name].shows is PageForm.shows] == []


@pytest.mark.parametrize("name", CASES)
def test_a_stale_form_stores_nothing_and_says_what_changed(books, name, monkeypatch):
    monkeypatch.setattr("veritally.web.forms.feeds.run_soon", lambda *task: None)
    case, browser = CASES[name], books.browser()
    address = books.base + case.path
    perform(books, case.before)
    page = browser.post(address, case.preview) if case.preview else browser.get(address)
    perform(books, case.meanwhile)
    before = stored(books)
    refused = press(browser, address, page, case.button, **case.typed)
    assert (refused.status_code, stored(books)) == (409, before), refusal(refused)
    assert type(refused.context["page"].sent).__name__ == name
    assert "nothing was stored" in refusal(refused)
    assert case.says in refusal(refused)
    if case.still_offered:
        again = press(browser, address, refused, case.button, **case.typed)
        assert again.status_code == 302, refusal(again)


def test_a_stale_preview_of_a_file_books_nothing(books):
    books.term("rate", "2026-06-01", currency="EUR", rate="1.085")
    browser = books.browser()
    address = drop(books, browser, b"date,cost,currency\n2026-06-01,100,EUR\n")
    page = browser.get(address)
    books.term("rate", "2026-06-01", currency="EUR", rate="2")
    before = stored(books)
    press(browser, address, page, "confirm")
    settled()
    assert (stored(books), "Book 200.00 USD" in browser.get(address).text) == (before, True)
