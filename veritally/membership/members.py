"""Users and their roles in a tenant."""

import secrets

from axes.utils import reset
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import QuerySet

from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.text import quoted, storable
from veritally.decisions.services import recording
from veritally.membership.keys import revoke_owned_keys
from veritally.tenants.models import Link, Membership, Tenant, User
from veritally.tenants.roles import MEMBER_ROLES, Actor, Permission, Role


def clean_email(email: str) -> str:
    email = storable(email).strip().lower()
    try:
        validate_email(email if len(email) <= 254 else "")
    except ValidationError:
        raise InvalidInput(f"{quoted(email)} is not an email address.") from None
    return email


def clean_role(role: str) -> str:
    if role not in MEMBER_ROLES:
        raise InvalidInput(f"A member's role is one of {', '.join(MEMBER_ROLES)}, not {quoted(role)}.")
    return str(role)


def new_password() -> str:
    return "-".join(secrets.token_hex(3) for _ in range(4))


def set_password(user: User, password: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise InvalidInput(" ".join(error.messages)) from None
    user.set_password(password)
    user.save()
    reset(username=user.email)  # Lifts any lock-out.


def create_user(*, email: str, password: str, operator: bool = False) -> User:
    user = User(email=clean_email(email), is_operator=operator)
    if User.objects.filter(email=user.email).exists():
        raise Refused(f"There is already a user {user.email}.")
    set_password(user, password)
    return user


def find_user(email: str) -> User | None:
    return User.objects.filter(email=clean_email(email)).first()


def find_member(tenant: Tenant, email: str) -> Membership:
    member = Membership.of(tenant).select_related("user").filter(user__email=clean_email(email)).first()
    if member is None:
        raise NotFound(f"{quoted(email)} is not a member of {tenant.slug}.")
    return member


def tenants_of(user: User, *, role: str | None = None) -> QuerySet[Tenant]:
    """The tenants that a user works in. An operator is an admin of every one."""
    if user.is_operator:
        return Tenant.objects.all()
    memberships = Membership.all_tenants.filter(user=user, **({"role": role} if role else {}))
    return Tenant.objects.filter(pk__in=memberships.values("tenant"))


def actor_in(tenant: Tenant, user: User) -> Actor | None:
    if not user.is_active:
        return None
    if user.is_operator:
        return Actor.on_page(user.email, Role.ADMIN)
    member = Membership.of(tenant).filter(user=user).first()
    return Actor.on_page(user.email, member.role) if member else None


def set_role(tenant: Tenant, actor: Actor, *, user: User, role: str) -> Membership:
    """Make a user a member, or change their role. Keys of theirs that could do more are revoked."""
    actor.require(Permission.MANAGE)
    role = clean_role(role)
    with recording(tenant, actor, "member.set") as write:
        if role != Role.ADMIN:
            _keep_an_admin(tenant, user)
        Link.of(tenant).filter(email=user.email, role__isnull=False).delete()
        member, _ = Membership.all_tenants.update_or_create(tenant=tenant, user=user, defaults={"role": role})
        write.inputs = {"email": user.email, "role": role}
        write.result = {"keys_revoked": revoke_owned_keys(tenant, user, beyond=role)}
    return member


def remove_member(tenant: Tenant, actor: Actor, *, email: str) -> None:
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "member.remove") as write:
        member = find_member(tenant, email)
        _keep_an_admin(tenant, member.user)
        member.delete()
        write.inputs = {"email": member.user.email}
        write.result = {"keys_revoked": revoke_owned_keys(tenant, member.user, beyond=None)}


def _keep_an_admin(tenant: Tenant, leaving: User) -> None:
    if list(Membership.of(tenant).filter(role=Role.ADMIN).values_list("user", flat=True)) == [leaving.pk]:
        raise Refused(f"{leaving.email} is the only admin. Make someone else an admin first.")
