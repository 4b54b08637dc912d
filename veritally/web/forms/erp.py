"""Making and withdrawing ERP batches, and the set-up behind them."""

from dataclasses import replace
from hashlib import sha256

from django import forms
from django.http import HttpResponse

from adjustments.models import Move
from ledger.accounts import Chart
from ledger.models import PAYABLE, Account, Position, Segment
from veritally.audit.status import Status
from veritally.closing.batches import erp_in_use, unbatched, withdraw_batch
from veritally.closing.erp_files import make_batch_for
from veritally.closing.erp_layouts import LAYOUTS
from veritally.closing.erp_setup import (
    NO_COLUMN,
    SETTINGS,
    Setup,
    active_batches,
    change_setup,
    current_setup,
    described,
)
from veritally.closing.walks import quick_or_recent_walk
from veritally.core.days import parse_month
from veritally.core.errors import Refused
from veritally.core.money import cents_text
from veritally.web.filters import whole
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.forms.verifying import walk_first
from veritally.web.templatetags.figures import month_name

_DATE_ORDERS = {
    "": "Month first, but day first for Xero",
    "mdy": "06/30/2026",
    "dmy": "30/06/2026",
    "ymd": "2026-06-30",
    "named": "30 Jun 2026",
}
_SEGMENT_PARTS = (*LAYOUTS, "category", "default")


def _settings(setup: Setup, chart: Chart) -> dict[str, str]:
    return {
        "First month that the ERP takes": setup.start or "all",
        "Dates": _DATE_ORDERS[setup.date_order or ""],
        "Xero tax rate": setup.tax_rate,
        "NetSuite subsidiary": setup.subsidiary or "",
        "NetSuite knows accounts by": "name" if setup.netsuite_by_name else "number",
        "NetSuite currency": setup.netsuite_currency or "",
        "Sage Intacct journal": setup.intacct_journal,
    } | described(setup, chart)


class BatchForm(PageForm):
    actions = ("batch",)
    row_fields = ("month",)
    month = fields.hidden()
    erp = fields.choice("ERP", {"": "Not chosen yet"} | {erp: layout.title for erp, layout in LAYOUTS.items()})
    status: Status

    def prepare(self) -> None:
        if in_use := erp_in_use(self.reader.whole_books):
            self.initial["erp"] = in_use
            self.offer("erp", ((erp, layout.title) for erp, layout in LAYOUTS.items()))

    def shows(self) -> dict[str, str]:
        """A page has its `journals` at hand."""
        facts = {}
        for journal in self.about.get("journals") or unbatched(
            self.reader.whole_books, parse_month(self.typed["month"])
        ):
            facts[f"Not yet in a batch for {month_name(journal.month)}"] = cents_text(journal.total, grouped=True)
            for line in journal.shown_lines:
                ours = "" if line.erp_code == line.account else f", our {line.account}"
                label = ", ".join([f"{line.erp_code} {line.erp_name}{ours}", *line.details])
                # Two providers can be one vendor, and a long journal shows both sides of an account.
                facts[label] = " and ".join(filter(None, [facts.get(label), cents_text(line.cents, grouped=True)]))
            if journal.is_long:
                facts["The fingerprint of its lines"] = sha256(repr(journal.lines).encode()).hexdigest()[:16]
        return facts | _settings(current_setup(self.reader.whole_books), Chart(self.tenant))

    def save_as_shown(self) -> HttpResponse | None:
        # It walks the chains, so it precedes the lock.
        self.status = quick_or_recent_walk(self.reader.whole_books) or walk_first(self, "make the batch")
        return super().save_as_shown()

    def save(self) -> HttpResponse:
        month = parse_month(self.typed["month"])
        if batch := make_batch_for(self.tenant, self.actor, self.typed["erp"], month, self.status):
            return self.leave(month, f"Batch {batch.seq} is made. Download it for your ERP.")
        raise Refused(f"Everything in {month} is already in a batch.")

    def leave(self, month: str, saying: str) -> HttpResponse:
        return self.page.redirect("erp", saying=saying)


