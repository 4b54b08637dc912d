"""Raw replies of model APIs, bare or inside a batch result or a log line. They hold tokens, and seldom a cost."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from veritally.formats import tokens, tree
from veritally.formats.charges import UNDATED, Charge, Findings, Skipped
from veritally.formats.columns import CellError, Conventions
from veritally.formats.dates import day_and_instant
from veritally.formats.format import OnError, Record, TreeFormat
from veritally.formats.providers import canonical_provider, provider_of
from veritally.formats.vendors import reply_usage
from veritally.formats.vendors.reply_usage import Counts, Usage

_TIMES = ("timestamp", "date", "created", "created_at", "createTime", "create_time")
_ANTHROPIC_HOSTS = {"msg_bdrk": "aws", "msg_vrtx": "google"}


def _find(record: Record) -> tuple[Mapping[str, Any], Usage]:
    """The reply within a record, and its usage."""
    reply: Mapping[str, Any] = record
    for _ in range(3):
        usage = tree.branch(reply, "usage", "usageMetadata", "usage_metadata", "meta")
        if _shape(reply, usage):
            return reply, usage
        reply = tree.branch(reply, "response", "result", "body", "message")
    return record, {}


def _shape(reply: Mapping[str, Any], usage: Usage) -> Callable[[Usage], Counts] | None:
    if "promptTokenCount" in usage or "prompt_token_count" in usage:
        return reply_usage.gemini
    if "inputTokens" in usage:
        return reply_usage.bedrock
    if "billed_units" in usage:
        return reply_usage.cohere
    if "prompt_tokens" in usage or "input_tokens_details" in usage:
        return reply_usage.openai
    if "input_tokens" not in usage:
        return None
    # Both vendors say `input_tokens`, with opposite rules for the cache.
    own = reply.get("type") == "message" or any(name.startswith("cache_") for name in usage)
    return reply_usage.anthropic if own else reply_usage.openai


def _provider(shape: object, usage: Usage, id: str | None, model: str | None) -> str:
    if (id or "").startswith("gen-") or "is_byok" in usage or "cost_details" in usage:
        return "openrouter"
    hosts: dict[object, str] = {reply_usage.gemini: "google", reply_usage.bedrock: "aws", reply_usage.cohere: "cohere"}
    return hosts.get(shape) or _ANTHROPIC_HOSTS.get((id or "")[:8]) or provider_of(model)


def _day(record: Record, reply: Mapping[str, Any], conventions: Conventions) -> tuple[str, str] | None:
    moment = tree.moment(record, *_TIMES) or tree.moment(reply, *_TIMES)
    return day_and_instant(moment, conventions.zone, conventions.zone) if moment else None


def _charges(line: int, record: Record, conventions: Conventions, findings: Findings) -> list[Charge | Skipped]:
    reply, usage = _find(record)
    if (shape := _shape(reply, usage)) is None:
        if tree.branch(record, "usage", "usageMetadata"):
            raise CellError("usage", "it has no token counts in a form that is known")
        return [Skipped("no usage")]
    facts: dict[str, Any] = {}
    day, at = _day(record, reply, conventions) or (str(conventions.day or conventions.today), None)
    if at is None:
        facts[UNDATED] = True
        if conventions.day is None:
            findings.note(
                "undated",
                f"Some replies carry no date, so new ones are dated and priced as of today, {day}. "
                "If that is wrong, undo this import if it is booked, and give their day.",
                "date",
            )
    id = tree.text(reply, "id", "responseId", "response_id")
    model = tree.text(reply, "model", "modelVersion", "model_version") or tree.text(record, "model", "modelId")
    named = tree.text(record, "provider") if record is not reply else None
    in_batch = "batch" if "custom_id" in record else None
    served = (tree.text(usage, name) for name in ("service_tier", "serviceTier", "trafficType", "speed"))
    tier = tokens.tier_named(in_batch, tree.text(reply, "service_tier"), *served)

    def charge(counts: Counts, id: str | None, model: str | None, nanos: int | None, rows: int) -> Charge:
        return Charge(
            line, day, at, id, False, canonical_provider(named) if named else _provider(shape, usage, id, model),
            model, tree.text(record, "agent"), tree.text(record, "principal", "user"), None, "USD", nanos,
            counts.input, counts.output, None, rows, (tokens.detail(tier, False, **counts.parts) or {}) | facts or None,
        )  # fmt: skip

    stated = (
        tree.nanos(tree.branch(usage, "cost"), "total_cost")
        if tree.branch(usage, "cost")
        else tree.nanos(usage, "cost")
    )
    charges: list[Charge | Skipped] = [charge(shape(usage), id, model, stated, 1)]
    # Compaction and advisor calls are billed, but left out of the reply's own counts.
    for number, extra in enumerate(tree.branches(usage, "iterations") if stated is None else ()):
        if extra.get("type") in ("compaction", "advisor_message"):
            its_model = tree.text(extra, "model") or model
            charges.append(charge(reply_usage.anthropic(extra), id and f"{id}#{number}", its_model, None, 0))
            findings.note(
                "extra_calls", "Advisor and compaction calls inside replies are booked as lines of their own."
            )
    return charges


def _read(
    records: Iterable[tuple[int, Record]], conventions: Conventions, findings: Findings, on_error: OnError
) -> Iterator[Charge | Skipped]:
    for line, record in records:
        try:
            yield from _charges(line, record, conventions, findings)
        except CellError as error:
            on_error(line, error)


FORMAT = TreeFormat("replies", "Raw API replies", "replies", lambda record: bool(_find(record)[1]), _read)
