"""A question about how a file is meant. Each answer is some options, and shows the total that they would give."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from veritally.core.errors import InvalidInput
from veritally.core.money import nanos_text, rounded_text
from veritally.core.text import counted
from veritally.formats.charges import Charge, Skipped
from veritally.ingest.files.options import Parameter
from veritally.pricing.valuing import NoPrice, NoRate, Valuer
from veritally.tenants.models import Tenant

QUESTION = "question"
"""The code of the error that asks one."""

_IDS_KEPT = 200_000
_MAX_ANSWERS = 24


class Answer(NamedTuple):
    label: str
    parameters: Sequence[Parameter]


class Question(NamedTuple):
    code: str
    text: str
    answers: Sequence[Answer]


class FileTotal(NamedTuple):
    """What a file's rows come to, whatever the books hold already."""

    nanos: dict[str, int]
    """By currency: the books' own, and any that has no exchange rate yet."""
    unpriced: int = 0

    @property
    def text(self) -> str:
        amounts = " + ".join(f"{rounded_text(nanos)} {currency}" for currency, nanos in self.nanos.items())
        return amounts + f", and {counted(self.unpriced, 'row')} without a price" * bool(self.unpriced)


def total_of(tenant: Tenant, rows: Iterable[Charge | Skipped]) -> FileTotal:
    valuer, nanos, unpriced, by_id = Valuer(tenant), Counter[str](), 0, dict[str, int]()
    for row in (row for row in rows if isinstance(row, Charge)):
        try:
            row = row if row.nanos is not None and row.currency == tenant.currency else valuer.value(row)
        except (NoPrice, NoRate):
            unpriced += row.nanos is None
        amount = row.nanos or 0
        if row.identity in by_id:  # Of the rows that share an id, the largest is booked.
            amount = max(amount - by_id[row.identity], 0)
            by_id[row.identity] += amount
        elif row.identity and not row.bucket and len(by_id) < _IDS_KEPT:
            by_id[row.identity] = amount
        nanos[row.currency] += amount
    ordered = sorted(nanos.items(), key=lambda item: (item[0] != tenant.currency, item[0]))
    return FileTotal({currency: amount for currency, amount in ordered if amount} or {tenant.currency: 0}, unpriced)


def asking(question: Question, total_under: Callable[[Answer], FileTotal | None]) -> InvalidInput | None:
    """The refusal that asks it, or None if every answer gives the same total and the first is the plain reading."""
    offered = question.answers[:_MAX_ANSWERS]
    totals = list(map(total_under, offered))
    if len(totals) > 1 and question.code != "sheet" and all(total and total == totals[0] for total in totals):
        return None
    answers: list[dict[str, Any]] = [
        {
            "label": answer.label,
            "total": total and total.text,
            "totals": total and {currency: nanos_text(nanos) for currency, nanos in total.nanos.items()},
            "options": list(map(list, answer.parameters)),
        }
        for answer, total in zip(offered, totals, strict=True)
    ]
    return InvalidInput(question.text, code=QUESTION, question=question.code, text=question.text, answers=answers)
