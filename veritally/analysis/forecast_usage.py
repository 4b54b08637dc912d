"""A provider's usage to come: each weekday's mean over four weeks, and how far that may be out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from typing import TYPE_CHECKING

from veritally.analysis.forecast_history import DAY, Coverage
from veritally.core.days import last_day, month_of
from veritally.core.money import apportion

if TYPE_CHECKING:
    import pandas as pd

WINDOW_DAYS, LEAST_DAYS = 28, 7
PARTS = 12
"""Estimates are in twelfths of a cent, in which a mean of up to four days is a whole number."""


def days_from(first: date, last: date) -> list[date]:
    return [first + DAY * number for number in range((last - first).days + 1)]


@dataclass(frozen=True)
class Pace:
    history: "pd.DataFrame"
    """Cents with a column per coding, and a row per day or, if `monthly`, for each of the last two months."""
    monthly: bool
    ahead: "pd.DataFrame"
    """Twelfths of a cent not yet posted, with the same columns and a row per day of usage."""

    def variances(self, history: Sequence[int], ends: Sequence[date]) -> list[Fraction]:
        """Of the error in all that is ahead through each of `ends`, for a sum of the history's columns."""
        left, found = Counter[int](), []
        ahead = iter(self.ahead.index)
        day = next(ahead, None)
        by_weekday: dict[int, list[int]] = {}
        for past, cents in zip(self.history.index, history, strict=True):
            by_weekday.setdefault(past.weekday(), []).append(cents)
        noise, shift = (Fraction(0), Fraction(history[-1] - history[0]) ** 2) if self.monthly else _spread(history)
        for end in ends:
            while day and day <= end:
                left[day.weekday()] += 1
                day = next(ahead, None)
            count = left.total()
            if self.monthly:
                found.append(shift * count**2)
                continue
            # The days themselves vary, their means are uncertain, and the level may shift again each month.
            in_means = sum(Fraction(times**2, len(by_weekday[weekday])) for weekday, times in left.items())
            found.append(noise * (count + in_means) + shift * count**2 * max(Fraction(1), Fraction(count, 30)))
        return found


def _spread(history: Sequence[int]) -> tuple[Fraction, Fraction]:
    """A day's variance about its weekday's mean, and the squared shift between fortnights that it cannot explain."""
    groups = [history[start::7] for start in range(7)] if len(history) >= 14 else [history]
    squares = sum(sum(cents**2 for cents in group) - Fraction(sum(group) ** 2, len(group)) for group in groups)
    noise = Fraction(squares, len(history) - len(groups))
    if not (half := len(history) // 14 * 7):
        return noise, Fraction(0)
    shift = Fraction(sum(history[-half:]) - sum(history[-2 * half : -half]), half)
    return noise, max(Fraction(0), shift**2 - 4 * noise / half)


def pace_of(usage: "pd.DataFrame", covered: Coverage, end: date) -> Pace | None:
    """From one provider's `cents` by `coding` and `day` of usage. None if there is too little to go on."""
    import pandas as pd

    daily = usage.groupby(["day", "coding"])["cents"].sum().unstack(fill_value=0)
    left = days_from(covered.through + DAY, end)
    months = [day for day, span in sorted(covered.totals.items()) if _is_a_month(*span) and span[1] <= covered.through]
    if months and covered.totals[months[-1]][1] == covered.through and not _has_days(daily, covered, months[-1]):
        history = daily.reindex(months[-2:], fill_value=0)
        month_ends = pd.Index([day for day in left if (day + DAY).day == 1])
        posted = daily.groupby(daily.index.map(lambda day: last_day(month_of(day)))).sum()
        return Pace(
            history, True, _beyond(history.reindex([months[-1]] * len(month_ends)).set_axis(month_ends) * PARTS, posted)
        )

    window = days_from(max(covered.first, covered.through - DAY * (WINDOW_DAYS - 1)), covered.through)
    if len(window) < LEAST_DAYS:
        return None
    for dated, (first, last) in covered.totals.items():
        if dated in daily.index:
            days = days_from(first, last)
            even = {
                coding: apportion(int(cents), [1] * len(days)) for coding, cents in daily.loc[[dated]].sum().items()
            }
            daily = pd.concat([daily.drop(index=[dated]), pd.DataFrame(even, index=days)])
    daily = daily.groupby(level=0).sum()
    history = daily.reindex(window, fill_value=0)
    weekdays = history.groupby(pd.Index([day.weekday() for day in window]).to_numpy())
    means = weekdays.sum().mul(PARTS // weekdays.size(), axis=0)
    ahead = means.reindex([day.weekday() for day in left]).set_axis(pd.Index(left))
    return Pace(history, False, _beyond(ahead, daily))


def _beyond(expected: "pd.DataFrame", cents: "pd.DataFrame") -> "pd.DataFrame":
    """What an incomplete day or month already has is part of what is expected, not more on top of it."""
    posted = cents.reindex(expected.index, fill_value=0).clip(lower=0) * PARTS
    return expected.where(posted == 0, (expected - posted).clip(lower=0))


def _is_a_month(first: date, last: date) -> bool:
    return first.day == 1 and last == last_day(month_of(first))


def _has_days(daily: "pd.DataFrame", covered: Coverage, latest: date) -> bool:
    """Whether there is daily usage beside or after the latest month's total."""
    return any(day >= covered.totals[latest][0] and day not in covered.totals for day in daily.index)
