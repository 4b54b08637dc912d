"""Reading a run of rows as JSON text, which takes a third of the time of fetching them.

It gives what `engine.pages` gives, or None if anything is amiss, such as a gap. The first column is always `seq`.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import orjson
from django.db import OperationalError, connection

from veritally.chains import engine
from veritally.chains.models import Guarded

Columns = list[list[Any]]

# It would take x'00' for null. Earlier versions refuse every blob.
_TAKES_BLOBS_FOR_JSON = sqlite3.sqlite_version_info >= (3, 45)


def by_column(rows: Iterable[engine.Row]) -> Columns:
    return list(map(list, zip(*rows, strict=True)))


def written(columns: Columns) -> bytes:
    """As a digest takes them."""
    return orjson.dumps(list(zip(*columns, strict=True)))


def read_columns(model: type[Guarded], tenant: int, names: Sequence[str], seqs: range) -> Columns | None:
    columns, numbers = _parsed(_texts(model, tenant, seqs, names)), list(seqs)
    if columns and columns[0] != numbers and set(columns[0]) == set(numbers):  # A view has no order.
        columns = by_column(sorted(zip(*columns, strict=True), key=itemgetter(0)))
    return columns if columns[:1] == [numbers] else None


def read_written(
    model: type[Guarded], tenant: int, names: Sequence[str], seqs: range, wanted: Sequence[str]
) -> tuple[bytes, Columns] | None:
    """The rows as `written` gives them, and the `wanted` columns. SQLite can usually write that text itself."""
    if engine.is_sqlite():
        beside = list(dict.fromkeys(["seq", *wanted]))
        texts = _texts(model, tenant, seqs, beside, rows_of=names)
        columns = _parsed(texts[:-1])
        if columns[:1] == [list(seqs)] and b"\\u" not in texts[-1]:  # Such an escape has more than one spelling.
            return b"[%b]" % texts[-1], [columns[beside.index(name)] for name in wanted]
    every = list(dict.fromkeys([*names, *wanted]))
    found = read_columns(model, tenant, every, seqs)
    return None if found is None else (written(found[: len(names)]), [found[every.index(name)] for name in wanted])


def _parsed(texts: Sequence[bytes]) -> Columns:
    try:
        return list(map(orjson.loads, texts))
    except orjson.JSONDecodeError:
        return []


def _texts(
    model: type[Guarded], tenant: int, seqs: range, names: Sequence[str], rows_of: Sequence[str] = ()
) -> Sequence[bytes]:
    """An array of each named column, and then any rows, with commas between them.

    Beside rows, which only SQLite writes, billionths come as numbers.
    """
    array = "CAST(json_group_array({}) AS blob)" if engine.is_sqlite() else "CAST(json_agg({}) AS text)"
    parts = [(array, f'+t."{name}"' if rows_of else engine.select_list(model, [name], as_json=True)) for name in names]
    if rows_of:
        parts.append(("CAST(group_concat({}) AS blob)", f"json_array({engine.select_list(model, rows_of)})"))
    any_blob = " OR ".join(f"t.\"{name}\" >= x''" for name in {*names, *rows_of})  # A blob sorts after all else.
    parts.append(("MAX({})", any_blob if engine.is_sqlite() and _TAKES_BLOBS_FOR_JSON else "0"))
    whole = ", ".join(text.format(f"c{place}") for place, (text, _) in enumerate(parts))
    each = ", ".join(f"{value} AS c{place}" for place, (_, value) in enumerate(parts))
    try:
        with engine.snapshot(), engine.nested_loops(), connection.cursor() as cursor:
            cursor.execute(f"SELECT {whole} FROM (SELECT {each} {_source(model, tenant, seqs)}) page")
            *found, has_blob = cursor.fetchone()
    except OperationalError:
        if not engine.is_sqlite():
            raise
        return []  # A blob. Any other failure comes again when the rows are fetched.
    return [] if has_blob else found


def _source(model: type[Guarded], tenant: int, seqs: range) -> str:
    """From the start, it takes in any rows that are numbered below 1."""
    first, last = seqs[0], seqs[-1]
    source = f"FROM {model.read_from()} t WHERE t.tenant_id = {tenant:d} AND t.seq <= {last}"
    source += f" AND t.seq >= {first}" * (first > 1)
    if model.read_from() != model._meta.db_table:
        source += f" AND t.first_seq <= {last}" + f" AND t.last_seq >= {first}" * (first > 1)
        source += " LIMIT -1" * engine.is_sqlite()  # It then works in each arm of the union, not on copies of the rows.
    return source
