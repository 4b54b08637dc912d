"""Settling overlaps between feeds, and running scheduled pulls."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.utils.text import capfirst

from veritally.background import run_soon
from veritally.core.errors import InvalidInput
from veritally.core.money import cents_text, round_to_cents
from veritally.core.text import counted
from veritally.ingest.feeds import Flag, feed_name, flagged_overlaps
from veritally.ingest.measuring.recoding import recode
from veritally.ingest.models import FeedDay
from veritally.ingest.overlap.choices import Choice, all_remembered
from veritally.ingest.overlap.services import change_remembered, flagged_nanos, settle_overlap
from veritally.pulls import services
from veritally.pulls.fetching import APIS
from veritally.pulls.models import Pull
from veritally.tasks import run_pull
from veritally.web.forms import facts, fields
from veritally.web.forms.base import PageForm
from veritally.web.pages import PageContext

_WAITS_ON = "The overlap that it waits on"


class SettleOverlapForm(PageForm):
    actions = ("settle",)
    feed = fields.hidden()
    other = fields.hidden()
    keep = fields.hidden()  # Sent by a button.

    def shows(self) -> dict[str, str]:
        feeds = {self.value_of("feed"), self.value_of("other")}
        flags = [self.about["flag"]] if "flag" in self.about else flagged_overlaps(self.reader.whole_books)
        if (flag := next((each for each in flags if set(each.feeds) == feeds), None)) is None:
            return {}
        days, today = sorted(flag.days), str(self.tenant.today())
        shown = {"Overlap": f"{', '.join(flag.providers)} on {counted(len(days), 'day')}, {days[0]} to {days[-1]}"}
        # What a live feed has today grows with every call, so a form that was bound to it could never be sent.
        live = self.reader.of(FeedDay).filter(day__gte=today, live=True).values_list("feed", flat=True)
        earlier = Flag(flag.feeds, [place for place in flag.places if place[0] < today])
        for feed in flag.feeds:
            counted_in = earlier if feed in live else flag
            nanos = flagged_nanos(self.reader.whole_books, counted_in)[feed] if counted_in.places else 0
            shown[f"Booked from “{feed}”{' before today' * (feed in live)}"] = facts.amount(round_to_cents(nanos))
        return shown

    def matters(self, label: str) -> bool:
        """An amount matters only if it is to be reversed."""
        keep = self.typed["keep"]
        return label == "Overlap" or bool(keep and not label.startswith(f"Booked from “{keep}”"))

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

    def shows(self) -> dict[str, str]:
        feeds = {self.value_of("feed"), self.value_of("other")}
        found = (each for each in all_remembered(self.reader.whole_books) if {each.feed, each.other} == feeds)
        return {f"Where “{each.feed}” overlaps “{each.other}”": each.choice.done for each in found}

    def save(self) -> HttpResponse:
        choice, saying = self.typed["overlap"], "The choice is changed for later files."
        if self.action == "forget":
            choice, saying = None, "The choice is forgotten, so the next overlap is asked about."
        elif choice is None:
            raise InvalidInput("Choose what is to happen where the two feeds overlap.")
        change_remembered(self.tenant, self.actor, feed=self.typed["feed"], other=self.typed["other"], choice=choice)
        return self.page.redirect("feeds", saying=f"{saying} What is booked stays.")


def _pulls(pulls: Iterable[Pull]) -> dict[str, str]:
    return {f"Pull of “{pull.feed}”": f"{pull.provider} from {pull.since}" for pull in pulls}


def _start(page: PageContext, pull: Pull) -> HttpResponse:
    run_soon(run_pull, str(pull.pk))
    return page.redirect("feeds", saying="The pull has started. Reload this page in a moment to see its result.")


class PullForm(PageForm):
    actions = ("run", "recheck", "stop")
    feed = fields.hidden()
    overlap = fields.overlap()

    def shows(self) -> dict[str, str]:
        pulls = self.reader.of(Pull).filter(feed=self.value_of("feed"))
        return _pulls(pulls) | {_WAITS_ON: "".join(pull.message for pull in pulls if pull.state == Pull.State.WAITING)}

    def matters(self, label: str) -> bool:
        return label != _WAITS_ON or (self.action == "run" and self.typed["overlap"] is not None)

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

    def shows(self) -> dict[str, str]:
        return _pulls(self.reader.of(Pull))

    def matters(self, label: str) -> bool:
        """Only the pull that this one would replace."""
        return label == f"Pull of “{feed_name(self.typed['feed'].strip() or self.typed['provider'])}”"

    def save(self) -> HttpResponse:
        typed: dict[str, Any] = self.typed | {"feed": self.typed["feed"].strip() or None}
        return _start(self.page, services.set_pull(self.tenant, self.actor, **typed))


class RecodeForm(PageForm):
    actions = ("recode",)
    feed, month = fields.hidden(), fields.hidden()

    def save(self) -> HttpResponse:
        changed = recode(self.tenant, self.actor, **self.typed)
        said = "The calls are coded again." if changed else "Today’s rules and people give the same codings."
        messages.success(self.request, said)
        return HttpResponseRedirect(self.page.url("measured", **self.typed))
