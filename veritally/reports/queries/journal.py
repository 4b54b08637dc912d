"""The journal: ledger entries and adjustments in one order, paged by key."""

import heapq
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import F, OuterRef, Q, QuerySet, Subquery, Sum

from adjustments.kinds.base import RequestKind
from adjustments.kinds.posted import PostedKinds, of_kinds
from adjustments.models import Adjustment, Move, Request
from adjustments.splits import parse_cents
from ledger.models import CLEARING, Entry
from veritally.core.days import month_of, parse_day
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput
from veritally.core.hashing import CLEARING_GL
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader

LEDGER, ADJUSTMENTS = 0, 1
_LETTERS = "LA"


class Place(NamedTuple):
    """Where an item stands in the journal: by date, then entries before adjustments, then seq."""

    ts: date
    chain: int
    seq: int

    @property
    def reference(self) -> str:
        return f"{_LETTERS[self.chain]}{self.seq}"

    def __str__(self) -> str:
        return f"{self.ts}.{self.reference}"

    @classmethod
    def parse(cls, text: str) -> "Place":
        found = re.fullmatch(r"(.{10})\.([LA])([0-9]{1,15})", text)
        if not found:
            raise InvalidInput("That is not a place in the journal.")
        return cls(parse_day(found[1]), _LETTERS.index(found[2]), int(found[3]))


class Item(NamedTuple):
    """A debit and a credit of one amount. Under a filter, an adjustment shows just its matching part."""

    place: Place
    cents: int
    debit_account: str
    debit_gl: str
    credit_account: str
    credit_gl: str
    source: str
    usage_month: str
    agent: str | None
    principal: str | None
    model: str | None
    provider: str | None
    policy: str | None
    request: int | None
    hash: str

    def sides(self, account: str | None) -> list[tuple[str, str, int | None, int | None]]:
        """Its lines as (account, label, debit, credit): both, or just this account's."""
        both = [
            (self.debit_account, self.debit_gl, self.cents, None),
            (self.credit_account, self.credit_gl, None, self.cents),
        ]
        return [line for line in both if account in (None, line[0])]


def entries_matching(reader: Reader, filters: Filters) -> QuerySet[Entry]:
    entries = filters.entries(reader)
    if filters.only == "adjustments":
        return entries.none()
    if filters.account not in (None, CLEARING):
        entries = entries.filter(account=filters.account)
    texts = (*DIMENSIONS, "policy", "gl", "source")
    return entries.filter(_searched(filters.search, LEDGER, texts, "amount_cents"))


def adjustments_matching(reader: Reader, filters: Filters) -> QuerySet[Any]:
    """Each has `matched_cents`."""
    adjustments: QuerySet[Any] = reader.of(Adjustment).filter(filters.period())
    if filters.only:
        reclassifies = of_kinds(reader.whole_books, lambda kind: kind.reclassifies)
        adjustments = adjustments.filter(reclassifies if filters.only == "adjustments" else ~reclassifies)
    if filters.account:
        adjustments = adjustments.filter(Q(debit_account=filters.account) | Q(credit_account=filters.account))
    if filters.selects_positions:
        parts = filters.moves(reader).filter(adjustment=OuterRef("seq")).values("adjustment")
        matched = Subquery(parts.annotate(cents=Sum("amount_cents")).values("cents"))
        adjustments = adjustments.annotate(matched_cents=matched).filter(matched_cents__isnull=False)
    else:
        adjustments = adjustments.annotate(matched_cents=F("amount_cents"))
    if not filters.search:
        return adjustments
    explained = reader.of(Request).filter(reason__icontains=filters.search).values("seq")
    found = _searched(filters.search, ADJUSTMENTS, ("agent", "debit_gl", "credit_gl"), "matched_cents")
    return adjustments.filter(found | Q(request__in=explained))


def _searched(search: str, chain: int, texts: Iterable[str], amount: str) -> Q:
    """Text in any of these columns, a reference such as `L12`, an amount of either sign, or the start of a hash."""
    found = Q()
    if not search:
        return found
    for column in texts:
        found |= Q(**{f"{column}__icontains": search})
    if reference := re.fullmatch(rf"{_LETTERS[chain]}?([0-9]{{1,15}})", search.upper()):
        found |= Q(seq=int(reference[1]))
    if re.fullmatch("[0-9a-f]{8,64}", search):
        found |= Q(hash__startswith=search)
    with suppress(InvalidInput):
        cents = parse_cents(search, None)
        found |= Q(**{f"{amount}__in": (cents, -abs(cents))})
    return found


