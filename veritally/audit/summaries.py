"""Working the stored totals out again from the rows, in the database."""

from collections.abc import Iterator

from django.db import connection

from adjustments.models import Adjustment
from ledger.models import CLEARING, DailyBalance, Entry, Position
from veritally.audit.origins import origin_of
from veritally.audit.report import Problem
from veritally.core.text import printable
from veritally.ingest.models import AllUsage
from veritally.tenants.models import Tenant

_ENTRIES, _ADJUSTMENTS, _BALANCES, _POSITIONS, _USAGE = (
    f"{model._meta.db_table} WHERE tenant_id = %(tenant)s"
    for model in (Entry, Adjustment, DailyBalance, Position, AllUsage)
)
# Stored totals are compared, never added to anything, so an edited one cannot overflow a sum.
_WRONG_BALANCE = f"""
    SELECT CAST(day AS text), account FROM (
        SELECT ts AS day, account, SUM(amount_cents) AS debit, 0 AS credit, 0 AS kept_debit, 0 AS kept_credit
            FROM {_ENTRIES} GROUP BY ts, account
        UNION ALL SELECT ts, '{CLEARING}', 0, SUM(amount_cents), 0, 0 FROM {_ENTRIES} GROUP BY ts
        UNION ALL SELECT ts, debit_account, amount_cents, 0, 0, 0 FROM {_ADJUSTMENTS}
        UNION ALL SELECT ts, credit_account, 0, amount_cents, 0, 0 FROM {_ADJUSTMENTS}
        UNION ALL SELECT day, account, 0, 0, debit_cents, credit_cents FROM {_BALANCES}
    ) sides GROUP BY day, account
    HAVING SUM(debit) <> SUM(kept_debit) OR SUM(credit) <> SUM(kept_credit) ORDER BY day, account LIMIT 1
"""
_WRONG_POSITION = f"""
    SELECT position, MAX(decision) FROM (
        SELECT seq AS position, decision, 0 AS nanos, 0 AS cents, NULLIF(last_posted, last_posted) AS day,
            exact_nanos AS kept_nanos, posted_cents AS kept_cents, last_posted AS kept_day FROM {_POSITIONS}
        UNION ALL SELECT position, 0, SUM(nanos), 0, NULL, 0, 0, NULL FROM {_USAGE} GROUP BY position
        UNION ALL SELECT position, 0, 0, SUM(amount_cents), MAX(ts), 0, 0, NULL FROM {_ENTRIES} GROUP BY position
    ) totals GROUP BY position
    HAVING SUM(nanos) <> SUM(kept_nanos) OR SUM(cents) <> SUM(kept_cents)
        OR COALESCE(CAST(MAX(day) AS text), '') <> COALESCE(CAST(MAX(kept_day) AS text), '')
    ORDER BY position LIMIT 1
"""


def summary_problems(tenant: Tenant) -> Iterator[Problem]:
    with connection.cursor() as cursor:
        cursor.execute(_WRONG_BALANCE, {"tenant": tenant.pk})
        for day, account in cursor.fetchall():
            message = f"The stored balance of account {account} on {day} differs from its entries."
            yield Problem("wrong_summary", printable(message))
        cursor.execute(_WRONG_POSITION, {"tenant": tenant.pk})
        for position, decision in cursor.fetchall():
            message = (
                f"The stored totals of position {position}, which decision row {decision} opened, "
                "differ from its usage and entries."
            )
            yield Problem("wrong_summary", message, origin=origin_of(tenant, decision))
