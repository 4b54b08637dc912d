"""Tracing a record that fails verification to the import and the file that it came from."""

from contextlib import suppress
from dataclasses import replace

from django.db import DatabaseError, connection, transaction

from ledger.models import Entry
from veritally.audit.report import Origin
from veritally.core.money import NANOS_PER_CENT
from veritally.core.text import printable
from veritally.ingest.models import Import, Usage
from veritally.tenants.models import Tenant

# A day's entry carries its position's remainder, so it is within a cent of that day's usage.
_UNLIKE_ITS_ENTRY = f"""
    SELECT CAST(day AS text), MIN(first), MAX(last), SUM(uses), MAX(entry) FROM (
        SELECT position, day, MIN(seq) AS first, MAX(seq) AS last, COUNT(*) AS uses, 0 AS entry, SUM(nanos) AS nanos
            FROM {Usage.read_from()} WHERE tenant_id = %(tenant)s AND seq BETWEEN %(first)s AND %(last)s
                AND last_seq >= %(first)s AND first_seq <= %(last)s
            GROUP BY position, day
        UNION ALL SELECT position, usage_day, NULL, NULL, 0, seq, -amount_cents * {NANOS_PER_CENT}
            FROM {Entry._meta.db_table} WHERE tenant_id = %(tenant)s AND decision = %(decision)s
    ) sides GROUP BY position, day HAVING SUM(uses) > 0 AND ABS(SUM(nanos)) > {NANOS_PER_CENT} ORDER BY 2 LIMIT 1
"""


def origin_of(tenant: Tenant, decision: int) -> Origin:
    """Of the records that this decision row wrote."""
    imports = Import.of(tenant).filter(decision=decision) if isinstance(decision, int) else Import.of(tenant).none()
    found = imports.values_list("seq", "name").first()
    return Origin(decision, found[0], printable(str(found[1]))) if found else Origin(decision)


def origin_of_usage(tenant: Tenant, decision: int, first: int, last: int) -> Origin:
    """One digest covers the whole run, but a changed amount also differs from the entry that it was posted in."""
    origin, found = origin_of(tenant, decision), None
    # An edited amount may overflow the sum. The run is then as close as we can come.
    with suppress(DatabaseError), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(_UNLIKE_ITS_ENTRY, {"tenant": tenant.pk, "decision": decision, "first": first, "last": last})
        found = cursor.fetchone()
    if found is None:
        return origin
    day, lowest, highest, rows, entry = found
    which = f"Usage row {lowest}, of {day}, no longer comes"
    if rows > 1:
        which = f"The {rows:,} usage rows of {day} between {lowest} and {highest} no longer come"
    closer = f"{which} to what {f'entry L{entry}' if entry else 'was'} posted."
    return replace(origin, entry=entry or None, closer=printable(closer))
