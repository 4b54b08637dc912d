"""Checking the chains on demand."""

from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme

from veritally.audit.status import State, verify_now
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class VerifyForm(PageForm):
    actions = ("",)
    back = fields.hidden()

    def prepare(self) -> None:
        self.initial["back"] = self.request.get_full_path()

    def save(self) -> HttpResponse:
        status, back = verify_now(self.tenant), self.typed["back"]
        if status.state == State.VERIFIED:
            messages.success(self.request, str(status))
        return HttpResponseRedirect(back if url_has_allowed_host_and_scheme(back, None) else self.page.url("overview"))
