"""OpenTelemetry GenAI spans, as OTLP/JSON or Grafana Tempo's dialect of it.

Nested spans repeat or total a call's tokens, so only the innermost span with usage is a charge. The spans of
one trace may lie anywhere in a file, so they are sorted by trace in a temporary database.
"""

import base64
import marshal
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from datetime import UTC
from itertools import groupby
from typing import Any, NamedTuple

from veritally.formats import tokens, tree
from veritally.formats.charges import SPAN, Charge, Findings, Skipped
from veritally.formats.columns import CellError, Conventions
from veritally.formats.counting import Counts, Style, count_usage, note_unread
from veritally.formats.dates import day_and_instant
from veritally.formats.format import OnError, Record, TreeFormat
from veritally.formats.own_values import Values, folded, tagged
from veritally.formats.providers import canonical_provider, is_vertex, provider_of
from veritally.formats.vendors.nesting import INSIDE_OR_AROUND, Placement

SCOPES = ("scopeSpans", "instrumentationLibrarySpans")
_LINKS_KEPT = 200
_TOTALLING = ("invoke_agent", "invoke_workflow")
# The conventions put cached and reasoning tokens inside the totals, but not every sender does.
_STYLE = Style(varies=True, states_cost=True)
_USAGE = ("gen_ai.usage.", "llm.usage.", "llm.token_count.")
# Vercel's SDK writes a provider's name with the API that it called.
_API = re.compile(r"\.(chat|responses|messages|completion|embeddings?|image)$")
_TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")


class _Span(NamedTuple):
    id: str
    parent: str | None
    agent: str | None
    user: str | None
    service: str | None
    values: Values
    """Its own segment values."""
    resource_values: Values
    call: tuple[Any, ...] | None
    """With usage: the fields of its charge, and of its placement."""


def _attributes(node: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: next(iter(tree.branch(attribute, "value").values()), None)
        for attribute in tree.branches(node, "attributes")
        if isinstance(key := attribute.get("key"), str)
    }


def _id(span: Mapping[str, Any], name: str) -> str | None:
    """As lower-case hex. Protobuf's own JSON, which Tempo also writes, has base64."""
    written = tree.text(span, name)
    if written and written.endswith("="):
        try:
            written = base64.b64decode(written, validate=True).hex()
        except ValueError:
            raise CellError(name, "it is neither hex nor base64") from None
    return written.lower() if written and written.strip("0") else None


def _counts(facts: Mapping[str, Any]) -> Counts:
    usage = {name: value for name, value in facts.items() if name.startswith(_USAGE)}
    if usage:  # Vercel's SDK gives the cache under its own names, which the spans around a call have too.
        usage |= {name: value for name, value in facts.items() if name.startswith("ai.usage.")}
    counts = count_usage(usage, _STYLE)
    # A sender writes a cost of 0 for a model that it has no price for.
    return count_usage(usage, _STYLE._replace(states_cost=False)) if counts.nanos == 0 else counts


