"""The SQL that differs between SQLite and PostgreSQL, apart from the guards.

Rows here are plain tuples that look the same on both: a date is ISO text, a boolean is 1 or 0,
and a NanosField is a decimal string.
"""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import compress, count
from operator import not_
from typing import Any, Protocol

import orjson
from django.conf import settings
from django.db import DatabaseError, OperationalError, connection, models, transaction
from filelock import FileLock, Timeout

from veritally.chains.models import Guarded, Heads, NanosField
from veritally.chains.write_behind import finish_writes, write_soon
from veritally.core.batches import batched
from veritally.core.errors import Unavailable
from veritally.tenants.models import Tenant, TenantOwned

Row = tuple[Any, ...]

_MIGRATION_LOCK = 0x7665726974616C6C
_WINDOW, _MAX_SEQ = 20_000, 10**9
_ROWS_PER_STATEMENT = 2048


class Rehearsal(Protocol):
    def table_for(self, model: type[models.Model]) -> str: ...

    def copy_to_change(self, model: type[Guarded], ids: Sequence[int]) -> None: ...


REHEARSAL = ContextVar[Rehearsal | None]("rehearsal", default=None)


def is_sqlite() -> bool:
    return connection.vendor == "sqlite"


def insert_rows(model: type[models.Model], tenant: Tenant | None, columns: Sequence[str], rows: Sequence[Row]) -> None:
    write_soon(_Into(model, int(tenant.pk) if tenant else None, tuple(columns)), rows)


@dataclass(frozen=True)
class _Into:
    model: type[models.Model]
    tenant: int | None
    columns: tuple[str, ...]

    def __call__(self, rows: Sequence[Row]) -> None:
        values = dict(zip(self.columns, zip(*rows, strict=True), strict=True))
        insert_columns(self.model, values | ({"tenant_id": (self.tenant,) * len(rows)} if self.tenant else {}))


def insert_columns(model: type[models.Model], columns: Mapping[str, Sequence[Any]]) -> None:
    finish_writes()
    rehearsal = REHEARSAL.get()
    table = rehearsal.table_for(model) if rehearsal else model._meta.db_table
    target = f"{table} ({', '.join(map(connection.ops.quote_name, columns))})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if is_sqlite():
            _insert_into_sqlite(target, list(columns.values()))
        else:
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in zip(*columns.values(), strict=True):
                    copy.write_row(row)


def update_running(model: type[Guarded], rows: Sequence[Row]) -> None:
    """Each row has the model's running totals, and then its id."""
    if not rows:
        return
    if rehearsal := REHEARSAL.get():
        rehearsal.copy_to_change(model, [row[-1] for row in rows])
    table, names = model._meta.db_table, [*model.running, "id"]
    with connection.cursor() as cursor:
        if is_sqlite():
            changes = ", ".join(f"{name} = %s" for name in model.running)
            cursor.executemany(f"UPDATE {table} SET {changes} WHERE id = %s", rows)
            return
        changes = ", ".join(f"{name} = given.{name}" for name in model.running)
        for some in batched(rows, _ROWS_PER_STATEMENT):
            cursor.execute(
                f"UPDATE {table} t SET {changes} FROM json_to_recordset(%s::json) given({_typed(model, names)}) "
                "WHERE t.id = given.id",
                [orjson.dumps([dict(zip(names, row, strict=True)) for row in some]).decode()],
            )


def _typed(model: type[models.Model], names: Sequence[str]) -> str:
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    return ", ".join(f"{field.column} {field.rel_db_type(connection)}" for field in fields)


def upsert(model: type[models.Model], columns: Sequence[str], rows: Sequence[Row], on_conflict: str) -> None:
    """No two of the rows may conflict with each other."""
    row = f"({', '.join(['%s'] * len(columns))})"
    with connection.cursor() as cursor:
        for some in batched(rows, 100):
            cursor.execute(
                f"INSERT INTO {model._meta.db_table} ({', '.join(columns)}) VALUES {', '.join([row] * len(some))} "
                f"ON CONFLICT {on_conflict}",
                [value for values in some for value in values],
            )


