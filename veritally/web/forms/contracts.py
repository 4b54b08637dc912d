"""Entering, changing and ending a contract, and a commitment's opening balance."""

from django import forms
from django.http import HttpResponse

from adjustments.requests import PENDING, RequestState
from ledger.accounts import Chart
from ledger.models import ROUNDING, UNALLOCATED
from ledger.periods import Periods
from veritally.allocations.drivers import driver_names
from veritally.contracts import services
from veritally.contracts.commitments import Commitment, standing_commitments
from veritally.contracts.contracts import Contract, find_contract, worded
from veritally.contracts.postings import postings
from veritally.core.days import month_of, months_between
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm
from veritally.web.templatetags.figures import month_name


class ContractRequestForm(PageForm):
    key = fields.token()
    reason = fields.optional("Reason", "Optional", maxlength=2000)

    def shows(self) -> dict[str, str]:
        return facts.approval(self.tenant) | {"First open day": Periods(self.tenant).lock().first_open_day}

    def coding(self, label: str, blank: str = "Choose…", *, required: bool = True) -> forms.Field:
        chart = Chart(self.tenant)
        accounts = [account for account in chart.bearers() if account.code not in (UNALLOCATED, ROUNDING)]
        return fields.coding(label, chart, accounts, blank=blank, required=required)

    def offer_bearers(self) -> None:
        self.fields["to"] = self.coding("Charge to")
        self.offer("driver", [("", "No driver"), *((name, name) for name in driver_names(self.reader.whole_books))])

    def some(self, *names: str) -> dict[str, str]:
        return {name: self.typed[name] for name in names}

    def ask(self, reason: str, key: str | None) -> RequestState:
        raise NotImplementedError

    def save(self) -> HttpResponse:
        state = self.ask(self.typed["reason"], self.typed["key"] or None)
        ending = "is sent for approval" if state.status == PENDING else "took effect"
        saying = f"Request {state.request.seq}, {state.describe(self.tenant.currency)}, {ending}."
        saying += f" {services.consequence(self.reader.whole_books, state) or ''}"
        where = ("contract", self.about["contract"].number) if "contract" in self.about else ("contracts",)
        return self.page.redirect(*where, saying=saying.strip())


class ContractForm(ContractRequestForm):
    actions = ("add-contract",)
    name = fields.text("Name", maxlength=100)
    provider = fields.text("Provider", list="providers")
    amount = fields.amount("Amount for the whole term")
    start = fields.day("First day")
    end = fields.day("Last day")
    billed = fields.choice("Billed", [("ahead", "Paid ahead"), ("arrears", "Each month, in arrears")])
    seats = fields.optional("Seats", "Optional", inputmode="numeric")
    driver = fields.choice("Split each month by")

    def prepare(self) -> None:
        self.offer_bearers()

    def ask(self, reason: str, key: str | None) -> RequestState:
        typed = self.some("name", "provider", "amount", "start", "end", "to", "driver", "seats")
        new = services.NewContract(**typed, in_arrears=self.typed["billed"] == "arrears")
        return services.add_contract(self.tenant, self.actor, contract=new, reason=reason, key=key)


class OneContractForm(ContractRequestForm):
    @property
    def contract(self) -> Contract:
        found: Contract = self.about["contract"]
        return found

    def shows(self) -> dict[str, str]:
        now = find_contract(self.reader.whole_books, self.contract.number)
        return super().shows() | {"Contract": worded(now.as_json(), self.tenant.currency)}


class ChangeContractForm(OneContractForm):
    actions = ("change-contract",)
    from_month = fields.choice("Change from")
    name = fields.text("Name", maxlength=100)
    amount = fields.amount("Amount for the whole term")
    end = fields.day("Last day")
    seats = fields.optional("Seats", "Optional", inputmode="numeric")
    driver = fields.choice("Split each month by")

    def prepare(self) -> None:
        self.offer_bearers()
        terms, following = self.contract.terms, services.next_month(self.contract)
        first = max(month_of(terms.start), Periods(self.tenant).lock().first_open_day[:7])
        months = months_between(first, max(month_of(terms.end), following))
        self.offer("from_month", [(month, month_name(month)) for month in months])
        self.initial.update(self.contract.as_json(), from_month=max(first, min(following, month_of(terms.end))))

    def ask(self, reason: str, key: str | None) -> RequestState:
        change = services.Change(**self.some("from_month", "name", "amount", "end", "to", "driver", "seats"))
        number = self.contract.number
        return services.change_contract(self.tenant, self.actor, contract=number, change=change, reason=reason, key=key)


class EndContractForm(OneContractForm):
    actions = ("end-contract",)
    day = fields.day("Last day")
    refund = fields.optional("Refund from the vendor", "None")

    def ask(self, reason: str, key: str | None) -> RequestState:
        typed = self.some("day", "refund")
        return services.end_contract(
            self.tenant, self.actor, contract=self.contract.number, **typed, reason=reason, key=key
        )


class CommitmentBalanceForm(ContractRequestForm):
    actions = ("commitment-balance",)
    commitment = fields.choice("Commitment")
    amount = fields.amount("Left when its rows begin here")

    def prepare(self) -> None:
        self.offer("commitment", [(each.id, each.id) for each in self._commitments() if each.months])
        self.fields["source"] = self.coding("Its purchase was booked on", "No account of these books", required=False)

    def _commitments(self) -> list[Commitment]:
        tenant = self.reader.whole_books
        return self.about.get("commitments") or standing_commitments(tenant, postings(tenant))

    def shows(self) -> dict[str, str]:
        entered = {f"Opening balance of {each.id}": facts.amount(each.brought_in) for each in self._commitments()}
        return super().shows() | entered

    def ask(self, reason: str, key: str | None) -> RequestState:
        typed = self.some("commitment", "amount", "source")
        return services.enter_balance(self.tenant, self.actor, **typed, reason=reason, key=key)
