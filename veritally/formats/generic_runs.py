"""The generic table's reader of runs, where each row has a cost and needs no detail."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from veritally.core.text import MAX_NAME_CHARS
from veritally.formats.charges import ChargeColumns
from veritally.formats.columns import NO_ID, PLAIN_AMOUNT, PLAIN_INSTANT, Reader
from veritally.formats.format import priced
from veritally.formats.mapping import CONSTANTS, MappedTable
from veritally.formats.providers import canonical_provider
from veritally.formats.runs import Run, RunReader

_Column = tuple[Any, ...]

_AMOUNTS = re.compile(f"^{PLAIN_AMOUNT.pattern}$", re.MULTILINE)
_INSTANTS = re.compile(f"(?:{PLAIN_INSTANT.pattern}\n)*+")


def run_reader(table: MappedTable) -> RunReader:
    (cost_title, read_cost), read_moment, read_total = table.cost(), table.moment(), table.total_count()
    default_currency, read_id = table.default_currency(cost_title), table.columns.id(*table.named("id"))
    texts = [_by_value(table, field, _text_reader(table, field)) for field in CONSTANTS]
    counts = [_by_value(table, field, table.count(field)) for field in ("input_tokens", "output_tokens")]
    plain_costs = _where_plain(table, "cost", _plain_costs, table.reads_cost_as_written())
    plain_moments = _where_plain(table, "date", _plain_moments, table.reads_date_in_utc())
    plain_ids = _where_plain(table, "id", _plain_ids, True)

    @lru_cache(maxsize=256)
    def currency(written: str | None, stated: str | None) -> str:
        return priced((0, written), table.currency(stated, "", default_currency), default_currency)[0]

    def read(run: Run) -> ChargeColumns | None:
        costs, moments = plain_costs(run) or run.fields(read_cost), plain_moments(run) or run.fields(read_moment)
        if costs is None or moments is None or any(moments[2]):
            return None
        (nanos, written), (days, ats, _), (ids,) = costs, moments, plain_ids(run) or [run.each(read_id)]
        providers, *callers, stated = (read_column(run) for read_column in texts)
        inputs, outputs = (read_column(run) for read_column in counts)
        varies = any(written) or any(stated)
        return ChargeColumns(
            tuple(run.lines), days, ats, ids, run.all(False), tuple(map(canonical_provider, providers)), *callers,
            tuple(map(currency, written, stated)) if varies else run.all(default_currency), nanos,
            run.each(read_total) if read_total else inputs, outputs, run.all(None), run.all(1), run.all(None),
        )  # fmt: skip

    return read


def _text_reader(table: MappedTable, field: str) -> Reader[str | None]:
    read, given = table.columns.text(*table.named(field)), table.constant(field)
    return (lambda cells: read(cells) or given) if given else read


def _by_value(table: MappedTable, field: str, read: Reader[Any]) -> Callable[[Run], _Column]:
    """Reads each of the column's values once."""
    index = table.columns.find(*table.named(field))

    def read_column(run: Run) -> _Column:
        if index is None:
            return run.all(read(run.rows[0]))
        cells = run.columns[index]
        values = {cell: read(row) for cell, row in dict(zip(cells, run.rows, strict=True)).items()}
        return tuple(map(values.__getitem__, cells))

    return read_column


def _where_plain(
    table: MappedTable, field: str, read: Callable[[_Column], Sequence[_Column] | None], applies: bool
) -> Callable[[Run], Sequence[_Column] | None]:
    """A short cut for a column that is written as programs write it."""
    index = table.columns.find(*table.named(field))
    return lambda run: read(run.columns[index]) if applies and index is not None else None


def _plain_costs(cells: _Column) -> Sequence[_Column] | None:
    if len(found := _AMOUNTS.findall("\n".join(cells))) < len(cells):
        return None
    return tuple([int(units + decimals.ljust(9, "0")) for units, decimals in found]), (None,) * len(cells)


def _plain_moments(cells: _Column) -> Sequence[_Column] | None:
    if not _INSTANTS.fullmatch("\n".join([*cells, ""])):
        return None
    ats = [f"{cell[:19]}.000Z" if len(cell) == 20 else f"{cell[:23]}Z" for cell in cells]
    return tuple([cell[:10] for cell in cells]), tuple(ats), (None,) * len(cells)


def _plain_ids(cells: _Column) -> Sequence[_Column] | None:
    text, lengths = "".join(cells), set(map(len, cells))
    fit = max(map(len, NO_ID)) < min(lengths) and max(lengths) <= MAX_NAME_CHARS
    return [cells] if fit and text.isprintable() and " " not in text and "+" not in text else None
