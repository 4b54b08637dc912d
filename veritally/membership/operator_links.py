"""An operator's way in from the command line, for when single sign-on is required and fails."""

import secrets
from datetime import timedelta

from django.utils import timezone

from veritally.core.clock import is_recent
from veritally.core.errors import NotFound, Refused
from veritally.membership.keys import secret_digest
from veritally.membership.logins import every_tenant_locked, own_actor, record_in
from veritally.tenants.models import OperatorLink, Tenant, User
from veritally.tenants.roles import Actor

LIFE_MINUTES = 15
_LIFE = timedelta(minutes=LIFE_MINUTES)


def issue(actor: Actor, user: User) -> str:
    """Return the link's secret. The caller is at the command line."""
    secret = secrets.token_urlsafe(32)
    with every_tenant_locked():
        user.refresh_from_db()
        if not (user.is_operator and user.is_active):
            raise Refused(f"{user.email} is not an operator whose login is on. Members get links from their admin.")
        link = {"digest": secret_digest(secret), "expires_at": timezone.now() + _LIFE}
        OperatorLink.objects.update_or_create(user=user, defaults=link)
        record_in(Tenant.objects.all(), actor, "link.operator", email=user.email)
    return secret


def find(secret: str) -> OperatorLink:
    link = OperatorLink.objects.filter(
        digest=secret_digest(secret), user__is_operator=True, user__is_active=True
    ).first()
    if link and is_recent(link.expires_at - _LIFE, _LIFE, timezone.now()):
        return link
    raise NotFound("This link has been used or has expired. `veritally user link` makes a new one.")


def use(secret: str) -> User:
    with every_tenant_locked():
        link = find(secret)
        user = link.user
        link.delete()
        record_in(Tenant.objects.all(), own_actor(user), "link.operator_used", email=user.email)
    user.proofs = frozenset({user.link_proof})
    return user
