"""Which imports stand, and which rows are still held.

Undoing an import voids all that it wrote. Replacing one voids what it booked and held, but not what it took out or
chose: a second correction must not bring the first draft back.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from veritally.ingest.models import HeldRow, HeldRowResolution, Import
from veritally.tenants.models import Tenant

_going: ContextVar[int | None] = ContextVar("going", default=None)


def _undone_outright(tenant: Tenant) -> QuerySet:
    return Import.of(tenant).filter(kind=Import.Kind.UNDO).values("undoes")


def imports_not_undone(tenant: Tenant) -> QuerySet[Import]:
    """Those that stand, and those that a corrected file has replaced."""
    return Import.of(tenant).exclude(kind=Import.Kind.UNDO).exclude(decision__in=_undone_outright(tenant))


def _voiding(tenant: Tenant) -> QuerySet[Import]:
    """The undos, and the corrected files that are not undone."""
    return Import.of(tenant).filter(undoes__isnull=False).exclude(decision__in=_undone_outright(tenant))


def undone_decisions(tenant: Tenant) -> QuerySet:
    """Those of the imports that are undone or replaced."""
    void = _voiding(tenant).values_list("undoes", flat=True)
    if (going := _going.get()) is None:
        return void
    return Import.of(tenant).filter(Q(decision__in=void) | Q(decision=going)).values_list("decision", flat=True)


@contextmanager
def as_replaced(record: Import | None) -> Iterator[None]:
    """Count the import as replaced already. The record that says so holds the result, so it is written last."""
    token = _going.set(record.decision if record else None)
    try:
        yield
    finally:
        _going.reset(token)


def voided_by(tenant: Tenant, record: Import) -> Import | None:
    """Its undo, or the corrected file that took its place."""
    return _voiding(tenant).filter(undoes=record.decision).first()


def active_imports(tenant: Tenant) -> QuerySet[Import]:
    return Import.of(tenant).exclude(kind=Import.Kind.UNDO).exclude(decision__in=undone_decisions(tenant))


def replacements(tenant: Tenant) -> dict[int | None, int]:
    """For the decision of each replaced import, the number of the one that replaced it."""
    return dict(_voiding(tenant).exclude(kind=Import.Kind.UNDO).values_list("undoes", "seq"))


def history_json(tenant: Tenant, records: Iterable[Import]) -> list[dict[str, Any]]:
    undone, replaced = set(undone_decisions(tenant)), replacements(tenant)
    return [
        record.counts
        | {"seq": record.seq, "kind": record.kind, "name": record.name, "feed": record.feed}
        | {"at": record.made_at, "by": record.made_by}
        | {"undone": record.decision in undone, "replaced_by": replaced.get(record.decision)}
        for record in records
    ]


def with_its_retries(tenant: Tenant, record: Import) -> list[int]:
    """The import's decision, and each later one that did nothing but book or requeue rows that it had held."""
    own = [record.decision]
    retries = active_imports(tenant).filter(kind=Import.Kind.RETRY, feed=record.feed, seq__gt=record.seq)
    for decision in retries.order_by("seq").values_list("decision", flat=True):
        settled = HeldRowResolution.of(tenant).filter(decision=decision).values("held")
        if not HeldRow.of(tenant).filter(seq__in=settled).exclude(decision__in=own).exists():
            own.append(decision)
    return own


def active_resolutions(tenant: Tenant) -> QuerySet[HeldRowResolution]:
    return HeldRowResolution.of(tenant).exclude(decision__in=_undone_outright(tenant))


def open_held_rows(tenant: Tenant) -> QuerySet[HeldRow]:
    settled = active_resolutions(tenant).filter(held=OuterRef("seq"))
    return HeldRow.of(tenant).exclude(decision__in=undone_decisions(tenant)).filter(~Exists(settled))
