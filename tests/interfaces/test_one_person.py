"""Every form, route, command and MCP tool that writes, used in strict mode by one admin. None moves posted money.

A new write fails the first test until it has a row here, with the valid input that comes closest to moving money.
"""

import click
import pytest
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client, RequestFactory
from django.urls import get_resolver

from adjustments.requests import pending
from ledger.models import Account
from tests.books import PASSWORD, call, run, veritally
from tests.cost_apis import KEY, provider  # noqa: F401
from tests.feeds import EVENTS
from tests.interfaces.test_access import CONTRACT, assert_listed, routes
from tests.one_person import ADDS, DONE, FILES, ME, MOVING, OTHER, REFUSED, WAITS, Me, command_of, outcome
from tests.outside import SAMPLES
from tests.pages import parsed, settled
from tests.segments import open_departments
from veritally.mcp import tools
from veritally.membership import links, members
from veritally.tenants.models import User
from veritally.web.forms.base import PostedForm, all_forms

MOVING_CALLS = [call("-9000", "2026-06-02", gl="6000"), call("1", "2026-06-02", gl="5100")]
WHY = {"reason": "Because"}
JUNE = "?month=2026-06"
BILL = f"reconciliation/provider{JUNE}&provider=openai"
GRID = f"reconciliation{JUNE}"
ENTRY = {"provider": "openai", "amount": "5", "day": "2026-06-30", **WHY}
PRICE = {"model": "new", "provider": "acme", "currency": "USD", "starts": "2026-01-01", "input": "1", "output": "1"}
RATE = {"currency": "EUR", "rate": "0.01", "starts": "2026-01-01"}
SEATS = {"name": "Seats", "amount": "1200", "end": "2027-05-31", "from_month": "2026-06"}
CREDIT_NOTE = {"provider": "openai", "month": "2026-06", "number": "C", "total": "-500"}
PASSWORDS = {"password": "a longer new password", "again": "a longer new password"}


def reclassify(me):
    asked = {"account": "6000", "scope": '{"provider": "openai"}', "month": "2026-06", "to": "5100", **WHY}
    return me.post("reclassify", step="preview", **asked) and me.resend(
        "reclassify", ".//input[@name='previewed']", step="submit"
    )


def close(me):
    me.response = me.browser.get(f"{me.books.base}close{JUNE}")
    waivers = dict.fromkeys(parsed(me.response).xpath("//input/@name[starts-with(., 'waive')]"), "Known")
    return me.resend(f"close{JUNE}", ".//button[@value='close']", action="close", **waivers)


def send_file(me):
    return me.post("import", files=SimpleUploadedFile("a.csv", MOVING.encode())) and bool(settled())


def with_file(address, action, field, content, **typed):
    return lambda me: me.post(
        address, action=action, **typed, **{field: SimpleUploadedFile("a.csv", FILES[content].encode())}
    )


def accept_invitation(me):
    secret = links.invite(me.books.tenant, me.actor, email="new@example.com", role="approver")
    return Client().post(f"/link/{secret}", PASSWORDS).status_code == 302


def in_admin(me, row, **changes):
    address = f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/"
    me.response = me.browser.get(address)
    return me.resend(address, f"@id='{row._meta.model_name}_form'", **changes) and me.response.status_code == 302


def as_operator(me):
    User.objects.filter(email=ME).update(is_operator=True)
    return me


