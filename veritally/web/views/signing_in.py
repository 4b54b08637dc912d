"""Getting in: signing in, the first admin, one-time links, and changing a password."""

from collections.abc import Callable
from typing import Any

from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from rest_framework.throttling import SimpleRateThrottle

from ledger.tenancy import DEFAULT_SLUG, find_tenant
from veritally.core.errors import Forbidden, InvalidInput, VeritallyError
from veritally.core.text import storable
from veritally.membership import first_admin, links, members
from veritally.tenants.models import User
from veritally.tenants.roles import COMMAND_LINE
from veritally.web.failures import failure, render_page

_BACKEND = "django.contrib.auth.backends.ModelBackend"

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
        return render_page(self.request, "outside/sign_in.html", context | {"no_users": not User.objects.exists()})


sign_in = SignInView.as_view()


@login_required
def home(request: HttpRequest) -> HttpResponse:
    """The member's books: the demo only if they have no other."""
    tenant = members.tenants_of(_user(request) or User()).order_by("is_demo", "slug").first()
    if tenant is None:
        return failure(request, Forbidden("You are not a member of any tenant. Ask an admin for an invitation."))
    return redirect("overview", tenant.slug)


def _user(request: HttpRequest) -> User | None:
    return request.user if isinstance(request.user, User) else None


def _new_password(request: HttpRequest) -> str:
    if request.POST.get("password") != request.POST.get("again"):
        raise InvalidInput("The two passwords differ.")
    return storable(request.POST.get("password", ""))


def _password_page(request: HttpRequest, act: Callable[[], HttpResponse], **context: Any) -> HttpResponse:
    error = None
    if request.method == "POST":
        try:
            return act()
        except VeritallyError as refusal:
            error = refusal
    context |= {"error": error, "typed": request.POST}
    return render_page(request, "outside/password.html", context, status=error.http_status if error else 200)


@never_cache
@get_or_post
def setup(request: HttpRequest, token: str) -> HttpResponse:
    def create() -> HttpResponse:
        tenant, email = find_tenant(COMMAND_LINE, DEFAULT_SLUG), request.POST.get("email", "")
        user = first_admin.create_first_admin(tenant, token=token, email=email, password=_new_password(request))
        auth.login(request, user, _BACKEND)
        return redirect("overview", tenant.slug)

    try:
        first_admin.check_first_admin_token(token)
    except VeritallyError as error:
        return failure(request, error)
    lead = "You will run this installation, and can invite everyone else."
    return _password_page(
        request, create, title="Create the first admin", lead=lead, button="Create admin", asks_email=True
    )


@never_cache
@get_or_post
def link(request: HttpRequest, secret: str) -> HttpResponse:
    def use() -> HttpResponse:
        user = links.use_link(secret, signed_in=_user(request), password=_new_password(request))
        auth.login(request, user, _BACKEND)
        return redirect("overview", found.tenant.slug)

    try:
        found = links.find_link(secret)
    except VeritallyError as error:
        return failure(request, error)
    if found.role is None:
        return _password_page(
            request, use, title="Choose a new password", lead=f"For {found.email}.", button="Set password"
        )
    has_login = members.find_user(found.email) is not None
    if has_login and getattr(request.user, "email", None) != found.email:
        messages.info(request, f"Sign in as {found.email} to accept the invitation.")
        return redirect_to_login(request.path)
    lead = f"{found.issuer.email} has invited {found.email} to the {found.role} role."
    return _password_page(
        request, use, title=f"Join {found.tenant.name}", lead=lead, button="Join", has_login=has_login
    )


@never_cache
@get_or_post
@login_required
def password(request: HttpRequest) -> HttpResponse:
    def change() -> HttpResponse:
        user = auth.authenticate(request, username=request.user.get_username(), password=request.POST.get("current"))
        if not isinstance(user, User):
            raise InvalidInput("That is not your current password.")
        members.set_password(user, _new_password(request))
        request.user = user
        auth.update_session_auth_hash(request, user)
        messages.success(request, "Your password is changed.")
        return redirect("home")

    return _password_page(request, change, title="Change your password", button="Change password", asks_current=True)
