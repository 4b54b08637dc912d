"""Giving a code, and setting up or ending a second factor. Each form is about a `user`."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render

from veritally.core.text import counted
from veritally.membership import guards, second_factor
from veritally.web.entering import enter
from veritally.web.forms import fields
from veritally.web.forms.base import PostedForm

_FEW_CODES = 3


class CodeForm(PostedForm):
    code = fields.text("Code", autocomplete="one-time-code", maxlength=40, spellcheck="false")

    def show_codes(self, codes: list[str], onward: str) -> HttpResponse:
        """They are stored nowhere, so the answer cannot redirect."""
        return render(self.request, "outside/recovery_codes.html", {"codes": codes, "onward": onward})


class SecondStepForm(CodeForm):
    actions = ("",)

    def prepare(self) -> None:
        self.style("code", {"autofocus": True})

    def save(self) -> HttpResponse:
        user = self.about["user"]
        factor = second_factor.check_code(user, guards.factors_owed(user), self.typed["code"])
        if (left := len(factor.recovery_digests)) <= _FEW_CODES:
            messages.info(self.request, f"You have {counted(left, 'recovery code')} left. Make more under Your login.")
        return enter(self.request, user, self.about["target"])


class SetUpFactorForm(CodeForm):
    actions = ("",)
    sealed = fields.hidden()

    def prepare(self) -> None:
        self.key = second_factor.Offer.carried(self.about["user"], self.data.get("sealed", ""))

    def save(self) -> HttpResponse:
        codes = second_factor.set_up(self.key, self.typed["code"])
        return self.show_codes(codes, enter(self.request, self.about["user"], self.about["target"])["Location"])


class ChangeFactorForm(CodeForm):
    actions = ("renew", "remove")

    def save(self) -> HttpResponse:
        user, code = self.about["user"], self.typed["code"]
        if self.action != "remove":
            return self.show_codes(second_factor.renew_recovery_codes(user, code), self.request.path)
        second_factor.remove(user, code)
        messages.success(self.request, "The second factor is removed.")
        return enter(self.request, user, self.request.path)
