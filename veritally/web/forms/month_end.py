"""The entries of a month's end. Each form is about a `month`."""

from functools import cached_property

from django.http import HttpResponse

from adjustments.prepaid import prepaid_balances
from adjustments.requests import PENDING, RequestState
from adjustments.splits import parse_cents
from ledger.accounts import Chart, expired_credits
from ledger.models import UNALLOCATED
from ledger.periods import Periods
from veritally.closing.accruals import to_ledger
from veritally.closing.entries import NewEntry, request_entry
from veritally.closing.invoices import parse_provider
from veritally.closing.reconciliation import Reconciliation, reconciliation, reconciliations
from veritally.closing.true_up import request_true_up, spread_true_up
from veritally.core.codings import account_of
from veritally.web.filters import whole
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm
from veritally.web.templatetags.figures import month_name

_USUAL_ACCOUNT = "Account for expired credits"


class ProviderForm(PageForm):
    """Acts on one provider: its page's, or the one typed. A fact labelled "provider, …" matters only for that one."""

    @cached_property
    def bill(self) -> Reconciliation:
        """As the page shows it, if the view hands it over."""
        about = self.about
        return about.get("bill") or reconciliation(self.reader.whole_books, about["provider"], about["month"])

    def bill_facts(self) -> dict[str, str]:
        """Without what is metered, which live traffic changes all the time."""
        return {
            "Invoices": facts.invoices(self.bill.invoices),
            "Settled": facts.amount(self.bill.settled),
            "Drawn from prepaid credits": facts.amount(self.bill.drawn),
        }

    def matters(self, label: str) -> bool:
        if ", " not in label:
            return True
        provider = parse_provider(self.reader.whole_books, self.about.get("provider") or self.typed["provider"])
        return label.startswith(f"{provider}, ")


class RequestForm(PageForm):
    """Asks for a two-line entry, unless it has its own `ask`, and says on its page what became of the request."""

    route: str
    is_for_the_month = True
    key = fields.token()
    reason = fields.reason()

    def prepare(self) -> None:
        if "day" in self.fields:
            self.style("day", {"max": self.tenant.today().isoformat()})
            self.initial.setdefault("day", self.tenant.today())

    def shows(self) -> dict[str, str]:
        return facts.approval(self.tenant)

    def month_facts(self) -> dict[str, str]:
        """What is posted for a closed month is dated later."""
        lock, month = Periods(self.tenant).lock(), self.about["month"]
        return {
            month_name(month): f"closed (entries are dated {lock.first_open_day})" if lock.covers(month) else "open"
        }

    def offer_accounts(self, blank: str, *, required: bool = True, assets: bool = True) -> None:
        chart = Chart(self.tenant)
        offered = chart.bearers() if assets else chart.expenses()
        accounts = (each for each in offered if each.code != UNALLOCATED and each.label != blank)
        self.fields["account"] = fields.coding("Account", chart, accounts, blank=blank, required=required)

    def ask(self, reason: str, key: str | None) -> RequestState:
        known = self.typed | self.about if self.is_for_the_month else self.typed
        typed = {name: known.get(name, "") for name in ("provider", "month", "amount", "day", "account")}
        entry = NewEntry(self.action, **typed)
        return request_entry(self.tenant, self.actor, entry=entry, reason=reason, key=key)

    def save(self) -> HttpResponse:
        state = self.ask(self.typed["reason"], self.typed["key"] or None)
        dated = f", dated {state.plan[0].ts}" if state.plan else ""
        ending = "is sent for approval" if state.status == PENDING else f"is posted{dated}" if dated else "took effect"
        saying = f"Request {state.request.seq}, {state.describe(self.tenant.currency)}, {ending}."
        scope = {"provider": self.about["provider"]} if "provider" in self.about else {}
        return self.page.redirect(self.route, saying=saying, filters=whole(self.about["month"], scope=scope))


class AccrualForm(ProviderForm, RequestForm):
    actions, route = ("accrual",), "reconciliation"
    provider = fields.text("Provider", list="providers")
    amount = fields.amount("Estimate")

    def prepare(self) -> None:
        self.offer_accounts("Choose…")

    def shows(self) -> dict[str, str]:
        shown = super().shows()
        for bill in self.about.get("bills") or reconciliations(self.reader.whole_books, self.about["month"]):
            shown[f"{bill.provider}, accrued"] = facts.amount(bill.accrued) if bill.accrued else ""
            shown[f"{bill.provider}, invoices"] = facts.invoices(bill.invoices)
        return shown


class TrueUpForm(ProviderForm, RequestForm):
    actions, route = ("true-up",), "bill"
    seen = fields.hidden()  # The total, which a script may give.

    def prepare(self) -> None:
        can_spread = bool(self.about.get("spread"))
        usual = "As it was accrued" if can_spread and self.bill.against_accrual else "Spread in proportion to net spend"
        self.offer_accounts(usual if can_spread else "Choose…", required=not can_spread)

    def shows(self) -> dict[str, str]:
        spread = self.about["spread"] if "spread" in self.about else spread_true_up(self.reader.whole_books, self.bill)
        shown = super().shows() | self.month_facts() | {"Invoices": facts.invoices(self.bill.invoices)}
        shown |= {f"Accrued on {code}": facts.amount(cents) for code, cents in self.bill.accruals.items() if cents}
        shown |= {f"To post as {part}": facts.amount(cents) for part, cents in self.bill.due.items()}
        lines = to_ledger(spread)
        return shown | {f"Share of {each.part} on {each.to_account}": facts.amount(each.amount_cents) for each in lines}

    def matters(self, label: str) -> bool:
        return not (self.typed["account"] and label.startswith("Share of "))

    def ask(self, reason: str, key: str | None) -> RequestState:
        account = self.typed["account"] or None
        seen = parse_cents(self.typed["seen"], self.tenant.currency) if self.typed["seen"] else None
        return request_true_up(
            self.tenant, self.actor, **self.about, reason=reason, account=account, key=key, seen_cents=seen
        )


class SettlementForm(ProviderForm, RequestForm):
    actions, route = ("settlement",), "bill"
    amount = fields.amount("Amount")
    day = fields.day("Booked in the ERP on")

    def shows(self) -> dict[str, str]:
        return super().shows() | self.bill_facts()


class DrawdownForm(ProviderForm, RequestForm):
    actions, route = ("drawdown",), "bill"
    amount = fields.amount("Amount")

    def shows(self) -> dict[str, str]:
        return super().shows() | self.month_facts() | self.bill_facts()


class TopUpForm(ProviderForm, RequestForm):
    actions, route = ("top-up",), "clearing"
    is_for_the_month = False  # It goes by its day, whichever month is in view.
    provider = fields.text("Provider", list="providers")
    amount = fields.amount("Amount")
    day = fields.day("Date")

    def shows(self) -> dict[str, str]:
        balances = prepaid_balances(self.reader.whole_books).items()
        credits = {f"{provider}, prepaid credits": facts.amount(cents) for provider, cents in balances if cents}
        return super().shows() | credits


class ExpiryForm(TopUpForm):
    actions = ("expiry",)

    def prepare(self) -> None:
        super().prepare()
        usual = expired_credits(self.tenant)
        self.offer_accounts(usual.label if usual else "Choose…", required=not usual, assets=False)

    def shows(self) -> dict[str, str]:
        usual = expired_credits(self.tenant)
        return super().shows() | {_USUAL_ACCOUNT: usual.code if usual else ""}

    def matters(self, label: str) -> bool:
        return not account_of(self.typed["account"]) if label == _USUAL_ACCOUNT else super().matters(label)
