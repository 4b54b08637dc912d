"""Triggers with which the database itself refuses to change or delete an append-only row.

They are installed around `migrate`, not by a migration: SQLite drops a table's triggers
without a word whenever a migration rebuilds it.
"""

from collections.abc import Iterator

from django.db import connection, transaction

from veritally.chains.engine import is_sqlite
from veritally.chains.models import AppendOnly, append_only_models

_PREFIX = "veritally_guard_"
_MESSAGE = "Veritally: posted rows are never changed or deleted"
_FUNCTION = "veritally_refuse"
_FUNCTION_BODY = f"BEGIN RAISE EXCEPTION '{_MESSAGE}' USING ERRCODE = 'integrity_constraint_violation'; END"


def _fixed_columns(model: type[AppendOnly]) -> list[str]:
    return [str(field.column) for field in model._meta.fields if field.name not in model.running]


def _sqlite_triggers(model: type[AppendOnly]) -> Iterator[tuple[str, str]]:
    table = model._meta.db_table
    changed = " OR ".join(f'OLD."{column}" IS NOT NEW."{column}"' for column in _fixed_columns(model))
    events = {
        "update": f"UPDATE ON {table}" + (f" WHEN {changed}" if model.running else ""),
        "delete": f"DELETE ON {table}",
        # INSERT OR REPLACE deletes without firing the delete trigger, so guard every unique key.
        "insert": f"INSERT ON {table} WHEN EXISTS (SELECT 1 FROM {table} WHERE id = NEW.id) OR "
        f"EXISTS (SELECT 1 FROM {table} WHERE tenant_id = NEW.tenant_id AND seq = NEW.seq)",
    }
    for kind, event in events.items():
        name = f"{_PREFIX}{table}_{kind}"
        yield name, f"CREATE TRIGGER {name} BEFORE {event} BEGIN SELECT RAISE(ABORT, '{_MESSAGE}'); END"


def _postgresql_triggers(model: type[AppendOnly]) -> Iterator[tuple[str, str]]:
    table = model._meta.db_table
    columns = f" OF {', '.join(map(connection.ops.quote_name, _fixed_columns(model)))}" if model.running else ""
    yield (
        f"{_PREFIX}{table}",
        f"CREATE TRIGGER {_PREFIX}{table} BEFORE DELETE OR UPDATE{columns} OR TRUNCATE ON {table} "
        f"FOR EACH STATEMENT EXECUTE FUNCTION {_FUNCTION}()",
    )


def _expected() -> dict[str, tuple[str, str]]:
    """Each trigger's table and definition, by name."""
    triggers = _sqlite_triggers if is_sqlite() else _postgresql_triggers
    return {name: (model._meta.db_table, sql) for model in append_only_models() for name, sql in triggers(model)}


def _installed() -> dict[str, tuple[str, str]]:
    """The same from the database. A trigger that is switched off or defanged has no definition."""
    with connection.cursor() as cursor:
        if is_sqlite():
            cursor.execute("SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger'")
        else:
            cursor.execute(
                "SELECT tgname, tgrelid::regclass::text, CASE WHEN tgenabled IN ('O', 'A') AND prosrc = %s "
                "THEN pg_get_triggerdef(t.oid, true) ELSE '' END "
                "FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE pg_table_is_visible(tgrelid)",
                [_FUNCTION_BODY],
            )
        return {name: (table, sql) for name, table, sql in cursor.fetchall() if name.startswith(_PREFIX)}


def unguarded_tables() -> list[str]:
    installed = {name: sql.replace('"', "") for name, (_, sql) in _installed().items()}
    return sorted({table for name, (table, sql) in _expected().items() if installed.get(name) != sql.replace('"', "")})


def remove_guards() -> None:
    with connection.cursor() as cursor:
        for name, (table, _) in _installed().items():
            cursor.execute(f"DROP TRIGGER {name}" + ("" if is_sqlite() else f" ON {table}"))


def install_guards() -> None:
    if not unguarded_tables():
        return
    with transaction.atomic(), connection.cursor() as cursor:
        remove_guards()
        if not is_sqlite():
            cursor.execute(
                f"CREATE OR REPLACE FUNCTION {_FUNCTION}() RETURNS trigger LANGUAGE plpgsql AS $${_FUNCTION_BODY}$$"
            )
        tables = connection.introspection.table_names(cursor)
        for table, sql in _expected().values():
            if table in tables:
                cursor.execute(sql)
