"""Checking everything from the start for someone who is waiting: at once if that is quick, or in the background."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection
from django.utils import timezone

from veritally.audit.models import LastCheck
from veritally.audit.rounds import SLICE_RECORDS
from veritally.audit.status import State, Status, chain_status, verify_now
from veritally.audit.verification import cost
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
_PERCENT_STEP = 4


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
        began = timezone.now()
        with _noting_progress(tenant) as progress:
            verify_now(tenant, progress)
        # A result is not stored while an import holds SQLite. The walk is then made again.
        if LastCheck.of(tenant).filter(checked_at__gte=began).exists():
            asked.delete()


@contextmanager
def _noting_progress(tenant: Tenant) -> Iterator[Callable[[int, int], None]]:
    """The walk's own connection is inside a snapshot, so another thread writes."""
    noted = 0

    def store(percent: int) -> None:
        try:
            with engine.unless_busy():
                Walk.of(tenant).update(percent=percent)
        finally:
            connection.close()

    def progress(done: int, total: int) -> None:
        nonlocal noted
        if (percent := min(99, 100 * done // max(1, total))) >= noted + _PERCENT_STEP:
            writer.submit(store, noted := percent)

    with ThreadPoolExecutor(1) as writer:
        yield progress
        writer.shutdown(cancel_futures=True)
