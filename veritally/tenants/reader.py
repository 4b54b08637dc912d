"""The one way in for reading a tenant's spend, and the one place where a viewer's limit is enforced."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from django.apps import apps
from django.db.models import Q, QuerySet

from veritally.core.codings import account_of, value_at
from veritally.core.limits import Limit
from veritally.tenants.models import Tenant, TenantOwned
from veritally.tenants.roles import SCHEDULE, Actor, Permission

_Row = TypeVar("_Row", bound=TenantOwned)


def has_value(column: str, place: int, codes: Iterable[str]) -> Q:
    """Selects the rows whose coding in this column has one of these values at this place."""
    either = "|".join(map(re.escape, codes))
    return Q(**{f"{column}__regex": f"^([^/]*/){{{place}}}({either})(/|$)"}) if either else Q(pk__in=[])


@dataclass(frozen=True)
class Reader:
    """Someone who may read these books. What they may see of them is decided here, and nowhere else."""

    tenant: Tenant
    actor: Actor

    def __post_init__(self) -> None:
        self.actor.require(Permission.READ_OWN)

    @classmethod
    def unrestricted(cls, tenant: Tenant) -> Self:
        """For a service's own checks and workings, which must see everything whoever asked."""
        return cls(tenant, SCHEDULE)

    @property
    def limit(self) -> Limit:
        return self.actor.segments

    def of(self, model: type[_Row]) -> QuerySet[_Row]:
        rows = model.of(self.tenant)
        return rows.filter(self._rule(model._meta.label)) if self.limit else rows

    @property
    def whole_books(self) -> Tenant:
        """For a query that writes use too, such as a reconciliation, and that has no meaning for part of the books."""
        self.actor.require(Permission.READ)
        return self.tenant

    def sees(self, coding: str) -> bool:
        """Whether it is within their limit. A pattern is, if all that it selects is."""
        return all(value_at(coding, place) in codes for place, codes in self._limit_by_place)

    def seen_in(self, column: str) -> Q:
        """Selects the rows whose coding in this column they see."""
        return Q(*(has_value(column, place, codes) for place, codes in self._limit_by_place))

    def _rule(self, model: str) -> Q:
        """Which rows a limited reader gets. A model that is not named here is refused.

        A transfer is theirs if either side is, so its other side is among the columns. `Sides` leaves that out.
        """
        match model:
            case "ledger.Entry" | "ledger.DailyBalance":
                return self.seen_in("account")
            case "adjustments.Move":
                return self.seen_in("from_account") | self.seen_in("to_account")
            case "adjustments.Adjustment":
                return self.seen_in("debit_account") | self.seen_in("credit_account")
            case "adjustments.Step":
                return Q(adjustment__in=self._own("adjustments.Adjustment").values("seq"))
            case "ledger.Position":
                return self.seen_in("account") | Q(seq__in=self._own("adjustments.Move").values("position"))
            case "ledger.Account":
                return Q(code__in=sorted(set(map(account_of, self._codings))))
            case "ledger.Segment":
                return Q()
            case "ledger.SegmentValue":
                used = {key: {value_at(each, place) for each in self._codings} for key, place in self._places.items()}
                values = (Q(segment=key, code__in=codes) for key, codes in (used | self.limit).items())
                return Q(*values, _connector=Q.OR)
        raise self.actor.beyond_limit()

    def _own(self, model: str) -> QuerySet[Any]:
        return self._all(model).filter(self._rule(model))

    def _all(self, model: str) -> QuerySet[Any]:
        """By label, since these models are in the layers above."""
        rows: QuerySet[Any] = apps.get_model(model).of(self.tenant)
        return rows

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(self._all("ledger.Segment").values_list("key", "place"))

    @cached_property
    def _limit_by_place(self) -> list[tuple[int, list[str]]]:
        """A limit on a segment that is not there selects nothing."""
        return [(self._places[key], codes) if key in self._places else (1, []) for key, codes in self.limit.items()]

    @cached_property
    def _codings(self) -> set[str]:
        """Those of theirs that have postings or a budget. They see the names of no other accounts and values."""
        posted = self._own("ledger.DailyBalance").values_list("account", flat=True).distinct()
        budgets = self._all("analysis.BudgetMonth").values_list("lines", flat=True)
        return {*posted, *filter(self.sees, {pattern for lines in budgets for pattern, _ in json.loads(lines)})}
