"""Taking out what a file replaces: a whole import, or some feeds' days. Whatever that leaves, or oversteps, is said."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from django.db.models import Q

from ledger.posting import Posting
from veritally.core.days import span_text
from veritally.core.errors import Note, Refused
from veritally.core.money import rounded_text
from veritally.core.text import counted, quoted
from veritally.decisions.services import Recording
from veritally.formats.charges import CORRECTION
from veritally.ingest.booking.reversal import negate_day, remaining_nanos, reversed_seqs
from veritally.ingest.held.queue import settle_rows
from veritally.ingest.history import active_imports, active_resolutions, open_held_rows, with_its_retries
from veritally.ingest.models import HeldRow, HeldRowResolution, Import
from veritally.ingest.overlap.finding import OverlapDay
from veritally.ingest.overlap.periods import IS_TOTAL
from veritally.ingest.staging import Staged
from veritally.ingest.tables import BOOKED, Tables, tables_written
from veritally.ingest.undoable import undoable
from veritally.tenants.models import Tenant

_MOST_NOTES = 5


def replaceable(tenant: Tenant, seq: int) -> Import:
    record = undoable(tenant, seq, with_retries=True)
    if record.kind not in (Import.Kind.FILE, Import.Kind.PULL):
        raise Refused(f"Import {seq}, {quoted(record.name)}, is not a file, so no file corrects it.", option="replaces")
    return record


def withdraw(posting: Posting, record: Import, staged: Staged) -> list[Note]:
    """Reverse all that the import booked. What it had itself taken out stays out."""
    tenant, before, unfilled = posting.write.tenant, posting.exact_nanos, Counter[str]()
    own, tables = with_its_retries(tenant, record), tables_written(record)
    drafts = Import.of(tenant).filter(decision=record.undoes or 0).values("decision")
    for day in record.covered_days:
        rows = tables.usage.of(tenant).filter(day=day, decision__in=own)
        negate_day(posting, day, rows.filter(original=None), leaving=reversed_seqs(tenant, day, tables))
        if record.overlap and day not in staged.spoken_for:
            of_draft = tables.usage.of(tenant).filter(day=day, decision__in=drafts).values("seq")
            taken = rows.exclude(original=None).exclude(original__in=of_draft)
            unfilled[day] = -sum(taken.values_list("nanos", flat=True))
    held = HeldRow.of(tenant).filter(decision__in=own).exclude(seq__in=active_resolutions(tenant).values("held"))
    waiting = list(held.order_by("seq").values_list("seq", flat=True))
    settle_rows(posting.write, waiting, HeldRowResolution.Kind.REPLACED)
    out = f"{rounded_text(before - posting.exact_nanos)} {tenant.currency}"
    out += f" and {counted(len(waiting), 'held row')}" if waiting else ""
    text = f"Import {record.seq}, {quoted(record.name)}, is replaced whole: its {out} goes out, and this file comes in."
    notes = [Note("replaced_import", text)]
    if days := [day for day, nanos in unfilled.items() if nanos]:
        text = (
            f"Import {record.seq} had itself replaced {rounded_text(unfilled.total())} on {span_text(days)}. That "
            f"stays out, and this file has nothing then. To have it back, undo import {record.seq} instead."
        )
        notes.append(Note("stays_out", text))
    return notes


def take_out(posting: Posting, overlapped: list[OverlapDay], tables: Tables = BOOKED) -> None:
    """Reverse what the overlapped feeds have on those days, and drop the rows they hold for them."""
    tenant = posting.write.tenant
    for day, on_that_day in groupby(sorted(overlapped, key=lambda each: each.day), key=lambda each: each.day):
        booked, held = Q(), Q()
        for each in on_that_day:
            positions = tables.positions.of(tenant).filter(month=day[:7], provider=each.provider).values("seq")
            which = Q(feed=each.feed) & (IS_TOTAL if each.through else Q())
            booked |= which & Q(position__in=positions)
            held |= which & Q(provider=each.provider)
        originals = (
            tables.usage.of(tenant)
            .filter(booked, day=day, original=None)
            .exclude(bucket=True, identity__startswith=CORRECTION)
        )
        negate_day(posting, day, originals, leaving=reversed_seqs(tenant, day, tables))
        waiting = open_held_rows(tenant).filter(held, day=day).values_list("seq", flat=True)
        settle_rows(posting.write, list(waiting), HeldRowResolution.Kind.REPLACED)


def totals_overstepped(overlapped: list[OverlapDay], spoken_for: set[str]) -> list[Note]:
    """A total for several days goes whole, also where what replaces it has only some of them."""
    return [
        Note("total_replaced", f"{each.partly(spoken_for)} It was taken out whole, so the books now lack the others.")
        for each in overlapped
        if each.partly(spoken_for)
    ]


def parts_left_standing(write: Recording, replaced: list[OverlapDay], tables: Tables) -> Iterator[Note]:
    """For each file of which this write has replaced only a part: how much of it stays."""
    tenant, days, touched = write.tenant, {each.day for each in replaced}, set[int]()
    for day in days:
        rows = tables.usage.of(tenant).filter(day=day)
        taken = rows.filter(seq__in=rows.filter(decision=write.decision).values("original"))
        touched.update(taken.values_list("decision", flat=True).distinct())
    records = active_imports(tenant).filter(kind=Import.Kind.FILE)
    files = [record for record in records.order_by("-seq") if days.intersection(record.covered_days)]
    left = (
        (record, remaining_nanos(tenant, record))
        for record in files
        if touched.intersection(with_its_retries(tenant, record))
    )
    for record, nanos in [each for each in left if each[1]][:_MOST_NOTES]:
        yield Note(
            "left_standing",
            f"Import {record.seq}, {quoted(record.name)}, keeps {rounded_text(nanos.total())} {tenant.currency} on "
            f"{span_text(nanos)}. If this file corrects all of that import, have it replace the import whole.",
            "replaces",
        )
