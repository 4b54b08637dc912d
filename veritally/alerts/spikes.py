"""Days on which usage cost far more than on the same weekday before, and who caused it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from fractions import Fraction
from statistics import median

from django.db.models import F, Q, QuerySet, Sum

from adjustments.splits import parse_cents
from ledger.accounts import Chart
from ledger.models import USAGE_SOURCE, Entry
from veritally.alerts.alert import Alert, amount_text, key_of, link_to
from veritally.alerts.models import Kind, SpikeFloors
from veritally.core.errors import InvalidInput
from veritally.core.money import divide, smallest_cents
from veritally.core.text import quoted
from veritally.decisions.services import recording
from veritally.ingest.feeds import Feed
from veritally.ingest.overlap.periods import period_totals
from veritally.reports.filters import Filters
from veritally.reports.sides import Sides
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Permission

WEEKS, MIN_WEEKS = 8, 4
DEVIATIONS = Fraction("3.5") * Fraction("1.4826")
"""1.4826 median absolute deviations estimate one standard deviation."""
RECENT = timedelta(14)
"""Counted back from the last day covered, as files come late."""
OLDEST = timedelta(45)
_LONG_WEEKEND = timedelta(3)

Covered = dict[str, set[date]]
"""By provider, the days whose own spend is known, even if it is nothing."""


def floors_of(tenant: Tenant) -> SpikeFloors:
    default = SpikeFloors(tenant=tenant, percent=40, amount_cents=100_00 * smallest_cents(tenant.currency))
    return SpikeFloors.of(tenant).first() or default


def set_floors(tenant: Tenant, actor: Actor, *, percent: str | None = None, amount: str | None = None) -> SpikeFloors:
    actor.require(Permission.MANAGE)
    with recording(tenant, actor, "alerts.floors") as write:
        floors = floors_of(tenant)
        if percent is not None:
            digits = percent.strip().removesuffix("%").strip()
            if not (digits.isdecimal() and len(digits) <= 4):
                raise InvalidInput(f"{quoted(percent)} is not a whole percentage from 0 to 9999.")
            floors.percent = int(digits)
        if amount is not None:
            floors.amount_cents = parse_cents(amount, tenant.currency)
            if floors.amount_cents < 0:
                raise InvalidInput("The least amount of a spike cannot be negative.")
        floors.save()
        write.inputs = {"percent": floors.percent, "amount_cents": str(floors.amount_cents)}
    return floors


def _median(values: Iterable[int | Fraction]) -> Fraction:
    return median(map(Fraction, values))


def is_spike(cents: int, before: Sequence[int | Fraction], floors: SpikeFloors) -> bool:
    usual = _median(before)
    spread = _median(abs(each - usual) for each in before)
    return cents - usual > max(DEVIATIONS * spread, usual * floors.percent / 100, Fraction(floors.amount_cents))


@dataclass(frozen=True)
class _Day:
    day: date
    cents: int
    before: list[Fraction]
    compared: dict[str, list[date]]
    """The providers that count, each with its earlier days."""


def spikes(reader: Reader, filters: Filters, feeds: Iterable[Feed]) -> Iterator[Alert]:
    """The first day of each recent spike, latest first."""
    today = reader.tenant.today()
    covered = _covered(reader, feeds, today - OLDEST - timedelta(weeks=WEEKS + 1), today)
    last = max((day for days in covered.values() for day in days), default=None)
    if last is None:
        return
    first = max(last - RECENT, today - OLDEST) + timedelta(1)
    start = first - timedelta(weeks=1)  # To know whether the first day only continues a spike.
    usage = _usage(reader, replace(filters, start=start - timedelta(weeks=WEEKS), end=last))
    sums = usage.values_list("provider", "ts").annotate(Sum("amount_cents"))
    spend = Counter({(provider, day): cents for provider, day, cents in sums})
    floors, found, in_spike = floors_of(reader.tenant), [], False
    for number in range((last - start).days + 1):
        if day := _compare(start + timedelta(number), spend, covered):
            was_in_spike, in_spike = in_spike, is_spike(day.cents, day.before, floors)
            if in_spike and not was_in_spike and day.day >= first:
                found.append(day)
    yield from (_alert(reader, filters, usage, day) for day in reversed(found))


def _usage(reader: Reader, filters: Filters) -> QuerySet[Entry]:
    """Without lumps: true-ups, rounding, adjustments, and a closed month's usage that was posted on a later day."""
    sides = Sides(reader, filters, Chart(reader.tenant).expenses())
    return filters.entries(reader).filter(sides.on("account"), source=USAGE_SOURCE, usage_day=F("ts"))


