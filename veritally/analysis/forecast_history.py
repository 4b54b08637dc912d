"""How far each provider's feeds have come. A day that none has covered yet is unknown, not zero."""

from collections import defaultdict
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from veritally.core.days import first_day, last_day, month_of
from veritally.ingest.models import FeedDay
from veritally.ingest.overlap.periods import period_totals
from veritally.tenants.reader import Reader

DAY = timedelta(1)
LOOK_BACK = timedelta(125)
SILENT_AFTER = timedelta(45)
"""A monthly file is at most this late. After that its feed is taken to have ended."""


class Coverage(NamedTuple):
    first: date
    through: date
    """The last complete day. Only a monthly charge reaches past yesterday."""
    totals: dict[date, tuple[date, date]]
    """The first and last day of each total for several days, by the day that it is dated."""


def coverage(reader: Reader) -> dict[str, Coverage]:
    """By provider. It holds no amount, and is the same under every filter."""
    tenant, today = reader.tenant, reader.tenant.today()
    # The latest day that each of a feed's rows can be complete for, by provider, feed and day.
    known = defaultdict[str, dict[str, dict[date, date]]](lambda: defaultdict(dict))
    rows = reader.of(FeedDay).filter(standing=True, day__range=(today - LOOK_BACK, today)).order_by("received_at")
    for provider, feed, day, live, received in rows.values_list("provider", "feed", "day", "live", "received_at"):
        taken = today if live else min(today, datetime.fromisoformat(received).astimezone(tenant.zone).date())
        known[provider][feed][day] = taken - DAY
    ends = {
        (each.provider, each.feed, date.fromisoformat(each.first)): date.fromisoformat(each.last)
        for each in period_totals(tenant, str(today - LOOK_BACK), str(today))
        if not each.held
    }
    found = {}
    for provider, feeds in known.items():
        totals, spans = dict[date, tuple[date, date]](), []
        for feed, days in feeds.items():
            own = {day: (day, end) for day in days if (end := ends.get((provider, feed, day)))}
            latest = max(days)
            last = min(latest, days[latest])
            if latest in own:
                # A total that came before its period ended may be the whole charge or a part, so it covers no day.
                last = own[latest][1] if own[latest][1] <= days[latest] + DAY else latest - DAY
            elif not own and _is_monthly(sorted(days)):
                own = {day: (first_day(month_of(day)), last_day(month_of(day))) for day in days}
                last = own[latest][1]
            totals |= own
            spans.append((last, min([*days, *(first for first, _ in own.values())])))
        newest, since = max(spans)
        # The slower of two feeds that run side by side decides. One that another has taken over from does not.
        through = min(last for last, _ in spans if last >= min(newest, max(since, today - SILENT_AFTER)))
        found[provider] = Coverage(min(first for _, first in spans), through, totals)
    return found


def complete_days(reader: Reader) -> dict[str, date]:
    """Each provider's last complete day."""
    yesterday = reader.tenant.today() - DAY
    return {provider: min(each.through, yesterday) for provider, each in coverage(reader).items()}


def _is_monthly(days: list[date]) -> bool:
    """One charge a month, such as a card statement's."""
    one_each = len(set(map(month_of, days))) == len(days) > 1
    return one_each and all(25 <= (later - earlier).days <= 35 for earlier, later in pairwise(days))
