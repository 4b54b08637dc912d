"""Closing a month, and reopening it."""

from functools import cached_property

from django import forms
from django.http import HttpResponse

from adjustments.requests import RequestState
from ledger.periods import Periods
from veritally.audit.status import Status
from veritally.closing.checklist import checklist
from veritally.closing.close import chains_item, close_month, request_reopening, walk_for_close
from veritally.closing.findings import Finding, Item
from veritally.core.money import cents_from_text, cents_text
from veritally.core.text import storable
from veritally.reports.queries.balances import trial_balance
from veritally.web.filters import whole
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.forms.month_end import RequestForm
from veritally.web.templatetags.figures import month_name

_WAIVE = "waive-"


class ReopenForm(RequestForm):
    actions, route = ("reopen",), "close"

    def shows(self) -> dict[str, str]:
        close = Periods(self.tenant).close_of(self.about["month"])
        return super().shows() | {"The close": f"that of decision row {close.decision}" if close else "undone"}

    def ask(self, reason: str, key: str | None) -> RequestState:
        return request_reopening(self.tenant, self.actor, month=self.about["month"], reason=reason, key=key)


class CloseForm(PageForm):
    """Each finding has a field of its own, and the close is bound to their amounts and to the month's balances."""

    actions = ("close",)
    walked: Status

    @cached_property
    def items(self) -> list[Item]:
        """A form that was sent first reads them under the lock."""
        status = self.walked if self.is_bound else self.page.status
        return checklist(self.reader.whole_books, self.about["month"], chains_item(status))

    def waiver_of(self, item: Item, finding: Finding) -> forms.BoundField:
        name, label = _WAIVE + finding.key, "Or waive it, with a reason" if item.blocks else "Waive it, if you wish"
        self.fields[name] = fields.text(label, required=item.blocks, maxlength=2000)
        self.style(name, {"aria-description": finding.detail})
        self.initial[name] = storable(self.request.POST.get(name, ""))
        return self[name]

    def shows(self) -> dict[str, str]:
        facts = {}
        for item in self.items:
            for finding in item.findings:
                about = f" for {finding.provider} in {month_name(finding.month)}" if finding.month else ""
                for label, amount in finding.amounts.items():
                    facts[label + about] = cents_text(cents_from_text(amount), grouped=True)
            if item.name in ("approvals", "held"):  # A request or a held row may have no amount.
                facts[item.title] = f"“{item.detail}”"
        balances = (each for each in trial_balance(self.reader, whole(self.about["month"])) if each.closing)
        return facts | {each.label: cents_text(each.closing, grouped=True) for each in balances}

    def save_as_shown(self) -> HttpResponse | None:
        self.walked = walk_for_close(self.tenant, self.actor, self.about["month"])
        return super().save_as_shown()

    def save(self) -> HttpResponse:
        month = self.about["month"]
        typed = {storable(name): storable(self.data[name]) for name in self.data if name.startswith(_WAIVE)}
        waivers = {name.removeprefix(_WAIVE): reason for name, reason in typed.items() if reason.strip()}
        close_month(self.tenant, self.actor, month=month, waivers=waivers, walked=self.walked)
        saying = f"{month_name(month)} is closed, with all before it."
        return self.page.redirect("close", saying=saying, filters=whole(month))
