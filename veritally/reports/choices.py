"""The values that a filter can take in a tenant."""

from django.db.models import Max, Min

from ledger.models import DailyBalance, Position
from veritally.core.days import month_of, months_between
from veritally.tenants.models import Tenant

MAX_CHOICES = 1000


def months_in_use(tenant: Tenant) -> list[str]:
    """From the first posting's month to the last's."""
    span = DailyBalance.of(tenant).aggregate(first=Min("day"), last=Max("day"))
    return months_between(month_of(span["first"]), month_of(span["last"])) if span["first"] else []


def values_in_use(tenant: Tenant, dimension: str) -> list[str | None]:
    values = Position.of(tenant).values_list(dimension, flat=True).order_by(dimension).distinct()[:MAX_CHOICES]
    return sorted(values, key=lambda value: (value is None, (value or "").casefold()))
