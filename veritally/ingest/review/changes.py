"""What writes did to the books, measured from what they stored, and put into words that an approval is bound to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from django.db.models import Q, QuerySet, Sum

from adjustments.kinds.guarded import Effect
from ledger.accounts import Chart
from ledger.models import INVOICE_SOURCE, Entry, Position
from veritally.chains.models import Record
from veritally.core.batches import batched
from veritally.core.money import NANOS_PER_CENT, round_to_cents, rounded_text, smallest_cents
from veritally.core.text import counted
from veritally.ingest.models import HeldRow, HeldRowResolution, Usage
from veritally.ingest.review.grounds import Ground
from veritally.tenants.models import Tenant

Commits = dict[str, dict[str, Any]]
_Place = tuple[str, str, str]
"""A usage month, a provider and an account."""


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

    def __str__(self) -> str:
        parts = []
        for key in sorted({*self._nanos, *self._unpriced}):
            amounts = [f"{rounded_text(nanos)} {code}" for code, nanos in sorted(self._nanos.get(key, {}).items())]
            amounts += [f"{counted(self._unpriced[key], 'row')} without a cost"] * (key in self._unpriced)
            parts.append(f"{' and '.join(amounts)} for {key[1]} in {key[0]}")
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

    def add(self, commits: Commits) -> None:
        sums = Sum("nanos", filter=Q(nanos__gt=0)), Sum("nanos", filter=Q(nanos__lt=0))
        usage = Usage.of(self.tenant).filter(written(Usage, commits)).values_list("position")
        for place, (added, taken) in self._placed(usage.annotate(added=sums[0], taken=sums[1])):
            self.added[place] += int(added or 0)
            self.taken[place] -= int(taken or 0)
        entries = Entry.of(self.tenant).filter(written(Entry, commits), source=INVOICE_SOURCE)
        for place, (cents,) in self._placed(entries.values_list("position", "amount_cents")):
            self.offsets[place] += cents * NANOS_PER_CENT
        self.held.add(settled_in(self.tenant, commits))

    def _placed(self, rows: Iterable[Any]) -> Iterator[tuple[_Place, list[Any]]]:
        for some in batched(rows, 500):
            positions = Position.of(self.tenant).filter(seq__in=[row[0] for row in some])
            places = {row[0]: row[1:] for row in positions.values_list("seq", "month", "provider", "account")}
            yield from ((places[position], figures) for position, *figures in some)

    def _net(self, place: _Place) -> int:
        return self.added[place] - self.taken[place] + self.offsets[place]

    @property
    def shifted(self) -> int:
        """What true-ups moved by, where usage on the same account does not make up for it, rounding apart."""
        rounding = smallest_cents(self.tenant.currency) * NANOS_PER_CENT
        moved = {place: self._net(place) for place, offset in self.offsets.items() if offset * self._net(place) > 0}
        return sum(abs(net) for place, net in moved.items() if abs(net) > rounding or place not in self.added)

    def effect(self, title: str, grounds: set[Ground]) -> Effect:
        places = sorted({*self.added, *self.offsets})
        sentences = [f"{title}."]
        if grounds:
            sentences.append(f"It {', and '.join(ground.value for ground in Ground if ground in grounds)}.")
        sentences += self._by_account(places) if places else ["No balance changes."]
        sentences += [f"It takes {self.held} out of the queue."] * bool(self.held.rows)
        size = max(self.taken.total(), self.shifted)
        if not size or grounds & {Ground.UNDOES, Ground.BOOKS_HELD}:
            size = max(size, self.added.total()) or self.held.sizes[self.tenant.currency]
        months = {month for month, _, _ in places} | self.held.months
        return Effect(" ".join(sentences), round_to_cents(size), sorted(months))

    def _by_account(self, places: list[_Place]) -> Iterator[str]:
        chart = Chart(self.tenant)
        for (month, provider), its in groupby(places, key=lambda place: place[:2]):
            lines = (f"{chart.label(place[2])} {self._movement(self._net(place))}" for place in its)
            yield f"For {provider} in {month}, {'; '.join(lines)}."

    def _movement(self, nanos: int) -> str:
        amount = f"{rounded_text(abs(nanos))} {self.tenant.currency}"
        return f"{'rises' if nanos > 0 else 'falls'} by {amount}" if nanos else "comes to the same"


def written(model: type[Record], commits: Commits) -> Q:
    run = commits.get(model.book)
    return Q(seq__range=(run["first"], run["last"])) if run else Q(seq__in=[])


def settled_in(tenant: Tenant, commits: Commits) -> QuerySet[HeldRow]:
    resolutions = HeldRowResolution.of(tenant).filter(written(HeldRowResolution, commits))
    return HeldRow.of(tenant).filter(seq__in=resolutions.values("held"))
