"""To the provider and back. Each start is a link, since the Content-Security-Policy lets no form lead off the site."""

import functools
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import path, reverse
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_GET

from ledger.tenancy import DEFAULT_SLUG, find_tenant
from veritally.core.errors import Forbidden, VeritallyError
from veritally.membership import first_admin, identities, links, oidc
from veritally.tenants.roles import COMMAND_LINE
from veritally.web.entering import enter, signed_in
from veritally.web.failures import failure, stale_form
from veritally.web.views.signing_in import AddressThrottle, locked_out, page_token

View = Callable[..., HttpResponse]


def _with_provider(view: View) -> View:
    @require_GET
    @functools.wraps(view)
    def run(request: HttpRequest, **arguments: str) -> HttpResponse:
        if not settings.OIDC_ISSUER:
            raise Http404
        try:
            return view(request, **arguments)
        except VeritallyError as error:
            return failure(request, error)

    return run


def _to_provider(request: HttpRequest, **purpose: Any) -> HttpResponse:
    if not AddressThrottle().allow_request(request, None):  # type: ignore[arg-type]
        return locked_out(request)
    return HttpResponseRedirect(oidc.begin(request, request.build_absolute_uri(reverse("sso-callback")), purpose))


def _to_link(request: HttpRequest, **purpose: Any) -> HttpResponse:
    """Linking starts only from our own page, or another site could tie a visitor's identity to a login."""
    if not constant_time_compare(request.GET.get("page", ""), page_token(request)):
        return stale_form(request)
    return _to_provider(request, **purpose)


@_with_provider
def start(request: HttpRequest) -> HttpResponse:
    return _to_provider(request, target=request.GET.get("next", "")[:2000])


@_with_provider
def connect(request: HttpRequest) -> HttpResponse:
    if (user := signed_in(request)) is None:
        raise Forbidden("Sign in first, and then link your login.")
    return _to_link(request, user=user.pk, target=reverse("account"))


@_with_provider
def accept(request: HttpRequest, secret: str) -> HttpResponse:
    link = links.find_link(secret)
    return _to_link(request, link=link.digest, target=reverse("overview", args=[link.tenant.slug]))


@_with_provider
def set_up(request: HttpRequest, token: str) -> HttpResponse:
    first_admin.check_first_admin_token(token)
    return _to_link(request, setup=token, target="/")


@_with_provider
def callback(request: HttpRequest) -> HttpResponse:
    claims, purpose = oidc.finish(request)
    if "user" in purpose:
        if not ((user := signed_in(request)) and user.pk == purpose["user"]):
            raise Forbidden("You were signed out meanwhile. Sign in, and link your login again.")
        identities.link(user, claims)
        messages.success(request, "Your login is linked to single sign-on.")
    elif "link" in purpose:
        links.use_link_with_identity(purpose["link"], claims)
    elif "setup" in purpose:
        tenant = find_tenant(COMMAND_LINE, DEFAULT_SLUG)
        first_admin.create_first_admin_with_identity(tenant, token=purpose["setup"], claims=claims)
    return enter(request, identities.sign_in(claims), purpose["target"])


ROUTES = [
    path("sso/start", start, name="sso-start"),
    path("sso/connect", connect, name="sso-connect"),
    path("sso/link/<secret>", accept, name="sso-link"),
    path("sso/setup/<token>", set_up, name="sso-setup"),
    path("sso/callback", callback, name="sso-callback"),
]
