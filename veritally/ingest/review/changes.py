"""What writes did to the books, measured from what they stored, and put into words that an approval is bound to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import F, Q, QuerySet, Sum

from adjustments.kinds.guarded import Effect
from ledger.accounts import Chart
from ledger.models import INVOICE_SOURCE, Entry, Position
from ledger.periods import Periods
from veritally.chains.models import Record
from veritally.core.batches import batched
from veritally.core.money import NANOS_PER_CENT, round_to_cents, rounded_text, smallest_cents
from veritally.core.text import counted
from veritally.ingest.models import HeldRow, HeldRowResolution, Usage
from veritally.ingest.review.grounds import Ground
from veritally.ingest.review.movements import Holder, Movements, one_or_count
from veritally.tenants.models import Tenant

Commits = dict[str, dict[str, Any]]
_Place = tuple[str, str, str]
"""A usage month, a provider and an account."""
_HELD_PARTS_NAMED = 3


class HeldTotals:
    """Held rows by month and provider, each amount in its own currency."""

    def __init__(self) -> None:
        self.rows = 0
        self.sizes = Counter[str]()
        """By currency, with refunds counted as positive."""
        self._nanos = defaultdict[tuple[str, str], Counter[str]](Counter)
        self._unpriced = Counter[tuple[str, str]]()

    def add(self, rows: QuerySet[HeldRow]) -> None:
        for day, provider, currency, nanos in rows.values_list("day", "provider", "currency", "nanos").iterator():
            self.rows += 1
            if nanos is None:
                self._unpriced[str(day)[:7], provider] += 1
            else:
                self._nanos[str(day)[:7], provider][currency] += nanos
                self.sizes[currency] += abs(nanos)

    @property
    def months(self) -> set[str]:
        return {month for month, _ in (*self._nanos, *self._unpriced)}

    def foreign(self, own: str) -> dict[str, int]:
        return {code: round_to_cents(nanos) for code, nanos in self.sizes.items() if code != own}

    @property
    def parts(self) -> list[str]:
        return [self._part([key]) for key in sorted({*self._nanos, *self._unpriced})]

    def _part(self, keys: list[tuple[str, str]]) -> str:
        sums, unpriced = Counter[str](), sum(self._unpriced[key] for key in keys)
        for key in keys:
            sums.update(self._nanos.get(key, {}))
        amounts = [f"{rounded_text(nanos)} {code}" for code, nanos in sorted(sums.items())]
        amounts += [f"{counted(unpriced, 'row')} without a cost"] * bool(unpriced)
        months, providers = map(set, zip(*keys, strict=True))
        return f"{' and '.join(amounts)} for {one_or_count(providers, 'provider')} in {one_or_count(months, 'month')}"

    def __str__(self) -> str:
        keys = [*{*self._nanos, *self._unpriced}]
        parts = self.parts if len(keys) <= _HELD_PARTS_NAMED else [self._part(keys)]
        return f"{counted(self.rows, 'held row')} ({'; '.join(parts)})"


@dataclass
class Changes:
    """In exact amounts, as the cents that each position posts depend on whatever else has arrived."""

    tenant: Tenant
    added: Counter[_Place] = field(default_factory=Counter)
    taken: Counter[_Place] = field(default_factory=Counter)
    offsets: Counter[_Place] = field(default_factory=Counter)
    """What true-ups rose by."""
    held: HeldTotals = field(default_factory=HeldTotals)
    """The rows that left the queue."""
    movements: Movements = field(default_factory=Movements)
    late: set[tuple[str, str]] = field(default_factory=set)
    """Each usage month that has entries dated in a later month, with their date."""

    def add(self, commits: Commits) -> None:
        sums = Sum("nanos", filter=Q(nanos__gt=0)), Sum("nanos", filter=Q(nanos__lt=0))
        usage = Usage.of(self.tenant).filter(written(Usage, commits)).values_list("position")
        for holder, figures in self._placed(usage.annotate(added=sums[0], taken=sums[1]), true_up=False):
            added, taken = (int(nanos or 0) for nanos in figures)
            self.added[holder[:3]] += added
            self.taken[holder[:3]] -= taken
            self.movements.add(holder, added)
            self.movements.add(holder, taken)
        entries = Entry.of(self.tenant).filter(written(Entry, commits))
        offsets = entries.filter(source=INVOICE_SOURCE).values_list("position", "amount_cents")
        for holder, (cents,) in self._placed(offsets, true_up=True):
            self.offsets[holder[:3]] += cents * NANOS_PER_CENT
            self.movements.add(holder, cents * NANOS_PER_CENT)
        dates = entries.filter(ts__gt=F("usage_day")).values_list("usage_day", "ts").distinct()
        self.late |= {(str(used)[:7], str(day)) for used, day in dates if str(used)[:7] != str(day)[:7]}
        self.held.add(settled_in(self.tenant, commits))

    def _placed(self, rows: Iterable[Any], *, true_up: bool) -> Iterator[tuple[Holder, list[Any]]]:
        names = ("seq", "month", "provider", "account", "agent", "principal", "model")
        for some in batched(rows, 500):
            positions = Position.of(self.tenant).filter(seq__in=[row[0] for row in some]).values_list(*names)
            holders = {row[0]: Holder._make((*row[1:5], true_up, *row[5:])) for row in positions}
            yield from ((holders[position], figures) for position, *figures in some)

    def _net(self, place: _Place) -> int:
        return self.added[place] - self.taken[place] + self.offsets[place]

    @property
    def shifted(self) -> int:
        """What true-ups moved by, where usage on the same account does not make up for it, rounding apart."""
        rounding = smallest_cents(self.tenant.currency) * NANOS_PER_CENT
        moved = {place: self._net(place) for place, offset in self.offsets.items() if offset * self._net(place) > 0}
        return sum(abs(net) for place, net in moved.items() if abs(net) > rounding or place not in self.added)

    def effect(self, title: str, grounds: set[Ground]) -> Effect:
        chart, late = Chart(self.tenant), self._landings()
        sentences = [f"{title}."]
        if grounds:
            sentences.append(f"It {', and '.join(ground.value for ground in Ground if ground in grounds)}.")
        sentences.append(self.movements.sentence(chart, self.tenant.currency))
        if late:
            used, days = (sorted(set(each)) for each in zip(*late, strict=True))
            sentences.append(f"What belongs to {one_or_count(used, 'earlier month')} is dated {' or '.join(days)}.")
        sentences += [f"It takes {self.held} out of the queue."] * bool(self.held.rows)
        size = max(self.taken.total(), self.shifted)
        if not size or grounds & {Ground.UNDOES, Ground.BOOKS_HELD}:
            size = max(size, self.added.total()) or self.held.sizes[self.tenant.currency]
        months = {month for month, _, _ in (*self.added, *self.offsets)} | self.held.months
        movements = self.movements.as_json(chart, *self.held.parts, *map(" ".join, late))
        foreign = None if size else self.held.foreign(self.tenant.currency)
        return Effect(" ".join(sentences), round_to_cents(size), sorted(months), movements, foreign)

    def _landings(self) -> list[tuple[str, str]]:
        """A closed month counts even where its amounts are too small to post a cent yet."""
        lock, months = Periods(self.tenant).lock(), {holder.month for holder in self.movements.holders}
        return sorted(self.late | {(month, lock.first_open_day) for month in months if lock.covers(month)})


def written(model: type[Record], commits: Commits) -> Q:
    run = commits.get(model.book)
    return model.numbered(run["first"], run["last"]) if run else Q(seq__in=[])


def settled_in(tenant: Tenant, commits: Commits) -> QuerySet[HeldRow]:
    resolutions = HeldRowResolution.of(tenant).filter(written(HeldRowResolution, commits))
    return HeldRow.of(tenant).filter(seq__in=resolutions.values("held"))
