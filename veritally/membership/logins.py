"""What is true of a login in every tenant: whether it is an operator, and whether it is switched on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from veritally.chains import engine
from veritally.decisions.services import recording
from veritally.membership.keys import revoke_owned_keys
from veritally.tenants.models import Link, Membership, OperatorLink, Tenant, User
from veritally.tenants.roles import Actor, Channel, Role

LOGIN_CHANGE = "login.change"


@contextmanager
def every_tenant_locked() -> Iterator[None]:
    """One transaction in which no tenant is written to or created. Take it before any one tenant's lock."""
    with transaction.atomic(savepoint=False):
        _lock_oldest_tenant()
        for tenant in Tenant.objects.order_by("pk"):
            engine.lock_row(tenant)
        yield


def founding_access() -> dict[str, Any]:
    """Who can get into a tenant as it is created, for its first decision row."""
    _lock_oldest_tenant()
    operators = User.objects.filter(is_operator=True)
    return {
        "operators": [user.email for user in operators],
        "switched_off": [user.email for user in operators if not user.is_active],
    }


def _lock_oldest_tenant() -> None:
    """A new tenant and a changed login both wait here, so that neither misses the other."""
    if oldest := Tenant.objects.order_by("pk").first():
        engine.lock_row(oldest)


def tenants_of(user: User, *, role: str | None = None) -> QuerySet[Tenant]:
    """The tenants that a user works in. An operator is an admin of every one."""
    if user.operates:
        return Tenant.objects.all()
    return Tenant.objects.filter(pk__in=[each.tenant_id for each in user.memberships() if role in (None, each.role)])


def actor_in(tenant: Tenant, user: User) -> Actor | None:
    if not user.is_active:
        return None
    if user.operates:
        return Actor.on_page(user.email, Role.ADMIN)
    member = Membership.of(tenant).filter(user=user).first()
    return Actor.on_page(user.email, member.role, member.segments) if member and user.opens(member) else None


def own_actor(user: User) -> Actor:
    """Someone who changes their own login, which takes no role."""
    return Actor(user.email, Role.VIEWER, Channel.PAGE)


def record_in(tenants: Iterable[Tenant], actor: Actor, action: str, **inputs: Any) -> None:
    """The caller holds every tenant's lock."""
    for tenant in tenants:
        with recording(tenant, actor, action) as write:
            write.inputs = inputs


def change_login(actor: Actor, user: User, *, operator: bool | None = None, active: bool | None = None) -> None:
    """Record the change in each tenant that it affects. The caller is an operator, or at the command line."""
    with every_tenant_locked():
        user.refresh_from_db()
        asked = {"operator": (operator, user.is_operator), "active": (active, user.is_active)}
        # Only what changes, so that an edit made behind our back is not adopted along with it.
        changes = {name: new for name, (new, old) in asked.items() if new not in (None, old)}
        if not changes:
            return
        tenants = list(Tenant.objects.all() if "operator" in changes else tenants_of(user))
        before = {tenant: actor_in(tenant, user) for tenant in tenants}
        user.is_operator = bool(changes.get("operator", user.is_operator))
        user.is_active = bool(changes.get("active", user.is_active))
        user.save(update_fields=["is_operator", "is_active"])
        OperatorLink.objects.filter(user=user).delete()
        if operator and "operator" in changes:  # Most tenants hear of this login for the first time.
            changes["active"] = user.is_active
        for tenant in tenants:
            with recording(tenant, actor, LOGIN_CHANGE) as write:
                write.inputs = {"email": user.email, **changes}
                write.result = end_lost_access(tenant, user, before[tenant])


def end_lost_access(tenant: Tenant, user: User, before: Actor | None) -> dict[str, Any]:
    """After a change, end the keys and links that outlived their user's access, so that none comes back with it."""
    now = actor_in(tenant, User.objects.get(pk=user.pk))
    lost = Q(pk__in=[])
    if not (before and now and before.role == now.role == Role.ADMIN):
        lost |= Q(issuer=user)
    if not (before and now):
        lost |= Q(email=user.email)
    Link.of(tenant).filter(lost).delete()
    revoked = [prefix for held in (before, now) for prefix in revoke_owned_keys(tenant, user, beyond=held)]
    return {"keys_revoked": revoked}
