"""Raw replies of model APIs, bare or inside a batch result or a log line. They hold tokens, and seldom a cost."""

from collections.abc import Iterable, Iterator

from veritally.core.text import quoted
from veritally.formats import tokens, tree
from veritally.formats.charges import Charge, Findings, Skipped
from veritally.formats.columns import CellError, Conventions
from veritally.formats.counting import count_usage, note_unread
from veritally.formats.dates import day_and_instant
from veritally.formats.format import OnError, Record, TreeFormat, priced
from veritally.formats.providers import canonical_provider, is_vertex, provider_of
from veritally.formats.vendors import reply_usage
from veritally.formats.vendors.openrouter import BilledElsewhere
from veritally.formats.vendors.reply_usage import ANTHROPIC, GEMINI, OPENAI, Node, Shape, metadata_of, shape_of

_TIMES = ("timestamp", "date", "created", "created_at", "createTime", "create_time")
_ANTHROPIC_HOSTS = {"msg_bdrk": "aws", "msg_vrtx": "google"}
# A log line may have a `key` too, but then with members besides these.
_GEMINI_BATCH_LINE = {"key", "request", "response", "metadata", "status", "error", "agent", "principal", *_TIMES}


def _find(record: Record) -> tuple[Node, Node]:
    """The reply within a record, and its usage."""
    reply: Node = record
    for _ in range(3):
        usage = tree.branch(reply, "totalUsage", "usage", "usageMetadata", "usage_metadata", "meta")
        if shape_of(reply, usage):
            return reply, usage
        reply = tree.branch(reply, "response", "result", "body", "message", "modelOutput")
    return record, {}


def _provider(reply: Node, usage: Node, shape: Shape, id: str, model: str | None) -> str:
    metadata = metadata_of(reply)
    if "gateway" in metadata or "market_cost" in usage or (id.startswith("gen_") and "generationId" in reply):
        return "vercel"
    if id.startswith("gen-") or "is_byok" in usage or "cost_details" in usage:
        return "openrouter"
    if "cost_in_usd_ticks" in usage:
        return "xai"
    if "search_context_size" in usage or tree.branch(usage, "cost").keys() & {"request_cost", "tool_calls_cost"}:
        return "perplexity"
    # The SDK files other vendors' metadata under these two, where they share the protocol.
    host = next((name for name in metadata if name not in ("openai", "anthropic")), None)
    named = host and canonical_provider(tree.text({"providerMetadata": host}, "providerMetadata"))
    return shape.provider or _ANTHROPIC_HOSTS.get(id[:8]) or named or provider_of(model)


def _tier(record: Record, reply: Node, usage: Node, shape: Shape) -> str | None:
    in_googles = "processed_time" in record or ("key" in record and record.keys() <= _GEMINI_BATCH_LINE)
    in_batch = "custom_id" in record or "modelOutput" in record or (shape is GEMINI and in_googles)
    served = (
        tree.text(usage, name) for name in ("service_tier", "serviceTier", "trafficType", "traffic_type", "speed")
    )
    through_sdk = tree.text(tree.branch(metadata_of(reply), "openai"), "serviceTier")
    return tokens.tier_named("batch" if in_batch else None, tree.text(reply, "service_tier"), *served, through_sdk)


def _day(places: Iterable[Node], conventions: Conventions, findings: Findings) -> tuple[str, str | None]:
    if moment := next(filter(None, (tree.moment(place, *_TIMES) for place in places)), None):
        return day_and_instant(moment, conventions.zone, conventions.zone)
    if conventions.day is None:
        findings.note(
            "undated",
            f"Some replies carry no date, so new ones are dated and priced as of today, {conventions.today}. "
            "If that is wrong, undo this import if it is booked, and give their day.",
            "date",
        )
    return str(conventions.day or conventions.today), None