# By form and action: what becomes of it, and the page and the fields, or a function that sends it.
FORMS = {
    "AccrualForm accrual": (WAITS, f"reconciliation{JUNE}", ENTRY | {"provider": "cursor", "account": "6000"}),
    "AddPullForm add": (DONE, "feeds", {"provider": "openai", "key": KEY, "since": "2026-01-01"}),
    "BatchForm batch": (DONE, "erp", {"month": "2026-06"}),
    "BookingForm confirm": (WAITS, lambda me: me.upload("confirm")),
    "BookingForm discard": (DONE, lambda me: me.upload("discard")),
    "BudgetForm budget": (DONE, "policy", {"scope": "agent", "name": "new", "amount": "5"}),
    "ChangePasswordForm": (DONE, "/password", PASSWORDS | {"current": PASSWORD}),
    "CloseForm close": (DONE, close),
    "DecisionForm approve": (REFUSED, "requests/5", {}),
    "DecisionForm reject": (DONE, "requests/5", {}),
    "DiscountForm discount": (DONE, "prices", {"percent": "99", "starts": "2026-01-01"}),
    "DrawdownForm drawdown": (WAITS, BILL, ENTRY),
    "ErpSetupForm setup": (WAITS, "erp", {"code-6000": "5100"}),
    "ExpiryForm expiry": (WAITS, "clearing", ENTRY | {"account": "6000"}),
    "FilesForm": (DONE, send_file),
    "HeldPriceForm price": (WAITS, "held", PRICE),
    "HeldRateForm rate": (WAITS, "held", RATE),
    "HeldRowsForm": (WAITS, "held", {"row": "2", **WHY}),
    "HeldRowsForm accept": (WAITS, "held", {"row": "1", **WHY}),
    "HeldRowsForm all": (WAITS, "held", WHY),
    "InviteForm invite": (DONE, "members", {"email": "new@example.com", "role": "approver"}),
    "InvoiceForm invoice": (WAITS, BILL, {"number": "Credit", "total": "-500"}),
    "KeyForm": (DONE, "keys", {"name": "Mine", "role": "approver"}),
    "LimitsForm settings": (DONE, "policy", {"mode": "monitor", "minutes": "5"}),
    "LinkForm": (DONE, accept_invitation),
    "MemberForm remove": (DONE, "members", {"email": OTHER}),
    "MemberForm role": (DONE, "members", {"email": OTHER, "role": "viewer"}),
    "MoveRuleForm down": (DONE, "rules", {"place": "1"}),
    "MoveRuleForm remove": (DONE, "rules", {"place": "1"}),
    "MoveRuleForm up": (DONE, "rules", {"place": "2"}),
    "OpenAccountForm": (DONE, "accounts", {"code": "6100", "name": "Research", "type": "expense"}),
    "PriceForm price": (WAITS, "prices", PRICE),
    "PullForm recheck": (DONE, "feeds", {"feed": "openai"}),
    "PullForm run": (WAITS, "feeds", {"feed": "openai", "overlap": "replace"}),
    "PullForm stop": (DONE, "feeds", {"feed": "openai"}),
    "RateForm rate": (WAITS, "prices", RATE),
    "ReadingForm afresh": (DONE, lambda me: me.upload("afresh")),
    "ReadingForm preview": (DONE, lambda me: me.upload("preview")),
    "ReclassifyForm": (WAITS, reclassify),
    "RememberedChoiceForm choose": (DONE, "feeds", {"feed": "bill", "other": "own", "overlap": "replace"}),
    "RememberedChoiceForm forget": (DONE, "feeds", {"feed": "bill", "other": "own"}),
    "RemoveBudgetForm remove": (DONE, "policy", {"scope": "agent", "name": "bot"}),
    "RenameAccountForm rename": (WAITS, "accounts", {"code": "6000", "name": "AI Cost of Sales"}),
    "ReopenForm reopen": (WAITS, "close?month=2026-05", WHY),
    "ResetLinkForm reset": (DONE, "members", {"email": OTHER}),
    "RetryHeldForm retry": (DONE, "held", {"overlap": "replace"}),
    "ReversalForm reverse": (WAITS, "requests/3", {"comment": "Because", "key": "once"}),
    "RevokeKeyForm revoke": (DONE, lambda me: me.post("keys", action="revoke", prefix=me.prefix)),
    "RuleForm add": (DONE, "rules", {"name": "All", "account": "5100", "provider": "openai"}),
    "RuleForm preview": (DONE, "rules", {"name": "All", "account": "5100", "provider": "openai"}),
    "RulingForm approve": (DONE, "gate/1", WHY),
    "RulingForm deny": (DONE, "gate/1", WHY),
    "RulingForm override": (DONE, "gate/2", WHY),
    "SettingsForm": (WAITS, "settings", {"approval": "single"}),
    "SettleOverlapForm settle": (WAITS, "feeds", {"feed": "live", "other": "log", "keep": "live"}),
    "SettlementForm settlement": (WAITS, BILL, ENTRY),
    "TopUpForm top-up": (WAITS, "clearing", ENTRY),
    "TrueUpForm true-up": (WAITS, BILL, {"account": "5100", **WHY}),
    "UndoForm": (WAITS, "import/2", WHY),
    "VerifyForm": (DONE, "verify", {}),
    "VoidInvoiceForm void": (WAITS, BILL, {"seq": "1", **WHY}),
    "WithdrawBatchForm withdraw": (WAITS, "erp", {"seq": "1", **WHY}),
    "WithdrawLinkForm withdraw": (DONE, "members", {"email": "invited@example.com"}),
    "WithdrawTermForm withdraw": (DONE, "prices", {"seq": "1"}),
    "AllocationForm add": (DONE, "allocations", {"name": "All", "source": "6000", "split": "percent", "to": "5100"}),
    "AllocationForm more": (DONE, "allocations", {}),
    "ChangeContractForm change-contract": (WAITS, "contracts/1", SEATS | {"to": "5100"}),
    "ChangeSegmentForm change": (WAITS, "segments", {"key": "department", "name": "Location"}),
    "ChangeValueForm rename": (WAITS, "segments", {"segment": "department", "code": "ENG", "name": "Marketing"}),
    "CommitmentBalanceForm commitment-balance": (
        WAITS,
        "contracts",
        {"commitment": "sp-1", "amount": "9", "source": "6000"},
    ),
    "ContractForm add-contract": (WAITS, "contracts", CONTRACT | {"name": "More", "billed": "arrears"}),
    "DriverForm driver": (DONE, with_file("allocations", "driver", "file", "headcount", name="headcount")),
    "EndContractForm end-contract": (WAITS, "contracts/1", {"day": "2026-06-30"}),
    "EndRecurringForm end": (DONE, "recurring", {"seq": "1", "last_month": "2026-05"}),
    "HeldValueForm value": (DONE, "held", {"segment": "department", "written": "HR", "code": "HR", "name": "HR"}),
    "InvoiceGridForm invoices": (WAITS, GRID, {"provider-new1": "x", "number-new1": "C", "total-new1": "-5"}),
    "InvoiceListForm invoice-list": (WAITS, with_file(GRID, "invoice-list", "invoice_list", "credits")),
    "MoveAllocationForm down": (DONE, "allocations", {"name": "Moving", "place": "1"}),
    "MoveAllocationForm remove": (DONE, "allocations", {"name": "Moving", "place": "1"}),
    "MoveAllocationForm up": (DONE, "allocations", {"name": "Other", "place": "2"}),
    "PeopleForm people": (DONE, with_file("segments", "people", "file", "people")),
    "RecodeForm recode": (DONE, "measured", {"feed": "gateway", "month": "2026-06"}),
    "RecurringForm add": (
        DONE,
        "recurring",
        {"provider": "x", "amount": "9", "account": "6000", "first_month": "2026-06"},
    ),
    "RunForm month-end": (WAITS, f"close{JUNE}", {}),
    "SegmentForm create": (DONE, "segments", {"name": "Product", "required": "yes"}),
    "ValuesForm add": (DONE, "segments", {"segment": "department", "pasted": "HR, People"}),
    "AddChannelForm add": (DONE, "alerts", {"type": "email", "name": "Mine", "address": ME, "kinds": "spike"}),
    "BudgetSheetForm upload": (DONE, with_file("budgets", "upload", "file", "budget")),
    "ChannelForm kinds": (DONE, "alerts", {"name": "Finance", "kinds": "feed"}),
    "ChannelForm remove": (DONE, "alerts", {"name": "Finance"}),
    "CommentaryForm comment": (DONE, f"explain{JUNE}", {"text": "As planned"}),
    "GroupForm map": (DONE, "members", {"group": "mine", "role": "approver"}),
    "GroupForm unmap": (DONE, "members", {"row": "staff"}),
    "SpikeFloorsForm floors": (DONE, "alerts", {"percent": "900", "amount": "9000"}),
}
API = {
    "v1/adjustments": (WAITS, "v1/adjustments", {"from": "6000", "to": "5100", **WHY}),
    "v1/decisions": (DONE, "v1/decisions", {"agent": "bot", "action": "loan"}),
    "v1/gate": (DONE, "v1/gate", {"agent": "bot", "model": "gpt-4o", "estimate": "0"}),
    "v1/gate/<int:seq>/release": (DONE, "v1/gate/3/release"),
    "v1/imports": (WAITS, "v1/imports?feed=own", MOVING, "text/csv"),
    "v1/requests/<int:seq>/approve": (REFUSED, "v1/requests/5/approve"),
    "v1/requests/<int:seq>/reject": (DONE, "v1/requests/5/reject"),
    "v1/requests/<int:seq>/reverse": (WAITS, "v1/requests/3/reverse", WHY),
    "v1/traces": (ADDS, "v1/traces", (SAMPLES / "otel_genai_spans.json").read_text()),
    "v1/usage": (ADDS, "v1/usage", MOVING_CALLS),
    "v1/webhooks/litellm": (ADDS, "v1/webhooks/litellm", EVENTS),
    "v1/batches": (DONE, "v1/batches"),
    "v1/batches/<int:seq>/withdraw": (WAITS, "v1/batches/1/withdraw", WHY),
    "v1/invoices": (WAITS, "v1/invoices", CREDIT_NOTE),
    "v1/invoices/<int:seq>/void": (WAITS, "v1/invoices/1/void", WHY),
    "v1/months/<str:month>/close": (DONE, "v1/months/2026-06/close", {"waive": "Known"}),
    "v1/months/<str:month>/run": (WAITS, "v1/months/2026-06/run"),
}
ADMIN = {
    "Account": (WAITS, lambda me: in_admin(me, Account.of(me.books.tenant).get(code="6000"), name="Sales")),
    "Tenant": (WAITS, lambda me: in_admin(me, me.books.tenant, single_person="on")),
    "User": (DONE, lambda me: in_admin(as_operator(me), members.find_user(OTHER), is_operator="on")),
}
TOOLS = {
    "ask_gate": (DONE, "bot", "gpt-4o", "0"),
    "propose_reclassification": (WAITS, "6000", ["5100"], "Because"),
    "record_usage": (ADDS, [tools.UsageItem(**each) for each in MOVING_CALLS]),
    "release_reservation": (DONE, 3),
}
COMMANDS = {
    "account create 6100 Research": DONE,
    "account rename 6000 Sales": WAITS,
    "accrue --provider cursor --month 2026-06 --amount 5 --to 6000 --reason x": WAITS,
    "backup $out": DONE,
    "budget remove --agent bot": DONE,
    "budget set 9 --agent bot": DONE,
    "close 2026-06 --waive x": DONE,
    "erp map 6000 --code 5100": WAITS,
    "erp setup --subsidiary Other": WAITS,
    "erp withdraw 1 --reason x": WAITS,
    "export xero -o $out": DONE,
    "feeds choose bill own replace": DONE,
    "feeds forget bill own": DONE,
    "feeds settle live log --keep live": WAITS,
    "gate set --no-threshold": DONE,
    "held accept 1 --reason x": WAITS,
    "held dismiss --all --reason x": WAITS,
    "held retry --overlap replace": DONE,
    "import $moving --feed own": WAITS,
    "import $moving --feed later --replaces 2": WAITS,
    "imports undo 2 --reason x": WAITS,
    "invoice add --provider openai --month 2026-06 --number B --total 5": DONE,
    "invoice add --provider openai --month 2026-06 --number B --total -5": WAITS,
    "invoice void 1 --reason x": WAITS,
    "key create --role approver": DONE,
    "key revoke $prefix": DONE,
    "migrate": DONE,
    "prepaid draw --provider openai --month 2026-06 --amount 5 --reason x": WAITS,
    "prepaid expire --provider openai --amount 5 --reason x": WAITS,
    "prepaid top-up --provider openai --amount 5 --reason x": WAITS,
    "price discount 99 --from 2026-01-01": DONE,
    "price remove 1": DONE,
    "price set new --provider acme --input 1 --output 1 --from 2026-01-01": WAITS,
    "pull add anthropic --from 2026-01-01": DONE,
    "pull remove openai": DONE,
    "pull run openai --overlap replace": WAITS,
    "rate remove 1": DONE,
    "rate set EUR 0.01 --from 2026-01-01": WAITS,
    "reclassify --from 6000 --to 5100 --reason x": WAITS,
    "reopen 2026-05 --reason x": WAITS,
    "request approve 5": REFUSED,
    "request reject 5": DONE,
    "request reverse 3 --reason x": WAITS,
    "rule add all --account 5100 --provider openai": DONE,
    "rule move 2 1": DONE,
    "rule remove 1": DONE,
    "settle --provider openai --month 2026-06 --amount 5 --reason x": WAITS,
    "sweep": DONE,
    "tenant create second": DONE,
    "tenant set --approval-threshold 1000000": WAITS,
    "tenant set --currency JPY": REFUSED,
    "tenant set --no-strict": WAITS,
    "tenant set --single-person": WAITS,
    "true-up --provider openai --month 2026-06 --to 5100 --reason x": WAITS,
    "user create new@example.com --role approver": DONE,
    f"user password {OTHER}": DONE,
    f"user remove {OTHER}": DONE,
    f"user set {OTHER} --operator": DONE,
    "verify": DONE,
    "allocation add All --from 6000 --to 5100": DONE,
    "allocation move Other 1": DONE,
    "allocation remove Moving": DONE,
    "contract add More --provider x --amount 9 --start 2026-06-01 --end 2026-06-30 --to 6000": WAITS,
    "contract change Seats --to 6000/SALES": WAITS,
    "contract end Seats --on 2026-06-30": WAITS,
    "contract opening-balance sp-1 --amount 9 --from 6000": WAITS,
    "driver import headcount $headcount": DONE,
    "erp segment department --default SALES": WAITS,
    "erp segment department --netsuite none": WAITS,
    "erp vendor openai Other": WAITS,
    "feeds recode gateway 2026-06": DONE,
    "import $departments --feed own": WAITS,
    "invoice import $credits": WAITS,
    "invoice import $invoices": DONE,
    "month-end 2026-06": WAITS,
    "people import $people": DONE,
    "reclassify --from 6000/ENG --to /SALES --reason x": WAITS,
    "recurring add --provider x --amount 9 --to 6000 --from 2026-06": DONE,
    "recurring end 1 --until 2026-05": DONE,
    "segment add department HR": DONE,
    "segment create product --required": DONE,
    "segment set department --name Location": WAITS,
    "segment set department ENG --erp-name Sales": WAITS,
    "segment set department SUPPORT --erp-name Sales": WAITS,  # It has no postings, but is the ERP's default.
    "tenant set --tolerance 1000000": DONE,
    "alert channel add email Mine": DONE,
    "alert channel remove Finance": DONE,
    "alert channel set Finance --kind feed": DONE,
    "alert check": DONE,
    "alert settings --spike-percent 900": DONE,
    "plan import $budget": DONE,
    "user group remove staff": DONE,
    "user group set mine --role approver": DONE,
}
READING_COMMANDS = {"balances", "erp batches", "explain", "forecast", "measured", "policy", "reconcile"}
"""And every `list` and `show`."""
NOT_RUN = {
    "FirstAdminForm": "It opens only while there is no user.",
    "TryChannelForm test": "It only sends a message, which the alerts' tests cover with stand-ins.",
    "alert channel test": "The same.",
    **dict.fromkeys(
        ("OperatorLinkForm", "SecondStepForm", "SetUpFactorForm", "ChangeFactorForm renew", "ChangeFactorForm remove"),
        "It is outside any tenant, and changes only how a person signs in.",
    ),
    **dict.fromkeys(("user link", "user unlink", "user reset-second-factor"), "The same."),
    "anchor": "It stores receipts, which test_anchoring covers with stand-ins.",
    "demo": "It serves the pages and routes above.",
    "grant": "It sets a database role's privileges.",
    "mcp": "It serves the tools above.",
    "restore": "It fills only an empty database.",
    "serve": "It serves the pages and routes above.",
}


