"""Alerts' channels, and how large a spike must be."""

from django import forms
from django.http import HttpResponse

from ledger.accounts import Chart
from veritally.alerts import channels
from veritally.alerts.models import SPEND_KINDS, Channel, Kind
from veritally.alerts.spikes import floors_of, set_floors
from veritally.core.errors import Refused
from veritally.core.money import figure_text
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.forms.people import SecretForm


def _kinds() -> forms.Field:
    return fields.AsTyped("", forms.CheckboxSelectMultiple(choices=Kind.choices))


class AddChannelForm(SecretForm):
    actions = ("add",)
    route, made_already = "alerts", "That channel was added already."
    type = fields.choice("Send by", Channel.Type.choices)
    name = fields.text("Name", maxlength=100, placeholder="Finance team")
    address = fields.text("Email address, or webhook address", autocomplete="off", spellcheck="false")
    limit = fields.optional("Only for", "All spend", list="segment-values")
    kinds = _kinds()

    def prepare(self) -> None:
        self.initial["kinds"] = Kind.values
        if not Chart(self.tenant).segments:
            del self.fields["limit"]

    def make_secret(self) -> str:
        typed = {name: value for name, value in self.typed.items() if name != "once"}
        if typed.get("limit", "").strip():  # The page says that the other boxes then do not count.
            typed["kinds"] = [kind for kind in typed["kinds"] if kind in SPEND_KINDS]
        return channels.add_channel(self.tenant, self.actor, **typed)[1] or ""

    def save(self) -> HttpResponse | None:
        if (response := super().save()) or self.secret:
            return response
        return self.page.redirect("alerts", saying="The channel is added. Send it a test to be sure that it works.")


class ChannelForm(PageForm):
    actions = ("kinds", "remove")
    row_fields, keeps_typed = ("name",), False
    name = fields.hidden()
    kinds = _kinds()

    def prepare(self) -> None:
        if self.about.get("limited"):
            self.offer("kinds", [(kind.value, kind.label) for kind in SPEND_KINDS])

    def shows(self) -> dict[str, str]:
        found = channels.channels_of(self.reader).filter(name=self.value_of("name"))
        return {f"“{each.name}”": f"{each.get_type_display()}: {each.kinds_text}" for each in found}

    def save(self) -> HttpResponse:
        if self.action == "remove":
            channels.remove_channel(self.tenant, self.actor, name=self.typed["name"])
            return self.page.redirect("alerts", saying="The channel is removed, and its address is forgotten.")
        channels.choose_kinds(self.tenant, self.actor, name=self.typed["name"], kinds=self.typed["kinds"])
        return self.page.redirect("alerts", saying="Saved.")


class TryChannelForm(PageForm):
    """Not bound to what was shown, which would hold the tenant's lock while it is sent."""

    actions = ("test",)
    name = fields.hidden()

    def save_as_shown(self) -> HttpResponse:
        return self.save()

    def save(self) -> HttpResponse:
        if problem := channels.send_test(self.tenant, self.actor, name=self.typed["name"]).problem:
            raise Refused(f"The test was not delivered. {problem}")
        return self.page.redirect("alerts", saying="The test was sent.")


class SpikeFloorsForm(PageForm):
    actions = ("floors",)
    percent = fields.amount("By more than this percentage")
    amount = fields.amount("And by more than this amount, in {currency}")

    def prepare(self) -> None:
        self.initial["percent"], self.initial["amount"] = self.shows().values()

    def shows(self) -> dict[str, str]:
        floors = floors_of(self.tenant)
        amount = figure_text(floors.amount_cents, self.tenant.currency).replace(",", "")
        return {"A spike's least percentage": str(floors.percent), "A spike's least amount": amount}

    def save(self) -> HttpResponse:
        set_floors(self.tenant, self.actor, **self.typed)
        return self.page.redirect("alerts", saying="Saved.")
