"""A session opens only what the passwords and identities given in it open, and only for as long as those stand."""

from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.functional import SimpleLazyObject

from veritally.membership import idle
from veritally.membership.guards import guards
from veritally.tenants.models import Identity, User, proof_of

_KEY = "password_proofs"
_IN_USE = "veritally.session_in_use"


def keep_proofs(request: HttpRequest, user: User, **kwargs: Any) -> None:
    """Add what the user has just proved to what this session had."""
    earlier = () if idle.has_lapsed(request) else request.session.get(_KEY, ())
    user.proofs = _honoured(user, guards(user) if user.proofs is None else user.proofs.union(earlier))
    request.session.cycle_key()  # Whoever knew the old key gains nothing.
    request.session[_KEY] = sorted(user.proofs)
    idle.start(request)


def _honoured(user: User, claimed: Iterable[str]) -> frozenset[str]:
    """Asked at every request, so that a new factor or requirement binds the sessions that are open too."""
    proofs = frozenset(claimed)
    passed = {
        proof: guard
        for proof, guard in guards(user).items()
        if proof in proofs and guard.is_passed(proofs) and (proof == user.link_proof or not settings.SSO_REQUIRED)
    }
    factors = {factor.proof for guard in passed.values() for factor in guard.factors}
    identities = Identity.objects.filter(user=user, issuer=settings.OIDC_ISSUER) if settings.OIDC_ISSUER else ()
    return proofs & {*passed, *factors, *(identity.proof for identity in identities)}


class ConfineSession(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        request.user = SimpleLazyObject(lambda: _user_of(request))  # type: ignore[assignment]
        if idle.is_polling(request) and idle.has_lapsed(request):  # Or the sign-in page would appear within the page.
            return HttpResponse(status=204, headers={"HX-Refresh": "true"})
        return None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.META.get(_IN_USE):
            idle.note_activity(request, response)
        return response


def _user_of(request: HttpRequest) -> User | AnonymousUser:
    user = None if idle.has_lapsed(request) else auth.get_user(request)
    if not isinstance(user, User):
        return AnonymousUser()
    # A session of the first release names no proof. Django has checked it against the login's own password.
    user.proofs = _honoured(user, request.session.get(_KEY, [proof_of(user.password)]))
    request.META[_IN_USE] = bool(user.proofs)
    return user if user.proofs else AnonymousUser()
