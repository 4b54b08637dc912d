"""What reservations hold against each budget. Under the lock, each answer adds only what changed since the last."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from typing import NamedTuple

from django.core.cache import cache
from django.db.models import Q

from veritally.chains.writer import Books, head_seq
from veritally.core.batches import batched
from veritally.core.days import first_day, instant_text
from veritally.decisions.services import POLICIES, Recording
from veritally.decisions.sums import Mark, follows, mark_of
from veritally.gate.answers import latest_past
from veritally.gate.models import Release, Reservation
from veritally.gate.reservations import accounts_in, open_reservations
from veritally.policies.limits import Budget, BudgetIndex, Scope
from veritally.tenants.models import Tenant

# After longer, the open reservations are usually fewer than those that were made or ended meanwhile.
_TOPPED_UP_WITHIN = timedelta(minutes=15)
_NEVER = "~"


class _Reservation(NamedTuple):
    seq: int
    answer: int
    account: str
    agent: str
    principal: str | None
    nanos: int
    made_at: str
    expires_at: str


class _Release(NamedTuple):
    seq: int
    answer: int
    kind: str
    cost_nanos: int | None
    released_at: str


@dataclass
class _Tally:
    """What was held at one instant, with the two books ending at these seqs."""

    mark: Mark
    now: str
    reservations: int
    releases: int
    month_start: str
    held: Counter[Budget] = field(default_factory=Counter)
    ahead: str = _NEVER
    """The earliest time, of those stored while the clock was set ahead, that has yet to come."""

    def __post_init__(self) -> None:
        self.horizon = latest_past(self.now)

    def holds(self, reservation: _Reservation, release: _Release | None) -> int:
        """Its estimate while it is open, and its cost if its usage was dated out of this month."""
        if reservation.seq > self.reservations:
            return 0
        if release is None or release.seq > self.releases:
            return reservation.nanos if reservation.made_at <= self.horizon and self.now < reservation.expires_at else 0
        counts = release.kind == Release.Kind.MISDATED and self.month_start <= release.released_at <= self.horizon
        return max(0, release.cost_nanos or 0) if counts else 0

    def leads_to(self, later: "_Tally") -> bool:
        last = instant_text(datetime.fromisoformat(self.now) + _TOPPED_UP_WITHIN)
        return self.month_start == later.month_start and self.now <= later.now <= last and later.horizon < self.ahead


def reserved(tenant: Tenant, books: Books, budgets: Sequence[Budget], month: str, now: str) -> Counter[Budget]:
    """Billionths, by `Budget.spend`."""
    tally = _blank(tenant, books, month, now)
    _count(tenant, tally, None, BudgetIndex(budget.spend for budget in budgets))
    return tally.held


def kept_reserved(write: Recording, budgets: Sequence[Budget], month: str) -> Counter[Budget]:
    """The same for all of the policy's budgets, before the write has reserved or released anything."""
    tenant, tally = write.tenant, _blank(write.tenant, write.books, month, write.now)
    key, version = f"reserved:{tenant.chain_id}", head_seq(write.books, POLICIES)
    kept_for, before = cache.get(key) or (None, None)
    usable = before and kept_for == version and before.leads_to(tally) and follows(tenant, before.mark, tally.mark)
    _count(tenant, tally, before if usable else None, BudgetIndex(budget.spend for budget in budgets))
    cache.set(key, (version, tally), _TOPPED_UP_WITHIN.seconds)
    return tally.held


def _blank(tenant: Tenant, books: Books, month: str, now: str) -> _Tally:
    start = instant_text(datetime.combine(first_day(month), time(), tenant.zone))
    return _Tally(mark_of(books), now, head_seq(books, Reservation.book), head_seq(books, Release.book), start)


def _count(tenant: Tenant, tally: _Tally, before: _Tally | None, index: BudgetIndex) -> None:
    if before:
        tally.held, tally.ahead = before.held, before.ahead
    changes = Counter[tuple[str, str, str | None]]()
    for reservation, release in _changed(tenant, before, tally) if before else _holding(tenant, tally):
        change = tally.holds(reservation, release) - (before.holds(reservation, release) if before else 0)
        changes[reservation.account, reservation.agent, reservation.principal] += change
        if (dated := release.released_at if release else reservation.made_at) > tally.horizon:
            tally.ahead = min(tally.ahead, dated)
    for (accounts, agent, principal), change in changes.items():
        names = [(Scope.TENANT, None), (Scope.AGENT, agent), (Scope.PRINCIPAL, principal)]
        names += [(Scope.ACCOUNT, account) for account in accounts_in(accounts)]
        for budget in {budget for name in names for budget in index.covering(*name)}:
            tally.held[budget] += change


def _holding(tenant: Tenant, tally: _Tally) -> Iterator[tuple[_Reservation, _Release | None]]:
    unreleased = open_reservations(tenant, tally.now, even_ahead=True).values_list(*_Reservation._fields)
    yield from ((_Reservation(*row), None) for row in unreleased.iterator())
    misdated = _releases(tenant, Q(kind=Release.Kind.MISDATED, released_at__gte=tally.month_start))
    yield from ((each, misdated[each.answer]) for each in _reservations_of(tenant, misdated))


def _changed(tenant: Tenant, before: _Tally, after: _Tally) -> Iterator[tuple[_Reservation, _Release | None]]:
    """Those that were made, released or ran out in between, each once."""
    found, releases = {}, {}
    if after.releases > before.releases:
        releases = _releases(tenant, Release.numbered(before.releases + 1, after.releases))
    if after.reservations > before.reservations:
        found = _reservations(tenant, Reservation.numbered(before.reservations + 1, after.reservations))
    expired = _reservations(tenant, Q(expires_at__gt=before.now, expires_at__lte=after.now))
    for some in batched(expired.keys() - releases.keys(), 500):
        releases |= _releases(tenant, Q(answer__in=some))
    found |= expired
    for reservation in [*found.values(), *_reservations_of(tenant, releases.keys() - found.keys())]:
        yield reservation, releases.get(reservation.answer)


def _reservations(tenant: Tenant, which: Q) -> dict[int, _Reservation]:
    rows = Reservation.of(tenant).filter(which).values_list(*_Reservation._fields)
    return {row.answer: row for row in map(_Reservation._make, rows)}


def _reservations_of(tenant: Tenant, answers: Iterable[int]) -> Iterator[_Reservation]:
    for some in batched(answers, 500):
        yield from _reservations(tenant, Q(answer__in=some)).values()


def _releases(tenant: Tenant, which: Q) -> dict[int, _Release]:
    rows = Release.of(tenant).filter(which).values_list(*_Release._fields)
    return {row.answer: row for row in map(_Release._make, rows)}