def _calls(
    line: int, record: Record, reply: Node, usage: Node, shape: Shape, conventions: Conventions, findings: Findings
) -> Iterator[Charge]:
    """The reply's own charge, then those of the calls inside it that its counts leave out."""
    about = tree.branch(reply, "response") if shape.style.varies else {}  # Where the SDK keeps id, model and time.
    day, at = _day((record, reply, about), conventions, findings)
    id = tree.text(reply, "id", "responseId", "response_id") or tree.text(about, "id")
    id = id or tree.text(tree.branch(metadata_of(reply), "gateway"), "generationId")
    model = tree.text(reply, "model", "modelVersion", "model_version") if not tree.branch(reply, "model") else None
    model = model or tree.text(about, "modelId") or tree.text(record, "model", "modelId")
    named = tree.text(record, "provider") if record is not reply else None
    tier = _tier(record, reply, usage, shape)
    on_vertex = bool(usage.keys() & {"trafficType", "traffic_type"}) or any(
        map(is_vertex, (named, *metadata_of(reply)))
    )
    counts = reply_usage.counts_of(reply, usage, shape)
    note_unread(findings, counts, shape.style)
    provider = canonical_provider(named) if named else _provider(reply, usage, shape, id or "", model)
    currency, _ = priced(
        None, tree.text(tree.branch(usage, "cost"), "currency") or tree.text(usage, "currency", "cost_currency"), "USD"
    )
    if counts.nanos and (unit := tree.text(usage, "cost_unit")) and unit.upper() != currency:
        raise CellError("cost_unit", f"a cost in {quoted(unit)} cannot be read. Give it in {currency}")
    own = Charge(
        line, day, at, id, False, provider, model, tree.text(record, "agent"), tree.text(record, "principal", "user"),
        None, currency, counts.nanos, counts.input, counts.output,
        detail=counts.detail(tier, on_vertex=on_vertex, undated=at is None),
    )  # fmt: skip
    yield own
    for mark, its_model, its_usage, its_shape in _inner_calls(reply, usage, findings) if counts.nanos is None else ():
        counts = count_usage(its_usage, its_shape.style)
        note_unread(findings, counts, its_shape.style)
        yield own._replace(
            identity=id and f"{id}#{mark}", model=its_model or model, input_tokens=counts.input,
            output_tokens=counts.output, rows=0, detail=counts.detail(tier, on_vertex=on_vertex, undated=at is None),
        )  # fmt: skip


def _inner_calls(reply: Node, usage: Node, findings: Findings) -> Iterator[tuple[object, str | None, Node, Shape]]:
    for number, extra in enumerate(tree.branches(usage, "iterations")):
        if extra.get("type") in ("compaction", "advisor_message"):
            findings.note(
                "extra_calls", "Advisor and compaction calls inside replies are booked as lines of their own."
            )
            yield number, tree.text(extra, "model"), extra, ANTHROPIC
        elif extra.get("type") != "message":
            findings.note("usage_not_read", 'Some replies have "iterations" of no known type, which are not priced.')
    if image := reply_usage.image_tool(reply):
        findings.note("extra_calls", "Images that a tool made inside replies are booked as lines of their own.")
        yield "image", *image, OPENAI


def _charges(
    line: int, record: Record, conventions: Conventions, findings: Findings, elsewhere: BilledElsewhere
) -> list[Charge | Skipped]:
    whole, total = _find(record)
    # Of a result in several steps, the SDK's `usage` and cost are those of the last alone.
    steps = [(step, tree.branch(step, "usage")) for step in tree.branches(whole, "steps")]
    if len(steps) < 2 or not all("inputTokens" in usage and "response" in step for step, usage in steps):
        steps = [(whole, total)]
    charges: list[Charge | Skipped] = []
    for reply, usage in steps:
        if shape := shape_of(reply, usage):
            calls = _calls(line, record, reply, usage, shape, conventions, findings)
            charges += [call._replace(rows=0) if charges else call for call in calls]
            elsewhere.add(reply_usage.billed_elsewhere(reply, usage))
    if not charges and tree.branch(record, "usage", "usageMetadata"):
        raise CellError("usage", "it has no token counts in a form that is known")
    return charges or [Skipped("no usage")]


def _read(
    records: Iterable[tuple[int, Record]], conventions: Conventions, findings: Findings, on_error: OnError
) -> Iterator[Charge | Skipped]:
    elsewhere = BilledElsewhere(findings)
    for line, record in records:
        try:
            yield from _charges(line, record, conventions, findings, elsewhere)
        except CellError as error:
            on_error(line, error)


FORMAT = TreeFormat("replies", "Raw API replies", "replies", lambda record: bool(_find(record)[1]), _read)
