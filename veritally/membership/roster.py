"""Everyone who can get into a tenant."""

from dataclasses import dataclass

from django.db.models import Q

from veritally.tenants.models import Membership, Tenant, User
from veritally.tenants.roles import Role


@dataclass(frozen=True)
class Person:
    email: str
    role: str
    """What they can do, which for an operator is everything, whatever role they were given."""
    operator: bool
    active: bool

    @property
    def marks(self) -> list[str]:
        return ["Operator"] * self.operator + ["Switched off"] * (not self.active)


def roster(tenant: Tenant) -> list[Person]:
    members = Membership.of(tenant)
    roles = dict(members.values_list("user", "role"))
    return [
        Person(user.email, Role.ADMIN.value if user.is_operator else roles[user.pk], user.is_operator, user.is_active)
        for user in User.objects.filter(Q(is_operator=True) | Q(pk__in=roles))
    ]
