"""What to say of a file that was imported before: where each of its rows is now, and how to book any that are not."""

from collections import Counter
from collections.abc import Iterator

from django.db.models import Q

from veritally.core.text import counted
from veritally.formats.charges import Charge
from veritally.ingest.booking.imports import KEPT_FOR_RECONCILING
from veritally.ingest.booking.matching import known_rows
from veritally.ingest.booking.reversal import reversed_seqs
from veritally.ingest.files.reading import ReadFile
from veritally.ingest.history import active_resolutions, imports_not_undone, undone_decisions
from veritally.ingest.models import HeldRow, HeldRowResolution, Import
from veritally.ingest.overlap.choices import Choice
from veritally.ingest.overlap.corrections import cited
from veritally.ingest.result import ImportResult
from veritally.ingest.tables import MEASURED, tables_written
from veritally.tenants.models import Tenant

DISMISSED, REPLACED = "held and then dismissed", "replaced by a later import"


def repeated(tenant: Tenant, file: ReadFile, same: Import) -> ImportResult:
    """Only rows that are in the books count as duplicates."""
    staged = file.staged
    result = ImportResult(staged.rows, skipped_reasons=staged.skipped.copy(), services=file.services)
    result.source = file.description | {"import": None}
    said = f"These same bytes are import {same.seq}, so nothing was added."
    if same.overlap == Choice.CHECK:
        result.skipped_reasons[KEPT_FOR_RECONCILING] = result.rows - result.skipped
        result.source["overlap"] = Choice.CHECK.value
        result.note("same_file", f"{said} That was kept only for reconciling, and can be booked after all.", "overlap")
        return result
    if tables_written(same) is MEASURED:
        result.measured = True
        said += " That was only measured. To book it instead, undo that import first."
    result.note("same_file", said)
    _count_unbooked(tenant, file, same, result)
    result.duplicates = result.rows - result.held - result.skipped
    if result.held:
        result.note(
            "still_held",
            f"{counted(result.held, 'row is', 'rows are')} still held, and not in the books. "
            "Enter what is lacking, or accept the conflict, under held rows.",
            command="held list",
        )
    if dismissed := result.skipped_reasons[DISMISSED]:
        result.source["corrects"] = cited(tenant, same)
        result.note(
            "dismissed",
            f"{counted(dismissed, 'row was', 'rows were')} dismissed, and not booked. "
            f"To bring that back, import the file in place of import {same.seq}.",
            "replaces",
        )
    if replaced := result.skipped_reasons[REPLACED]:
        result.note(
            "replaced_since",
            f"{counted(replaced, 'row was', 'rows were')} replaced by a later import. Undo that one to go back.",
            command="imports list",
        )
    return result


def _count_unbooked(tenant: Tenant, file: ReadFile, same: Import, result: ImportResult) -> None:
    before = same.counts
    passed_over = Counter(before["skipped_reasons"]) - result.skipped_reasons
    for charge, reason, settled in _once_held(tenant, file, same) if before["held"] else ():
        result.rows += not charge.rows  # A row's second charge counts as a row once it is held.
        if settled is None:
            result.held_reasons[reason] += charge.rows or 1
        else:
            result.skipped_reasons[DISMISSED if settled == HeldRowResolution.Kind.DISMISSED else REPLACED] += (
                charge.rows or 1
            )
    passed_over[REPLACED] = _replaced_rows(tenant, same)
    for reason, rows in passed_over.items():
        if rows := min(rows, result.rows - result.held - result.skipped):
            result.skipped_reasons[reason] += rows


def _once_held(tenant: Tenant, file: ReadFile, same: Import) -> Iterator[tuple[Charge, str, str | None]]:
    """Each charge that was held and is not in the books, with why, and how it left the queue if it has."""
    # A row without an id is known by its line, also once it is queued anew for lack of something else.
    retries = Import.of(tenant).filter(kind=Import.Kind.RETRY, seq__gt=same.seq).values("decision")
    its_own = Q(identity__isnull=False) | Q(decision=same.decision) | Q(decision__in=retries)
    held = HeldRow.of(tenant).filter(its_own, feed=same.feed).exclude(decision__in=undone_decisions(tenant))
    for day in file.staged.days:
        rows = held.filter(day=day).order_by("seq")
        latest = {(row.identity or row.line, row.nanos): row for row in rows}
        settled = dict(active_resolutions(tenant).filter(held__in=rows.values("seq")).values_list("held", "kind"))
        for batch in file.staged.batches(day) if latest else ():
            booked = known_rows(
                tenant, same.feed, {charge.identity for charge in batch if charge.identity}, tables_written(same).usage
            )
            for charge in batch:
                row = latest.get((charge.identity or charge.line, charge.nanos))
                if row is None or (how := settled.get(row.seq)) == HeldRowResolution.Kind.BOOKED:
                    continue
                if how is None or row.reason == HeldRow.Reason.CONFLICT or charge.identity not in booked:
                    yield charge, row.reason, how


def _replaced_rows(tenant: Tenant, same: Import) -> int:
    later = imports_not_undone(tenant).filter(seq__gt=same.seq, overlap=Choice.REPLACE)
    count, tables = 0, tables_written(same)
    for day in {day for record in later for day in record.covered_days}.intersection(same.covered_days):
        out = reversed_seqs(tenant, day, tables)
        own = (
            tables.usage.of(tenant)
            .filter(day=day, decision=same.decision, original=None)
            .values_list("seq", "identity")
        )
        identities = [identity for seq, identity in own.iterator() if seq in out]
        booked_again = known_rows(tenant, same.feed, filter(None, identities), tables.usage)
        count += sum(identity not in booked_again for identity in identities)
    return count
