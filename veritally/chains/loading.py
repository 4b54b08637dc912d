"""Replacing whole tables in one transaction: the SQL of a restore, which differs between the databases."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.core.management.color import no_style
from django.db import connection, models, transaction

from veritally.chains.engine import is_sqlite
from veritally.chains.sql_views import drop_views


@contextmanager
def rebuilding() -> Iterator[None]:
    """A transaction in which migrations may run. SQLite allows that only with its foreign keys switched off first."""
    with connection.constraint_checks_disabled(), transaction.atomic():
        yield


def drop_tables(tables: Iterable[str]) -> None:
    drop_views()
    with connection.cursor() as cursor:
        for table in tables:
            cursor.execute(
                f"DROP TABLE IF EXISTS {connection.ops.quote_name(table)}{'' if is_sqlite() else ' CASCADE'}"
            )


def fill_table(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Make these the table's only rows, in flat memory, and number new rows after them."""
    table = connection.ops.quote_name(model._meta.db_table)
    target = f"{table} ({', '.join(map(connection.ops.quote_name, columns))})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.execute(f"DELETE FROM {table}")
        if is_sqlite():
            connection.connection.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows)
        else:
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        for statement in connection.ops.sequence_reset_sql(no_style(), [model]):
            cursor.execute(statement)
        if not is_sqlite():
            cursor.execute(f"ANALYZE {table}")
