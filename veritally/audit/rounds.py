"""The background walk, which keeps going round to find the edits of which the database gives no sign."""

from dataclasses import asdict
from datetime import datetime

from django.utils import timezone

from veritally.audit.models import LastCheck
from veritally.audit.report import Place
from veritally.audit.status import State, chain_status, keep, verify_now
from veritally.audit.verification import verify_slice
from veritally.chains import engine
from veritally.tenants.models import Tenant

# About two seconds' checking.
SLICE_RECORDS = 250_000


def keep_checking(tenant: Tenant) -> None:
    """Bring the status up to date, then take the walk one slice further."""
    now = timezone.now()
    status = chain_status(tenant, rewalk=False, patient=True)
    last = LastCheck.of(tenant).first()
    if last is None or last.walked_at >= now:
        return
    began, place = now, Place()
    if last.progress:
        began, place = datetime.fromisoformat(last.progress["began"]), Place(**last.progress["place"])
    report = verify_slice(tenant, place, SLICE_RECORDS)
    if not report.valid and status.state != State.BROKEN:
        verify_now(tenant)  # A slice knows that something is wrong, but not all that is.
    elif not report.valid:
        _note_progress(last, None)
    elif report.paused_at:
        _note_progress(last, {"began": began.isoformat(), "place": asdict(report.paused_at)})
    else:
        found = {"report": report.as_json(), "books": report.books, "guards": last.guards}
        keep(LastCheck(tenant=tenant, checked_at=now, walked_at=began, **found))


def _note_progress(last: LastCheck, progress: dict[str, object] | None) -> None:
    """Unless a full walk has ended meanwhile, which starts the round afresh."""
    with engine.unless_busy():
        LastCheck.all_tenants.filter(pk=last.pk, walked_at=last.walked_at).update(progress=progress)
