"""Chain status: what was checked, through which entry, and when. Unchecked or stale is never "verified"."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from django.db import transaction
from django.utils import timezone

from veritally.audit.models import LastCheck
from veritally.audit.origins import origin_of
from veritally.audit.report import Report, walks_from
from veritally.audit.verification import Progress, cost, guard_problems, verify
from veritally.chains import engine
from veritally.chains.guards import guards_mark
from veritally.chains.models import DECISIONS
from veritally.chains.writer import read_heads
from veritally.core.clock import is_recent
from veritally.core.days import instant_text, minute_text
from veritally.core.text import counted
from veritally.core.walk import CHANGED
from veritally.tenants.models import Tenant

FULL_WALK_VALID_FOR = timedelta(hours=24)
# About a fifth of a second's checking.
QUICK_RECORDS = 25_000


class State(StrEnum):
    VERIFIED = "verified"
    STALE = "stale"
    UNCHECKED = "unchecked"
    BROKEN = "broken"


@dataclass(frozen=True)
class Status:
    state: State
    check: LastCheck | None
    disturbed: bool = False
    """Whether the database's guards have been touched since the check."""

    @property
    def report(self) -> dict[str, Any]:
        """The body of GET /v1/verify as of the last check."""
        return dict(self.check.report) if self.check else {}

    @property
    def problems(self) -> list[dict[str, Any]]:
        return list(self.report["problems"]) if self.state == State.BROKEN else []

    @property
    def summary(self) -> str:
        if self.check is None:
            return "Not checked yet."
        report, when, walked = self.report, minute_text(self.check.checked_at), minute_text(self.check.walked_at)
        if self.state == State.BROKEN:
            return f"{self.problems[0]['message']} Checked {when}."
        through = (
            f"{counted(report['entries_checked'], 'entry', 'entries')}, "
            f"{counted(report['adjustments']['entries_checked'], 'adjustment')} and "
            f"{counted(report[DECISIONS]['entries_checked'], 'decision')}"
        )
        if self.disturbed:
            return (
                f"Every record was last checked {walked}, but the database's guards may have been off since. "
                "An edit leaves that sign, and so do an upgrade and a restore. Everything must be checked again."
            )
        if self.state == State.STALE:
            return f"Every record was last checked {walked}, which is out of date. Checks cover the first {through}."
        if self.check.walked_at == self.check.checked_at:
            return f"All {through} checked {when}."
        return f"Every record was last checked {walked}, and only newer rows {when}. That covers {through}."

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


def verify_now(tenant: Tenant, progress: Progress | None = None) -> Status:
    """Walk everything from the start."""
    return _status_of(keep(_walk(tenant, progress)))


def chain_status(tenant: Tenant, *, rewalk: bool = True, patient: bool = False) -> Status:
    """The status, brought up to date where that is quick, or at any cost if `patient`.

    With `rewalk`, small books are walked from the start every time. Large ones have only their new rows checked,
    while the last full walk is recent and the guards are as it found them. Broken stays until a full walk passes.
    """
    books, last = read_heads(tenant), LastCheck.of(tenant).first()
    undisturbed = last is not None and last.guards == guards_mark()
    recent = last is not None and undisturbed and is_recent(last.walked_at, FULL_WALK_VALID_FOR, timezone.now())
    small = cost(books) <= QUICK_RECORDS
    if (small and rewalk) or (not recent and (small or patient)):
        return _glance(tenant, last)
    if last is None or not undisturbed:
        return _without_a_walk(tenant, last)
    if not last.report["valid"]:
        return Status(State.BROKEN, last)
    if recent and last.books == books:
        return Status(State.VERIFIED, last)
    if recent and (patient or cost(books) - cost(last.books) <= QUICK_RECORDS):
        return _continue(tenant, last)
    return Status(State.STALE, last)