def commands(group=veritally, path=()):
    for name in group.list_commands(None):
        found = group.get_command(None, name)
        yield from commands(found, (*path, name)) if isinstance(found, click.Group) else [" ".join((*path, name))]


def views(patterns):
    for pattern in patterns:
        yield from views(pattern.url_patterns) if hasattr(pattern, "url_patterns") else [pattern.callback]


def test_the_tables_hold_every_write(database):
    forms = {f"{form.__name__} {action}".strip() for form in all_forms() for action in form.actions}
    assert_listed(forms - NOT_RUN.keys(), FORMS)
    patterns, writing = get_resolver().url_patterns, ("post", "put", "patch", "delete")
    classes = {route: getattr(view, "cls", None) for route, view in zip(routes(patterns), views(patterns), strict=True)}
    assert_listed((route for route, view in classes.items() if any(hasattr(view, verb) for verb in writing)), API)
    request = RequestFactory().get("/")
    request.user = members.create_user(email=ME, password=PASSWORD, operator=True)
    checks = ("has_add_permission", "has_change_permission", "has_delete_permission")
    editable = {
        m.__name__ for m, each in admin.site._registry.items() if any(getattr(each, c)(request) for c in checks)
    }
    assert_listed(editable, ADMIN)
    assert_listed((tool.__name__ for tool in tools.WRITING), TOOLS)
    tried = {command_of(line.split()) for line in COMMANDS}
    untried = {
        name for name in commands() if command_of(name.split()) not in tried and not name.endswith((" list", " show"))
    }
    assert_listed(untried - NOT_RUN.keys(), READING_COMMANDS)


