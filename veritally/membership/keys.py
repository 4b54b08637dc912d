"""API keys. The key itself is shown once and never stored."""

import hashlib
import secrets

from django.utils import timezone

from veritally.core.errors import Forbidden, InvalidInput, NotFound
from veritally.core.text import quoted, required_text, storable
from veritally.decisions.services import recording
from veritally.tenants.models import ApiKey, Membership, Tenant, User
from veritally.tenants.roles import PERMISSIONS, Actor, Permission, Role

_PREFIX_CHARS = 11


def secret_digest(secret: str) -> str:
    return hashlib.sha256(storable(secret).encode()).hexdigest()


def key_seal(digest: str) -> str:
    """Ties a key's decision row to its secret, without giving away the digest by which it is looked up."""
    return secret_digest(digest)


def create_key(tenant: Tenant, actor: Actor, *, role: str, name: str = "", owner: Actor | None = None) -> str:
    """Return a new key. Unless an owner is given, it belongs to the person who made it."""
    actor.require(Permission.MANAGE)
    owner = owner or actor
    if role not in Role.values:
        raise InvalidInput(f"A key's role is one of {', '.join(Role.values)}, not {quoted(role)}.")
    if not PERMISSIONS[role] <= PERMISSIONS[owner.role]:
        raise InvalidInput(f"A key cannot do more than its owner, whose role is {owner.role}.")
    secret = f"vt_{secrets.token_hex(4)}_{secrets.token_urlsafe(32)}"
    with recording(tenant, actor, "key.create") as write:
        key = ApiKey(
            tenant=tenant,
            name=required_text(name or role, "key's name", 200),
            role=role,
            prefix=secret[:_PREFIX_CHARS],
            digest=secret_digest(secret),
            owner=User.objects.filter(email=owner.person).first() if owner.person else None,
        )
        if not _within_owners_role(key):  # They lost it while this waited for the lock.
            raise Forbidden(f"{owner.person} can no longer have a key with the {role} role.")
        key.save()
        write.inputs = {"name": key.name, "role": str(role), "prefix": key.prefix, "owner": owner.person}
        write.inputs["seal"] = key_seal(key.digest)
    return secret


def revoke_key(tenant: Tenant, actor: Actor, *, prefix: str) -> None:
    actor.require(Permission.MANAGE)
    prefix = storable(prefix).strip()[:_PREFIX_CHARS]
    with recording(tenant, actor, "key.revoke") as write:
        if not ApiKey.of(tenant).filter(prefix=prefix, revoked_at=None).update(revoked_at=timezone.now()):
            raise NotFound(f"{tenant.slug} has no active key that begins {quoted(prefix)}.")
        write.inputs = {"prefix": prefix}


def revoke_owned_keys(tenant: Tenant, owner: User, *, beyond: str | None) -> list[str]:
    """Revoke the owner's keys that can do more than the role `beyond`, or all. Returns their prefixes."""
    allowed = [role for role, permissions in PERMISSIONS.items() if beyond and permissions <= PERMISSIONS[beyond]]
    keys = ApiKey.of(tenant).filter(owner=owner, revoked_at=None).exclude(role__in=allowed)
    prefixes = list(keys.values_list("prefix", flat=True))
    keys.update(revoked_at=timezone.now())
    return prefixes


def find_key(secret: str) -> ApiKey | None:
    keys = ApiKey.all_tenants.select_related("tenant", "owner")
    key = keys.filter(digest=secret_digest(secret), revoked_at=None).first()
    return key if key and _within_owners_role(key) else None


def _within_owners_role(key: ApiKey) -> bool:
    """Losing a role revokes its keys. This also stops those that an earlier release left unrevoked."""
    if key.owner is None or (key.owner.is_active and key.owner.is_operator):
        return True
    role = Membership.of(key.tenant).filter(user=key.owner, user__is_active=True).values_list("role", flat=True).first()
    return role is not None and PERMISSIONS[key.role] <= PERMISSIONS[role]
