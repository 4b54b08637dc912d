"""Booking usage as it is sent. It is never refused for an overlap, and is swept on a schedule."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

from adjustments.kinds.guarded import GuardedKind
from ledger.accounts import Chart
from veritally.core.errors import InvalidInput, Note, TooLarge
from veritally.core.text import quoted, storable
from veritally.decisions.services import recording
from veritally.formats import generic, size_limits, tree
from veritally.formats.charges import Charge, Findings, Read, Skipped, Unreadable
from veritally.formats.columns import CellError, Conventions
from veritally.formats.format import Format
from veritally.formats.providers import UNKNOWN
from veritally.formats.readers import otlp
from veritally.formats.readers.json_records import JsonRecords
from veritally.formats.readers.json_source import read_as_run, read_records
from veritally.formats.vendors import litellm_logs, otel
from veritally.ingest.booking.reservations import completed_from_gate, settle_reservations
from veritally.ingest.feeds import feed_name, flagged_overlaps
from veritally.ingest.held.queue import Hold, hold_rows
from veritally.ingest.measuring.booking import booking_for
from veritally.ingest.measuring.choosing import mark_live, tables_for
from veritally.ingest.measuring.posting import posting_for
from veritally.ingest.models import HeldRow
from veritally.ingest.result import ImportResult
from veritally.ingest.review.reviews import Review
from veritally.ingest.review.screen import Screen
from veritally.ingest.spellings import Spellings
from veritally.ingest.staging import Staged
from veritally.ingest.tables import BOOKED, MEASURED
from veritally.pricing import list_prices
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Permission

MAX_ITEMS = 10_000
MAX_SPANS = 100_000


class LiveKind(GuardedKind):
    """Only ever a mark. Under strict the rows are held, and no request is made."""

    name = "live-usage"


def record_usage(
    tenant: Tenant, actor: Actor, *, body: Any, feed: str | None = None, measure: bool | None = None
) -> ImportResult:
    """Book one JSON object of the generic table's fields, or an array of them, all or none."""
    actor.require(Permission.SEND_USAGE)
    items, findings = body if isinstance(body, list) else [body], Findings()
    if len(items) > MAX_ITEMS:
        raise TooLarge(f"A request takes at most {MAX_ITEMS:,} items; this one has {len(items):,}.")

    def refuse(number: int, error: CellError) -> None:
        raise error.refusal(number, "Item", "field") from None

    conventions = _conventions(tenant)
    run = read_as_run(items, conventions, findings)
    each = completed_from_gate(tenant, read_records(generic.FORMAT, enumerate(items, 1), conventions, findings, refuse))
    return _book(tenant, actor, feed or generic.FORMAT.feed, [run] if run else each, findings, [], measure)


def record_litellm_events(
    tenant: Tenant, actor: Actor, *, body: IO[bytes], feed: str | None = None, measure: bool | None = None
) -> ImportResult:
    """Book a callback's array, JSON Lines or single event. LiteLLM does not retry, so a bad event is held."""
    actor.require(Permission.SEND_USAGE)
    findings, bad = Findings(), list[Unreadable]()
    records = JsonRecords(body, findings, lambda line, error: _keep(bad, Unreadable(line, error.message), MAX_ITEMS))
    return _book_events(tenant, actor, feed, litellm_logs.FORMAT, records, MAX_ITEMS, bad, measure)


def record_spans(
    tenant: Tenant,
    actor: Actor,
    *,
    body: IO[bytes],
    protobuf: bool,
    feed: str | None = None,
    measure: bool | None = None,
) -> ImportResult:
    """Book an OTLP export. A bad span is held."""
    actor.require(Permission.SEND_USAGE)
    records = otlp.records(body.read(), MAX_SPANS) if protobuf else _resource_spans(JsonRecords(body, Findings()))
    return _book_events(tenant, actor, feed, otel.FORMAT, records, MAX_SPANS, [], measure)


def _resource_spans(records: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    spans = 0
    for number, record in records:
        if not (
            isinstance(record, dict) and (otel.FORMAT.claims(record) or record.keys() <= {"resource", "schemaUrl"})
        ):
            raise InvalidInput("The body is not an OTLP trace export: it has no resourceSpans with scopeSpans.")
        spans += sum(len(tree.branches(scope, "spans")) for scope in tree.branches(record, *otel.SCOPES))
        size_limits.check_spans(spans, MAX_SPANS)
        yield number, record


def _conventions(tenant: Tenant) -> Conventions:
    return Conventions(tenant.currency, tenant.zone, segments=Chart(tenant).names_in_files())


def _keep(bad: list[Unreadable], event: Unreadable, limit: int) -> None:
    bad.append(event)
    if len(bad) > limit:
        raise TooLarge(f"A request takes at most {limit:,} items.")


def _book_events(
    tenant: Tenant,
    actor: Actor,
    feed: str | None,
    format: Format,
    records: Iterable[tuple[int, Any]],
    limit: int,
    bad: list[Unreadable],
    measure: bool | None,
) -> ImportResult:
    def set_aside(number: int, error: CellError) -> None:
        _keep(bad, Unreadable(number, error.refusal(number, "Item", "field").message), limit)

    def rows() -> Iterator[Charge | Skipped]:
        for count, row in enumerate(read_records(format, records, _conventions(tenant), findings, set_aside), 1):
            if count + len(bad) > limit:
                raise TooLarge(f"A request takes at most {limit:,} items.")
            yield row

    findings = Findings()
    return _book(tenant, actor, feed or format.feed, rows(), findings, bad, measure)


def _book(
    tenant: Tenant,
    actor: Actor,
    feed: str,
    rows: Iterable[Read],
    findings: Findings,
    bad: list[Unreadable],
    measure: bool | None,
) -> ImportResult:
    """`bad` fills as the rows are read."""
    feed = feed_name(feed)
    with Staged() as staged:
        staged.take(Spellings(tenant).applied(rows))
        result = ImportResult(rows=staged.rows + len(bad), skipped_reasons=staged.skipped, notes=findings.notes)
        if not (staged.days or bad):
            return result
        if staged.has_unpriced:
            list_prices.load()
        with recording(tenant, actor, "usage", only_if_written=True) as write:
            tables = tables_for(tenant, feed, measure)
            if tables is MEASURED:
                mark_live(write, feed)
            screen = Screen(write) if tenant.strict and tables is BOOKED else None
            posting = posting_for(write, feed, tables)
            booking_for(tables)(posting, feed, result, live=True, screen=screen).book(staged)
            posting.save()
            if bad:
                hold_rows(write, feed, [_held(tenant, event) for event in bad])
                result.held_reasons[HeldRow.Reason.UNREADABLE.value] = len(bad)
                result.notes += [Note("unreadable", event.message) for event in bad[:10]]
            result.add_totals(posting)
            if screen is None:
                Review(tenant, actor, LiveKind, f"Book usage sent to the feed {quoted(feed)}").note(write, result)
            result.notes += settle_reservations(write)
            if result.accepted and tables is BOOKED:
                result.notes += [
                    Note(
                        "may_overlap",
                        f"It may overlap the feed {flag.other_than(feed)}. The Feeds page shows the days.",
                    )
                    for flag in flagged_overlaps(tenant, staged.days)
                    if feed in flag.feeds
                ]
            write.inputs, write.outcome, write.result = {"feed": feed}, "posted", result.counts()
    return result


def _held(tenant: Tenant, event: Unreadable) -> Hold:
    charge = Charge(event.line, str(tenant.today()), None, None, False, UNKNOWN, None, None, None, None, "XXX", None)
    return Hold(charge, HeldRow.Reason.UNREADABLE, storable(event.message))