class MonthBatchForm(BatchForm):
    """The same, as the last step on the close page."""

    def leave(self, month: str, saying: str) -> HttpResponse:
        return self.page.redirect("close", saying=saying, filters=whole(month))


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
    netsuite_currency = fields.optional("NetSuite’s name for {currency}", "The same, or such as US Dollar")
    intacct_journal = fields.text("Sage Intacct journal", required=False)

    def prepare(self) -> None:
        self.setup, self.chart = current_setup(self.reader.whole_books), Chart(self.tenant)
        self.accounts = self.chart.accounts
        self.initial.update(self.setup.settings)
        self.initial["netsuite_by_name"] = "yes" if self.setup.netsuite_by_name else ""
        for code, account in self.accounts.items():
            for part, look in (("code", {"size": 10}), ("name", {"class": "filling"})):
                name = f"{part}-{code}"
                self.fields[name] = fields.optional("", getattr(account, part))
                self.style(name, {"aria-label": f"{part.capitalize()} of {account.label}", **look})
                self.initial[name] = self.setup.mapping.get(code, {}).get(part)
        for segment in self.chart.segments:
            self._add_segment(segment)
        spent = self.reader.of(Position).values_list("provider", flat=True).distinct()
        moved = self.reader.of(Move).values_list("provider", flat=True).distinct()
        self.providers = sorted({*self.setup.vendors, *spent, *moved} - {""})
        for provider in self.providers:
            name = f"vendor-{provider}"
            self.fields[name] = fields.optional("", "None")
            self.style(name, {"aria-label": f"Vendor for {provider}", "class": "filling"})
            self.initial[name] = self.setup.vendor(provider)

    def _add_segment(self, segment: Segment) -> None:
        unset = replace(self.setup, segments=self.setup.segments | {segment.key: {}})
        for erp, layout in LAYOUTS.items():
            usual = unset.column_of(erp, segment, self.chart.segments)
            columns = {"": f"Usual: {usual}"} | {each: each for each in layout.segment_columns} | {NO_COLUMN: "None"}
            self.fields[f"{erp}-{segment.key}"] = fields.choice(f"Column in {layout.title}", columns)
        values = {code: value.label for code, value in self.chart.values(segment).items()}
        self.fields[f"category-{segment.key}"] = fields.optional("Xero’s tracking category", segment.name)
        self.fields[f"default-{segment.key}"] = fields.choice("For lines without one", {"": "Leave empty"} | values)
        self.initial.update({f"{part}-{segment.key}": self.setup.of_segment(segment, part) for part in _SEGMENT_PARTS})

    def shows(self) -> dict[str, str]:
        setup = current_setup(self.reader.whole_books)
        return _settings(setup, Chart(self.tenant)) | {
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

    @property
    def segments(self) -> list[tuple[Segment, list[forms.BoundField]]]:
        return [(each, [self[f"{part}-{each.key}"] for part in _SEGMENT_PARTS]) for each in self.chart.segments]

    @property
    def vendors(self) -> list[tuple[str, forms.BoundField]]:
        return [(provider, self[f"vendor-{provider}"]) for provider in self.providers]

    def save(self) -> HttpResponse:
        """What the page did not have, such as a provider that has come since, is left as it is."""
        sent = {name: text for name, text in self.typed.items() if name in self.data}
        accounts = {
            code: {part: self.typed[f"{part}-{code}"] for part in ("code", "name")}
            for code in self.accounts
            if f"code-{code}" in sent
        }
        segments = {
            each.key: {part: sent[name] for part in _SEGMENT_PARTS if (name := f"{part}-{each.key}") in sent}
            for each in self.chart.segments
        }
        vendors = {
            each: {"name": sent[name]}
            for each in self.providers
            if (name := f"vendor-{each}") in sent and sent[name] != self.setup.vendor(each)
        }
        settings = {name: sent[name] for name in SETTINGS if name in sent}
        change_setup(self.tenant, self.actor, accounts=accounts, segments=segments, vendors=vendors, **settings)
        return self.page.redirect("erp", saying="Saved, for batches made from now on.")
