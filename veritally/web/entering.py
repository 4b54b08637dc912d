"""The one door: every way in ends at `enter`, and nobody is signed in before their second factor."""

import time

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from veritally.membership.guards import guards_met, is_through
from veritally.tenants.models import User

_BACKEND = "django.contrib.auth.backends.ModelBackend"
_WAITING, _WAIT_SECONDS = "awaiting_second_factor", 900


def signed_in(request: HttpRequest) -> User | None:
    return request.user if isinstance(request.user, User) else None


def enter(request: HttpRequest, user: User, target: str) -> HttpResponse:
    """Sign in with the user's `proofs`, or hold them until the second step is done."""
    if not (target.startswith("/") and url_has_allowed_host_and_scheme(target, None)):
        target = "/"
    if (present := signed_in(request)) and present.pk == user.pk:
        user.add_proof(*present.proofs or ())
    if is_through(user):
        request.session.pop(_WAITING, None)
        auth.login(request, user, _BACKEND)
        return redirect(target)
    if present is None:
        request.session.cycle_key()  # Whoever knew the old key gains nothing.
    held = {"user": user.pk, "proofs": sorted(user.proofs or ()), "target": target}
    request.session[_WAITING] = held | {"until": time.time() + _WAIT_SECONDS}
    return redirect("second-step")


def waiting(request: HttpRequest) -> tuple[User, str] | None:
    """Whoever has given a password that still stands but no code yet, and where they were going."""
    held = request.session.get(_WAITING)
    if not held or held["until"] < time.time():
        return None
    if (user := User.objects.filter(pk=held["user"], is_active=True).first()) is None:
        return None
    user.proofs = frozenset(held["proofs"])
    stands = user.link_proof in guards_met(user) if settings.SSO_REQUIRED else bool(guards_met(user))
    return (user, held["target"]) if stands else None
