"""From exact amounts to ledger entries. One call and a million rows take this same path."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from django.db.models import F, Sum

from ledger.accounts import Chart
from ledger.balances import BalanceChanges
from ledger.models import CLEARING, ROUNDING, UNALLOCATED, Entry, Position
from ledger.positions import Dimensions, OpenPosition, OpenPositions
from veritally.core.days import month_end_or_today
from veritally.core.errors import Refused
from veritally.core.hashing import entry_body, link_hash
from veritally.core.money import NANOS_PER_CENT, NANOS_PER_UNIT, cents_text, round_to_cents
from veritally.decisions.services import Recording, recording
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power

USAGE_SOURCE = "llm"
ROUNDING_SOURCE = "rounding"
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
        self.provider_months: set[tuple[str, str]] = set()
        self._labels = {code: account.label for code, account in self.chart.accounts.items()}
        self._balances = BalanceChanges()
        self._pending: list[tuple[object, ...]] = []
        self._seq, self._hash = write.next_seq(Entry), write.last_hash(Entry)

    def post_day(self, day: str, nanos_by_position: Mapping[OpenPosition, int]) -> None:
        """Bring each position's posted cents up to its exact total, rounded."""
        for position, nanos in nanos_by_position.items():
            position.exact_nanos += nanos
            position.changed = True
            month, _, provider = position.dimensions[:3]
            if abs(position.exact_nanos) > MAX_POSITION_UNITS * NANOS_PER_UNIT:
                raise Refused(f"One agent's spend on one model in {month} would pass {MAX_POSITION_UNITS:,}.")
            self.exact_nanos += nanos
            self.provider_months.add((provider, month))
            if cents := round_to_cents(position.exact_nanos) - position.posted_cents:
                self._enter(day, position, cents)

    def sweep(self, provider_months: Collection[tuple[str, str]] | None = None) -> None:
        """Make each of these provider-months, or every one, equal its exact total rounded once."""
        self.positions.save()
        today = self.write.tenant.today()
        for provider, month, cents in unswept(self.write.tenant, provider_months):
            self.positions.turn_to(month)
            dimensions = Dimensions(month, ROUNDING_SOURCE, provider, ROUNDING, None, None, None, None)
            self.positions.look_up([dimensions])
            self._enter(month_end_or_today(month, today).isoformat(), self.positions.open(dimensions), cents)

    def save(self) -> None:
        self._save_entries()
        self.positions.save()
        self._balances.save(self.write.tenant)

    def _enter(self, day: str, position: OpenPosition, cents: int) -> None:
        _, source, provider, account, agent, principal, model, policy = position.dimensions
        attributed = int(account != UNALLOCATED or policy is not None)
        hashed = (day, source, model, agent, principal, policy, cents, self._labels[account], attributed)
        hash = link_hash(self._hash, entry_body(self._seq, *hashed))
        self._pending.append(
            (self._seq, self.write.decision, *hashed, account, provider, position.seq, day, self._hash, hash)
        )
        self._seq, self._hash = self._seq + 1, hash
        position.posted_cents += cents
        position.last_posted = max(day, position.last_posted or day)
        position.changed = True
        self._balances.add(day, account, CLEARING, cents)
        self.posted_cents += cents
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


def unswept(tenant: Tenant, among: Collection[tuple[str, str]] | None = None) -> list[tuple[str, str, int]]:
    """Each provider and month whose posted cents are off its exact total, with the cents to add."""
    positions = Position.of(tenant)
    if among is not None:
        positions = positions.filter(month__in={month for _, month in among})
    # Summing the remainders keeps the database's sum small, whatever the month's total.
    totals = positions.values_list("provider", "month").annotate(
        posted=Sum("posted_cents"), remainder=Sum(F("exact_nanos") - F("posted_cents") * NANOS_PER_CENT)
    )
    return [
        (provider, month, cents)
        for provider, month, posted, remainder in sorted(totals, key=lambda total: (total[1], total[0]))
        if (among is None or (provider, month) in among)
        and (cents := round_to_cents(posted * NANOS_PER_CENT + remainder) - posted)
    ]


def sweep_rounding(tenant: Tenant, actor: Actor) -> Posting:
    """Sweep every provider-month. With nothing to sweep, nothing is written."""
    actor.require(Power.PREPARE)
    with recording(tenant, actor, "sweep", only_if_written=True) as write, posting_in(write) as posting:
        posting.sweep()
        write.outcome = "posted"
        write.result = {"entries": posting.entries, "posted_total": cents_text(posting.posted_cents)}
    return posting
