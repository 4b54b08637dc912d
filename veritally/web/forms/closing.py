"""The close page's forms: the run and its approval, closing a month, and reopening it."""

from functools import cached_property

from django import forms
from django.http import HttpResponse

from adjustments.requests import PENDING, RequestState
from ledger.periods import Periods
from veritally.audit.status import Status
from veritally.closing.checklist import checklist
from veritally.closing.close import balances_by_coding, chains_item, close_month, request_reopening, walk_for_close
from veritally.closing.findings import Finding, Item
from veritally.closing.run import MONTH_END, Run, post_run
from veritally.core.hashing import fingerprint
from veritally.core.money import cents_from_text, cents_text
from veritally.core.text import storable
from veritally.reports.queries.balances import trial_balance
from veritally.web.filters import whole
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm
from veritally.web.forms.invoices import InvoiceGridForm, InvoiceListForm
from veritally.web.forms.month_end import RequestForm
from veritally.web.forms.requests import DecisionForm
from veritally.web.forms.verifying import walk_first
from veritally.web.templatetags.figures import month_name

_WAIVE = "waive-"


def _back(form: PageForm, saying: str = "") -> HttpResponse:
    return form.page.redirect("close", saying=saying, filters=whole(form.about["month"]))


class CloseGridForm(InvoiceGridForm):
    route = "close"


class CloseListForm(InvoiceListForm):
    route = "close"


class RunForm(PageForm):
    actions = (MONTH_END,)
    key = fields.token()
    previewed = fields.hidden()
    reason = fields.optional("Reason", "Month-end run", maxlength=2000)

    def shows(self) -> dict[str, str]:
        """`previewed` stands for the journal, which is so worked out only once."""
        return facts.approval(self.tenant)

    def save(self) -> HttpResponse:
        month, typed = self.about["month"], {name: self.typed[name] or None for name in ("key", "previewed")}
        state = post_run(self.tenant, self.actor, month=month, reason=self.typed["reason"], **typed)
        if isinstance(state, Run):
            return _back(self, f"Nothing is left to post for {month_name(month)}.")
        ending = "sent for approval" if state.status == PENDING else "posted"
        return _back(self, f"Request {state.request.seq}, {state.describe(self.tenant.currency)}, is {ending}.")


class RunDecisionForm(DecisionForm):
    seq = fields.hidden_number()

    def prepare(self) -> None:
        if self.is_bound:
            self.about["seq"] = self.fields["seq"].to_python(self.data.get("seq")) or 0
        super().prepare()

    def go_back(self, saying: str) -> HttpResponse:
        return _back(self, saying)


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
        return checklist(self.reader.whole_books, self.about["month"], chains_item(status), self.about.get("run"))

    def waiver_of(self, item: Item, finding: Finding) -> forms.BoundField:
        name, label = _WAIVE + finding.key, "Or waive it, with a reason" if item.blocks else "Waive it, if you wish"
        self.fields[name] = fields.text(label, required=item.blocks, maxlength=2000)
        self.style(name, {"aria-description": finding.detail})
        self.initial[name] = storable(self.request.POST.get(name, ""))
        return self[name]

    def shows(self) -> dict[str, str]:
        shown = {}
        for item in self.items:
            for finding in item.findings:
                about = f" for {finding.provider} in {month_name(finding.month)}" if finding.month else ""
                for label, amount in finding.amounts.items():
                    shown[label + about] = cents_text(cents_from_text(amount), grouped=True)
            if item.name in ("approvals", "held"):  # A request or a held row may have no amount.
                shown[item.title] = f"“{item.detail}”"
        if parts := balances_by_coding(self.reader, self.about["month"]):
            split = fingerprint(*((each.code, *each.segments.values(), each.closing) for each in parts if each.closing))
            shown["The split by segment"] = f"version {split[:8]}"
        balances = (each for each in trial_balance(self.reader, whole(self.about["month"])) if each.closing)
        return shown | {each.label: cents_text(each.closing, grouped=True) for each in balances}

    def save_as_shown(self) -> HttpResponse | None:
        self.walked = walk_for_close(
            self.tenant, self.actor, self.about["month"], lambda: walk_first(self, "close the month")
        )
        return super().save_as_shown()

    def save(self) -> HttpResponse:
        month = self.about["month"]
        typed = {storable(name): storable(self.data[name]) for name in self.data if name.startswith(_WAIVE)}
        waivers = {name.removeprefix(_WAIVE): reason for name, reason in typed.items() if reason.strip()}
        close_month(self.tenant, self.actor, month=month, waivers=waivers, walked=self.walked)
        return _back(self, f"{month_name(month)} is closed, with all before it.")
