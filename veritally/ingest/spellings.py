"""Giving a vendor the one spelling that a tenant's books have for it. Stored names stay as they are."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet

from veritally.chains.kept_sql import kept_sql
from veritally.core.spelling import vendor_key
from veritally.formats.charges import ChargeColumns, Read, Skipped
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import FeedDay, HeldRow, MeasuringFeed
from veritally.tenants.models import Tenant

_LOOKED_UP_SINGLY = 10


def _booked(tenant: Tenant) -> QuerySet[FeedDay]:
    return FeedDay.of(tenant).filter(Q(standing=True) | Q(feed__in=MeasuringFeed.of(tenant).values("feed")))


@kept_sql
def _day_with(tenant: Tenant, provider: str) -> QuerySet[Any, Any]:
    return _booked(tenant).filter(provider=provider).values_list("pk")[:1]


class Spellings:
    """For a vendor that is new to the books, the first spelling met. Files imported together share one of these."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._chosen: dict[str, str] = {}

    def of(self, name: str) -> str:
        """Books that already have two spellings keep both, each with its own rows."""
        if name not in self._chosen:
            # Nearly every live request names a booked provider, which is quicker to find than the list of all.
            is_booked = len(self._chosen) < _LOOKED_UP_SINGLY and _day_with(self._tenant, name)
            self._chosen[name] = name if is_booked else self._among_all(name)
        return self._chosen[name]

    def applied(self, rows: Iterable[Read]) -> Iterator[Read]:
        unchanged: set[str] = set()
        for row in rows:
            if isinstance(row, ChargeColumns):
                names = {name: self.of(name) for name in dict.fromkeys(row.provider)}
                yield row.having(provider=tuple(map(names.__getitem__, row.provider)))
            elif isinstance(row, Skipped) or row.provider in unchanged:
                yield row
            elif (name := self.of(row.provider)) == row.provider:
                unchanged.add(name)
                yield row
            else:
                yield row._replace(provider=name)

    def _among_all(self, name: str) -> str:
        return name if name in self._booked_names else self._by_key.setdefault(vendor_key(name), name)

    @cached_property
    def _booked_names(self) -> set[str]:
        return set(_booked(self._tenant).values_list("provider", flat=True).distinct())

    @cached_property
    def _by_key(self) -> dict[str, str]:
        """A booked spelling wins over that of rows which wait to be booked."""
        waiting = open_held_rows(self._tenant).filter(reason__in=HeldRow.FIXABLE).values_list("provider", flat=True)
        return {vendor_key(name): name for name in (*sorted(waiting.distinct()), *sorted(self._booked_names))}
