"""Triggers with which the database itself refuses to change or delete an append-only row, or to post to a closed month.

They are installed around `migrate`, not by a migration: SQLite drops a table's triggers
without a word whenever a migration rebuilds it.
"""

import json
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.db import connection, transaction

from veritally.chains.engine import is_sqlite
from veritally.chains.models import Guarded, Sealed, guarded_models, sql_views
from veritally.tenants.models import Tenant, TenantOwned

_PREFIX = "veritally_guard_"
_MESSAGE = "Veritally: posted rows are never changed or deleted"
_CLOSED = "Veritally: that month is closed"
_CLOSED_THROUGH = (
    "(SELECT closed_through FROM ledger_periodchange WHERE tenant_id = {}.tenant_id ORDER BY seq DESC LIMIT 1)"
)

_FUNCTION, _CLOSED_FUNCTION = "veritally_refuse", "veritally_refuse_closed"
_RAISE = "RAISE EXCEPTION '{}' USING ERRCODE = 'integrity_constraint_violation';"
_FUNCTION_BODIES = {
    _FUNCTION: f"BEGIN {_RAISE.format(_MESSAGE)} END",
    # It takes the tenant's lock first, so that even raw SQL which races a close lands before it or not at all.
    _CLOSED_FUNCTION: f"""DECLARE closed boolean; BEGIN
        PERFORM 1 FROM {Tenant._meta.db_table} WHERE id IN (SELECT tenant_id FROM touched) FOR NO KEY UPDATE;
        EXECUTE format(
            'SELECT bool_or(day <= {_CLOSED_THROUGH.format("t")}) '
            'FROM (SELECT tenant_id, min(%I) AS day FROM touched GROUP BY tenant_id) t', TG_ARGV[0]
        ) INTO closed;
        IF closed THEN {_RAISE.format(_CLOSED)} END IF;
        RETURN NULL;
    END""",
}


def _sealed_models() -> list[type[Sealed]]:
    return [model for model in apps.get_models() if issubclass(model, Sealed)]


def _function_bodies() -> dict[str, str]:
    return _FUNCTION_BODIES | {
        f"{_FUNCTION}_{model._meta.db_table}": f"BEGIN IF {model.is_published} THEN {_RAISE.format(_MESSAGE)} END IF; "
        "RETURN COALESCE(NEW, OLD); END"
        for model in _sealed_models()
    }


def _fixed_columns(model: type[Guarded]) -> list[str]:
    return [str(field.column) for field in model._meta.fields if field.name not in model.running]


def _ending(event: str) -> str:
    """Either refuses the row. FAIL keeps the statement's earlier rows, and so spares bulk inserts a journal."""
    return "FAIL" if event.startswith("INSERT") else "ABORT"


def _sqlite_triggers(model: type[Guarded]) -> Iterator[tuple[str, str]]:
    table = model._meta.db_table
    changed = " OR ".join(f'OLD."{column}" IS NOT NEW."{column}"' for column in _fixed_columns(model))
    events = {
        "update": f"UPDATE ON {table}" + (f" WHEN {changed}" if model.running else ""),
        "delete": f"DELETE ON {table}",
        # INSERT OR REPLACE deletes without firing the delete trigger, so guard every unique key.
        "insert": f"INSERT ON {table} WHEN EXISTS (SELECT 1 FROM {table} WHERE id = NEW.id) OR "
        f"EXISTS (SELECT 1 FROM {table} WHERE tenant_id = NEW.tenant_id AND seq = NEW.seq)",
    }
    return _refusing(table, events)


def _refusing(table: str, events: dict[str, str]) -> Iterator[tuple[str, str]]:
    for kind, event in events.items():
        name = f"{_PREFIX}{table}_{kind}"
        yield name, f"CREATE TRIGGER {name} BEFORE {event} BEGIN SELECT RAISE({_ending(event)}, '{_MESSAGE}'); END"


def _postgresql_triggers(model: type[Guarded]) -> Iterator[tuple[str, str]]:
    table = model._meta.db_table
    columns = f" OF {', '.join(map(connection.ops.quote_name, _fixed_columns(model)))}" if model.running else ""
    yield (
        f"{_PREFIX}{table}",
        f"CREATE TRIGGER {_PREFIX}{table} BEFORE DELETE OR UPDATE{columns} OR TRUNCATE ON {table} "
        f"FOR EACH STATEMENT EXECUTE FUNCTION {_FUNCTION}()",
    )


def _sealing_triggers(model: type[Sealed]) -> Iterator[tuple[str, str]]:
    table = model._meta.db_table
    if is_sqlite():
        events = {
            "update": f"UPDATE ON {table} WHEN {model.is_published} OR OLD.id IS NOT NEW.id",
            "delete": f"DELETE ON {table} WHEN {model.is_published}",
            "insert": f"INSERT ON {table} WHEN EXISTS (SELECT 1 FROM {table} WHERE id = NEW.id)",
        }
        yield from _refusing(table, events)
        return
    for name, event, each, function in (
        (f"{_PREFIX}{table}", "DELETE OR UPDATE", "ROW", f"{_FUNCTION}_{table}"),
        (f"{_PREFIX}{table}_truncate", "TRUNCATE", "STATEMENT", _FUNCTION),
    ):
        yield name, f"CREATE TRIGGER {name} BEFORE {event} ON {table} FOR EACH {each} EXECUTE FUNCTION {function}()"