def up_to_now(tenant: Tenant, status: Status) -> Status:
    """Under the tenant lock, after `verify_now` outside it: check what has happened in between."""
    if status.state == State.BROKEN:
        return status
    if status.check is None or status.check.guards != guards_mark():
        return _status_of(_walk(tenant))
    return _status_of(_new_rows(tenant, status.check))


def found_bad_hash(tenant: Tenant, status: Status, chain: str, seq: int, decision: int) -> Status:
    """A page has hashed one row and got another hash. That needs no walk to be true."""
    if status.state == State.BROKEN:
        return status
    report = _unwalked(status.check)
    report.walks[chain].fail(seq, CHANGED)
    report.origins[chain] = origin_of(tenant, decision)
    return _status_of(keep(_as_check(tenant, report, timezone.now(), guards_mark(), after=status.check)))


def keep(check: LastCheck) -> LastCheck:
    """Store a check and start the background walk afresh. A pass never hides a failure found since it began."""
    with engine.unless_busy(), transaction.atomic():
        stored = LastCheck.of(check.tenant).select_for_update().first()
        newer = stored and check.walked_at < stored.checked_at <= timezone.now()
        if stored and newer and check.report["valid"] and not stored.report["valid"]:
            check = stored
        values = {name: getattr(check, name) for name in ("report", "books", "checked_at", "walked_at", "guards")}
        LastCheck.all_tenants.update_or_create(tenant=check.tenant, defaults=values | {"progress": None})
    return check


def _glance(tenant: Tenant, last: LastCheck | None) -> Status:
    """A walk that finds what one of the last minute found is not stored, to spare each page a write."""
    check = _walk(tenant)
    same = last and (last.report, last.guards) == (check.report, check.guards)
    if last and same and is_recent(last.walked_at, timedelta(minutes=1), check.walked_at):
        return _status_of(check)
    return _status_of(keep(check))


def _continue(tenant: Tenant, last: LastCheck) -> Status:
    check = _new_rows(tenant, last)
    with engine.unless_busy():  # Only on top of the check that it continues: a full walk may have failed meanwhile.
        same = LastCheck.of(tenant).filter(checked_at=last.checked_at)
        same.update(report=check.report, books=check.books, checked_at=check.checked_at)
    return _status_of(check)


def _without_a_walk(tenant: Tenant, last: LastCheck | None) -> Status:
    """What can be said at once of large books whose guards no walk has seen as they now are."""
    if last and any(problem["code"] != "missing_guard" for problem in last.report["problems"]):
        return Status(State.BROKEN, last)
    if missing := guard_problems():
        report = replace(_unwalked(last), problems=missing)
        return _status_of(_as_check(tenant, report, timezone.now(), "", after=last))
    if last is None:
        return Status(State.UNCHECKED, None)
    return Status(State.STALE, last, disturbed=True)


def _walk(tenant: Tenant, progress: Progress | None = None) -> LastCheck:
    # The mark is read first, so that an edit made during the walk changes it.
    now, guards = timezone.now(), guards_mark()
    return _as_check(tenant, verify(tenant, progress=progress), now, guards)


def _new_rows(tenant: Tenant, last: LastCheck) -> LastCheck:
    now = timezone.now()
    return _as_check(tenant, verify(tenant, since=last.books), now, last.guards, after=last)


def _unwalked(last: LastCheck | None) -> Report:
    books = last.books if last else {}
    return Report(walks_from(books), books)


def _as_check(tenant: Tenant, report: Report, now: datetime, guards: str, after: LastCheck | None = None) -> LastCheck:
    """One that comes `after` another is no full walk, and keeps the time of that one's."""
    found = {"report": report.as_json(), "books": report.books}
    return LastCheck(tenant=tenant, checked_at=now, walked_at=after.walked_at if after else now, guards=guards, **found)


def _status_of(check: LastCheck) -> Status:
    return Status(State.VERIFIED if check.report["valid"] else State.BROKEN, check)
