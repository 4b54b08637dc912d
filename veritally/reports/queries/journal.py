"""The journal: ledger entries and adjustments in one order, paged by key."""

import heapq
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Aggregate, Count, F, OuterRef, Q, QuerySet, Subquery, Sum

from adjustments.kinds.posted import PostedKinds
from adjustments.models import Adjustment, Move, Request, Step
from adjustments.splits import parse_cents
from adjustments.steps import sort_of
from ledger.accounts import Chart
from ledger.models import CLEARING, Entry
from veritally.core.codings import account_of
from veritally.core.days import month_of, parse_day
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput
from veritally.core.hashing import CLEARING_GL
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import total_of, trial_balance
from veritally.reports.segments import segment_columns
from veritally.reports.sides import Sides
from veritally.reports.table import Column, Kind, Table, money_columns
from veritally.tenants.reader import Reader

LEDGER, ADJUSTMENTS = 0, 1
_LETTERS = "LA"
ELSEWHERE = "(elsewhere)"
"""Stands for the side of an adjustment that is outside the reader's limit."""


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
    """An entry's rule, or an adjustment's step of a month-end run."""
    request: int | None
    hash: str | None

    def lines(self, sides: Sides) -> list[tuple[str, str, int | None, int | None]]:
        """Its lines as (coding, label, debit, credit): those of the two that count."""
        both = [
            (self.debit_account, self.debit_gl, self.cents, None),
            (self.credit_account, self.credit_gl, None, self.cents),
        ]
        return [line for line in both if line[0] in sides]


def entries_matching(reader: Reader, filters: Filters) -> QuerySet[Entry]:
    entries = filters.entries(reader)
    if filters.only == "adjustments":
        return entries.none()
    if CLEARING not in (sides := Sides(reader, filters)):
        entries = entries.filter(sides.on("account"))
    texts = (*DIMENSIONS, "policy", "gl", "source")
    return entries.filter(_searched(reader, filters.search, LEDGER, texts, "amount_cents"))


def adjustments_matching(reader: Reader, filters: Filters) -> QuerySet[Any]:
    """Each has `matched_cents`."""
    adjustments: QuerySet[Any] = reader.of(Adjustment).filter(filters.period())
    if filters.only:
        reclassifies = ~Q(seq__in=reader.of(Move).filter(position=None).values("adjustment"))
        adjustments = adjustments.filter(reclassifies if filters.only == "adjustments" else ~reclassifies)
    sides = Sides(reader, filters)
    adjustments = adjustments.filter(sides.on("debit_account") | sides.on("credit_account"))
    if filters.selects_positions:
        parts = filters.moves(reader).filter(adjustment=OuterRef("seq")).values("adjustment")
        matched = Subquery(parts.annotate(cents=Sum("amount_cents")).values("cents"))
        adjustments = adjustments.annotate(matched_cents=matched).filter(matched_cents__isnull=False)
    else:
        adjustments = adjustments.annotate(matched_cents=F("amount_cents"))
    if not filters.search:
        return adjustments
    # A search finds nothing by text that the reader is not shown.
    found = _searched(reader, filters.search, ADJUSTMENTS, ("agent",), "matched_cents")
    for side in ("debit", "credit"):
        found |= Q(**{f"{side}_gl__icontains": filters.search}) & reader.seen_in(f"{side}_account")
    if not reader.limit:
        found |= Q(request__in=reader.of(Request).filter(reason__icontains=filters.search).values("seq"))
    return adjustments.filter(found)


def _searched(reader: Reader, search: str, chain: int, texts: Iterable[str], amount: str) -> Q:
    """Text in any of these columns, a reference such as `L12`, an amount of either sign, or the start of a hash."""
    found = Q()
    if not search:
        return found
    for column in texts:
        found |= Q(**{f"{column}__icontains": search})
    if reference := re.fullmatch(rf"{_LETTERS[chain]}?([0-9]{{1,15}})", search.upper()):
        found |= Q(seq=int(reference[1]))
    if re.fullmatch("[0-9a-f]{8,64}", search) and not reader.limit:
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
    matching = adjustments_matching(reader, filters).annotate(provider=Subquery(providers), step=step_of(reader, "seq"))
    kinds = PostedKinds(reader.tenant)
    adjustments = (_adjustment_item(row, kinds, filters) for row in ordered(matching, ADJUSTMENTS))
    items = islice(heapq.merge(entries, adjustments, reverse=newest_first), limit)
    return (_within_limit(reader, item) for item in items) if reader.limit else items


