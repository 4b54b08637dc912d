"""Chain status: what was checked, through which entry, and when. Unchecked or stale is never "verified"."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from django.db import transaction
from django.utils import timezone

from veritally.audit.models import LastCheck
from veritally.audit.verification import verify
from veritally.chains import engine
from veritally.chains.models import DECISIONS
from veritally.chains.writer import Books, head_seq, read_heads
from veritally.core.days import instant_text
from veritally.core.text import counted
from veritally.tenants.models import Tenant

FULL_WALK_VALID_FOR = timedelta(hours=24)
# About a fifth of a second's checking. A decision row costs as much as thirty other records, an invoice's file more.
QUICK_RECORDS = 25_000
_WEIGHTS = {DECISIONS: 30, "invoices": 300}


class State(StrEnum):
    VERIFIED = "verified"
    STALE = "stale"
    UNCHECKED = "unchecked"
    BROKEN = "broken"


@dataclass(frozen=True)
class Status:
    state: State
    check: LastCheck | None

    @property
    def report(self) -> dict[str, Any]:
        """The body of GET /v1/verify as of the last check."""
        return dict(self.check.report) if self.check else {}

    @property
    def problems(self) -> list[dict[str, Any]]:
        return list(self.report.get("problems", []))

    @property
    def summary(self) -> str:
        if self.check is None:
            return "Not checked yet."
        report, when = self.check.report, _minute(self.check.checked_at)
        if self.state == State.BROKEN:
            return f"{self.problems[0]['message']} Checked {when}."
        through = (
            f"{counted(report['entries_checked'], 'entry', 'entries')}, "
            f"{counted(report['adjustments']['entries_checked'], 'adjustment')} and "
            f"{counted(report[DECISIONS]['entries_checked'], 'decision')}"
        )
        if self.state == State.STALE:
            return f"The last check, {when}, is out of date. It covered the first {through}."
        in_full = (
            "" if self.check.walked_at == self.check.checked_at else f" Last full walk {_minute(self.check.walked_at)}."
        )
        return f"All {through} checked {when}.{in_full}"

    def __str__(self) -> str:
        return f"{self.state.value.capitalize()}. {self.summary}"

    def as_json(self) -> dict[str, Any]:
        """`valid` is null unless the last check is current."""
        return self.report | {
            "valid": {State.VERIFIED: True, State.BROKEN: False}.get(self.state),
            "state": self.state.value,
            "summary": self.summary,
            "checked_at": self.check and instant_text(self.check.checked_at),
            "walked_at": self.check and instant_text(self.check.walked_at),
        }


def verify_now(tenant: Tenant) -> Status:
    """Walk everything from the start."""
    return _check(tenant, None, from_start=True)


def chain_status(tenant: Tenant, *, rewalk: bool = True, patient: bool = False) -> Status:
    """The status, brought up to date where that is quick, or at any cost if `patient`.

    With `rewalk`, small books are walked from the start every time. Large ones have only their new rows
    checked, while the last full walk is recent. A broken status stays until a full walk passes.
    """
    books, last = read_heads(tenant), LastCheck.of(tenant).first()
    recent = last is not None and timezone.now() - last.walked_at < FULL_WALK_VALID_FOR
    small = _cost(books) <= QUICK_RECORDS
    if (small and rewalk) or (not recent and (small or patient)):
        return _check(tenant, last, from_start=True, glance=True)
    if last is None:
        return Status(State.UNCHECKED, None)
    if not last.report["valid"]:
        return Status(State.BROKEN, last)
    if recent and last.books == books:
        return Status(State.VERIFIED, last)
    if recent and (patient or _cost(books) - _cost(last.books) <= QUICK_RECORDS):
        return _check(tenant, last, from_start=False)
    return Status(State.STALE, last)


def _cost(books: Books) -> int:
    return sum(head_seq(books, book) * _WEIGHTS.get(book, 1) for book in books)


def _check(tenant: Tenant, last: LastCheck | None, *, from_start: bool, glance: bool = False) -> Status:
    """A `glance` that finds what a check of the last minute found is not stored, to spare each page a write."""
    now, continuing = timezone.now(), None if from_start else last
    report = verify(tenant, since=continuing.books if continuing else None)
    values = {"report": report.as_json(), "books": report.books, "checked_at": now}
    check = LastCheck(tenant=tenant, walked_at=continuing.walked_at if continuing else now, **values)
    status = Status(State.VERIFIED if report.valid else State.BROKEN, check)
    if glance and last and last.report == check.report and now - last.walked_at < timedelta(minutes=1):
        return status
    with engine.unless_busy(), transaction.atomic():
        if continuing:  # Only on top of the check that it continues: a full walk may have failed meanwhile.
            LastCheck.of(tenant).filter(checked_at=continuing.checked_at).update(**values)
        else:
            LastCheck.all_tenants.update_or_create(tenant=tenant, defaults=values | {"walked_at": now})
    return status


def _minute(moment: datetime) -> str:
    return f"{instant_text(moment)[:16].replace('T', ' ')} UTC"
