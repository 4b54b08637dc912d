"""What needs attention now. It only reads, and has the same answer for a page as for a channel."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import product

from adjustments.requests import pending
from veritally.alerts.alert import Alert, amount_text, key_of, link_to
from veritally.alerts.budgets import budgets_at_risk
from veritally.alerts.models import SPEND_KINDS, Kind
from veritally.alerts.quiet_feeds import quiet_feeds
from veritally.alerts.spikes import spikes
from veritally.analysis.forecast import Forecast
from veritally.audit.models import LastCheck
from veritally.core.hashing import fingerprint
from veritally.core.limits import Limit
from veritally.pulls.services import feeds_with_pulls
from veritally.reports.filters import Filters
from veritally.tenants.reader import Reader


def needs_attention(
    reader: Reader, filters: Filters, kinds: Collection[str] = tuple(Kind), ahead: Forecast | None = None
) -> list[Alert]:
    """The most pressing first. It is about now, so the filter's dates do not count.

    Within segment values, the filter's or the reader's own, there are only their spikes and budgets.
    A caller that has the forecast under these filters gives it as `ahead`, so that it is not made twice.
    """
    if filters.segments or reader.actor.segments:
        kinds = [kind for kind in kinds if kind in SPEND_KINDS]
    undated = replace(filters.of_balances, start=None, end=None)
    parts = _parts(undated, reader.actor.segments)
    # Of feeds, a spike uses only the days covered, which tell nothing of anyone's spend.
    feeds = feeds_with_pulls(reader.tenant) if Kind.SPIKE in kinds or Kind.FEED in kinds else []
    found: list[Alert] = []
    if Kind.VERIFICATION in kinds:
        found += _broken_verification(reader)
    if Kind.SPIKE in kinds:
        found += (alert for part in parts for alert in spikes(reader, part, [feed for feed, _ in feeds]))
    if Kind.BUDGET in kinds:
        for part in parts:
            found += budgets_at_risk(reader, part, ahead if part == undated else None)
    if Kind.FEED in kinds:
        found += quiet_feeds(reader, feeds)
    if Kind.REQUEST in kinds:
        found += _waiting_requests(reader)
    return found


def _parts(filters: Filters, limit: Limit) -> list[Filters]:
    """A filter for each combination of the limit's values that the given one leaves."""
    combinations = (dict(zip(limit, codes, strict=True)) for codes in product(*limit.values()))
    return [
        replace(filters, segments=dict(sorted({**filters.segments, **values}.items())))
        for values in combinations
        if all(filters.segments.get(key, code) == code for key, code in values.items())
    ]


def _broken_verification(reader: Reader) -> Iterator[Alert]:
    check = reader.of(LastCheck).first()
    if check and not check.report["valid"]:
        problem = check.report["problems"][0]["message"]
        key = key_of(Kind.VERIFICATION, fingerprint(problem)[:16])
        yield Alert(Kind.VERIFICATION, key, f"The books fail verification. {problem}", link_to(reader, "overview"))


def _waiting_requests(reader: Reader) -> Iterator[Alert]:
    for request in pending(reader.whole_books).defer("plan", "asked").order_by("seq"):
        amount = f", {amount_text(reader, request.amount_cents)}" if request.amount_cents else ""
        yield Alert(
            Kind.REQUEST,
            key_of(Kind.REQUEST, request.seq),
            f"Request {request.seq} ({request.get_kind_display()}{amount}) from {request.requested_by} "
            "waits for approval.",
            link_to(reader, "request", request.seq),
        )
