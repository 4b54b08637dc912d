"""From exact amounts to ledger entries. One call and a million rows take this same path."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from ledger.accounts import Chart
from ledger.balances import BalanceChanges
from ledger.metering import TRUE_UP, offsets_due, rounding_due
from ledger.metering import unswept as unswept
from ledger.models import CLEARING, INVOICE_SOURCE, ROUNDING_SOURCE, UNALLOCATED, Entry, TrueUpBasis
from ledger.periods import lock_in
from ledger.positions import Dimensions, OpenPosition, OpenPositions
from veritally.core.codings import account_of
from veritally.core.days import last_day, month_end_or_today
from veritally.core.errors import Refused
from veritally.core.hashing import entry_body, link_hash
from veritally.core.money import NANOS_PER_UNIT, cents_text, round_to_cents, smallest_cents
from veritally.decisions.services import Recording, recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

# Keeps a position's billionths, and the difference of any two such totals, within 64 bits.
MAX_POSITION_UNITS = 4 * 10**9

_ENTRIES_PER_INSERT = 10_000


class Posting:
    """The entries of one decision. Give it days in order, and it holds one month's positions at a time."""

    def __init__(self, write: Recording) -> None:
        self.write = write
        self.chart = Chart(write.tenant)
        self.positions = OpenPositions(write)
        self.exact_nanos = self.posted_cents = self.entries = 0
        self.late_cents = 0
        """The part of the posted cents that belongs to closed months."""
        self.offset_cents = 0
        """What was taken off true-ups that had already covered this usage."""
        self.first_open_day = lock_in(write).first_open_day
        self.provider_months: set[tuple[str, str]] = set()
        self._not_before: dict[tuple[str, str], str] = {}
        self._label = cache(self.chart.label)
        self._smallest = smallest_cents(write.tenant.currency)
        self._balances = BalanceChanges()
        self._pending: list[tuple[object, ...]] = []
        self._seq, self._hash = write.next_seq(Entry), write.last_hash(Entry)

    def post_day(self, day: str, nanos_by_position: Mapping[OpenPosition, int], not_before: str = "") -> None:
        """Bring each position's posted cents up to its exact total, rounded.

        `not_before` is for undoing what was posted late, in a month that has since been reopened.
        """
        for position, nanos in nanos_by_position.items():
            position.exact_nanos += nanos
            position.changed = True
            month, _, provider = position.dimensions[:3]
            if abs(position.exact_nanos) > MAX_POSITION_UNITS * NANOS_PER_UNIT:
                raise Refused(f"One agent's spend on one model in {month} would pass {MAX_POSITION_UNITS:,}.")
            self.exact_nanos += nanos
            self.provider_months.add((provider, month))
            if not_before > self._not_before.get((provider, month), ""):
                self._not_before[provider, month] = not_before
            if cents := round_to_cents(position.exact_nanos, self._smallest) - position.posted_cents:
                self._enter(day, position, cents, not_before)

    def sweep(self, provider_months: Collection[tuple[str, str]] | None = None) -> None:
        """Make each of these provider-months, or every one, equal its exact total rounded once."""
        self.positions.save()
        for provider, month, account, cents in rounding_due(self.write.tenant, provider_months):
            dimensions = Dimensions(month, ROUNDING_SOURCE, provider, account, None, None, None, None)
            not_before = self._not_before.get((provider, month), "")
            self._enter(self._month_end(month), self._position(dimensions), cents, not_before)

    def post_invoiced(self, provider: str, month: str, day: str, part: str, account: str, cents: int) -> None:
        """Its usage day is within the service month, even where `day` is already a later, open one."""
        dimensions = Dimensions(month, INVOICE_SOURCE, provider, account, None, None, None, part)
        self._enter(min(day, last_day(month).isoformat()), self._position(dimensions), cents, day)

    def save(self) -> None:
        if TrueUpBasis.book in self.write.books:
            self.positions.save()
            for provider, month, earliest, account, cents in offsets_due(self.write.tenant, self.provider_months):
                day = max(earliest, self._month_end(month), self._not_before.get((provider, month), ""))
                self.post_invoiced(provider, month, day, TRUE_UP, account, cents)
                self.offset_cents -= cents
        self._save_entries()
        self.positions.save()
        self._balances.save(self.write.tenant)

    def _month_end(self, month: str) -> str:
        return month_end_or_today(month, self.write.tenant.today()).isoformat()

    def _position(self, dimensions: Dimensions) -> OpenPosition:
        self.positions.turn_to(dimensions.month)
        self.positions.look_up([dimensions])
        return self.positions.open(dimensions)

    def _enter(self, usage_day: str, position: OpenPosition, cents: int, not_before: str) -> None:
        day = max(usage_day, self.first_open_day, not_before)
        _, source, provider, account, agent, principal, model, policy = position.dimensions
        attributed = int(account_of(account) != UNALLOCATED or (policy is not None and source != INVOICE_SOURCE))
        hashed = (day, source, model, agent, principal, policy, cents, self._label(account), attributed)
        hash = link_hash(self._hash, entry_body(self._seq, *hashed))
        self._pending.append(
            (self._seq, self.write.decision, *hashed, account, provider, position.seq, usage_day, self._hash, hash)
        )
        self._seq, self._hash = self._seq + 1, hash
        position.posted_cents += cents
        position.last_posted = max(day, position.last_posted or day)
        position.changed = True
        self._balances.add(day, account, CLEARING, cents)
        if source != INVOICE_SOURCE:
            self.posted_cents += cents
            self.late_cents += cents if usage_day < self.first_open_day else 0
            self.entries += 1
        if len(self._pending) >= _ENTRIES_PER_INSERT:
            self._save_entries()

    def _save_entries(self) -> None:
        self.write.append(Entry, self._pending)
        self._pending = []


@contextmanager
def posting_in(write: Recording) -> Iterator[Posting]:
    posting = Posting(write)
    yield posting
    posting.save()


def sweep_rounding(tenant: Tenant, actor: Actor) -> Posting:
    """Sweep every provider-month. With nothing to sweep, nothing is written."""
    actor.require(Permission.PREPARE)
    with recording(tenant, actor, "sweep", only_if_written=True) as write, posting_in(write) as posting:
        posting.sweep()
        write.outcome = "posted"
        write.result = {"entries": posting.entries, "posted_total": cents_text(posting.posted_cents)}
    return posting
