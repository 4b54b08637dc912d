"""From exact amounts to ledger entries. One call and a million rows take this same path."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from operator import attrgetter

from ledger.accounts import Chart
from ledger.balances import BalanceChanges
from ledger.metering import TRUE_UP, offsets_due, rounding_due
from ledger.metering import unswept as unswept
from ledger.models import CLEARING, INVOICE_SOURCE, ROUNDING_SOURCE, UNALLOCATED, Entry, TrueUpBasis
from ledger.periods import lock_in
from ledger.positions import Dimensions, OpenPosition, OpenPositions
from veritally.core.batches import batched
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
_Due = tuple[OpenPosition, int]
"""An entry's position and cents."""
_provider_month = attrgetter("dimensions.provider", "dimensions.month")


class Posting:
    """The entries of one decision. Give it days in order, and it holds one month's positions at a time."""

    def __init__(self, write: Recording) -> None:
        self.write = write
        self.chart = Chart(write.tenant)
        self.positions = OpenPositions(write)
        self.exact_nanos = self.entries = 0
        self.posted_by_provider = Counter[str]()
        self.late_cents = 0
        """The part of the posted cents that belongs to closed months."""
        self.offset_cents = 0
        """What was taken off true-ups that had already covered this usage."""
        self.first_open_day = lock_in(write).first_open_day
        self.provider_months: set[tuple[str, str]] = set()
        self._not_before: dict[tuple[str, str], str] = {}
        self._account = cache(lambda coding: (self.chart.label(coding), account_of(coding) != UNALLOCATED))
        self._smallest = smallest_cents(write.tenant.currency)
        self._balances = BalanceChanges()
        self._pending: list[tuple[object, ...]] = []
        self._seq, self._hash = write.next_seq(Entry), write.last_hash(Entry)

    @property
    def posted_cents(self) -> int:
        return self.posted_by_provider.total()

    def post_day(self, day: str, nanos_by_position: Mapping[OpenPosition, int], not_before: str = "") -> None:
        """Bring each position's posted cents up to its exact total, rounded.

        `not_before` is for undoing what was posted late, in a month that has since been reopened.
        """
        due, smallest, most = [], self._smallest, MAX_POSITION_UNITS * NANOS_PER_UNIT
        for position, nanos in nanos_by_position.items():
            position.exact_nanos = exact = position.exact_nanos + nanos
            position.changed = True
            if abs(exact) > most:
                month = position.dimensions.month
                raise Refused(f"One agent's spend on one model in {month} would pass {MAX_POSITION_UNITS:,}.")
            if cents := round_to_cents(exact, smallest) - position.posted_cents:
                due.append((position, cents))
        self.exact_nanos += sum(nanos_by_position.values())
        for provider_month in set(map(_provider_month, nanos_by_position)):
            self.provider_months.add(provider_month)
            self._not_before[provider_month] = max(not_before, self._not_before.get(provider_month, ""))
        for some in batched(due, _ENTRIES_PER_INSERT):
            self._enter(day, some, not_before)

    def sweep(self, provider_months: Collection[tuple[str, str]] | None = None) -> None:
        """Make each of these provider-months, or every one, equal its exact total rounded once."""
        self.positions.save()
        for provider, month, account, cents in rounding_due(self.write.tenant, provider_months):
            dimensions = Dimensions(month, ROUNDING_SOURCE, provider, account, None, None, None, None)
            not_before = self._not_before.get((provider, month), "")
            self._enter(self._month_end(month), [(self._position(dimensions), cents)], not_before)

    def post_invoiced(self, provider: str, month: str, day: str, part: str, account: str, cents: int) -> None:
        """Its usage day is within the service month, even where `day` is already a later, open one."""
        dimensions = Dimensions(month, INVOICE_SOURCE, provider, account, None, None, None, part)
        self._enter(min(day, last_day(month).isoformat()), [(self._position(dimensions), cents)], day)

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

    def _enter(self, usage_day: str, due: Sequence[_Due], not_before: str) -> None:
        """The entries have one source."""
        day, decision = max(usage_day, self.first_open_day, not_before), self.write.decision
        seq, last, sums = self._seq, self._hash, defaultdict[tuple[str, str], int](int)
        for position, cents in due:
            _, source, provider, account, agent, principal, model, policy = position.dimensions
            gl, allocated = self._account(account)
            attributed = 1 if allocated or (policy is not None and source != INVOICE_SOURCE) else 0
            hash = link_hash(last, entry_body(seq, day, source, model, agent, principal, policy, cents, gl, attributed))
            self._pending.append((
                seq, decision, day, source, model, agent, principal, policy, cents, gl, attributed, account, provider,
                position.seq, usage_day, last, hash,
            ))  # fmt: skip
            seq, last = seq + 1, hash
            position.posted_cents += cents
            if not position.last_posted or position.last_posted < day:
                position.last_posted = day
            position.changed = True
            sums[provider, account] += cents
        self._seq, self._hash = seq, last
        of_usage = due[0][0].dimensions.source != INVOICE_SOURCE
        self.entries += len(due) if of_usage else 0
        for (provider, account), cents in sums.items():
            self._balances.add(day, account, CLEARING, cents)
            if of_usage:
                self.posted_by_provider[provider] += cents
                self.late_cents += cents if usage_day < self.first_open_day else 0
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
