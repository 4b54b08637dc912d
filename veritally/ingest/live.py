"""Booking usage as it is sent. It is never refused for an overlap, and is swept on a schedule."""

from functools import partial
from typing import Any

from ledger.posting import posting_in
from veritally.decisions.services import recording
from veritally.formats import generic
from veritally.formats.columns import Conventions
from veritally.formats.json_usage import read_usage
from veritally.ingest.booking import Booking
from veritally.ingest.feeds import feed_name
from veritally.ingest.holding import hold_rows
from veritally.ingest.result import ImportResult
from veritally.ingest.staging import Staged
from veritally.tenants.models import Tenant
from veritally.tenants.roles import Actor, Power


def record_usage(tenant: Tenant, actor: Actor, *, body: Any, feed: str | None = None) -> ImportResult:
    """Book one JSON object of the generic table's fields, or an array of them, all or none."""
    actor.require(Power.SEND_USAGE)
    feed = feed_name(feed or generic.FORMAT.feed)
    charges, notes = read_usage(body, Conventions(tenant.currency, tenant.zone))
    result = ImportResult(rows=len(charges), notes=notes)
    with Staged() as staged:
        staged.take(charges)
        with recording(tenant, actor, "usage", only_if_written=True) as write:
            with posting_in(write) as posting:
                Booking(posting, feed, result, partial(hold_rows, write, feed)).book(staged)
            result.add_totals(posting)
            write.inputs, write.outcome, write.result = {"feed": feed}, "posted", result.counts()
    return result
