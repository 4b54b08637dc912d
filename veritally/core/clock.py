"""Times that were stored while the clock was set ahead. Whatever waits on one is due, or it could wait for years."""

from datetime import datetime, timedelta

_DRIFT = timedelta(minutes=5)


def horizon(now: datetime) -> datetime:
    """The latest time that can have passed. Machines' clocks differ a little, and are corrected in small steps."""
    return now + _DRIFT


def is_recent(moment: datetime, span: timedelta, now: datetime) -> bool:
    return now - span < moment <= horizon(now)