@pytest.fixture
def check(books, provider, monkeypatch):  # noqa: F811
    """Runs each step on a fresh copy of the books. The pulls' provider is a stand-in, and no mail is sent."""
    monkeypatch.setattr("veritally.alerts.mail.server_options", dict)

    def run_all(steps):
        found = {name: outcome(books, step) for name, (_, step) in steps.items()}
        wrong = [f"{name}: {what}" for name, what in found.items() if what != steps[name][0]]
        assert not wrong, "\n".join(wrong)

    return run_all


def test_no_form_moves_money(check, monkeypatch):
    sent, submit = set(), PostedForm.submit

    def noting(form):
        sent.add(f"{type(form).__name__} {form.action}".strip())
        return submit(form)

    def step(name, how, fields=None):
        return how if fields is None else lambda me: me.post(how, action=name.partition(" ")[2], **fields)

    monkeypatch.setattr(PostedForm, "submit", noting)
    monkeypatch.setattr("veritally.web.forms.feeds.run_soon", lambda task, *arguments: task(*arguments))
    check({name: (expected, step(name, *how)) for name, (expected, *how) in FORMS.items()})
    assert sent == FORMS.keys()


def test_no_route_moves_money(check):
    check({name: (expected, lambda me, how=how: me.send(*how)) for name, (expected, *how) in API.items()} | ADMIN)


