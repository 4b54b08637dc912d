"""The second step of signing in, and the page on which people look after their own login."""

import segno
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.safestring import mark_safe

from veritally.membership import guards, identities
from veritally.tenants.models import User
from veritally.web import entering
from veritally.web.forms.second_factor import ChangeFactorForm, SecondStepForm, SetUpFactorForm
from veritally.web.views.signing_in import form_page, get_or_post, operator_link, provider_link


@get_or_post
def second_step(request: HttpRequest) -> HttpResponse:
    if (waiting := entering.waiting(request)) is None:
        return redirect("sign-in")
    user, target = waiting
    if guards.factors_owed(user):
        form = SecondStepForm(request, posted=request.method == "POST", user=user, target=target)
        return form_page(form, "outside/second_step.html", email=user.email)
    if guards.is_through(user):  # An operator has reset the factor meanwhile.
        return redirect("sign-in")
    return _set_up(request, user, target, required=True)


@get_or_post
@login_required
def set_up_factor(request: HttpRequest) -> HttpResponse:
    user = entering.signed_in(request)
    if not (user and guards.unguarded(user)):
        return redirect("account")
    return _set_up(request, user, reverse("account"), required=False)


def _set_up(request: HttpRequest, user: User, target: str, *, required: bool) -> HttpResponse:
    form = SetUpFactorForm(request, posted=request.method == "POST", user=user, target=target)
    # Inline, since the Content-Security-Policy allows no data: image. It holds only shapes.
    picture = segno.make(form.key.address).svg_inline(scale=4, light="#fff", title="QR code")
    return form_page(form, "outside/set_up_factor.html", picture=mark_safe(picture), required=required)


@get_or_post
@login_required
def account(request: HttpRequest) -> HttpResponse:
    user = entering.signed_in(request) or User()
    return form_page(
        ChangeFactorForm(request, posted=request.method == "POST", user=user),
        "outside/account.html",
        has_password=bool(guards.guards_met(user)) and not settings.SSO_REQUIRED,
        factors=guards.factors_of(user),
        may_set_up=bool(guards.unguarded(user)),
        provider=provider_link(request, "sso-connect"),
        linked=bool(identities.identities_given(user)),
    )


ROUTES = [
    path("link/operator/<secret>", operator_link, name="operator-link"),
    path("login/code", second_step, name="second-step"),
    path("account", account, name="account"),
    path("account/second-factor", set_up_factor, name="set-up-factor"),
]
