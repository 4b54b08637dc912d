"""Comparing the instants that two logs give for a call, each rounded in its own way."""

import re
from datetime import UTC, datetime, timedelta

from veritally.formats.charges import Charge
from veritally.formats.vendors.litellm_calls import CALL

MINUTE_MS = 60_000

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
# Ollama and its like number their replies, and soon repeat a number. Their replies are dated when they begin.
_NUMBERED = re.compile(r"(chat)?cmpl-[0-9]{1,6}( .*)?")


def milliseconds(at: str) -> int:
    return (datetime.fromisoformat(at) - _EPOCH) // _MILLISECOND


def is_start(charge: Charge) -> bool:
    """Whether its instant is when the call began, rather than when a line about it was logged."""
    return CALL in (charge.detail or ()) or _NUMBERED.fullmatch(charge.identity or "") is not None


def same_start(one: str | None, other: str | None) -> bool:
    """Equal, as far as the coarser of the two can tell. That is to a second at worst."""
    if one == other or one is None or other is None:
        return one == other
    times = milliseconds(one), milliseconds(other)
    unit = next(unit for unit in (1000, 100, 10, 1) if any(time % unit == 0 for time in times))
    return abs(times[0] - times[1]) < max(unit, 2)  # A float's last millisecond may be cut off.


def may_be_same_minute(one: str | None, other: str) -> bool:
    """Whether one of them may be the other, as a spreadsheet saves it without the seconds."""
    return within(one, other, MINUTE_MS - 1) and any(milliseconds(at) % MINUTE_MS == 0 for at in (one or other, other))


def within(one: str | None, other: str | None, limit_ms: int) -> bool:
    if one is None or other is None:
        return one == other
    return abs(milliseconds(one) - milliseconds(other)) <= limit_ms
