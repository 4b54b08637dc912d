"""A session opens only what the passwords given in it open, and only for as long as those passwords stand."""

from typing import Any

from django.contrib import auth
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest
from django.utils.deprecation import MiddlewareMixin
from django.utils.functional import SimpleLazyObject

from veritally.tenants.models import User, proof_of

_KEY = "password_proofs"


def keep_proofs(request: HttpRequest, user: User, **kwargs: Any) -> None:
    """Add what the user has just proved to what this session had."""
    standing = user.standing_proofs()
    given = standing if user.proofs is None else user.proofs
    user.proofs = standing & given.union(request.session.get(_KEY, ()))
    request.session.cycle_key()  # Whoever knew the old key gains nothing.
    request.session[_KEY] = sorted(user.proofs)


class ConfineSession(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        request.user = SimpleLazyObject(lambda: _user_of(request))  # type: ignore[assignment]


def _user_of(request: HttpRequest) -> User | AnonymousUser:
    user = auth.get_user(request)
    if not isinstance(user, User):
        return AnonymousUser()
    # A session of the first release names no proof. Django has checked it against the login's own password.
    user.proofs = user.standing_proofs().intersection(request.session.get(_KEY, [proof_of(user.password)]))
    return user if user.proofs else AnonymousUser()
