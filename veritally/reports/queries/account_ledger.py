"""One account's lines in date order, with a running balance."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from django.db.models import Sum

from ledger.accounts import Chart
from ledger.models import CLEARING
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import trial_balance
from veritally.reports.queries.journal import (
    ADJUSTMENTS,
    LEDGER,
    Item,
    Place,
    adjustments_matching,
    beyond,
    entries_matching,
    journal,
)
from veritally.reports.segments import segment_columns
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader


class Line(NamedTuple):
    item: Item
    segments: list[str | None]
    debit: int | None
    credit: int | None
    balance: int


def account_lines(
    reader: Reader, filters: Filters, *, after: Place | None = None, limit: int | None = None
) -> tuple[int, Iterator[Line]]:
    """The balance brought forward and the lines after it, for the filter's account.

    `limit` counts items. A transfer between two of the account's codings has both of its lines here.
    """
    filters, chart, sides = filters.of_balances, Chart(reader), Sides(reader, filters)
    opening = _balance_through(reader, filters, after) if after else trial_balance(reader, filters)[0].opening

    def lines(balance: int) -> Iterator[Line]:
        for item in journal(reader, filters, after=after, limit=limit):
            for coding, _, debit, credit in item.lines(sides):
                balance += (debit or 0) - (credit or 0)
                yield Line(item, list(chart.values_of(coding).values()), debit, credit, balance)

    return opening, lines(opening)


def _balance_through(reader: Reader, filters: Filters, place: Place) -> int:
    """The day's closing balance less what follows the place, so that the cost is one day's however deep the page."""
    day, sides = replace(filters, start=place.ts, end=place.ts), Sides(reader, filters)
    entries = entries_matching(reader, day).filter(beyond(place, LEDGER))
    later = (entries.aggregate(cents=Sum("amount_cents"))["cents"] or 0) * (-1 if CLEARING in sides else 1)
    adjustments = adjustments_matching(reader, day).filter(beyond(place, ADJUSTMENTS))
    for debited, credited, cents in adjustments.values_list("debit_account", "credit_account", "matched_cents"):
        later += cents * ((debited in sides) - (credited in sides))
    return trial_balance(reader, day)[0].closing - later


def account_ledger_table(reader: Reader, filters: Filters) -> Table:
    opening, lines = account_lines(reader, filters)
    columns = [Column("Date", Kind.DATE, 12), Column("Entry", width=10), Column("Source", width=16)]
    columns += [Column(title, width=24) for title in ("Agent", "Principal", "Model", "Provider")]
    figures = money_columns("Debit", "Credit", "Balance")
    columns += [*segment_columns(Chart(reader).segments, [*columns, *figures]), *figures]
    first: tuple[Any, ...] = (filters.start, None, "opening balance", *[None] * (len(columns) - 4), opening)
    rows = (
        (
            item.place.ts,
            item.place.reference,
            item.source,
            item.agent,
            item.principal,
            item.model,
            item.provider,
            *segments,
            *cents,
        )
        for item, segments, *cents in lines
    )
    return Table("Account ledger", columns, chain([first], rows))
