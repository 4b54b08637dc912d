"""Checking everything from the start for someone who is waiting: at once if that is quick, or in the background."""

from datetime import timedelta

from django.utils import timezone

from veritally.audit.models import LastCheck
from veritally.audit.report import Place
from veritally.audit.rounds import SLICE_RECORDS
from veritally.audit.status import State, Status, chain_status, keep, verify_now
from veritally.audit.verification import cost, verify_slice
from veritally.chains import engine
from veritally.chains.guards import guards_mark
from veritally.chains.writer import read_heads
from veritally.closing.models import Walk
from veritally.core.clock import is_recent
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

AT_ONCE_RECORDS = SLICE_RECORDS
RECENT = timedelta(hours=1)
_CLAIMS_FROM = 10**9


def walk_if_quick(tenant: Tenant) -> Status | None:
    return verify_now(tenant) if cost(read_heads(tenant)) <= AT_ONCE_RECORDS else None


def quick_or_recent_walk(tenant: Tenant) -> Status | None:
    """A recent walk counts while the guards are as it found them, once the rows written since have been checked."""
    if status := walk_if_quick(tenant):
        return status
    last = LastCheck.of(tenant).first()
    if last is None or last.guards != guards_mark() or not is_recent(last.walked_at, RECENT, timezone.now()):
        return None
    if last.report["valid"] and cost(read_heads(tenant)) - cost(last.books) > AT_ONCE_RECORDS:
        return None
    status = chain_status(tenant, rewalk=False, patient=True)
    return status if status.state in (State.VERIFIED, State.BROKEN) else None


def ask_for_walk(tenant: Tenant, actor: Actor) -> None:
    """The caller then has `walk_if_asked` run in the background."""
    actor.require(Permission.READ)
    Walk.all_tenants.get_or_create(tenant=tenant)


def percent_walked(tenant: Tenant) -> int | None:
    """None unless a walk was asked for and has yet to end."""
    return Walk.of(tenant).values_list("percent", flat=True).first()


def walk_if_asked(tenant: Tenant) -> None:
    asked = Walk.of(tenant)
    if not asked.exists():
        return
    with engine.claim(_CLAIMS_FROM + tenant.pk) as claimed:
        if not (claimed and asked.exists()):
            return
        began, guards = timezone.now(), guards_mark()
        report = verify_slice(tenant, Place(), SLICE_RECORDS)
        while report.valid and (place := report.paused_at):
            with engine.unless_busy():
                asked.update(percent=min(99, 100 * cost(place.books) // max(1, cost(report.books))))
            report = verify_slice(tenant, place, SLICE_RECORDS)
        if report.valid:
            found = {"report": report.as_json(), "books": report.books, "guards": guards}
            keep(LastCheck(tenant=tenant, checked_at=began, walked_at=began, **found))
        else:
            verify_now(tenant)  # A slice knows that something is wrong, but not all that is.
        # A result is not stored while an import holds SQLite. The walk is then made again.
        if LastCheck.of(tenant).filter(checked_at__gte=began).exists():
            asked.delete()
