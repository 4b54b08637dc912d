"""Which feeds have which providers' spend on a day: from the usage itself, and in the index kept of that."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from django.db import connection

from veritally.chains import engine
from veritally.chains.write_behind import write_soon
from veritally.core.money import NANOS_PER_UNIT
from veritally.decisions.services import Recording
from veritally.ingest.models import FeedDay, Import, Usage
from veritally.ingest.tables import BOOKED, Tables
from veritally.tenants.models import Tenant


class DaySpend(NamedTuple):
    feed: str
    provider: str
    has_buckets: bool
    has_calls: bool
    has_unidentified: bool
    """Whether it has rows from a file without ids."""
    nanos: int


def spend_on(tenant: Tenant, day: str, tables: Tables = BOOKED) -> list[DaySpend]:
    live = f"CASE WHEN effect = '{Usage.Effect.REVERSAL.value}' THEN -1 ELSE 1 END"
    imports = f"SELECT decision FROM {Import._meta.db_table} WHERE tenant_id = %(tenant)s"
    # Only an import reverses rows, and the one being booked is not recorded yet.
    from_file = f"(original IS NOT NULL OR decision IN ({imports}))"
    with connection.cursor() as cursor:
        # Units and fractions are summed apart, to stay within 64 bits.
        cursor.execute(
            f"""SELECT u.feed, provider, SUM(buckets) > 0, SUM(live) > SUM(buckets), SUM(unidentified) > 0,
                       SUM(nanos / {NANOS_PER_UNIT}), SUM(nanos %% {NANOS_PER_UNIT}) FROM (
                  SELECT feed, position, SUM({live}) AS live, SUM(CASE WHEN bucket THEN {live} ELSE 0 END) AS buckets,
                         SUM(CASE WHEN identity IS NULL AND {from_file} THEN {live} ELSE 0 END) AS unidentified,
                         CAST(SUM(nanos) AS bigint) AS nanos
                  FROM {tables.usage.read_from()} WHERE tenant_id = %(tenant)s AND day = %(day)s AND nanos <> 0
                  GROUP BY feed, position
                ) u JOIN {tables.positions._meta.db_table} p ON p.tenant_id = %(tenant)s AND p.seq = u.position
                GROUP BY u.feed, provider HAVING SUM(live) > 0 ORDER BY u.feed, provider""",
            {"tenant": tenant.pk, "day": day},
        )
        return [DaySpend._make([*row[:5], int(row[5]) * NANOS_PER_UNIT + int(row[6])]) for row in cursor.fetchall()]


def note_spend(
    write: Recording, feed: str, day: str, providers: Collection[str], *, buckets: bool, live: bool, booked: bool = True
) -> None:
    """What is only measured never stands, so it overlaps nothing."""
    write_soon(_store, [(write.tenant.pk, day, feed, name, buckets, live, booked, write.now) for name in providers])


def _store(rows: Sequence[engine.Row]) -> None:
    engine.upsert(
        FeedDay,
        ("tenant_id", "day", "feed", "provider", "buckets", "live", "standing", "received_at"),
        list(dict.fromkeys(rows)),  # A day comes again with a restatement from the next.
        "(tenant_id, day, feed, provider, buckets, live) "
        "DO UPDATE SET standing = excluded.standing, received_at = excluded.received_at",
    )


def note_reversals(tenant: Tenant, days: Collection[str]) -> None:
    """Call it once the posting is saved."""
    for day in days:
        found = {(spend.feed, spend.provider): spend for spend in spend_on(tenant, day)}
        for row in FeedDay.of(tenant).filter(day=day):
            spend = found.get((row.feed, row.provider))
            row.standing = bool(spend and (spend.has_buckets if row.buckets else spend.has_calls))
            row.save(update_fields=["standing"])
