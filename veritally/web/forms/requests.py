"""Deciding on a request, and reversing one."""

from functools import cached_property

from django.http import HttpResponse

from adjustments import services
from adjustments.kinds.reversal import plan_reversal
from adjustments.requests import PENDING, RequestState, find_request
from ledger.accounts import Chart
from veritally.tenants.roles import Permission
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm


class _AboutRequest(PageForm):
    @cached_property
    def state(self) -> RequestState:
        """As the page shows it, if the view hands it over."""
        return self.about.get("state") or find_request(self.reader.whole_books, self.about["seq"])


class DecisionForm(_AboutRequest):
    actions = ("approve", "reject")
    digest = fields.hidden()
    comment = fields.lines("Comment", 2, maxlength=2000)

    def prepare(self) -> None:
        if not self.is_bound:
            self.initial["digest"] = self.state.digest
            self.fields["comment"].help_text = "" if self.own else "Needed to reject"

    @property
    def own(self) -> bool:
        return self.state.request.person == self.actor.person

    @property
    def may_approve(self) -> bool:
        return self.actor.can(Permission.APPROVE) and (self.tenant.single_person or not self.own)

    def shows(self) -> dict[str, str]:
        """The digest stands for the request, which never changes. Its dates do, when a month closes or reopens."""
        return facts.journal(Chart(self.tenant), self.state.plan)

    def matters(self, label: str) -> bool:
        return self.action == "approve" and self.state.status == PENDING

    def save(self) -> HttpResponse:
        seq, comment, digest = self.about["seq"], self.typed["comment"], self.typed["digest"]
        if self.action == "approve":
            state = services.approve(self.tenant, self.actor, request=seq, comment=comment, digest=digest)
            saying = state.kind.approved
        else:
            state = services.reject(self.tenant, self.actor, request=seq, comment=comment)
            saying = f"The request is {state.status}. Nothing was posted."
        return self.go_back(saying)

    def go_back(self, saying: str) -> HttpResponse:
        return self.page.redirect("request", self.about["seq"], saying=saying)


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
