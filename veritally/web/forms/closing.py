"""Closing a month, and reopening it."""

from django import forms
from django.http import HttpResponse

from adjustments.requests import RequestState
from veritally.closing.checklist import TITLES
from veritally.closing.close import close_month, request_reopening
from veritally.web.filters import whole
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.forms.month_end import RequestForm
from veritally.web.templatetags.figures import month_name


class ReopenForm(RequestForm):
    actions, route = ("reopen",), "close"

    def ask(self, reason: str, key: str | None) -> RequestState:
        return request_reopening(self.tenant, self.actor, month=self.about["month"], reason=reason, key=key)


class CloseForm(PageForm):
    actions = ("close",)

    def prepare(self) -> None:
        self.fields.update({f"waive-{name}": fields.reason("Or waive it, with a reason") for name in TITLES})

    def waiver_of(self, item: str) -> forms.BoundField | None:
        return self[f"waive-{item}"] if item in TITLES else None

    def save(self) -> HttpResponse:
        month = self.about["month"]
        waivers = {name: reason for name in TITLES if (reason := self.typed[f"waive-{name}"].strip())}
        close_month(self.tenant, self.actor, month=month, waivers=waivers)
        saying = f"{month_name(month)} is closed, with all before it."
        return self.page.redirect("close", saying=saying, filters=whole(month))
