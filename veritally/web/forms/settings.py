"""A tenant's settings."""

from django.http import HttpResponse

from adjustments.splits import parse_cents
from ledger import tenancy
from veritally.core.money import cents_text
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class SettingsForm(PageForm):
    actions = ("",)
    name = fields.text("Name", maxlength=200)
    currency = fields.text("Currency", maxlength=3, size=6)
    time_zone = fields.choice("Time zone")
    approval = fields.radios(
        single=("Single person.", "They post at once, marked self-approved."),
        second=("A second person approves.", "Nobody approves their own request."),
    )
    threshold = fields.amount(
        "Approval threshold, in {currency}",
        "None",
        hint="A whole request smaller than this posts without a second person",
    )

    def prepare(self) -> None:
        tenant, threshold = self.tenant, self.tenant.approval_threshold_cents
        self.initial.update(name=tenant.name, currency=tenant.currency, time_zone=tenant.time_zone)
        self.initial["approval"] = "single" if tenant.single_person else "second"
        self.initial["threshold"] = cents_text(threshold) if threshold else ""
        self.offer("time_zone", ((zone, zone) for zone in tenancy.time_zones()))
        for name in ("currency", "time_zone") if tenancy.has_usage(tenant) else ():
            self.style(name, {"disabled": True})

    def save(self) -> HttpResponse:
        # A disabled field is not sent, and keeps its value.
        values = {name: typed if name in self.data else self.initial[name] for name, typed in self.typed.items()}
        single, threshold = (
            values.pop("approval") == "single",
            parse_cents(values.pop("threshold").strip() or "0", values["currency"].strip().upper()),
        )
        tenancy.change_settings(
            self.tenant, self.actor, **values, single_person=single, approval_threshold_cents=threshold or None
        )
        return self.page.redirect("settings", saying="The settings are saved.")