def _covered(reader: Reader, feeds: Iterable[Feed], first: date, last: date) -> Covered:
    covered: Covered = defaultdict(set)
    for feed in (feed for feed in feeds if not feed.measures):
        days = set(feed.covered)
        for start, end in feed.gaps if "live" in feed.ways else ():
            if end - start < _LONG_WEEKEND:  # Idle, where a longer silence is more likely an outage.
                days.update(start + timedelta(number) for number in range((end - start).days + 1))
        for provider in feed.providers:
            covered[provider].update(day for day in days if first <= day <= last)
    totals = period_totals(reader.tenant, str(first), str(last))
    spans = {(total.provider, total.first, total.last): total for total in totals if not total.held}
    for total in spans.values():
        days = set(map(date.fromisoformat, total.days))
        if not _has_own_spend(reader, total.provider, min(days), max(days)):
            covered[total.provider] -= days
        covered[total.provider].discard(min(days))
    return covered


def _has_own_spend(reader: Reader, provider: str, first: date, last: date) -> bool:
    """Whether a total, such as a month's seats, stands beside daily usage. It tells only which days count."""
    later = Filters(first + timedelta(1), last, scope={"provider": provider})
    return later.entries(Reader.unrestricted(reader.tenant)).filter(source=USAGE_SOURCE).exists()


def _compare(day: date, spend: Counter[tuple[str, date]], covered: Covered) -> _Day | None:
    """Only providers with that day and enough before it count, so a late feed is no fall and a new one no rise."""
    weeks = [day - timedelta(weeks=back) for back in range(1, WEEKS + 1)]
    known = {provider: [each for each in weeks if each in days] for provider, days in covered.items() if day in days}
    compared = {provider: days for provider, days in known.items() if len(days) >= MIN_WEEKS}
    if not compared:
        return None
    before = dict.fromkeys(sorted({each for days in compared.values() for each in days}), Fraction(0))
    for provider, days in compared.items():
        usual = _median(spend[provider, each] for each in days)
        for each in before:
            before[each] += spend[provider, each] if each in days else usual
    return _Day(day, sum(spend[provider, day] for provider in compared), list(before.values()), compared)


def _largest_rise(usage: QuerySet[Entry], spike: _Day, dimension: str) -> tuple[str | None, Fraction]:
    days = Q()
    for provider, earlier in spike.compared.items():
        days |= Q(provider=provider, ts__in=[spike.day, *earlier])
    spend = defaultdict[tuple[str | None, str], Counter[date]](Counter)
    sums = usage.filter(days).values_list(dimension, "provider", "ts").annotate(Sum("amount_cents"))
    for name, provider, day, cents in sums.iterator():
        spend[name, provider][day] = cents
    rises = defaultdict[str | None, Fraction](Fraction)
    for (name, provider), by_day in spend.items():
        rises[name] += by_day[spike.day] - _median(by_day[day] for day in spike.compared[provider])
    return max(rises.items(), key=lambda rise: (rise[1], rise[0] or ""), default=(None, Fraction(0)))


def _alert(reader: Reader, filters: Filters, usage: QuerySet[Entry], spike: _Day) -> Alert:
    def amount(cents: Fraction) -> str:
        unit = smallest_cents(reader.tenant.currency)
        return amount_text(reader, divide(cents.numerator, cents.denominator * unit) * unit)

    day, usual = spike.day, _median(spike.before)
    rises = {name: _largest_rise(usage, spike, name) for name in ("agent", "model") if name not in filters.scope}
    causes = {name: value for name, (value, rise) in rises.items() if value and 2 * rise > spike.cents - usual}
    others = usage.filter(ts=day).exclude(provider__in=list(spike.compared)).exists()
    whose = f" with {', '.join(map(quoted, sorted(spike.compared)[:5]))}{'…' * (len(spike.compared) > 5)}" * others
    sentence = (
        f"Usage{whose}{f' for {filters.narrowing_text}' if filters.narrowing_text else ''} cost "
        f"{amount_text(reader, spike.cents)} on {day:%A} {day.day} {day:%B}{' so far' * (day == reader.tenant.today())}"
        f", against a usual {amount(usual)}. "
    )
    if causes:
        sentence += f"Most of the rise is {' and '.join(f'{name} {quoted(each)}' for name, each in causes.items())}."
    elif rises:
        sentence += "No one agent or model caused most of it."
    behind = replace(filters, start=day, end=day, scope={**filters.scope, **dict(list(causes.items())[:1])})
    link = link_to(reader, "journal", filters=behind)
    return Alert(Kind.SPIKE, key_of(Kind.SPIKE, day, filters), sentence.strip(), link)
