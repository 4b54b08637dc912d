"""The decision log: its named selections, and searching it."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q, QuerySet

from adjustments.models import Adjustment
from ledger.models import Entry
from veritally.anchors.coverage import latest_witness
from veritally.audit.status import Status
from veritally.decisions.models import Decision
from veritally.decisions.services import OWN_PREFIX
from veritally.decisions.words import may_contain
from veritally.gate.models import Answer, Verdict
from veritally.policies.limits import Mode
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
    """Each is found from indexes, without reading a row's body."""
    witnessed = witness.decision if (witness := latest_witness(reader.tenant, broken_at)) else 0
    rows, answers = reader.of(Decision), reader.of(Answer)
    stopped = answers.filter(verdict__in=[Verdict.DENY, Verdict.NEEDS_APPROVAL], mode=Mode.ENFORCING)
    new_policy = reader.of(PolicyVersion).values("decision").union(rows.filter(action=f"{_GATE}.policy").values("seq"))
    foreign = rows.exclude(action__startswith=OWN_PREFIX).values("seq")
    return {
        "all": Selection("All rows", Q()),
        "applications": Selection("Applications’ own decisions", Q(seq__in=foreign)),
        "witnessed": Selection("Witnessed by Bitcoin", Q(seq__lte=witnessed)),
        "unwitnessed": Selection("Not yet witnessed", Q(seq__gt=witnessed)),
        "gate": Selection("Answers of the gate", Q(action=_GATE)),
        "blocked": Selection("Stopped in enforcing mode", Q(seq__in=stopped.values("decision"))),
        "approved": Selection("Approved by a person", Q(action=f"{_GATE}.approve")),
        "denied": Selection("Denied by a person", Q(action=f"{_GATE}.deny")),
        "overridden": Selection("Overridden by a person", Q(action=f"{_GATE}.override")),
        "policies": Selection("Changes of policy", Q(seq__in=new_policy)),
    }


def count_rows(reader: Reader, chosen: Iterable[Selection]) -> list[int]:
    return [reader.of(Decision).filter(selection.condition).count() for selection in chosen]


def search(reader: Reader, selection: Selection, text: str) -> QuerySet[Decision]:
    """Newest first. `#12` is that row; other text is looked for in everything hashed, and at the start of the hash."""
    rows = reader.of(Decision).filter(selection.condition).order_by("-seq")
    if re.fullmatch("#[0-9]{1,15}", text):
        return rows.filter(seq=int(text[1:]))
    if not text:
        return rows
    spellings = {text, json.dumps(text, ensure_ascii=False)[1:-1]}
    has_it = Q(*(Q(body__icontains=each) for each in spellings), Q(row_hash__istartswith=text), _connector=Q.OR)
    return rows.filter(may_contain(reader.whole_books, text), has_it)
