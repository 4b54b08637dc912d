"""Roles from the provider's groups. A role that an admin gave by hand is never touched here."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

from veritally.chains.writer import tenant_lock
from veritally.core.errors import NotFound, Refused
from veritally.core.limits import Limit, combined
from veritally.core.text import quoted, required_text
from veritally.decisions.services import recording
from veritally.membership import members
from veritally.tenants.models import GroupRole, Identity, Membership, Tenant, User
from veritally.tenants.roles import MEMBER_ROLES, SCHEDULE, Actor, Permission, Role, check_limit

_PROVIDER = replace(SCHEDULE, label="single sign-on")


def set_group(tenant: Tenant, actor: Actor, *, group: str, role: str, segments: Limit | None = None) -> GroupRole:
    """A limit stays as it is unless `segments` is given, which may be empty."""
    actor.require(Permission.MANAGE)
    group, role = required_text(group, "group's name", 255), members.clean_role(role)
    with tenant_lock(tenant):
        with recording(tenant, actor, "group.set") as write:
            if segments is None:
                segments = members.kept_limit(GroupRole.of(tenant).filter(group=group).first(), group, role)
            check_limit(role, segments)
            given = {"role": role, "segments": segments}
            mapped, _ = GroupRole.all_tenants.update_or_create(tenant=tenant, group=group, defaults=given)
            write.inputs = {"group": group, **given}
        _follow_mapping(tenant, actor)
    return mapped


def remove_group(tenant: Tenant, actor: Actor, *, group: str) -> None:
    actor.require(Permission.MANAGE)
    group = required_text(group, "group's name", 255)
    with tenant_lock(tenant):
        with recording(tenant, actor, "group.remove") as write:
            if not GroupRole.of(tenant).filter(group=group).delete()[0]:
                raise NotFound(f"The group {quoted(group)} has no role in {tenant.slug}.")
            write.inputs = {"group": group}
        _follow_mapping(tenant, actor)


def _follow_mapping(tenant: Tenant, actor: Actor) -> None:
    """At once, and not at each member's next sign-in, which their keys would outlast."""
    admins = Membership.of(tenant).filter(role=Role.ADMIN, user__is_active=True)
    had_admin = admins.exists()
    for member in Membership.of(tenant).select_related("identity__user").order_by("pk"):
        if member.groups and member.identity:
            _follow_in(tenant, actor, member.identity, member.groups)
    if had_admin and not admins.exists():
        raise Refused("That would leave no admin. Make someone else an admin first.")


def tenants_mapping(groups: Collection[str]) -> set[int]:
    return {tenant for tenant, group in GroupRole.all_tenants.values_list("tenant", "group") if group in groups}


def follow(identity: Identity, groups: Collection[str], actor: Actor = _PROVIDER) -> None:
    """Give, change and take away roles, so that they are those of these groups."""
    held = {member.tenant_id for member in Membership.all_tenants.filter(identity=identity) if member.groups}
    # Whoever linked it through one tenant's link may not be the person whose name would appear in another.
    may_join = identity.user.is_active and (identity.whole or identity.email_matched)
    for tenant in Tenant.objects.filter(pk__in=held | (tenants_mapping(groups) if may_join else set())):
        with tenant_lock(tenant):
            _follow_in(tenant, actor, identity, groups)


def _follow_in(tenant: Tenant, actor: Actor, identity: Identity, groups: Collection[str]) -> None:
    user = User.objects.get(pk=identity.user_id)
    member = Membership.of(tenant).filter(user=user).first()
    if member and not (member.groups and member.identity_id == identity.pk):
        return
    mapped = sorted((each for each in GroupRole.of(tenant) if each.group in groups), key=lambda each: each.group)
    if mapped:
        names = [each.group for each in mapped]
        role = max((each.role for each in mapped), key=MEMBER_ROLES.index)
        limit = reduce(combined, (each.segments for each in mapped if each.role == role))
        if member is None or (member.role, member.segments, member.groups) != (role, limit, names):
            with recording(tenant, actor, "member.set") as write:
                members.store_role(write, user, role, limit, groups=names, identity=identity)
                write.inputs["groups"] = names
                write.reason = f"The role comes from their groups: {', '.join(names)}."
    elif member:
        with recording(tenant, actor, "member.remove") as write:
            members.end_role(write, member)
            write.inputs["groups"] = []
            write.reason = "None of their groups has a role any more."
