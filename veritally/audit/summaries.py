"""Working the stored totals out again from the rows."""

from collections.abc import Iterator

from django.db import connection

from adjustments.models import Adjustment
from ledger.budget_totals import wrong_totals
from ledger.models import CLEARING, DailyBalance, Entry, Position
from veritally.audit.origins import origin_of
from veritally.audit.position_totals import EVERY_POSITION
from veritally.audit.report import Problem
from veritally.blocks.models import SPAN, Block, Caller, Row
from veritally.core.text import printable
from veritally.ingest.models import AllUsage, MeasuredUsage, Usage
from veritally.tenants.models import Tenant

_ENTRIES, _ADJUSTMENTS, _BALANCES, _POSITIONS, _USAGE = (
    f"{model._meta.db_table} WHERE tenant_id = %(tenant)s"
    for model in (Entry, Adjustment, DailyBalance, Position, AllUsage)
)
# Stored totals are compared, never added to anything, so an edited one cannot overflow a sum.
_WRONG_BALANCE = f"""
    WITH posted AS (SELECT ts, account, SUM(amount_cents) AS cents FROM {_ENTRIES} GROUP BY ts, account)
    SELECT CAST(day AS text), account FROM (
        SELECT ts AS day, account, cents AS debit, 0 AS credit, 0 AS kept_debit, 0 AS kept_credit FROM posted
        UNION ALL SELECT ts, '{CLEARING}', 0, cents, 0, 0 FROM posted
        UNION ALL SELECT ts, debit_account, amount_cents, 0, 0, 0 FROM {_ADJUSTMENTS}
        UNION ALL SELECT ts, credit_account, 0, amount_cents, 0, 0 FROM {_ADJUSTMENTS}
        UNION ALL SELECT day, account, 0, 0, debit_cents, credit_cents FROM {_BALANCES}
    ) sides GROUP BY day, account
    HAVING SUM(debit) <> SUM(kept_debit) OR SUM(credit) <> SUM(kept_credit) ORDER BY day, account LIMIT 1
"""
_WRONG_POSITION = f"""
    SELECT position, MAX(decision) FROM (
        SELECT seq AS position, decision, 0 AS nanos, 0 AS cents, NULLIF(last_posted, last_posted) AS day,
            exact_nanos AS kept_nanos, posted_cents AS kept_cents, last_posted AS kept_day
            FROM {_POSITIONS} AND seq >= %(first)s
        UNION ALL SELECT position, 0, SUM(nanos), 0, NULL, 0, 0, NULL
            FROM {_USAGE} AND position >= %(first)s GROUP BY position
        UNION ALL SELECT position, 0, 0, SUM(amount_cents), MAX(ts), 0, 0, NULL
            FROM {_ENTRIES} AND position >= %(first)s GROUP BY position
    ) totals GROUP BY position
    HAVING SUM(nanos) <> SUM(kept_nanos) OR SUM(cents) <> SUM(kept_cents)
        OR COALESCE(CAST(MAX(day) AS text), '') <> COALESCE(CAST(MAX(kept_day) AS text), '')
    ORDER BY position LIMIT 1
"""
# The digests cover what the views show of a block. This finds what a block has beside that.
_IN_BLOCK = f"id BETWEEN b.id * {SPAN} AND b.id * {SPAN} + {SPAN - 1}"
_WRONG_BLOCK = f"""
    SELECT decision FROM {Block._meta.db_table} b WHERE tenant_id = %(tenant)s AND decision IS NOT NULL AND (
        SELECT NOT b.abandoned AND b.book IN ('{Usage.book}', '{MeasuredUsage.book}')
            AND COUNT(*) - 1 = b.last_seq - b.first_seq AND MIN(caller) = b.id * {SPAN}
            AND MAX(caller) = b.id * {SPAN} - 1 + (SELECT COUNT(*) FROM {Caller._meta.db_table} WHERE {_IN_BLOCK})
        FROM {Row._meta.db_table} WHERE {_IN_BLOCK}
    ) IS NOT TRUE ORDER BY decision LIMIT 1
"""


def block_problems(tenant: Tenant) -> Iterator[Problem]:
    with connection.cursor() as cursor:
        cursor.execute(_WRONG_BLOCK, {"tenant": tenant.pk})
        for (decision,) in cursor.fetchall():
            message = f"The usage of decision row {decision} is stored with something that no decision row commits."
            yield Problem("uncommitted_record", printable(message), origin=origin_of(tenant, decision))


def balance_problems(tenant: Tenant) -> Iterator[Problem]:
    with connection.cursor() as cursor:
        cursor.execute(_WRONG_BALANCE, {"tenant": tenant.pk})
        for day, account in cursor.fetchall():
            message = f"The stored balance of account {account} on {day} differs from its entries."
            yield Problem("wrong_summary", printable(message))


def budget_problems(tenant: Tenant) -> Iterator[Problem]:
    for month, budget in wrong_totals(tenant)[:1]:
        message = f"The gate's total for {budget.subject} in {month} differs from its positions."
        yield Problem("wrong_summary", printable(message))


def position_problems(tenant: Tenant, first: int = EVERY_POSITION) -> Iterator[Problem]:
    with connection.cursor() as cursor:
        cursor.execute(_WRONG_POSITION, {"tenant": tenant.pk, "first": first})
        for position, decision in cursor.fetchall():
            message = (
                f"The stored totals of position {position}, which decision row {decision} opened, "
                "differ from its usage and entries."
            )
            yield Problem("wrong_summary", message, origin=origin_of(tenant, decision))