def _insert_into_sqlite(target: str, columns: list[Sequence[Any]]) -> None:
    """Binding a value costs more than storing it, so a column that is the same in every row is bound once.

    OR FAIL spares SQLite a journal of each statement. The error rolls the whole transaction back anyway.
    """
    same = [column[0] == column[-1] and column.count(column[0]) == len(column) for column in columns]
    same[0] = False  # VALUES needs a column, even for a single row.
    shared, varying = [c[0] for c in compress(columns, same)], list(compress(columns, map(not_, same)))
    sqlite, width, numbers = connection.connection, len(varying), count(1)
    values = [None] * (width * len(columns[0]))
    for place, column in enumerate(varying):
        values[place::width] = column
    selected = ", ".join("?" if is_same else f"column{next(numbers)}" for is_same in same)
    most = min(_ROWS_PER_STATEMENT, (sqlite.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) - len(shared)) // width)
    start = 0
    while left := (len(values) - start) // width:
        rows = 1 << min(most, left).bit_length() - 1  # A statement of a size that recurs is compiled only once.
        marks = ", ".join([f"(?{', ?' * (width - 1)})"] * rows)
        some, start = values[start : start + rows * width], start + rows * width
        sqlite.execute(f"INSERT OR FAIL INTO {target} SELECT {selected} FROM (VALUES {marks})", shared + some)


def select_list(model: type[models.Model], columns: Sequence[str], *, as_json: bool = False) -> str:
    def expression(name: str) -> str:
        field, column = model._meta.get_field(name), f't."{name}"'
        if isinstance(field, NanosField):
            return f"CAST({column} AS text)"
        if is_sqlite():
            return f"+{column}"  # An expression has no declared type, so the driver converts nothing.
        if isinstance(field, models.DateField) and not as_json:
            return f"to_json({column}) #>> '{{}}'"
        return f"{column}::int" if isinstance(field, models.BooleanField) else column

    return ", ".join(map(expression, columns))


def pages(
    model: type[Guarded], tenant: Tenant, columns: Sequence[str], after: int = 0, size: int = 2000
) -> Iterator[list[Row]]:
    """A tenant's rows in `seq` order, in flat memory. From the start, that includes any numbered below 1."""
    sql = f"SELECT {select_list(model, columns)} FROM {model.read_from()} t WHERE t.tenant_id = %s"
    for window in _windows(model, tenant, int(after)):
        with connection.chunked_cursor() as cursor:
            cursor.execute(f"{sql}{window} ORDER BY t.seq", [tenant.pk])
            while page := cursor.fetchmany(size):
                yield page


def _windows(model: type[Guarded], tenant: Tenant, after: int) -> Iterator[str]:
    """A view of blocks has no index in `seq` order, so it is sorted a part at a time. The last part has no end."""
    if model.read_from() == model._meta.db_table:
        yield f" AND t.seq > {after}" if after else ""
        return
    heads = Heads.of(tenant).values_list("books", flat=True).first() or {}
    head = heads.get(getattr(model, "book", ""), {}).get("seq")
    lower = f" AND t.last_seq > {after} AND t.seq > {after}" if after else ""
    for last in range(after + _WINDOW, min(head, _MAX_SEQ) if isinstance(head, int) else 0, _WINDOW):
        yield f"{lower} AND t.first_seq <= {last} AND t.seq <= {last}"
        lower = f" AND t.last_seq > {last} AND t.seq > {last}"
    yield lower


def rows_by_key(
    model: type[TenantOwned], tenant: Tenant, columns: Sequence[str], key: str, values: Sequence[str | int]
) -> list[Row]:
    """A tenant's rows whose indexed `key` column holds one of the distinct `values`.

    The join order is forced. During a large import the planner's statistics are out of date,
    and it would scan the tenant's rows again for every batch.
    """
    if not values:
        return []
    select, table = select_list(model, columns), model._meta.db_table
    if is_sqlite():
        source = f'json_each(%s) k CROSS JOIN {table} t ON t."{key}" = k.value WHERE +t.tenant_id = %s'
    else:
        kind = "text" if isinstance(values[0], str) else "bigint"
        source = (
            f"json_array_elements_text(%s::json) k(value), "
            f'LATERAL (SELECT * FROM {table} WHERE "{key}" = k.value::{kind} OFFSET 0) t WHERE t.tenant_id = %s'
        )
    sql, parameters = f"SELECT {select} FROM {source}", (orjson.dumps(values).decode(), tenant.pk)
    with connection.cursor() as cursor:
        if is_sqlite():
            return list(cursor.execute(sql, parameters).fetchall())
        # Without statistics, it expects thousands of rows for a key, and compiles a bitmap scan for each batch.
        choices = ("jit", "enable_bitmapscan", "enable_seqscan")
        cursor.execute(f"{_set(choices, 'off')}; {sql}; {_set(choices, 'DEFAULT')}", parameters)
        while cursor.description is None:
            cursor.nextset()
        return list(cursor.fetchall())


@contextmanager
def nested_loops() -> Iterator[None]:
    """PostgreSQL cannot tell how few rows a page of blocks has, and would plan for them all."""
    if is_sqlite() or not connection.in_atomic_block:
        yield
        return
    choices = ("jit", "enable_hashjoin", "enable_mergejoin")
    _execute(_set(choices, "off"))
    yield  # After an error, the rollback restores them.
    _execute(_set(choices, "DEFAULT"))


