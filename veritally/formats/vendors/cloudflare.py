"""Cloudflare AI Gateway's logs: one row per request. The vendor behind the gateway sends the bill."""

from collections.abc import Set
from datetime import UTC

from veritally.formats import tree
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns
from veritally.formats.counting import Style, note_unread, row_counter
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment
from veritally.formats.providers import canonical_provider, is_vertex, provider_of

_STYLE = Style(varies=True)
_PROVIDERS = {"workers-ai": "cloudflare", "grok": "xai", "perplexity-ai": "perplexity"}


def _claims(keys: Set[str]) -> bool:
    own = keys & {"cached", "success", "customcost", "statuscode", "path"}
    return {"createdat", "tokensin", "tokensout"} <= keys and len(own) > 1 and not keys & {"date", "timestamp"}


def _reader(columns: Columns) -> RowReader:
    created, read_id, cost = required_moment(columns, "created_at"), columns.id("id"), columns.amount("cost")
    cached, succeeded, read_metadata = columns.flag("cached"), columns.flag("success"), columns.nested("metadata")
    read_provider, read_model, count = columns.text("provider"), columns.text("model"), row_counter(columns, _STYLE)
    tells_failures = columns.find("success") is not None

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at = day_and_instant(created(cells), UTC, columns.conventions.zone)
        if cached(cells):
            return Skipped("a reply from the gateway's cache", day)
        (code, nanos), counts = priced(cost(cells), "USD", "USD"), count(cells)
        named, model, metadata, detail = read_provider(cells), read_model(cells), read_metadata(cells), None
        if not nanos:
            if tells_failures and not succeeded(cells):
                return Skipped("a failed call", day)
            # Cloudflare writes 0 for a model that it has no price for.
            nanos, detail = None, counts.detail(on_vertex=is_vertex(named))
            note_unread(columns.findings, counts, _STYLE)
            if not (counts.input or counts.output):
                return Skipped("a call without usage", day)
        provider = canonical_provider(_PROVIDERS.get(named, named)) if named else provider_of(model)
        return Charge(
            line, day, at, read_id(cells), False, provider, model, tree.text(metadata, "agent", "application", "app"),
            tree.text(metadata, "principal", "user", "user_id", "userId", "team"), None, code, nanos, counts.input,
            counts.output, detail=detail,
        )  # fmt: skip

    return read


FORMAT = TableFormat("cloudflare", "Cloudflare AI Gateway logs", "cloudflare", _claims, _reader)
