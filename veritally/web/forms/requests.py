"""Deciding on a request, and reversing one."""

from functools import cached_property

from django.http import HttpResponse

from adjustments import services
from adjustments.kinds.reversal import plan_reversal
from adjustments.requests import PENDING, RequestState, find_request
from ledger.accounts import Chart
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm


class _AboutRequest(PageForm):
    @cached_property
    def state(self) -> RequestState:
        return find_request(self.reader.whole_books, self.about["seq"])


class DecisionForm(_AboutRequest):
    actions = ("approve", "reject")
    digest = fields.hidden()
    comment = fields.lines("Comment", 2, maxlength=2000)

    def prepare(self) -> None:
        self.fields["comment"].help_text = "" if self.about.get("own") else "Needed to reject"

    def shows(self) -> dict[str, str]:
        """The digest stands for the request, which never changes. Its dates do, when a month closes or reopens."""
        return facts.journal(Chart(self.tenant), self.state.plan)

    def matters(self, label: str) -> bool:
        return self.action == "approve" and self.state.status == PENDING

    def save(self) -> HttpResponse:
        seq = self.about["seq"]
        if self.action == "approve":
            state = services.approve(self.tenant, self.actor, request=seq, **self.typed)
            saying = state.kind.approved
        else:
            state = services.reject(self.tenant, self.actor, request=seq, comment=self.typed["comment"])
            saying = f"The request is {state.status}. Nothing was posted."
        return self.page.redirect("request", seq, saying=saying)


class ReversalForm(_AboutRequest):
    actions = ("reverse",)
    key = fields.token()
    comment = fields.reason("Reason for reversing")

    def shows(self) -> dict[str, str]:
        plan = plan_reversal(self.reader.whole_books, self.state) if self.state.reversible else []
        return facts.approval(self.tenant) | facts.journal(Chart(self.tenant), plan)

    def matters(self, label: str) -> bool:
        """Otherwise the refusal to reverse it says more."""
        return self.state.reversible

    def save(self) -> HttpResponse:
        reason, key = self.typed["comment"], self.typed["key"]
        state = services.reverse(self.tenant, self.actor, request=self.about["seq"], reason=reason, key=key)
        saying = "The reversal is sent for approval." if state.status == PENDING else "The reversal is posted."
        return self.page.redirect("request", state.request.seq, saying=saying)
