"""Whether two spans that arrived apart describe the same call. An exporter sends a trace in any number of batches."""

from collections.abc import Sequence
from typing import NamedTuple

INSIDE_OR_AROUND = "a span that repeats the tokens of a nested one"


class Placement(NamedTuple):
    """Where a span with usage stands in its trace, as far as its own batch showed."""

    trace: str
    agent: str | None
    above: list[str]
    """Its parent's id, and so on upwards."""
    below: list[str]
    """Its own id, then its descendants'."""
    rooted: bool
    """Whether `above` reaches the top of the trace."""
    start: str
    end: str
    input_tokens: int
    output_tokens: int
    response: str | None
    totals: bool
    """Whether it is a kind of span that totals the calls inside it."""


def is_counted(span: Placement, counted: Sequence[Placement]) -> bool:
    """Whether the span lies around, or inside, spans of its trace whose tokens are counted already."""
    if any(_encloses(span, other) or _encloses(other, span) for other in counted):
        return True
    inside = [other for other in counted if _may_enclose(span, other)]
    sums = (sum(other.input_tokens for other in inside), sum(other.output_tokens for other in inside))
    return span.response is None and sums == (span.input_tokens, span.output_tokens)


def _encloses(outer: Placement, inner: Placement) -> bool:
    if not set(outer.below).isdisjoint(inner.above):
        return True
    same_tokens = (outer.input_tokens, outer.output_tokens) == (inner.input_tokens, inner.output_tokens)
    same_reply = None in (outer.response, inner.response) or outer.response == inner.response
    return _may_enclose(outer, inner) and (outer.totals or (same_tokens and same_reply))


def _may_enclose(outer: Placement, inner: Placement) -> bool:
    """The links between them have a gap, and their times fit."""
    apart = inner.rooted or not set(outer.above).isdisjoint(inner.above)
    return not apart and outer.start <= inner.start and inner.end <= outer.end
