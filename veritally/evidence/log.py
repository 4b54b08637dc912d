"""The decision log: its named selections, and searching it."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Count, Q, QuerySet

from adjustments.models import Adjustment
from ledger.models import Entry
from veritally.anchors.coverage import latest_witness
from veritally.audit.status import Status
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX
from veritally.policies.models import PolicyVersion
from veritally.tenants.reader import Reader

_GATE = f"{OWN_PREFIX}gate"


class Selection(NamedTuple):
    label: str
    condition: Q


class ChainEnd(NamedTuple):
    book: str
    title: str
    seq: int
    hash: str | None


def chain_ends(reader: Reader) -> list[ChainEnd]:
    chains = ((Entry, "Ledger", "hash"), (Adjustment, "Adjustments", "hash"), (Decision, "Decisions", "row_hash"))
    return [
        ChainEnd(model.book, title, *(reader.of(model).order_by("-seq").values_list("seq", hash).first() or (0, None)))
        for model, title, hash in chains
    ]


def broken_row(status: Status) -> int | None:
    """The first decision row that failed the last check."""
    rows = [problem["seq"] or 1 for problem in status.problems if problem["chain"] == Decision.book]
    return min(rows, default=None)


def selections(reader: Reader, broken_at: int | None = None) -> dict[str, Selection]:
    """A body is canonical JSON, in which a quotation mark within text is escaped, so text cannot pose as a field."""
    witnessed = witness.decision if (witness := latest_witness(reader.tenant, broken_at)) else 0
    gate, enforcing = Q(action=_GATE), Q(body__contains='"mode":"enforcing"')
    stopped = Q(body__contains='"decision":"deny","decisionReason":') | Q(
        body__contains='"decision":"needs_approval","decisionReason":'
    )
    new_policy = Q(seq__in=reader.of(PolicyVersion).values("decision")) | Q(action=f"{_GATE}.policy")
    return {
        "all": Selection("All rows", Q(seq__isnull=False)),
        "applications": Selection("Applications’ own decisions", ~Q(action__startswith=OWN_PREFIX)),
        "witnessed": Selection("Witnessed by Bitcoin", Q(seq__lte=witnessed)),
        "unwitnessed": Selection("Not yet witnessed", Q(seq__gt=witnessed)),
        "gate": Selection("Answers of the gate", gate),
        "blocked": Selection("Stopped in enforcing mode", gate & enforcing & stopped),
        "approved": Selection("Approved by a person", Q(action=f"{_GATE}.approve")),
        "denied": Selection("Denied by a person", Q(action=f"{_GATE}.deny")),
        "overridden": Selection("Overridden by a person", Q(action=f"{_GATE}.override")),
        "policies": Selection("Changes of policy", new_policy),
    }


def count_rows(reader: Reader, chosen: Iterable[Selection]) -> list[int]:
    """In one pass over the log."""
    counts = {f"n{place}": Count("seq", filter=selection.condition) for place, selection in enumerate(chosen)}
    found = reader.of(Decision).aggregate(**counts)
    return [found[name] for name in counts]


def search(reader: Reader, selection: Selection, text: str) -> QuerySet[Decision]:
    """Newest first. `#12` is that row; other text is looked for in everything hashed, and at the start of the hash."""
    rows = reader.of(Decision).filter(selection.condition).order_by("-seq")
    if re.fullmatch("#[0-9]{1,15}", text):
        return rows.filter(seq=int(text[1:]))
    if not text:
        return rows
    as_stored = json.dumps(text, ensure_ascii=False)[1:-1]
    return rows.filter(Q(body__icontains=as_stored) | Q(body__icontains=text) | Q(row_hash__istartswith=text))
