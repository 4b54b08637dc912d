"""Deciding on a request, and reversing one."""

from django.http import HttpResponse

from adjustments import services
from adjustments.requests import PENDING
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class DecisionForm(PageForm):
    actions = ("approve", "reject")
    digest = fields.hidden()
    comment = fields.lines("Comment", 2, maxlength=2000)

    def prepare(self) -> None:
        self.fields["comment"].help_text = "" if self.about.get("own") else "Needed to reject"

    def save(self) -> HttpResponse:
        seq = self.about["seq"]
        if self.action == "approve":
            state = services.approve(self.tenant, self.actor, request=seq, **self.typed)
            saying = state.kind.approved
        else:
            state = services.reject(self.tenant, self.actor, request=seq, comment=self.typed["comment"])
            saying = f"The request is {state.status}. Nothing was posted."
        return self.page.redirect("request", seq, saying=saying)


class ReversalForm(PageForm):
    actions = ("reverse",)
    key = fields.token()
    comment = fields.reason("Reason for reversing")

    def save(self) -> HttpResponse:
        reason, key = self.typed["comment"], self.typed["key"]
        state = services.reverse(self.tenant, self.actor, request=self.about["seq"], reason=reason, key=key)
        saying = "The reversal is sent for approval." if state.status == PENDING else "The reversal is posted."
        return self.page.redirect("request", state.request.seq, saying=saying)
