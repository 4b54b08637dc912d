"""The generic table, whose fields are also those of POST /v1/usage. A mapping reads anyone's sheet as one."""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any

from veritally.core.days import month_of
from veritally.core.patterns import matches
from veritally.formats import titles, tokens
from veritally.formats.charges import THROUGH, Charge, Skipped, make_charge
from veritally.formats.columns import CellError, Cells, Columns, Conventions, Formatted, column_key
from veritally.formats.counting import note_unread
from veritally.formats.format import RowReader, TableFormat, priced
from veritally.formats.generic_runs import run_reader
from veritally.formats.mapping import MappedTable, cost_titles
from veritally.formats.providers import canonical_provider, is_vertex
from veritally.formats.runs import WithRuns
from veritally.formats.services import ServiceChoice

RESERVATION = "reservation"
"""The gate's reservation that a call settles: a field that is never mapped, and its key in the charge's detail."""

_MAY_BE_COST = re.compile("amount|spend|billed(?!.*token)|charge|cost(?!cent)|usd$|eur$")


def _claims(keys: Set[str]) -> bool:
    """Tokens are not priced beside a column that may be the cost: the user is asked to map the columns."""
    has_tokens = keys & {"inputtokens", "outputtokens", "prompttokens", "completiontokens"}
    return bool(keys & {"timestamp", "date"}) and bool(
        cost_titles(list(keys)) or (has_tokens and not any(map(_MAY_BE_COST.search, keys)))
    )


def is_described(header: Sequence[str], conventions: Conventions) -> bool:
    """Whether the user's mapping is of this header, or gives it the date that it lacks."""
    keys, mapped = set(map(column_key, header)), set(map(column_key, filter(None, conventions.mapping.values())))
    if conventions.month_columns:
        return mapped <= keys and any(map(titles.month_named, header))
    if mapped:
        return mapped <= keys
    return bool(conventions.month or conventions.day) and not _claims(keys) and _claims(keys | {"date"})


def _reader(columns: Columns) -> RowReader:
    table = MappedTable(columns)
    read = _month_columns_reader(table) if columns.conventions.month_columns else _row_reader(table)
    read = _with_refunds(columns, read) if columns.conventions.refunds else read
    if "service" not in table.fields:
        return read
    service, choice = columns.text(table.fields["service"]), ServiceChoice(columns)

    def chosen(row: Charge | Skipped, name: str) -> Charge | Skipped:
        if isinstance(row, Charge) and (why := choice.why_skipped(name, row.currency, row.nanos or 0, by_default=True)):
            return Skipped(why, row.day, nanos=row.nanos or 0)
        return row

    def read_chosen(line: int, cells: Cells) -> Charge | Skipped | list[Charge | Skipped]:
        row, name = read(line, cells), service(cells) or "(no service)"
        return [chosen(each, name) for each in row] if isinstance(row, list) else chosen(row, name)

    return read_chosen


def _with_refunds(columns: Columns, read: RowReader) -> RowReader:
    for title, _ in columns.conventions.refunds:
        columns.require(title)
    tests = [(columns.text(title), pattern) for title, pattern in columns.conventions.refunds]

    def read_signed(line: int, cells: Cells) -> Charge | Skipped | list[Charge | Skipped]:
        row = read(line, cells)
        if not any(matches(pattern, text(cells)) for text, pattern in tests):
            return row
        rows = row if isinstance(row, list) else [row]
        return [each._replace(nanos=-abs(each.nanos)) if each.nanos else each for each in rows]

    return read_signed


def _row_reader(table: MappedTable) -> RowReader:
    columns, read_moment, (cost_title, read_cost) = table.columns, table.moment(), table.cost()
    columns.require(cost_title, *table.named("input_tokens"), *table.named("output_tokens"))
    default_currency = table.default_currency(cost_title)
    money_at = (columns.find(cost_title) or 0) if {"cost", "price"} & table.fields.keys() else 0
    read_input, read_output, (count, style) = table.count("input_tokens"), table.count("output_tokens"), table.counter()
    read_id, read_texts = columns.id(*table.named("id")), table.texts()
    tier = columns.text(*table.named("service_tier"))
    batch, read_reservation = columns.flag("batch"), columns.id(RESERVATION)
    read_total = table.total_count()

    def read(line: int, cells: Cells) -> Charge:
        day, at, through = read_moment(cells)
        cost, input_tokens, output_tokens = read_cost(cells), read_input(cells), read_output(cells)
        provider, model, agent, principal, gl, currency = read_texts(cells)
        detail: dict[str, Any] | None = None
        if cost is None:
            counts, served = count(cells), "batch" if batch(cells) else tokens.tier_named(tier(cells))
            input_tokens, output_tokens = counts.input or input_tokens, counts.output or output_tokens
            if input_tokens is None and output_tokens is None:
                raise CellError(cost_title, "it is empty, and the row has no token counts")
            note_unread(columns.findings, counts, style)
            detail = counts.detail(served, on_vertex=is_vertex(provider))
        elif read_total:
            with suppress(CellError):  # The cost stands without it.
                input_tokens = read_total(cells)
        elif style.on_top:
            with suppress(CellError):  # Beside a cost, they only complete the count.
                input_tokens = count(cells).input or input_tokens
        if reservation := read_reservation(cells):
            detail = (detail or {}) | {RESERVATION: reservation}
        if through:
            detail = (detail or {}) | {THROUGH: through}
        if currency or type(cells[money_at]) is Formatted:
            currency = table.currency(currency, cells[money_at], default_currency)
        code, nanos = priced(cost, currency, default_currency)
        return make_charge((
            line, day, at, read_id(cells), False, canonical_provider(provider), model, agent, principal, gl, code,
            nanos, input_tokens, output_tokens, None, 1, detail,
        ))  # fmt: skip

    if style.on_top or columns.find(RESERVATION) is not None:
        return read
    for_runs = cache(lambda: run_reader(table))  # A single call has no use for it.
    return WithRuns(read, lambda run: for_runs()(run))


def _month_columns_reader(table: MappedTable) -> RowReader:
    columns, read_id, read_texts = table.columns, table.columns.id(*table.named("id")), table.texts()
    amounts = [(*period, table.amount(title), columns.find(title) or 0) for title, period in table.periods().items()]
    default_currency, this_month = table.default_currency(""), month_of(table.conventions.today or date.max)

    def read(line: int, cells: Cells) -> Skipped | list[Charge | Skipped]:
        (provider, *caller, stated), id = read_texts(cells), read_id(cells)
        rows: list[Charge | Skipped] = []
        for day, through, read_amount, index in amounts:
            if (amount := read_amount(cells)) is None:
                continue
            code, nanos = priced(amount, table.currency(stated, cells[index], default_currency), default_currency)
            if day[:7] > this_month:
                rows.append(Skipped("a month that is still to come", nanos=amount[0]))
            else:
                identity, detail = id and f"{id} ({day})", {THROUGH: through} if through else None
                fields = (line, day, None, identity, False, canonical_provider(provider), *caller, code, nanos)
                rows.append(make_charge((*fields, None, None, None, 1, detail)))
        return rows or Skipped("a row without amounts")

    return read


FORMAT = TableFormat("generic", "Generic table", "generic", _claims, _reader)
