"""Counting a traced call once, when the spans around it arrive in another request or file."""

import json
from collections import defaultdict

import orjson

from veritally.chains import engine
from veritally.decisions.services import Recording
from veritally.formats.charges import SPAN, Charge
from veritally.formats.vendors.nesting import Placement, is_counted
from veritally.ingest.history import undone_decisions
from veritally.ingest.models import CountedSpan


def without_counted(write: Recording, feed: str, charges: list[Charge]) -> list[Charge]:
    """The charges that no span of an earlier write lies inside or around."""
    placed = [(charge, Placement._make((charge.detail or {})[SPAN])) for charge in charges]
    traces, undone = sorted({span.trace for _, span in placed}), set(undone_decisions(write.tenant))
    counted = defaultdict[str, dict[str, Placement]](dict)
    for its_feed, decision, text in engine.rows_by_key(
        CountedSpan, write.tenant, ("feed", "decision", "placement"), "trace", traces
    ):
        if its_feed == feed and decision != write.decision and decision not in undone:
            span = Placement._make(json.loads(text))
            counted[span.trace][span.below[0]] = span
    kept, new = [], []
    for charge, span in placed:
        others = counted[span.trace]
        if same := others.get(span.below[0]):  # This time its batch may hold the parent that names another agent.
            charge = charge._replace(agent=same.agent)
        elif others and is_counted(span, list(others.values())):
            continue
        else:
            new.append((write.decision, feed, span.trace, orjson.dumps(tuple(span)).decode()))
        kept.append(charge._replace(detail={k: v for k, v in (charge.detail or {}).items() if k != SPAN} or None))
    engine.insert_rows(CountedSpan, write.tenant, ("decision", "feed", "trace", "placement"), new)
    return kept