def _set(choices: Sequence[str], value: str) -> str:
    return "; ".join(f"SET LOCAL {choice} TO {value}" for choice in choices)


@contextmanager
def snapshot() -> Iterator[None]:
    """Read the database as it is at one moment, without making writers wait."""
    if connection.in_atomic_block:
        yield
    elif is_sqlite():
        connection.ensure_connection()
        sqlite: Any = connection
        mode, sqlite.transaction_mode = sqlite.transaction_mode, "DEFERRED"
        try:
            with transaction.atomic():
                yield
        finally:
            sqlite.transaction_mode = mode
    else:
        with transaction.atomic():
            _execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield


def spare_memory() -> None:
    """For a connection that only sorts: SQLite gives each sort as much memory as its page cache."""
    if is_sqlite():
        _execute("PRAGMA cache_size = -4096")


@contextmanager
def sparing_memory() -> Iterator[None]:
    """The same for a while, on a connection that will read or write each page about once."""
    if not is_sqlite():
        yield
        return
    with connection.cursor() as cursor:
        usual = cursor.execute("PRAGMA cache_size").fetchone()[0]
    spare_memory()
    try:
        yield
    finally:
        if connection.connection and not connection.needs_rollback:
            _execute(f"PRAGMA cache_size = {usual:d}")


def lock_row(tenant: Tenant) -> None:
    """Wait for the tenant's lock. On SQLite the open transaction already holds the only write lock."""
    if not (is_sqlite() or REHEARSAL.get()):
        _execute(
            f"SET LOCAL lock_timeout = '{settings.LOCK_WAIT_SECONDS:d}s'; "
            f"SELECT 1 FROM {Tenant._meta.db_table} WHERE id = {tenant.pk:d} FOR NO KEY UPDATE"
        )


def give_way(seconds: float = 0.11) -> None:
    """Between the transactions of long work. SQLite has no queue: a waiting writer tries again ten times a second."""
    if is_sqlite() and not connection.in_atomic_block:
        time.sleep(seconds)


def commit_lazily() -> None:
    """For a connection whose rows count only after a later, durable commit, which puts them on disk too."""
    _execute("PRAGMA synchronous = NORMAL" if is_sqlite() else "SET synchronous_commit = off")


@contextmanager
def claim(number: int) -> Iterator[bool]:
    """Whether nobody else holds this number, from 1. The claim ends with the block, or with its process."""
    if is_sqlite():
        with ExitStack() as stack:
            lock = FileLock(f"{connection.settings_dict['NAME']}-{number}.lock", mode=0o600, blocking=False)
            with suppress(Timeout):
                stack.enter_context(lock)
            yield lock.is_locked
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [_MIGRATION_LOCK + number])
        claimed = cursor.fetchone()[0]
    try:
        yield claimed
    finally:
        if claimed and connection.is_usable():
            _execute(f"SELECT pg_advisory_unlock({_MIGRATION_LOCK + number:d})")


@contextmanager
def unless_busy() -> Iterator[None]:
    """For a write that may be left out: give it up if a long import holds SQLite's write lock."""
    if not is_sqlite():
        yield
        return
    _execute("PRAGMA busy_timeout = 250")
    try:
        yield
    except OperationalError as error:
        if not _is_busy(error):
            raise
    finally:
        _execute(f"PRAGMA busy_timeout = {settings.LOCK_WAIT_SECONDS * 1000:d}")


def explain(error: DatabaseError, *, in_detail: bool) -> Unavailable:
    """A database failure as a user's message. The detail may name hosts, so it is for operators only."""
    if _is_busy(error):
        return Unavailable(
            f"Another write held the books for over {settings.LOCK_WAIT_SECONDS} seconds. Try again.", code="busy"
        )
    return Unavailable(f"The database failed{f': {error}'.strip() if in_detail else '.'}")


def _is_busy(error: DatabaseError) -> bool:
    """Whether the error is a wait for a lock that ran out."""
    cause = error.__cause__
    return getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY") or (
        getattr(cause, "sqlstate", "") == "55P03"
    )


@contextmanager
def migration_lock() -> Iterator[None]:
    """Keep machines that share a PostgreSQL database from migrating it at once."""
    if is_sqlite():
        yield
        return
    _execute(f"SELECT pg_advisory_lock({_MIGRATION_LOCK})")
    try:
        yield
    finally:
        _execute(f"SELECT pg_advisory_unlock({_MIGRATION_LOCK})")


def _execute(sql: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql)