def _period_triggers(model: type[TenantOwned]) -> Iterator[tuple[str, str]]:
    table, column = model._meta.db_table, model.posting_date
    changes = [] if issubclass(model, Guarded) else [("UPDATE", "OLD"), ("UPDATE", "NEW"), ("DELETE", "OLD")]
    for event, row in [("INSERT", "NEW"), *changes]:
        name = f"{_PREFIX}{table}_closed_{event}_{row}".lower()
        if is_sqlite():
            action = (
                f"BEFORE {event} ON {table} WHEN {row}.{column} <= {_CLOSED_THROUGH.format(row)} "
                f"BEGIN SELECT RAISE({_ending(event)}, '{_CLOSED}'); END"
            )
        else:
            action = (
                f"AFTER {event} ON {table} REFERENCING {row} TABLE AS touched "
                f"FOR EACH STATEMENT EXECUTE FUNCTION {_CLOSED_FUNCTION}('{column}')"
            )
        yield name, f"CREATE TRIGGER {name} {action}"


def _expected() -> dict[str, tuple[str, str]]:
    """Each trigger's table and definition, by name."""
    triggers = _sqlite_triggers if is_sqlite() else _postgresql_triggers
    dated = [model for model in apps.get_models() if issubclass(model, TenantOwned) and model.posting_date]
    kinds: list[tuple[Any, Any]] = [
        (guarded_models(), triggers), (_sealed_models(), _sealing_triggers), (dated, _period_triggers)
    ]  # fmt: skip
    return {name: (model._meta.db_table, sql) for some, of in kinds for model in some for name, sql in of(model)}


def _installed() -> dict[str, tuple[str, str]]:
    """The same from the database. A trigger that is switched off or defanged has no definition."""
    with connection.cursor() as cursor:
        if is_sqlite():
            cursor.execute("SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger'")
        else:
            cursor.execute(
                "SELECT tgname, tgrelid::regclass::text, CASE WHEN tgenabled IN ('O', 'A') "
                "AND prosrc = (%s::json ->> proname::text) THEN pg_get_triggerdef(t.oid, true) ELSE '' END "
                "FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE pg_table_is_visible(tgrelid)",
                [json.dumps(_function_bodies())],
            )
        return {name: (table, sql) for name, table, sql in cursor.fetchall() if name.startswith(_PREFIX)}


def unguarded_tables() -> list[str]:
    installed = {name: sql.replace('"', "") for name, (_, sql) in _installed().items()}
    return sorted({table for name, (table, sql) in _expected().items() if installed.get(name) != sql.replace('"', "")})


def guards_mark() -> str:
    """A text that changes whenever a guard is dropped, switched off or rewritten, even if it is put back.

    A migration, a restore or a VACUUM may change it too, so it calls for a new check and proves nothing.
    """
    with connection.cursor() as cursor:
        if is_sqlite():
            cursor.execute("PRAGMA schema_version")
        else:
            # A table that is rewritten, as by ALTER COLUMN … USING, fires no trigger but gets a new file.
            cursor.execute(
                "SELECT md5(string_agg(concat_ws(' ', t.oid, t.xmin, p.oid, p.xmin, c.relfilenode), ',' "
                "ORDER BY t.oid) || (SELECT coalesce(string_agg(xmin::text, ',' ORDER BY oid), '') FROM pg_rewrite "
                "WHERE ev_class::regclass::text = ANY(%s))) FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid "
                "JOIN pg_class c ON c.oid = tgrelid WHERE starts_with(tgname, %s) AND pg_table_is_visible(tgrelid)",
                [[view._meta.db_table for view in sql_views()], _PREFIX],
            )
        return str(cursor.fetchone()[0])


def remove_guards() -> None:
    with connection.cursor() as cursor:
        for name, (table, _) in _installed().items():
            cursor.execute(f"DROP TRIGGER {name}" + ("" if is_sqlite() else f" ON {table}"))


def install_guards() -> None:
    if not unguarded_tables():
        return
    with transaction.atomic(), connection.cursor() as cursor:
        remove_guards()
        for name, body in () if is_sqlite() else _function_bodies().items():
            # With the path fixed, a temporary table cannot stand in for one that the guard reads.
            cursor.execute("SELECT quote_ident(current_schema())")
            cursor.execute(
                f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
                f"SET search_path = {cursor.fetchone()[0]}, pg_temp AS $${body}$$"
            )
        tables = connection.introspection.table_names(cursor)
        for table, sql in _expected().values():
            if table in tables:
                cursor.execute(sql)
