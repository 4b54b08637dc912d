"""The one way in for reading a tenant's spend."""

from dataclasses import dataclass
from typing import Self, TypeVar

from django.db.models import QuerySet

from veritally.tenants.models import Tenant, TenantOwned
from veritally.tenants.roles import SCHEDULE, Actor, Permission

_Row = TypeVar("_Row", bound=TenantOwned)


@dataclass(frozen=True)
class Reader:
    """Someone who may read these books. What they may see of them is decided here, and nowhere else."""

    tenant: Tenant
    actor: Actor

    def __post_init__(self) -> None:
        self.actor.require(Permission.READ)

    @classmethod
    def unrestricted(cls, tenant: Tenant) -> Self:
        """For a service's own checks, which must see everything whoever asked."""
        return cls(tenant, SCHEDULE)

    def of(self, model: type[_Row]) -> QuerySet[_Row]:
        return model.of(self.tenant)

    @property
    def whole_books(self) -> Tenant:
        """For a query that writes use too, such as a reconciliation, and that has no meaning for part of the books."""
        return self.tenant
