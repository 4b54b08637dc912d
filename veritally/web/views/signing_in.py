"""Getting in: signing in, the first admin, one-time links, and changing a password."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from rest_framework.throttling import SimpleRateThrottle

from veritally.core.errors import Forbidden, VeritallyError
from veritally.core.text import storable
from veritally.membership import first_admin, links, members
from veritally.tenants.models import User
from veritally.web.failures import failure
from veritally.web.forms.base import PostedForm
from veritally.web.forms.passwords import ChangePasswordForm, FirstAdminForm, LinkForm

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


class SignInView(LoginView):
    def post(self, request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        allowed = AddressThrottle().allow_request(request, self)  # type: ignore[arg-type]
        return super().post(request, *args, **kwargs) if allowed else locked_out(request)

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        return render(self.request, "outside/sign_in.html", context | {"no_users": not User.objects.exists()})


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


def _password_page(form: PostedForm, **context: Any) -> HttpResponse:
    if form.is_bound and (done := form.submit()):
        return done
    context |= {"form": form, "error": form.error}
    return render(form.request, "outside/password.html", context, status=form.error.http_status if form.error else 200)


@never_cache
@get_or_post
def setup(request: HttpRequest, token: str) -> HttpResponse:
    try:
        first_admin.check_first_admin_token(token)
    except VeritallyError as error:
        return failure(request, error)
    lead = "You will run this installation, and can invite everyone else."
    form = FirstAdminForm(request, posted=request.method == "POST", token=token)
    return _password_page(form, title="Create the first admin", lead=lead, button="Create admin")


@never_cache
@get_or_post
def link(request: HttpRequest, secret: str) -> HttpResponse:
    try:
        found = links.find_link(secret)
    except VeritallyError as error:
        return failure(request, error)
    form = LinkForm(request, posted=request.method == "POST", secret=secret, tenant=found.tenant)
    if found.role is None:
        lead = f"For {found.email} in {found.tenant.name}."
        return _password_page(form, title="Choose a new password", lead=lead, button="Set password")
    has_login = links.needs_sign_in(found)
    if has_login and not links.is_invitee(found, request.user if isinstance(request.user, User) else None):
        messages.info(request, f"Sign in as {found.email} to accept the invitation.")
        return redirect_to_login(request.path)
    lead = f"{found.issuer.email} has invited {found.email} to the {found.role} role."
    lead += "" if has_login else " The password that you choose opens these books alone."
    return _password_page(form, title=f"Join {found.tenant.name}", lead=lead, button="Join", has_login=has_login)


@never_cache
@get_or_post
@login_required
def password(request: HttpRequest) -> HttpResponse:
    form = ChangePasswordForm(request, posted=request.method == "POST")
    return _password_page(form, title="Change your password", button="Change password")
