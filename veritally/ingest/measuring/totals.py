"""What a measuring feed saw, added up."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from django.db import connection

from veritally.core.days import last_day
from veritally.core.money import NANOS_PER_UNIT
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import MeasuredPosition, MeasuredUsage, Recoding
from veritally.ingest.tables import measuring_feeds as measuring_feeds
from veritally.tenants.models import Tenant

By = Literal["account", "agent", "principal", "model"]


class Measured(NamedTuple):
    provider: str
    name: str | None
    """The coding, agent, principal or model."""
    nanos: int
    input_tokens: int
    output_tokens: int


def measured(tenant: Tenant, feed: str, month: str, by: By) -> Iterator[Measured]:
    """The month's totals by provider and one more thing, leaving out those that have come to nothing."""
    latest = (
        f"(SELECT r.account FROM {Recoding._meta.db_table} r WHERE r.tenant_id = %(tenant)s AND r.position = p.seq "
        "ORDER BY r.seq DESC LIMIT 1)"
    )
    name = {"account": f"COALESCE({latest}, p.account)", "agent": "agent", "principal": "principal", "model": "model"}
    with connection.cursor() as cursor:
        # Units and fractions are summed apart, to stay within 64 bits.
        cursor.execute(
            f"""SELECT provider, {name[by]}, SUM(units), SUM(fractions), SUM(tokens_in), SUM(tokens_out) FROM (
                  SELECT position, SUM(nanos / {NANOS_PER_UNIT}) AS units, SUM(nanos %% {NANOS_PER_UNIT}) AS fractions,
                         SUM(input_tokens) AS tokens_in, SUM(output_tokens) AS tokens_out
                  FROM {MeasuredUsage.read_from()}
                  WHERE tenant_id = %(tenant)s AND day BETWEEN %(first)s AND %(last)s AND feed = %(feed)s
                  GROUP BY position
                ) u JOIN {MeasuredPosition._meta.db_table} p ON p.tenant_id = %(tenant)s AND p.seq = u.position
                GROUP BY 1, 2""",
            {"tenant": tenant.pk, "feed": feed, "first": f"{month}-01", "last": str(last_day(month))},
        )
        rows = cursor.fetchall()
    for provider, its_name, units, fractions, *tokens in rows:
        figures = (int(units) * NANOS_PER_UNIT + int(fractions), *(int(count or 0) for count in tokens))
        if any(figures):
            yield Measured(provider, its_name, *figures)


def measured_by_coding(
    tenant: Tenant, feed: str, month: str, providers: Collection[str] | None = None
) -> dict[str, dict[str, int]]:
    """Nanos by provider and coding. What no rule takes is on Unallocated. A refund can leave a total negative."""
    found = defaultdict[str, dict[str, int]](dict)
    for row in measured(tenant, feed, month, "account"):
        if row.nanos and row.name and (providers is None or row.provider in providers):
            found[row.provider][row.name] = row.nanos
    return {provider: dict(sorted(codings.items())) for provider, codings in sorted(found.items())}


def held_rows(tenant: Tenant, feed: str, month: str) -> int:
    """How many of the month's rows wait in the held queue, and so are in no total yet."""
    return open_held_rows(tenant).filter(feed=feed, day__range=(f"{month}-01", last_day(month))).count()
