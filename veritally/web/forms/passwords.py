"""Choosing a password: as the first admin, through a one-time link, or in place of one's own."""

from django.contrib import auth, messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ledger.tenancy import DEFAULT_SLUG, find_tenant
from veritally.core.errors import Forbidden, InvalidInput
from veritally.membership import first_admin, guards, links, operator_links, passwords, sessions
from veritally.tenants.models import User
from veritally.tenants.roles import COMMAND_LINE
from veritally.web.entering import enter, signed_in
from veritally.web.forms import fields
from veritally.web.forms.base import PostedForm


class NewPasswordForm(PostedForm):
    field_order = ["email", "current"]
    password = fields.secret("New password", hint="At least 10 characters", minlength=10, autocomplete="new-password")
    again = fields.secret("The same again", autocomplete="new-password")

    def new_password(self) -> str:
        if self.data.get("password") != self.data.get("again"):
            raise InvalidInput("The two passwords differ.")
        return str(self.typed["password"])


class FirstAdminForm(NewPasswordForm):
    actions = ("",)
    email = fields.text("Email", type="email", autocomplete="username", autofocus=True)

    def save(self) -> HttpResponse:
        tenant, token, email = find_tenant(COMMAND_LINE, DEFAULT_SLUG), self.about["token"], self.data.get("email", "")
        user = first_admin.create_first_admin(tenant, token=token, email=email, password=self.new_password())
        return enter(self.request, user, reverse("overview", args=[tenant.slug]))


class LinkForm(NewPasswordForm):
    actions = ("",)

    def save(self) -> HttpResponse:
        user = links.use_link(self.about["secret"], signed_in=signed_in(self.request), password=self.new_password())
        return enter(self.request, user, reverse("overview", args=[self.about["tenant"].slug]))


class OperatorLinkForm(PostedForm):
    """A button, so that a program that previews links does not spend this one."""

    actions = ("",)

    def save(self) -> HttpResponse:
        return enter(self.request, operator_links.use(self.about["secret"]), "/")


class ChangePasswordForm(NewPasswordForm):
    actions = ("",)
    current = fields.secret("Current password", autocomplete="current-password", autofocus=True)

    def save(self) -> HttpResponse:
        passwords.check_passwords_allowed()
        request = self.request
        user = auth.authenticate(request, username=request.user.get_username(), password=self.data.get("current"))
        if not isinstance(user, User):
            raise InvalidInput("That is not your current password.")
        held = getattr(request.user, "proofs", None) or frozenset()
        if any(factor.proof not in held for factor in guards.factors_of(user)):
            raise Forbidden("That password has a second factor. Sign in with both, and then change it.")
        passwords.change_own_password(user, self.new_password())
        request.user = user
        auth.update_session_auth_hash(request, user)
        sessions.keep_proofs(request, user)
        messages.success(request, "Your password is changed.")
        return redirect("home")
