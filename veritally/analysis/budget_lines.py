"""Which budget line takes a coding's spend. Each coding has one line at most, so nothing counts twice."""

from collections.abc import Container, Iterator
from itertools import product

from ledger.accounts import Chart
from veritally.core.codings import NO_VALUE, SEPARATOR, account_of, joined, value_at
from veritally.reports.filters import Filters
from veritally.reports.segments import value_label


def wider(pattern: str) -> Iterator[str]:
    """The pattern itself, and each that leaves out some of its parts."""
    choices = [(part, "") if part else ("",) for part in pattern.split(SEPARATOR)]
    return (joined(*parts) for parts in product(*choices))


def line_for(coding: str, patterns: Container[str], segments: int) -> str | None:
    """The one that names most of it. Between equals the account decides, and then the segments in their order."""
    full = joined(account_of(coding), *(value_at(coding, place + 1) or NO_VALUE for place in range(segments)))
    fitting = (pattern for pattern in wider(full) if pattern in patterns)
    return max(fitting, key=lambda pattern: sum(map(bool, pattern.split(SEPARATOR))), default=None)


def line_filters(chart: Chart, pattern: str) -> Filters:
    """What selects the line's spend, with that of any narrower lines."""
    values = {key: None if code == NO_VALUE else code for key, code in chart.values_of(pattern).items() if code}
    return Filters(account=account_of(pattern) or None, segments=values)


def line_label(chart: Chart, pattern: str) -> str:
    """`6000 · AI Services, ENG · Engineering`."""
    parts = [chart.label(account)] if (account := account_of(pattern)) else []
    for segment in chart.segments:
        if code := value_at(pattern, segment.place):
            parts.append(value_label(chart, segment, None if code == NO_VALUE else code))
    return ", ".join(parts)