def beyond(place: Place, chain: int, *, backwards: bool = False) -> Q:
    """One chain's rows that come after a place, or before it."""
    past = "lt" if backwards else "gt"
    if chain == place.chain:
        return Q(**{f"ts__{past}e": place.ts}) & (Q(**{f"ts__{past}": place.ts}) | Q(**{f"seq__{past}": place.seq}))
    same_day_counts = (chain < place.chain) == backwards
    return Q(**{f"ts__{past}{'e' * same_day_counts}": place.ts})


def journal(
    reader: Reader,
    filters: Filters,
    *,
    newest_first: bool = False,
    after: Place | None = None,
    limit: int | None = None,
) -> Iterator[Item]:
    def ordered(rows: QuerySet[Any], chain: int) -> Iterator[Any]:
        rows = rows.filter(beyond(after, chain, backwards=newest_first)) if after else rows
        rows = rows.order_by(*(("-ts", "-seq") if newest_first else ("ts", "seq")))
        return rows.values_list(named=True)[:limit].iterator()

    entries = map(_entry_item, ordered(entries_matching(reader, filters), LEDGER))
    providers = reader.of(Move).filter(adjustment=OuterRef("seq"), position=None).values("provider")[:1]
    matching = adjustments_matching(reader, filters).annotate(provider=Subquery(providers))
    kinds = PostedKinds(reader.tenant)
    adjustments = (_adjustment_item(row, kinds.of(row), filters) for row in ordered(matching, ADJUSTMENTS))
    return islice(heapq.merge(entries, adjustments, reverse=newest_first), limit)


def _entry_item(row: Entry) -> Item:
    return Item(
        Place(row.ts, LEDGER, row.seq), row.amount_cents, row.account, row.gl, CLEARING, CLEARING_GL, row.source,
        month_of(row.usage_day), row.agent, row.principal, row.model, row.provider, row.policy, None, row.hash,
    )  # fmt: skip


def _adjustment_item(row: Any, kind: RequestKind, filters: Filters) -> Item:
    principal, model, provider = map(filters.scope.get, ("principal", "model", "provider"))
    source = "adjustment" if kind.reclassifies else kind.name
    return Item(
        Place(row.ts, ADJUSTMENTS, row.seq), row.matched_cents, row.debit_account, row.debit_gl, row.credit_account,
        row.credit_gl, source, row.month, row.agent, principal, model, row.provider or provider, None, row.request,
        row.hash,
    )  # fmt: skip


def debits_and_credits(reader: Reader, filters: Filters) -> tuple[int, int]:
    """The sums of the journal's lines, on every page of it."""
    if filters == filters.of_balances:
        total = total_of(trial_balance(reader, filters))
        return total.debit, total.credit
    posted = entries_matching(reader, filters).aggregate(cents=Sum("amount_cents"))["cents"] or 0
    debit, credit = posted * (filters.account != CLEARING), posted * (filters.account in (None, CLEARING))
    adjustments = adjustments_matching(reader, filters).values_list("debit_account", "credit_account", "matched_cents")
    for debited, credited, cents in adjustments.iterator():
        debit += cents * (filters.account in (None, debited))
        credit += cents * (filters.account in (None, credited))
    return debit, credit


def count_lines(reader: Reader, filters: Filters) -> int:
    items = entries_matching(reader, filters).count() + adjustments_matching(reader, filters).count()
    return items if filters.account else 2 * items


DETAIL_COLUMNS = (
    Column("Date", Kind.DATE, 12),
    Column("Entry", width=10),
    Column("Account", width=10),
    Column("Account as posted", width=28),
    *money_columns("Debit", "Credit", "Net"),
    Column("Source", width=15),
    Column("Usage month", width=14),
    Column("Provider", width=12),
    Column("Model", width=26),
    Column("Agent", width=22),
    Column("Principal", width=26),
    Column("Policy", width=18),
    Column("Request", Kind.COUNT, 10),
    Column("Hash", width=70),
)


def detail_table(reader: Reader, filters: Filters, *, newest_first: bool = False) -> Table:
    """One row per journal line."""
    return Table(
        "Detail",
        DETAIL_COLUMNS,
        (
            (
                item.place.ts, item.place.reference, account, label, debit, credit, (debit or 0) - (credit or 0),
                item.source, item.usage_month, item.provider, item.model, item.agent, item.principal, item.policy,
                item.request, item.hash,
            )
            for item in journal(reader, filters, newest_first=newest_first)
            for account, label, debit, credit in item.sides(filters.account)
        ),
    )  # fmt: skip
