"""Feeds that have been silent for longer than their own rhythm allows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from itertools import pairwise

from veritally.alerts.alert import Alert, key_of, link_to
from veritally.alerts.models import Kind
from veritally.core.text import counted, quoted
from veritally.ingest.feeds import Feed
from veritally.ingest.history import active_imports
from veritally.ingest.models import Import
from veritally.pulls.models import Pull
from veritally.tenants.reader import Reader

RETIRED_DAYS = 60
"""A feed that is overdue by more is taken to have been given up."""
_MONTH_DAYS = 31
_PULL_DAYS = 2


def quiet_feeds(reader: Reader, feeds: Iterable[tuple[Feed, Pull | None]]) -> Iterator[Alert]:
    today, file_ends = reader.tenant.today(), _file_ends(reader)
    for feed, pull in feeds:
        if (last := feed.last_day) is None:
            continue
        if pull:
            rhythm: tuple[int, str] | None = (_PULL_DAYS, "It is pulled several times a day.")
        elif "live" in feed.ways:
            rhythm = _live_rhythm(feed.covered)
        else:
            rhythm = _file_rhythm(file_ends[feed.name], feed.covered) if Import.Kind.PULL not in feed.ways else None
        if rhythm is None or not 0 < (today - last).days - rhythm[0] <= RETIRED_DAYS:
            continue
        if not pull and feed.received_at:  # Someone who is loading old days is not silent.
            heard = datetime.fromisoformat(feed.received_at).astimezone(reader.tenant.zone).date()
            if (today - heard).days <= 1:
                continue
        sentence = f"The feed {quoted(feed.name)} has nothing after {last.day} {last:%B}. {rhythm[1]}"
        yield Alert(Kind.FEED, key_of(Kind.FEED, f"{last}:{feed.name}"), sentence, link_to(reader, "feeds"))


def _file_ends(reader: Reader) -> dict[str, set[date]]:
    ends = defaultdict[str, set[date]](set)
    for record in active_imports(reader.whole_books).filter(kind=Import.Kind.FILE):
        if last := record.counts["last_day"]:
            ends[record.feed].add(date.fromisoformat(last))
    return ends


def _longest_step(days: Iterable[date]) -> int:
    return max((after - before).days for before, after in pairwise(sorted(days)))


def _live_rhythm(days: set[date]) -> tuple[int, str] | None:
    """The days of silence to allow, and the reason. None if it has no rhythm yet."""
    since = max(days) - timedelta(weeks=4)
    recent = [day for day in days if day >= since]
    if len(recent) < 3:
        return None
    # Until it has seen a whole week, its first weekend is no surprise.
    step = max(_longest_step(recent), 3 if (max(days) - min(days)).days < 7 else 1)
    return step, f"It usually sends {'every day' if step == 1 else f'at least every {step} days'}."


def _file_rhythm(ends: set[date], covered: set[date]) -> tuple[int, str] | None:
    if len(ends) > 1:
        step = _longest_step(sorted(ends)[-6:])
    elif ends and (max(ends) - min(covered)).days >= 27:
        step = _MONTH_DAYS
    else:
        return None
    if step >= 28:  # A month's file is fetched some days after its end.
        return _MONTH_DAYS + 10, "Its files usually come monthly."
    return step + 2, f"Its files usually come {'daily' if step == 1 else 'every ' + counted(step, 'day')}."
