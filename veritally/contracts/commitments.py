"""Cloud commitments, as the FOCUS rows that stand in the books describe them.

Their use is ordinary spend, which credits clearing. The run moves each purchase from clearing to prepaid, and each
month's use back, so that clearing holds what the provider billed.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.models import CLEARING, USAGE_SOURCE, Position
from veritally.contracts.postings import COMMITMENT, Postings, paid
from veritally.core.batches import batched
from veritally.core.money import round_to_cents, smallest_cents
from veritally.formats.charges import Charge
from veritally.formats.vendors import focus
from veritally.formats.vendors.focus import PREPAID_KEY, prepaid_in
from veritally.ingest.booking.matching import known_rows
from veritally.ingest.models import Import, Usage
from veritally.pricing.valuing import NoRate, Valuer
from veritally.tenants.models import Tenant


class Month(NamedTuple):
    """Cents."""

    purchased: int = 0
    used: int = 0


@dataclass
class Commitment:
    id: str
    provider: str
    months: dict[str, Month] = field(default_factory=dict)
    brought_in: int = 0
    """The balance that was entered for a purchase which the books do not hold."""
    lacks_rate: str | None = None
    """The currency of a purchase that cannot be valued yet."""

    @property
    def step(self) -> str:
        return COMMITMENT + self.id

    @property
    def amount(self) -> int:
        return self.brought_in + sum(each.purchased for each in self.months.values())

    @property
    def used(self) -> int:
        return sum(each.used for each in self.months.values())

    def has_purchase(self, through: str) -> bool:
        return bool(self.brought_in) or any(each.purchased for month, each in self.months.items() if month <= through)

    def balance(self, through: str) -> int:
        months = (each for month, each in self.months.items() if month <= through)
        return self.brought_in + sum(each.purchased - each.used for each in months)


def standing_commitments(tenant: Tenant, posted: Postings) -> list[Commitment]:
    """One whose rows were undone is among them, without months, while anything is posted for it."""
    found = {name: Commitment(name.removeprefix(COMMITMENT), some[0].provider) for name, some in posted.items() if some}
    found = {each.id: each for name, each in found.items() if name.startswith(COMMITMENT)}
    nanos = defaultdict[tuple[str, str], Counter[bool]](Counter)
    valuer = Valuer(tenant)
    for provider, day, detail in _rows(tenant):
        for (currency, name), change in prepaid_in(detail).items():
            commitment = found.setdefault(name, Commitment(name, provider))
            try:
                charge = Charge(0, day, None, None, True, provider, None, None, None, None, currency, change)
                valued = change if currency == tenant.currency else valuer.value(charge, detail).nanos or 0
            except NoRate:
                commitment.lacks_rate = currency
            else:
                nanos[day[:7], name][change > 0] += valued
    for commitment in found.values():
        commitment.brought_in = paid(each for each in posted.get(commitment.step, ()) if each.credit != CLEARING)
    _round(tenant, found, nanos)
    return sorted(found.values(), key=lambda each: each.id)


def _round(tenant: Tenant, found: dict[str, Commitment], nanos: dict[tuple[str, str], Counter[bool]]) -> None:
    """So that each provider's month comes to its exact bill, rounded once. A commitment's last month takes the rest."""
    smallest, billed, left = smallest_cents(tenant.currency), dict[tuple[str, str], int](), Counter[str]()
    for (month, name), changes in sorted(nanos.items()):
        commitment = found[name]
        if (bill := (commitment.provider, month)) not in billed:
            positions = Position.of(tenant).filter(provider=commitment.provider, month=month, source=USAGE_SOURCE)
            billed[bill] = sum(map(int, positions.values_list("exact_nanos", flat=True)))
        before = round_to_cents(billed[bill], smallest)
        billed[bill] += changes.total()
        left[name] += changes.total()
        net = round_to_cents(billed[bill], smallest) - before
        if round_to_cents(left[name], smallest) == -commitment.brought_in:
            net = -commitment.balance(month)
        purchased = round_to_cents(changes[True], smallest)
        commitment.months[month] = Month(purchased, purchased - net)


def _rows(tenant: Tenant) -> Iterator[tuple[str, str, dict[str, object]]]:
    """The provider, day and detail of each such row, as it stands after restatements and undoing."""
    feeds = set(Import.of(tenant).filter(format=focus.FORMAT.name).values_list("feed", flat=True))
    for feed in sorted(feeds):
        rows = Usage.of(tenant).filter(feed=feed, detail__contains=f'"{PREPAID_KEY}')
        for identities in batched(set(filter(None, rows.values_list("identity", flat=True))), 2000):
            known = known_rows(tenant, feed, identities).values()
            positions = Position.of(tenant).filter(seq__in={row.position for row in known})
            providers = dict(positions.values_list("seq", "provider"))
            yield from ((providers[row.position], row.day, json.loads(row.detail or "{}")) for row in known)