def _span(
    line: int, span: Mapping[str, Any], about: Mapping[str, Any], conventions: Conventions, findings: Findings
) -> tuple[str, _Span]:
    trace, id, facts = _id(span, "traceId"), _id(span, "spanId"), _attributes(span)
    counts, call = _counts(facts), None
    note_unread(findings, counts, _STYLE)
    if counts.input or counts.output:
        start, end = tree.moment(span, "startTimeUnixNano"), tree.moment(span, "endTimeUnixNano")
        if not (trace and id and start):
            raise CellError("startTimeUnixNano" if trace and id else "spanId" if trace else "traceId", "it is missing")
        day, at = day_and_instant(start, UTC, conventions.zone)
        model = tree.text(facts, "gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
        named = tree.text(facts, "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
        detail = counts.detail(tokens.tier_named(tree.text(facts, *_TIER)), on_vertex=is_vertex(named))
        charge = Charge(
            line, day, at, f"{trace}:{id}", False, _provider(named, model), model, None, None, None, "USD",
            counts.nanos, counts.input, counts.output, detail=detail,
        )  # fmt: skip
        totals = tree.text(facts, "gen_ai.operation.name") in _TOTALLING
        times = (at, day_and_instant(end or start, UTC, UTC)[1])
        call = (tuple(charge), (*times, counts.input, counts.output, tree.text(facts, "gen_ai.response.id"), totals))
    elif counts.nanos or counts.parts:
        findings.note("usage_not_read", "Some spans have a cost or searches but no tokens. They are not booked.")
    agent, user = tree.text(facts, "gen_ai.agent.name", "gen_ai.agent.id"), tree.text(facts, "user.id", "enduser.id")
    values = tagged(conventions.segments, facts), tagged(conventions.segments, about)
    service = tree.text(about, "service.name")
    return trace or "", _Span(id or "", _id(span, "parentSpanId"), agent, user, service, *values, call)


def _provider(named: str | None, model: str | None) -> str:
    """Frameworks write their own name here, and Google's writes Google's whatever the model."""
    provider = "vercel" if named == "gateway" else canonical_provider(_API.sub("", named or ""))
    maker = provider_of(model)
    bills = provider in ("anthropic", "aws", "azure", "openrouter") or (provider == "google" and maker != "openai")
    known = provider not in ("unknown", "google", "langchain", "litellm", "crewai", "strands-agents")
    return provider if bills or known else maker


def _calls(trace: str, found: list[_Span]) -> Iterator[Charge | Skipped]:
    spans = {span.id: span for span in found}
    children, around = defaultdict(list), set[str]()
    for span in spans.values():
        children[span.parent].append(span.id)
        above = span.parent if span.call else None
        while above in spans and above not in around:
            around.add(above)
            above = spans[above].parent
    for span in found:
        if span.call is None:
            yield Skipped("a span without token usage")
        elif span.id in around and span.parent != span.id:
            yield Skipped(INSIDE_OR_AROUND)
        else:
            line = [span]
            while line[-1].parent in spans and len(line) < _LINKS_KEPT:
                line.append(spans[line[-1].parent or ""])
            below = [span.id]
            for id in below:
                below += children[id][: _LINKS_KEPT - len(below)]
            charge = Charge._make(span.call[0])
            agent = next((each.agent for each in line if each.agent), span.service)
            above_ids = [each.parent for each in line if each.parent]
            placement = Placement(trace, agent, above_ids, below, line[-1].parent is None, *span.call[1])
            nearest = zip(*(each.values for each in line), span.resource_values, strict=True)
            yield charge._replace(
                gl=folded(None, tuple(next(filter(None, found), None) for found in nearest)),
                agent=agent,
                principal=next((each.user for each in line if each.user), None),
                detail=(charge.detail or {}) | {SPAN: tuple(placement)},
            )


def _read(
    records: Iterable[tuple[int, Record]], conventions: Conventions, findings: Findings, on_error: OnError
) -> Iterator[Charge | Skipped]:
    def spans() -> Iterator[tuple[str, bytes]]:
        for line, resource in records:
            about = _attributes(tree.branch(resource, "resource"))
            for span in (span for scope in tree.branches(resource, *SCOPES) for span in tree.branches(scope, "spans")):
                try:
                    trace, read = _span(line, span, about, conventions, findings)
                    yield trace, marshal.dumps(tuple(read))
                except CellError as error:
                    on_error(line, error)

    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE spans (trace, span)")
        scratch.executemany("INSERT INTO spans VALUES (?, ?)", spans())
        for trace, rows in groupby(scratch.execute("SELECT * FROM spans ORDER BY trace, rowid"), lambda row: row[0]):
            yield from _calls(trace, [_Span._make(marshal.loads(span)) for _, span in rows])


FORMAT = TreeFormat("otel", "OpenTelemetry spans", "otel", lambda record: any(map(record.__contains__, SCOPES)), _read)