def test_no_command_moves_money(check):
    def step(line):
        return lambda me: me.run(line, stdin=ME if line.startswith("alert") else KEY)

    check({line: (expected, step(line)) for line, expected in COMMANDS.items()})


def test_the_threshold_lets_through_only_a_small_sum_in_all(books):
    open_departments(books)
    books.member("admin", ME)
    me = Me(books)
    for line in (
        "allocation add All --from 6900 --to 6000/ENG",
        "contract add Seats --provider cursor --amount 12000 --start 2026-07-01 --end 2027-06-30 --to 6000/ENG",
        "contract change Seats --amount 12000.01 --to 6000/SALES",
        "tenant set --strict --approval-threshold 100 --tolerance 1000000",
    ):
        assert run(*line.split()).exit_code == 0

    def waits(line):
        assert me.run(line), me.response.output
        waiting = list(pending(books.tenant))
        return all(me.run(f"request reject {request.seq}") for request in waiting) and bool(waiting)

    assert waits("contract change Seats --amount 12000.02 --to 5100")
    assert waits("request reverse 2 --reason x")
    books.send(call("9000", "2026-04-01"), call("-8999", "2026-04-01", agent="other"))
    assert waits("month-end 2026-04")
    books.send(call("1", "2026-05-01"))
    books.invoice("500", month="2026-05")
    assert waits("month-end 2026-05")
    books.send(call("60"))
    assert not waits("month-end 2026-06")
    books.send(call("60"))
    assert waits("month-end 2026-06")


def test_no_tool_moves_money(check):
    check({name: (expected, lambda me, a=(name, *rest): me.use(*a)) for name, (expected, *rest) in TOOLS.items()})
