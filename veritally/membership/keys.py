"""API keys. The key itself is shown once and never stored."""

import hashlib
import secrets
from datetime import date

from django.utils import timezone

from veritally.core.errors import Forbidden, InvalidInput, NotFound
from veritally.core.limits import Limit, limit_text, within
from veritally.core.text import quoted, required_text, storable
from veritally.decisions.services import recording
from veritally.tenants.models import ApiKey, Membership, Tenant, User
from veritally.tenants.roles import PERMISSIONS, Actor, Permission, Role, check_limit

_PREFIX_CHARS = 11


def secret_digest(secret: str) -> str:
    return hashlib.sha256(storable(secret).encode()).hexdigest()


def key_seal(digest: str) -> str:
    """Ties a key's decision row to its secret, without giving away the digest by which it is looked up."""
    return secret_digest(digest)


def create_key(
    tenant: Tenant,
    actor: Actor,
    *,
    role: str,
    name: str = "",
    owner: Actor | None = None,
    segments: Limit | None = None,
    expires_on: date | None = None,
) -> str:
    """Return a new key. Unless an owner is given, it belongs to the person who made it. It takes on their limit."""
    actor.require(Permission.MANAGE)
    owner = owner or actor
    if role not in Role.values:
        raise InvalidInput(f"A key's role is one of {', '.join(Role.values)}, not {quoted(role)}.")
    if not PERMISSIONS[role] <= PERMISSIONS[owner.role]:
        raise InvalidInput(f"A key cannot do more than its owner, whose role is {owner.role}.")
    segments = owner.segments | (segments or {})
    check_limit(role, segments)
    if not within(segments, owner.segments):
        raise InvalidInput(f"A key cannot see more than its owner, who is limited to {limit_text(owner.segments)}.")
    if expires_on and expires_on < tenant.today():
        raise InvalidInput(f"{expires_on} has passed, so the key would never work.")
    secret = f"vt_{secrets.token_hex(4)}_{secrets.token_urlsafe(32)}"
    with recording(tenant, actor, "key.create") as write:
        key = ApiKey(
            tenant=tenant,
            name=required_text(name or role, "key's name", 200),
            role=role,
            prefix=secret[:_PREFIX_CHARS],
            digest=secret_digest(secret),
            owner=User.objects.filter(email=owner.person).first() if owner.person else None,
            segments=segments,
            expires_on=expires_on,
        )
        if not _within_owners_role(key):  # They lost it while this waited for the lock.
            raise Forbidden(f"{owner.person} can no longer have a key with the {role} role.")
        key.save()
        write.inputs = {"name": key.name, "role": str(role), "prefix": key.prefix, "owner": owner.person}
        write.inputs["seal"] = key_seal(key.digest)
        write.inputs |= {"segments": segments} if segments else {}
        write.inputs |= {"expires_on": expires_on.isoformat()} if expires_on else {}
    return secret


def revoke_key(tenant: Tenant, actor: Actor, *, prefix: str) -> None:
    actor.require(Permission.MANAGE)
    prefix = storable(prefix).strip()[:_PREFIX_CHARS]
    with recording(tenant, actor, "key.revoke") as write:
        if not ApiKey.of(tenant).filter(prefix=prefix, revoked_at=None).update(revoked_at=timezone.now()):
            raise NotFound(f"{tenant.slug} has no active key that begins {quoted(prefix)}.")
        write.inputs = {"prefix": prefix}


def revoke_owned_keys(tenant: Tenant, owner: User, *, beyond: Actor | None) -> list[str]:
    """Revoke the owner's keys that can do or see more than `beyond`, or all. Returns their prefixes."""
    owned = ApiKey.of(tenant).filter(owner=owner, revoked_at=None).order_by("pk")
    ended = [key for key in owned if not (beyond and _no_more_than(key, beyond))]
    owned.filter(pk__in=[key.pk for key in ended]).update(revoked_at=timezone.now())
    return [key.prefix for key in ended]


def _no_more_than(key: ApiKey, owner: Actor | Membership) -> bool:
    return PERMISSIONS[key.role] <= PERMISSIONS[owner.role] and within(key.segments, owner.segments)


def find_key(secret: str, *, even_expired: bool = False) -> ApiKey | None:
    keys = ApiKey.all_tenants.select_related("tenant", "owner")
    key = keys.filter(digest=secret_digest(secret), revoked_at=None).first()
    return key if key and (even_expired or not key.expired) and _within_owners_role(key) else None


def _within_owners_role(key: ApiKey) -> bool:
    """Losing a role revokes its keys. This also stops those that an earlier release left unrevoked."""
    if key.owner is None or (key.owner.is_active and key.owner.is_operator):
        return True
    member = Membership.of(key.tenant).filter(user=key.owner, user__is_active=True).first()
    return member is not None and _no_more_than(key, member)
