"""A tenant's settings."""

import calendar

from django import forms
from django.http import HttpResponse

from adjustments.settings import change_settings, settings_in_words
from adjustments.splits import parse_cents
from ledger import tenancy
from veritally.core.money import cents_text
from veritally.membership.guards import is_through
from veritally.web.entering import enter
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class SettingsForm(PageForm):
    actions = ("",)
    name = fields.text("Name", maxlength=200)
    currency = fields.text("Currency", maxlength=3, size=6)
    time_zone = fields.choice("Time zone")
    approval = fields.radios(
        single=("Single person.", "Requests post at once, marked self-approved."),
        second=("A second person approves.", "Nobody approves their own request."),
    )
    strict = forms.BooleanField(required=False)
    require_second_factor = forms.BooleanField(required=False)
    threshold = fields.amount(
        "Approval threshold, in {currency}",
        "None",
        hint="A whole request smaller than this posts without a second person",
    )
    tolerance = fields.amount(
        "Invoice tolerance, in {currency}",
        "None",
        hint="The month-end run trues up an invoice that differs from the books by no more than this",
    )
    fiscal_start = fields.Number(
        "The fiscal year starts in", forms.Select(choices=list(enumerate(calendar.month_name))[1:])
    )

    def prepare(self) -> None:
        tenant, threshold = self.tenant, self.tenant.approval_threshold_cents
        self.initial.update(name=tenant.name, currency=tenant.currency, time_zone=tenant.time_zone)
        self.initial["approval"] = "single" if tenant.single_person else "second"
        self.initial["strict"] = tenant.strict or tenant.single_person
        self.initial["threshold"] = cents_text(threshold) if threshold else ""
        self.initial["tolerance"] = cents_text(tenant.tolerance_cents) if tenant.tolerance_cents else ""
        self.initial["fiscal_start"] = tenant.fiscal_start
        self.initial["require_second_factor"] = tenant.require_second_factor
        self.offer("time_zone", ((zone, zone) for zone in tenancy.time_zones()))
        used = tenancy.has_usage(tenant)
        self.style("currency", {"disabled": used or tenancy.has_amounts(tenant)})
        self.style("time_zone", {"disabled": used})

    def shows(self) -> dict[str, str]:
        return settings_in_words(self.reader.whole_books)

    def save(self) -> HttpResponse:
        # A disabled field is not sent, and keeps its value.
        values = {name: typed if name in self.data else self.initial[name] for name, typed in self.typed.items()}
        single = values.pop("approval") == "single"
        currency = values["currency"].strip().upper()
        for field, setting in (("threshold", "approval_threshold_cents"), ("tolerance", "tolerance_cents")):
            values[setting] = parse_cents(values.pop(field).strip() or "0", currency) or None
        values["strict"] = not single and (values["strict"] if "strict" in self.data else self.tenant.strict)
        change_settings(self.tenant, self.actor, **values, single_person=single)
        saved = self.page.redirect("settings", saying="The settings are saved.")
        # Whoever has just required a second factor may have none yet.
        return saved if is_through(self.page.user) else enter(self.request, self.page.user, saved["Location"])
