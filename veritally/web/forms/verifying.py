"""Checking the chains on demand."""

from typing import NoReturn

from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme

from veritally.audit.status import State
from veritally.background import run_soon
from veritally.closing.walks import ask_for_walk, walk_if_quick
from veritally.core.errors import Refused
from veritally.tasks import walk_chains
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


def _start_walk(form: PageForm) -> None:
    ask_for_walk(form.tenant, form.actor)
    run_soon(walk_chains, form.tenant.slug)


def walk_first(form: PageForm, button: str) -> NoReturn:
    """For a form that needs a walk which would take too long for its request."""
    _start_walk(form)
    raise Refused(
        f"Every record must be checked first, so nothing was stored. That has begun. When it ends, {button} again.",
        code="unverified",
    )


class VerifyForm(PageForm):
    actions = ("",)
    back = fields.hidden()

    def prepare(self) -> None:
        self.initial["back"] = self.request.get_full_path()

    def save(self) -> HttpResponse:
        status, back = walk_if_quick(self.reader.whole_books), self.typed["back"]
        if status is None:
            _start_walk(self)
        elif status.state == State.VERIFIED:
            messages.success(self.request, str(status))
        return HttpResponseRedirect(back if url_has_allowed_host_and_scheme(back, None) else self.page.url("overview"))
