"""Getting in: signing in, the first admin, one-time links, and changing a password."""

from typing import Any

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from rest_framework.throttling import SimpleRateThrottle

from veritally.core.clock import horizon
from veritally.core.errors import Forbidden, VeritallyError
from veritally.core.text import storable
from veritally.membership import first_admin, idle, links, members, operator_links, passwords
from veritally.tenants.models import User
from veritally.web.entering import enter, signed_in
from veritally.web.failures import failure
from veritally.web.forms.base import PostedForm
from veritally.web.forms.passwords import ChangePasswordForm, FirstAdminForm, LinkForm, OperatorLinkForm

get_or_post = require_http_methods(["GET", "HEAD", "POST"])


class AddressThrottle(SimpleRateThrottle):
    """Slows one address that tries many emails. Each email has its own, stricter limit."""

    rate = "60/min"

    def get_cache_key(self, request: Any, view: Any) -> str:
        return f"sign-in-{request.META.get('REMOTE_ADDR')}"


def attempted_email(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """However it is typed, one email shares one count of failures."""
    return storable((credentials or request.POST).get("username") or "").strip().lower()[:254]


def locked_out(request: HttpRequest, *args: Any) -> HttpResponse:
    return failure(request, Forbidden("There have been too many attempts to sign in. Try again in 15 minutes."), 429)


def page_token(request: HttpRequest) -> str:
    """Does for a link what the CSRF token does for a form, without putting that token in an address."""
    get_token(request)
    return salted_hmac("veritally.sso", request.META["CSRF_COOKIE"], algorithm="sha256").hexdigest()


def provider_link(request: HttpRequest, route: str, *arguments: str) -> str | None:
    return f"{reverse(route, args=arguments)}?page={page_token(request)}" if settings.OIDC_ISSUER else None


class SignInView(LoginView):
    def post(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            passwords.check_passwords_allowed()
        except Forbidden as error:
            return failure(request, error)
        AccessAttempt.objects.filter(attempt_time__gt=horizon(timezone.now())).delete()
        allowed = AddressThrottle().allow_request(request, self)  # type: ignore[arg-type]
        return super().post(request, *args, **kwargs) if allowed else locked_out(request)

    def form_valid(self, form: Any) -> HttpResponse:
        return enter(self.request, form.get_user(), self.get_success_url())

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        context |= {
            "no_users": not User.objects.exists(),
            "has_provider": bool(settings.OIDC_ISSUER),
            "sso_required": settings.SSO_REQUIRED,
            "was_idle": idle.has_lapsed(self.request),
        }
        return render(self.request, "outside/sign_in.html", context)


sign_in = SignInView.as_view()


@login_required
def home(request: HttpRequest) -> HttpResponse:
    """The member's books: the demo only if they have no other."""
    tenant = (
        members.tenants_of(request.user if isinstance(request.user, User) else User())
        .order_by("is_demo", "slug")
        .first()
    )
    if tenant is None:
        return failure(request, Forbidden("You are not a member of any tenant. Ask an admin for an invitation."))
    return redirect("overview", tenant.slug)


def form_page(form: PostedForm, template: str, **context: Any) -> HttpResponse:
    """A page outside any tenant, with one form."""
    if form.is_bound and (done := form.submit()):
        return done
    context |= {"form": form, "error": form.error}
    return render(form.request, template, context, status=form.error.http_status if form.error else 200)


def _password_page(form: PostedForm, **context: Any) -> HttpResponse:
    return form_page(form, "outside/password.html", **{"sso_required": settings.SSO_REQUIRED} | context)


@never_cache
@get_or_post
def setup(request: HttpRequest, token: str) -> HttpResponse:
    try:
        first_admin.check_first_admin_token(token)
    except VeritallyError as error:
        return failure(request, error)
    lead = "You will run this installation, and can invite everyone else."
    form = FirstAdminForm(request, posted=request.method == "POST", token=token)
    return _password_page(
        form,
        title="Create the first admin",
        lead=lead,
        button="Create admin",
        provider=provider_link(request, "sso-setup", token),
    )


@never_cache
@get_or_post
def link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        found = links.find_link(secret)
    except VeritallyError as error:
        return failure(request, error)
    form = LinkForm(request, posted=request.method == "POST", secret=secret, tenant=found.tenant)
    provider = provider_link(request, "sso-link", secret)
    if found.role is None:
        lead = f"For {found.email} in {found.tenant.name}."
        title = "Link your login" if settings.SSO_REQUIRED else "Choose a new password"
        return _password_page(form, title=title, lead=lead, button="Set password", provider=provider)
    has_login = links.needs_sign_in(found) and not settings.SSO_REQUIRED
    if has_login and not links.is_invitee(found, signed_in(request)):
        messages.info(request, f"Sign in as {found.email} to accept the invitation.")
        return redirect_to_login(request.path)
    lead = f"{found.issuer.email} has invited {found.email} to the {found.role} role."
    lead += "" if has_login or settings.SSO_REQUIRED else " The password that you choose opens these books alone."
    return _password_page(
        form,
        title=f"Join {found.tenant.name}",
        lead=lead,
        button="Join",
        has_login=has_login,
        provider=None if has_login else provider,
    )


@never_cache
@get_or_post
def operator_link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        email = operator_links.find(secret).user.email
    except VeritallyError as error:
        return failure(request, error)
    form = OperatorLinkForm(request, posted=request.method == "POST", secret=secret)
    lead = f"As {email}. This is recorded in every tenant."
    return _password_page(form, title="Sign in as an operator", lead=lead, button="Sign in", sso_required=False)


@never_cache
@get_or_post
@login_required
def password(request: HttpRequest) -> HttpResponse:
    form = ChangePasswordForm(request, posted=request.method == "POST")
    return _password_page(form, title="Change your password", button="Change password")
