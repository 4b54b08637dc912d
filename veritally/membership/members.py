"""Users and their roles in a tenant."""

from typing import Any

from axes.utils import reset
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from veritally.chains.writer import tenant_lock
from veritally.core.errors import InvalidInput, NotFound, Refused
from veritally.core.limits import Limit, limit_text
from veritally.core.text import quoted, storable
from veritally.decisions.services import Recording, recording
from veritally.membership.logins import actor_in as actor_in
from veritally.membership.logins import change_login, end_lost_access, every_tenant_locked
from veritally.membership.logins import tenants_of as tenants_of
from veritally.membership.passwords import hashed, set_member_password
from veritally.membership.passwords import new_password as new_password
from veritally.membership.passwords import set_password as set_password
from veritally.tenants.models import GroupRole, Link, Membership, Tenant, User
from veritally.tenants.roles import COMMAND_LINE, MEMBER_ROLES, Actor, Permission, Role, check_limit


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


@transaction.atomic
def create_user(*, email: str, password: str | None, operator: bool = False) -> User:
    """With no password of its own, the login opens only the tenants for which one is set."""
    user = User(email=clean_email(email))
    if User.objects.filter(email=user.email).exists():
        raise Refused(f"There is already a user {user.email}.")
    user.password = make_password(None) if password is None else hashed(user, password)
    user.save()
    reset(username=user.email)  # Lifts any lock-out.
    if operator:
        change_login(COMMAND_LINE, user, operator=True)
    return user


def find_user(email: str) -> User | None:
    return User.objects.filter(email=clean_email(email)).first()


def get_user(email: str) -> User:
    if (user := find_user(email)) is None:
        raise NotFound(f"There is no user {email}.")
    return user


def find_member(tenant: Tenant, email: str) -> Membership:
    member = Membership.of(tenant).select_related("user").filter(user__email=clean_email(email)).first()
    if member is None:
        raise NotFound(f"{quoted(email)} is not a member of {tenant.slug}.")
    return member


def needs_password(tenant: Tenant, user: User | None) -> bool:
    """Whether they have none that would open this tenant."""
    if user is None:
        return True
    return not (user.has_usable_password() or Membership.of(tenant).filter(user=user, password__isnull=False).exists())


def admit(
    tenant: Tenant,
    actor: Actor,
    *,
    email: str,
    role: str,
    password: str,
    operator: bool = False,
    segments: Limit | None = None,
) -> bool:
    """Give a role to a login, which is made if need be. Returns whether it took the password, having none here."""
    if operator and segments:
        raise InvalidInput("An operator sees every tenant whole, and so takes no limit.")
    with every_tenant_locked() if operator else tenant_lock(tenant):
        user = None if operator else find_user(email)
        takes_password = needs_password(tenant, user)
        user = user or create_user(email=email, password=password)
        for_this_tenant = password if needs_password(tenant, user) else None
        set_role(tenant, actor, user=user, role=role, password=for_this_tenant, segments=segments)
        if operator:
            change_login(actor, user, operator=True)
    return takes_password


def set_role(
    tenant: Tenant, actor: Actor, *, user: User, role: str, password: str | None = None, segments: Limit | None = None
) -> Membership:
    """Make a user a member, or change their role. Keys and links of theirs that could do more are ended.

    A `password` opens this tenant alone. A limit stays as it is unless `segments` is given, which may be empty.
    """
    actor.require(Permission.MANAGE)
    role = clean_role(role)
    with recording(tenant, actor, "member.set") as write:
        user = User.objects.get(pk=user.pk)
        if role != Role.ADMIN:
            refuse_operator(user)
            _keep_an_admin(tenant, user)
        present = Membership.of(tenant).filter(user=user).first()
        refuse_role_from_groups(present)
        if segments is None:
            segments = kept_limit(present, user.email, role)
        check_limit(role, segments)
        member = store_role(write, user, role, segments)
        if password is not None:
            set_member_password(member, password)
            write.inputs["password_set"] = True
    return member


def store_role(write: Recording, user: User, role: str, segments: Limit, **more: Any) -> Membership:
    tenant, before = write.tenant, actor_in(write.tenant, user)
    Link.of(tenant).filter(email=user.email, role__isnull=False).delete()
    given = {"role": role, "segments": segments, **more}
    member, joined = Membership.all_tenants.update_or_create(tenant=tenant, user=user, defaults=given)
    write.inputs = {"email": user.email, "role": role} | ({"segments": segments} if segments else {})
    if joined:  # The tenant was not told of changes to a login that it did not have.
        write.inputs["active"] = user.is_active
    write.result = end_lost_access(tenant, user, before)
    return member


def end_role(write: Recording, member: Membership) -> None:
    member.delete()
    write.inputs = {"email": member.user.email}
    write.result = end_lost_access(write.tenant, member.user, None)


def kept_limit(holder: Membership | GroupRole | None, name: str, role: str) -> Limit:
    """For a change of role that says nothing of the limit."""
    limit: Limit = holder.segments if holder else {}
    if limit and role != Role.VIEWER:
        message = f"{name} is limited to {limit_text(limit)}, and the {role} role sees everything."
        raise Refused(f"{message} If that is meant, lift the limit as well.", option="no_limit")
    return limit


def refuse_role_from_groups(member: Membership | None) -> None:
    if member and member.groups:
        raise Refused(
            f"{member.user.email} has their role from their groups ({', '.join(member.groups)}), and signs in only by "
            "single sign-on. Change their groups or a group's role, or remove them and then invite them."
        )


def change_role(tenant: Tenant, actor: Actor, *, email: str, role: str, segments: Limit | None = None) -> None:
    """Unlike `set_role`, this lets nobody in."""
    with tenant_lock(tenant):
        if role != Role.ADMIN:
            refuse_operator(find_user(email))
        set_role(tenant, actor, user=find_member(tenant, email).user, role=role, segments=segments)


def remove_member(tenant: Tenant, actor: Actor, *, email: str) -> None:
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "member.remove") as write:
        refuse_operator(find_user(email))
        member = find_member(tenant, email)
        _keep_an_admin(tenant, member.user)
        end_role(write, member)


def refuse_operator(user: User | None) -> None:
    if user and user.is_operator:
        raise Refused(
            f"{user.email} is an operator, and so an admin of every tenant, whatever is set here. "
            "First have another operator end that in Django admin, under Users, or end it on the server.",
            code="operator",
            command=f"user set {user.email} --no-operator",
        )


def _keep_an_admin(tenant: Tenant, leaving: User) -> None:
    admins = Membership.of(tenant).filter(role=Role.ADMIN, user__is_active=True)
    if list(admins.values_list("user", flat=True)) == [leaving.pk]:
        raise Refused(f"{leaving.email} is the only admin. Make someone else an admin first.")
