"""Keeping the daily balances up to date, once per posting rather than once per entry."""

from collections import defaultdict

from ledger.models import DailyBalance
from veritally.chains import engine
from veritally.tenants.models import Tenant


class BalanceChanges:
    def __init__(self) -> None:
        self._sides: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])

    def add(self, day: str, debit_account: str, credit_account: str, cents: int) -> None:
        self._sides[day, debit_account][0] += cents
        self._sides[day, credit_account][1] += cents

    def save(self, tenant: Tenant) -> None:
        table = DailyBalance._meta.db_table
        engine.upsert(
            DailyBalance,
            ("tenant_id", "day", "account", "debit_cents", "credit_cents"),
            [(tenant.pk, *key, *sides) for key, sides in self._sides.items()],
            "(tenant_id, day, account) DO UPDATE SET "
            f"debit_cents = {table}.debit_cents + excluded.debit_cents, "
            f"credit_cents = {table}.credit_cents + excluded.credit_cents",
        )
        self._sides.clear()