def _within_limit(reader: Reader, item: Item) -> Item:
    """Without its hash too: with two of those, a guess at the rows between them could be tested."""
    if not reader.sees(item.debit_account):
        item = item._replace(debit_account=ELSEWHERE, debit_gl=ELSEWHERE)
    if item.place.chain == ADJUSTMENTS and not reader.sees(item.credit_account):
        item = item._replace(credit_account=ELSEWHERE, credit_gl=ELSEWHERE)
    return item._replace(hash=None)


def step_of(reader: Reader, adjustment: str) -> Subquery:
    """The name of the month-end run's step that posted the adjustment in this column, if one did."""
    return Subquery(reader.of(Step).filter(adjustment=OuterRef(adjustment)).values("name")[:1])


def _entry_item(row: Entry) -> Item:
    return Item(
        Place(row.ts, LEDGER, row.seq), row.amount_cents, row.account, row.gl, CLEARING, CLEARING_GL, row.source,
        month_of(row.usage_day), row.agent, row.principal, row.model, row.provider, row.policy, None, row.hash,
    )  # fmt: skip


def _adjustment_item(row: Any, kinds: PostedKinds, filters: Filters) -> Item:
    principal, model, provider = map(filters.scope.get, ("principal", "model", "provider"))
    # Only a move without a position gives the row a provider.
    source = "adjustment" if row.provider is None else sort_of(row.step) if row.step else kinds.of(row).name
    return Item(
        Place(row.ts, ADJUSTMENTS, row.seq), row.matched_cents, row.debit_account, row.debit_gl, row.credit_account,
        row.credit_gl, source, row.month, row.agent, principal, model, row.provider or provider, row.step,
        row.request, row.hash,
    )  # fmt: skip


def debits_and_credits(reader: Reader, filters: Filters) -> tuple[int, int]:
    """The sums of the journal's lines, on every page of it."""
    if filters == filters.of_balances:
        total = total_of(trial_balance(reader, filters))
        return total.debit, total.credit
    return _over_sides(reader, filters, Sum)


def count_lines(reader: Reader, filters: Filters) -> int:
    return sum(_over_sides(reader, filters, Count))


def _over_sides(reader: Reader, filters: Filters, function: type[Aggregate]) -> tuple[int, int]:
    """An aggregate of the debit lines' amounts, and of the credit lines'."""
    sides, entries = Sides(reader, filters), entries_matching(reader, filters)
    adjustments = adjustments_matching(reader, filters)

    def over(rows: QuerySet[Any], amount: str) -> int:
        return int(rows.aggregate(result=function(amount))["result"] or 0)

    debit, credit = (
        over(adjustments.filter(sides.on(column)), "matched_cents") for column in ("debit_account", "credit_account")
    )
    debit += over(entries.filter(sides.on("account")), "amount_cents")
    return debit, credit + (over(entries, "amount_cents") if CLEARING in sides else 0)


_LINE_COLUMNS = (
    Column("Date", Kind.DATE, 12),
    Column("Entry", width=10),
    Column("Account", width=10),
    Column("Account as posted", width=28),
    *money_columns("Debit", "Credit", "Net"),
)
_FACT_COLUMNS = (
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
    chart, sides = Chart(reader), Sides(reader, filters)
    return Table(
        "Detail",
        [*_LINE_COLUMNS, *segment_columns(chart.segments, _LINE_COLUMNS + _FACT_COLUMNS), *_FACT_COLUMNS],
        (
            (
                item.place.ts, item.place.reference, account_of(coding), label, debit, credit,
                (debit or 0) - (credit or 0), *chart.values_of(coding).values(), item.source, item.usage_month,
                item.provider, item.model, item.agent, item.principal, item.policy, item.request, item.hash,
            )
            for item in journal(reader, filters, newest_first=newest_first)
            for coding, label, debit, credit in item.lines(sides)
        ),
    )  # fmt: skip
