"""The allocations' steps in a month-end run: what each would move now, and what it must leave."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from adjustments.models import Move
from adjustments.planning import PlannedMove
from adjustments.splits import WHOLE_PERCENT_NANOS
from adjustments.steps import PlannedStep
from ledger.accounts import Chart
from ledger.models import UNALLOCATED, Entry
from ledger.periods import Periods
from veritally.allocations import drivers
from veritally.allocations.arrivals import Arrival, History
from veritally.allocations.splitting import Amount, split
from veritally.allocations.standing import Allocation, allocations
from veritally.core.codings import account_of, applied, filled
from veritally.core.days import add_months, first_day, last_day, month_end_or_today, month_of
from veritally.core.money import figure_text, smallest_cents
from veritally.core.spelling import vendor_key
from veritally.core.text import counted
from veritally.ingest.measuring.totals import held_rows, measured_by_coding
from veritally.tenants.models import Tenant

_NAMED = 5


class _Shares(NamedTuple):
    weights: dict[str, int]
    """By target pattern."""
    rest: int = 0
    """The weight of what stays."""
    why: str = ""
    """Why that stays, unless it is meant to."""


def plan_steps(tenant: Tenant, month: str, so_far: Sequence[PlannedMove]) -> list[PlannedStep]:
    if not (listed := allocations(tenant)):
        return []
    periods, chart = Periods(tenant), Chart(tenant)
    day = max(month_end_or_today(month, tenant.today()).isoformat(), periods.lock().first_open_day)
    histories = [*_late_histories(tenant, month, periods), History(tenant, month)]
    earlier: list[Sequence[PlannedMove]] = [list(moves) for _, moves in groupby(so_far, lambda move: move.step)]
    steps = []
    for place, allocation in enumerate(listed, 1):
        for moves in earlier:
            for history in histories:
                history.include(moves)
        earlier = []
        if applying := [history for history in histories if allocation.applies_in(history.month)]:
            planner, later = _Planner(tenant, chart, allocation, day), {each.step for each in listed[place:]}
            for history in applying:
                planner.allocate(history.month, list(history.arrivals(allocation, later)))
            steps.append(PlannedStep(allocation.step, f"Allocation: {allocation.name}", planner.moves, planner.note()))
            earlier = [planner.moves]
    return steps


def _late_histories(tenant: Tenant, month: str, periods: Periods) -> list[History]:
    """Those of the closed months that have had something posted into this one."""
    if (close := periods.close_of(add_months(month, -1))) is None:
        return []
    days = (first_day(month), last_day(month))
    entries = Entry.of(tenant).filter(ts__range=days, usage_day__lt=days[0]).values_list("usage_day", flat=True)
    moves = Move.of(tenant).filter(ts__range=days, month__lt=month, position__isnull=False)
    months = {*map(month_of, entries.distinct()), *moves.values_list("month", flat=True).distinct()}
    return [History(tenant, each, close.decision) for each in sorted(months)]


class _Planner:
    def __init__(self, tenant: Tenant, chart: Chart, allocation: Allocation, day: str) -> None:
        self.tenant, self.allocation, self.day = tenant, allocation, day
        self.moves: list[PlannedMove] = []
        self._lacking = cache(chart.lacking)
        self._stays, self._remarks = Counter[str](), list[str]()

    def allocate(self, month: str, arrivals: Sequence[Arrival]) -> None:
        if not arrivals:
            return
        if not (feed := self.allocation.feed):
            return self._split(month, arrivals, self._stated_shares(month))
        by_provider, measured = defaultdict(list), measured_by_coding(self.tenant, feed, month)
        for arrival in arrivals:
            by_provider[arrival.spend.provider].append(arrival)
        for provider, its_own in sorted(by_provider.items()):
            self._split(month, its_own, self._measured_shares(month, provider, measured))
        if held := held_rows(self.tenant, feed, month):
            self._remarks.append(f"The split leaves out {counted(held, 'held row')} of {feed} in {month}.")

    def note(self) -> str | None:
        stays = [
            f"{figure_text(cents, self.tenant.currency)} stays: {why}." for why, cents in self._stays.items() if cents
        ]
        more = [f"More stays for {counted(len(stays) - _NAMED, 'such reason')}."] if stays[_NAMED:] else []
        unallocated = sum(move.amount_cents for move in self.moves if account_of(move.to_account) == UNALLOCATED)
        if unallocated:
            more.append(f"{figure_text(unallocated, self.tenant.currency)} is given no account, and stays unallocated.")
        return " ".join([*stays[:_NAMED], *more, *self._remarks]) or None

    def _stated_shares(self, month: str) -> _Shares:
        allocation = self.allocation
        if allocation.driver:
            base, shares = "".join(allocation.to), Counter[str]()
            for pattern, weight in drivers.weights(self.tenant, allocation.driver, month).items():
                shares[filled(pattern, base)] += weight
            why = f"the driver {allocation.driver} has no figures for {month} or before"
            return _Shares(shares) if shares else _Shares({}, 1, why)
        targets = allocation.targets
        rest = WHOLE_PERCENT_NANOS - sum(each.percent_nanos or 0 for each in targets)
        weights = {each.account: each.percent_nanos or rest for each in targets}
        return _Shares(weights, WHOLE_PERCENT_NANOS - sum(weights.values()))

    def _measured_shares(self, month: str, provider: str, measured: dict[str, dict[str, int]]) -> _Shares:
        feed, nanos = self.allocation.feed, Counter[str]()
        for name, by_coding in measured.items():
            if self.allocation.whole_feed or vendor_key(name) == vendor_key(provider):
                nanos.update(by_coding)
        if not (nanos := +nanos):
            others = ", ".join(sorted(measured.keys() - {provider})[:_NAMED])
            why = f"the feed {feed} measured nothing for {provider} in {month}{others and f', only for {others}'}"
            return _Shares({}, 1, why)
        weights = {coding: nanos[coding] for coding in sorted(nanos) if account_of(coding) != UNALLOCATED}
        why = f"no rule gives an account to that share of what {feed} measured for {provider} in {month}"
        return _Shares(weights, nanos.total() - sum(weights.values()), why)

    def _split(self, month: str, arrivals: Sequence[Arrival], shares: _Shares) -> None:
        patterns = list(shares.weights)

        def clears(coding: str) -> bool:
            targets = (applied(pattern, coding) for pattern in patterns)
            stuck = any(account_of(to) == UNALLOCATED or self._lacking(to) for to in targets)
            return account_of(coding) == UNALLOCATED and not shares.rest and not stuck

        # Such a true-up has its share of every target already. Only its share of spend that came later must go on.
        arrivals = [each for each in arrivals if not each.follows_spend or clears(each.coding)]
        amounts = [Amount(each.spend.provider, each.coding, each.cents) for each in arrivals]
        left, step = sum(each.cents for each in amounts), self.allocation.step
        parts = split(amounts, list(shares.weights.values()), shares.rest, smallest_cents(self.tenant.currency))
        for index, target, cents in sorted(parts):
            spend, coding = arrivals[index][:2]
            to, left = applied(patterns[target], coding), left - cents
            if to == coding:
                continue
            if lacking := self._lacking(to):
                self._stays[f"{to} needs a value for {' and '.join(each.name for each in lacking)}"] += cents
                continue
            whose = (spend.position, month, spend.provider, spend.agent, spend.principal, spend.model)
            self.moves.append(PlannedMove(*whose, max(self.day, spend.last_posted), coding, to, cents, None, step))
        if shares.why:
            self._stays[shares.why] += left
