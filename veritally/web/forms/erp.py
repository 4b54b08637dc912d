"""Making and withdrawing ERP batches, and the set-up behind them."""

from django import forms
from django.http import HttpResponse

from ledger.accounts import Chart
from ledger.models import PAYABLE, Account
from veritally.audit.status import Status, verify_now
from veritally.closing.batches import make_batch, unbatched, withdraw_batch
from veritally.closing.erp_setup import Setup, active_batches, change_setup, current_setup
from veritally.core.days import parse_month
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.templatetags.figures import month_name

_DATE_ORDERS = {
    "": "Month first, but day first for Xero",
    "mdy": "06/30/2026",
    "dmy": "30/06/2026",
    "ymd": "2026-06-30",
}
_SETTINGS = ("start", "date_order", "tax_rate", "subsidiary", "netsuite_by_name")


def _settings(setup: Setup) -> dict[str, str]:
    return {
        "First month that the ERP takes": setup.start or "all",
        "Dates": _DATE_ORDERS[setup.date_order or ""],
        "Xero tax rate": setup.tax_rate,
        "NetSuite subsidiary": setup.subsidiary or "",
        "NetSuite knows accounts by": "name" if setup.netsuite_by_name else "number",
    }


class BatchForm(PageForm):
    actions = ("batch",)
    row_fields = ("month",)
    month = fields.hidden()
    status: Status

    def shows(self) -> dict[str, str]:
        """A page has its `journals` at hand."""
        facts = {}
        for journal in self.about.get("journals") or unbatched(
            self.reader.whole_books, parse_month(self.typed["month"])
        ):
            facts[f"Not yet in a batch for {month_name(journal.month)}"] = cents_text(journal.total, grouped=True)
            for line in journal.lines:
                ours = "" if line.erp_code == line.account else f", our {line.account}"
                facts[f"{line.erp_code} {line.erp_name}{ours}"] = cents_text(line.cents, grouped=True)
        return facts | _settings(current_setup(self.reader.whole_books))

    def save_as_shown(self) -> HttpResponse | None:
        self.status = verify_now(self.tenant)  # It walks the chains, so it precedes the lock.
        return super().save_as_shown()

    def save(self) -> HttpResponse:
        month = parse_month(self.typed["month"])
        if batch := make_batch(self.tenant, self.actor, month=month, status=self.status):
            return self.page.redirect("erp", saying=f"Batch {batch.seq} is made. Download it for your ERP.")
        raise Refused(f"Everything in {month} is already in a batch.")


class WithdrawBatchForm(PageForm):
    actions = ("withdraw",)
    row_fields = ("seq",)
    seq = fields.hidden_number()
    reason = fields.reason()

    def shows(self) -> dict[str, str]:
        """A batch's lines never change, so only its standing can."""
        seq = (self.typed if self.is_bound else self.about)["seq"]
        stands = active_batches(self.reader.whole_books).filter(seq=seq).exists()
        return {f"Batch {seq}": "standing" if stands else "withdrawn"}

    def save(self) -> HttpResponse:
        withdraw_batch(self.tenant, self.actor, seq=self.typed["seq"] or 0, reason=self.typed["reason"])
        return self.page.redirect("erp", saying="The batch is withdrawn. Its entries go in the next one.")


class ErpSetupForm(PageForm):
    actions = ("setup",)
    start = fields.optional("First month that the ERP takes", "All, or such as 2026-06")
    date_order = fields.choice("Dates", _DATE_ORDERS)
    tax_rate = fields.text("Xero tax rate", required=False)
    subsidiary = fields.optional("NetSuite subsidiary", "None")
    netsuite_by_name = fields.choice("NetSuite knows accounts by", {"": "Number", "yes": "Name"})

    def prepare(self) -> None:
        self.setup, self.accounts = current_setup(self.reader.whole_books), Chart(self.tenant).accounts
        self.initial.update({name: getattr(self.setup, name) for name in _SETTINGS})
        self.initial["netsuite_by_name"] = "yes" if self.setup.netsuite_by_name else ""
        for code, account in self.accounts.items():
            for part, look in (("code", {"size": 10}), ("name", {"class": "filling"})):
                name = f"{part}-{code}"
                self.fields[name] = fields.optional("", getattr(account, part))
                self.style(name, {"aria-label": f"{part.capitalize()} of {account.label}", **look})
                self.initial[name] = self.setup.mapping.get(code, {}).get(part)

    def shows(self) -> dict[str, str]:
        setup = current_setup(self.reader.whole_books)
        return _settings(setup) | {
            f"The ERP's {part} for {code}": text
            for code, theirs in setup.mapping.items()
            for part, text in theirs.items()
        }

    @property
    def mapping(self) -> list[tuple[Account, forms.BoundField, forms.BoundField]]:
        return [
            (each, self[f"code-{code}"], self[f"name-{code}"])
            for code, each in self.accounts.items()
            if code != PAYABLE
        ]

    def save(self) -> HttpResponse:
        accounts = {
            code: {part: self.typed[f"{part}-{code}"] for part in ("code", "name")}
            for code in self.accounts
            if f"code-{code}" in self.data
        }
        change_setup(self.tenant, self.actor, accounts=accounts, **{name: self.typed[name] for name in _SETTINGS})
        return self.page.redirect("erp", saying="Saved, for batches made from now on.")
