"""On PostgreSQL, a role that can keep the books but does not own the tables, and so cannot drop their guards."""

from typing import Any

from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder

from veritally.chains.engine import is_sqlite
from veritally.core.errors import NotFound, Refused
from veritally.core.text import quoted

_MIGRATIONS = MigrationRecorder.Migration._meta.db_table
# The owner of a schema or a database can drop what is in it, and one who creates roles can join any.
_OUTRANKS_GUARDS = """
    SELECT EXISTS (
        SELECT 1 FROM pg_roles other WHERE pg_has_role(r.oid, other.oid, 'MEMBER') AND (
            other.rolsuper OR other.rolcreaterole
            OR other.oid IN (SELECT relowner FROM pg_class WHERE oid = to_regclass(%s))
            OR other.oid IN (SELECT nspowner FROM pg_namespace WHERE nspname = current_schema())
            OR other.oid IN (SELECT datdba FROM pg_database WHERE datname = current_database())
        )
    ) FROM pg_roles r WHERE rolname = %s
"""


def require_owner(purpose: str) -> None:
    """Refuse, before anything is half done, unless this connection's role may change the tables."""
    if is_sqlite():
        return
    role, owns = _row(
        "SELECT current_user, coalesce((SELECT pg_has_role(relowner, 'USAGE') FROM pg_class "
        "WHERE oid = to_regclass(%s)), has_schema_privilege(current_schema(), 'CREATE'))",
        _MIGRATIONS,
    )
    if not owns:
        raise Refused(
            f"The database role {quoted(role)} does not own Veritally's tables. {purpose} "
            "with a DATABASE_URL that names their owner.",
            code="not_the_owner",
        )


def grant_use(role: str) -> None:
    """Let the role read and write rows, in the tables of later migrations too. The guards still bind it."""
    if is_sqlite():
        raise Refused("Database roles are PostgreSQL's. On SQLite, whoever can write the file can drop its guards.")
    require_owner("Run `veritally grant`")
    found = _row(_OUTRANKS_GUARDS, _MIGRATIONS, role)
    if found is None:
        raise NotFound(f"PostgreSQL has no role {quoted(role)}. Create it first, with CREATE ROLE and LOGIN.")
    if found[0]:
        raise Refused(
            f"The role {quoted(role)} could drop the guards: it is a superuser, creates roles, or owns the tables, "
            "their schema or the database. Use a plain role."
        )
    name, schema = _row("SELECT quote_ident(%s), quote_ident(current_schema())", role)
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"GRANT USAGE ON SCHEMA {schema} TO {name}")
        for kind, rights in (("TABLES", "SELECT, INSERT, UPDATE, DELETE"), ("SEQUENCES", "USAGE")):
            cursor.execute(f"REVOKE ALL ON ALL {kind} IN SCHEMA {schema} FROM {name}")
            cursor.execute(f"GRANT {rights} ON ALL {kind} IN SCHEMA {schema} TO {name}")
            cursor.execute(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} GRANT {rights} ON {kind} TO {name}")
        cursor.execute(f"REVOKE INSERT, UPDATE, DELETE ON {_MIGRATIONS} FROM {name}")


def _row(sql: str, *parameters: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchone()
