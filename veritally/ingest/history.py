"""Which imports stand, and which rows are still held. Undoing an import voids all that it wrote."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from veritally.ingest.models import HeldRow, Import, Settlement
from veritally.tenants.models import Tenant


def undone_decisions(tenant: Tenant) -> QuerySet:
    return Import.of(tenant).filter(undoes__isnull=False).values_list("undoes", flat=True)


def standing_imports(tenant: Tenant) -> QuerySet[Import]:
    return Import.of(tenant).filter(undoes=None).exclude(decision__in=undone_decisions(tenant))


def history_json(tenant: Tenant, records: Iterable[Import]) -> list[dict[str, Any]]:
    undone = set(undone_decisions(tenant))
    return [
        record.counts
        | {"seq": record.seq, "kind": record.kind, "name": record.name, "feed": record.feed}
        | {"at": record.made_at, "by": record.made_by, "undone": record.decision in undone}
        for record in records
    ]


def open_held_rows(tenant: Tenant) -> QuerySet[HeldRow]:
    undone = undone_decisions(tenant)
    settled = Settlement.of(tenant).filter(held=OuterRef("seq")).exclude(decision__in=undone)
    return HeldRow.of(tenant).exclude(decision__in=undone).filter(~Exists(settled))
