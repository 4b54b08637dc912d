"""The out-of-period report: what was posted in a later month than the one it belongs to."""

from datetime import date
from typing import NamedTuple

from django.db.models import F, QuerySet, Sum

from ledger.accounts import Chart
from ledger.models import INVOICE_SOURCE, ROUNDING_SOURCE, Entry
from veritally.core.codings import account_of
from veritally.core.days import month_of
from veritally.reports.filters import Filters
from veritally.reports.segments import segment_columns
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Kind, Table
from veritally.tenants.reader import Reader


class Late(NamedTuple):
    posted: date
    used: date
    provider: str
    account: str
    what: str
    cents: int

    @property
    def usage_month(self) -> str:
        return month_of(self.used)


def late_entries(reader: Reader, filters: Filters) -> QuerySet[Entry]:
    """Only a closed month gives an entry another date than its usage's."""
    return filters.entries(reader).filter(Sides(reader, filters).on("account")).exclude(ts=F("usage_day"))


def late_spend(reader: Reader, filters: Filters) -> list[Late]:
    groups = late_entries(reader, filters).values_list("ts", "usage_day", "provider", "account", "source", "policy")
    sums: dict[tuple[date, date, str, str, str], int] = {}
    for posted, used, provider, account, source, policy, cents in groups.annotate(Sum("amount_cents")):
        what = {INVOICE_SOURCE: str(policy), ROUNDING_SOURCE: source}.get(source, "usage")
        key = (posted, used, provider, account, what)
        sums[key] = sums.get(key, 0) + cents
    rows = (Late(*key, cents) for key, cents in sums.items() if cents)
    return sorted(rows, key=lambda row: (*row[:3], row.what != "usage", *row[3:]))


def late_table(reader: Reader, filters: Filters) -> Table:
    chart = Chart(reader.tenant)
    columns = [Column("Posted", Kind.DATE, 14), Column("Usage date", Kind.DATE, 14), Column("Provider")]
    columns += [Column("Account", width=30), Column("Kind"), Column("Amount", Kind.MONEY)]
    rows = [
        (*row._replace(account=chart.label(account_of(row.account))), *chart.values_of(row.account).values())
        for row in late_spend(reader, filters)
    ]
    return Table("Out of period", [*columns, *segment_columns(chart.segments, columns)], rows)
