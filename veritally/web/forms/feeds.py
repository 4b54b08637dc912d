"""Settling overlaps between feeds, and running scheduled pulls."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.utils.text import capfirst

from veritally.background import run_soon
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.overlap.services import change_remembered, settle_overlap
from veritally.pulls import services
from veritally.pulls.fetching import APIS
from veritally.pulls.models import Pull
from veritally.tasks import run_pull
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.pages import PageContext


class SettleOverlapForm(PageForm):
    actions = ("settle",)
    feed = fields.hidden()
    other = fields.hidden()
    keep = fields.hidden()  # Sent by a button.

    def save(self) -> HttpResponse:
        feeds = (self.typed["feed"], self.typed["other"])
        result = settle_overlap(self.tenant, self.actor, feeds=feeds, keep=self.typed["keep"] or None)
        posted = f"{cents_text(result.posted_cents, grouped=True)} {self.tenant.currency}"
        said = f"Settled, posting {posted}. It is import {result.source['import']}, and can be undone there."
        return self.page.redirect("feeds", saying=f"{said} {result.notes_text}".strip())


class RememberedChoiceForm(PageForm):
    actions = ("choose", "forget")
    keeps_typed = False
    feed = fields.hidden()
    other = fields.hidden()
    overlap = fields.Overlap(
        "From now on", forms.Select(choices=[(each.value, capfirst(each.done)) for each in Choice])
    )

    def save(self) -> HttpResponse:
        choice, saying = self.typed["overlap"], "The choice is changed for later files."
        if self.action == "forget":
            choice, saying = None, "The choice is forgotten, so the next overlap is asked about."
        elif choice is None:
            raise InvalidInput("Choose what is to happen where the two feeds overlap.")
        change_remembered(self.tenant, self.actor, feed=self.typed["feed"], other=self.typed["other"], choice=choice)
        return self.page.redirect("feeds", saying=f"{saying} What is booked stays.")


def _start(page: PageContext, pull: Pull) -> HttpResponse:
    run_soon(run_pull, str(pull.pk))
    return page.redirect("feeds", saying="The pull has started. Reload this page in a moment to see its result.")


class PullForm(PageForm):
    actions = ("run", "recheck", "stop")
    feed = fields.hidden()
    overlap = fields.overlap()

    def save(self) -> HttpResponse:
        feed, overlap = self.typed["feed"], None if self.action == "recheck" else self.typed["overlap"]
        if self.action != "stop":
            return _start(self.page, services.ask_to_run(self.tenant, self.actor, feed=feed, overlap=overlap))
        services.stop_pull(self.tenant, self.actor, feed=feed)
        return self.page.redirect("feeds", saying="The pull is stopped and its key is forgotten. What it booked stays.")


class AddPullForm(PageForm):
    actions = ("add",)
    provider = fields.choice("Provider", {name: api.title for name, api in APIS.items()})
    key = fields.secret("Admin key", autocomplete="off")
    since = fields.day("First day")
    feed = fields.optional("Feed, for a second account", "The provider’s own", maxlength=100)

    def save(self) -> HttpResponse:
        typed: dict[str, Any] = self.typed | {"feed": self.typed["feed"].strip() or None}
        return _start(self.page, services.set_pull(self.tenant, self.actor, **typed))
