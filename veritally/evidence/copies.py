"""The books as tables that people can read. The verifier writes each again, so change the two together."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import orjson
import rfc8785
from django.db import models

from adjustments.models import Outcome, Request
from veritally.chains import engine
from veritally.chains.models import NanosField, Record
from veritally.core.money import nanos_text
from veritally.decisions.models import Decision
from veritally.reports.filters import Filters
from veritally.reports.queries.balances import Balance, trial_balance_table
from veritally.reports.table import Column, Kind, Table
from veritally.tenants.reader import Reader

_LOG_FIELDS = ("createdAt", "agent", "action", "model", "decision", "decisionReason", "policyVersion")


def balances_copy(reader: Reader, filters: Filters, balances: Sequence[Balance]) -> Table:
    """Each row names its currency and period, so that the file cannot pass for another month's."""
    table = trial_balance_table(balances)
    columns = [*table.columns, Column("Currency"), Column("From", Kind.DATE), Column("To", Kind.DATE)]
    return Table(
        table.title, columns, [(*row, reader.tenant.currency, filters.start, filters.end) for row in table.rows]
    )


def approvals_copy(reader: Reader) -> Table:
    decided = reader.of(Outcome).order_by("seq").values_list("request", "kind", "decided_by", "decided_at", "comment")
    outcomes = {request: outcome for request, *outcome in decided}
    asked = reader.of(Request).values_list("seq", "kind", "amount_cents", "reason", "requested_by", "requested_at")
    texts = ("Reason", "Requested by", "Requested at", "Outcome", "Decided by", "Decided at", "Comment")
    return Table(
        "Approvals",
        [Column("Request", Kind.COUNT), Column("Kind"), Column("Amount", Kind.MONEY), *map(Column, texts)],
        [(*row, *outcomes.get(row[0], ("waiting", None, None, None))) for row in asked.order_by("seq")],
    )


def decisions_copy(reader: Reader) -> Table:
    def text(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else rfc8785.dumps(value).decode()

    def rows() -> Iterator[list[Any]]:
        for page in engine.pages(Decision, reader.tenant, ("seq", "body", "row_hash"), size=200):
            for seq, body, row_hash in page:
                fields = orjson.loads(body)
                yield [seq, *(text(fields[name]) for name in _LOG_FIELDS), row_hash]

    return Table("Decisions", [Column("seq", Kind.COUNT), *map(Column, (*_LOG_FIELDS, "rowHash"))], rows())


def book_copy(reader: Reader, model: type[Record]) -> Table:
    """Every committed column, with cents and billionths as decimal amounts."""
    readable = [_readable(model, name) for name in model.committed]
    converted = [(place, convert) for place, (_, convert) in enumerate(readable) if convert]

    def rows() -> Iterator[list[Any]]:
        for page in engine.pages(model, reader.tenant, model.committed):
            for row in map(list, page):
                for place, convert in converted:
                    row[place] = None if row[place] is None else convert(row[place])
                yield row

    return Table(model.book, [column for column, _ in readable], rows())


def _readable(model: type[Record], name: str) -> tuple[Column, Callable[[Any], Any] | None]:
    if name.endswith("_cents"):
        return Column(name.removesuffix("_cents"), Kind.MONEY), int
    if name == "nanos" or name.endswith("_nanos"):
        title = "exact_amount" if name == "nanos" else name.removesuffix("_nanos")
        return Column(title, Kind.COUNT), lambda nanos: nanos_text(int(nanos))
    field = model._meta.get_field(name)
    is_number = isinstance(field, models.IntegerField | models.BooleanField) and not isinstance(field, NanosField)
    return Column(name, Kind.COUNT if is_number else Kind.TEXT), None
