"""Passwords. Whoever holds a tenant's link can choose one, so such a password opens that tenant alone."""

import secrets

from axes.utils import reset
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from veritally.core.errors import Forbidden, InvalidInput
from veritally.membership.logins import every_tenant_locked, record_in, tenants_of
from veritally.tenants.models import Link, Membership, User, proof_of
from veritally.tenants.roles import COMMAND_LINE, Actor


def check_passwords_allowed() -> None:
    if settings.SSO_REQUIRED:
        raise Forbidden("Passwords are switched off here. Use single sign-on.", code="sso_required")


def new_password() -> str:
    return "-".join(secrets.token_hex(3) for _ in range(4))


def hashed(user: User, password: str) -> str:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise InvalidInput(" ".join(error.messages)) from None
    return make_password(password)


def set_password(user: User, password: str, *, by: Actor = COMMAND_LINE, link_from: str | None = None) -> None:
    """Give a login one password for all its tenants, in place of any others."""
    stored = hashed(user, password)
    with every_tenant_locked():
        user.refresh_from_db()
        user.password = stored
        user.save(update_fields=["password"])
        Membership.all_tenants.filter(user=user).update(password=None)
        record_in(tenants_of(user), by, "password.reset", email=user.email, link_from=link_from)
        _settle(user)


def set_member_password(member: Membership, password: str) -> None:
    """Set a password for one tenant. The caller holds its lock, and records it."""
    user = member.user
    member.password, member.identity = (
        hashed(user, password),
        None,
    )  # Whoever had the old one may have linked their own.
    member.save(update_fields=["password", "identity"])
    if user.has_usable_password() and not (user.is_operator or Membership.all_tenants.filter(user=user, password=None)):
        user.set_unusable_password()  # It has been replaced everywhere, and must not open a tenant joined later.
        user.save(update_fields=["password"])
    _settle(user)


@transaction.atomic
def change_own_password(user: User, password: str) -> None:
    """Replace the password that the user has just given, wherever it is kept."""
    stored = hashed(user, password)
    replaced = [member.pk for member in user.memberships() if member.password]
    Membership.all_tenants.filter(pk__in=replaced).update(password=stored)
    if user.has_proved(user.password):
        user.password = stored
        user.save(update_fields=["password"])
    user.proofs = frozenset({proof_of(stored)})
    _settle(user)


def _settle(user: User) -> None:
    Link.all_tenants.filter(email=user.email, role=None).delete()
    reset(username=user.email)  # Lifts any lock-out.
