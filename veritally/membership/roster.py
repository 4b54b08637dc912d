"""Everyone who can get into a tenant."""

from dataclasses import dataclass, field

from django.db.models import Q

from veritally.core.limits import Limit
from veritally.tenants.models import Membership, Tenant, User
from veritally.tenants.roles import Role


@dataclass(frozen=True)
class Person:
    email: str
    role: str
    """What they can do, which for an operator is everything, whatever role they were given."""
    operator: bool
    active: bool
    segments: Limit = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    """Those at the provider that their role comes from."""

    @property
    def marks(self) -> list[str]:
        return ["Operator"] * self.operator + ["Switched off"] * (not self.active)


def roster(tenant: Tenant) -> list[Person]:
    members = {member.user_id: member for member in Membership.of(tenant)}
    users = User.objects.filter(Q(is_operator=True) | Q(pk__in=members))
    return [_person(user, None if user.is_operator else members[user.pk]) for user in users]


def _person(user: User, member: Membership | None) -> Person:
    if member is None:
        return Person(user.email, Role.ADMIN.value, True, user.is_active)
    return Person(user.email, member.role, False, user.is_active, member.segments, member.groups)
