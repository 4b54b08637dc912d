"""Rehearsing a write: the same code runs and reads its own rows back, but stores nothing and takes no lock.

When a table is first written to, a temporary one takes its name for this connection. For a book that is a view of the
stored rows and the rehearsed ones, so the cost does not grow with the books. A table of totals is copied.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.apps import apps
from django.db import connection, models, transaction

from veritally.chains import engine
from veritally.chains.models import Guarded, Sealed, sql_views
from veritally.chains.write_behind import finish_writes
from veritally.tenants.models import Tenant, TenantOwned

_WRITE = re.compile(r'(INSERT INTO|UPDATE|DELETE FROM) "?(\w+)"?')
_FOREIGN_KEY = re.compile(r' REFERENCES "\w+" \("\w+"\) DEFERRABLE INITIALLY DEFERRED')


@contextmanager
def rehearsal(tenant: Tenant) -> Iterator[None]:
    with engine.snapshot(), transaction.atomic():
        stage = _Stage(tenant)
        token = engine.REHEARSAL.set(stage)
        try:
            with connection.execute_wrapper(stage):
                stage.shadow_views()
                yield
        finally:
            engine.REHEARSAL.reset(token)
        transaction.set_rollback(True)


class _Stage:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._models = {model._meta.db_table: model for model in apps.get_models()}
        self._schema = "main" if engine.is_sqlite() else _rows("SELECT quote_ident(current_schema())")[0][0]
        self._tables: dict[type[models.Model], str] = {}
        self._at_savepoint: dict[str, dict[type[models.Model], str]] = {}

    def __call__(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        finish_writes()
        if (write := _WRITE.match(sql)) and (model := self._models.get(write[2])):
            sql = f"{write[1]} {self.table_for(model)}{sql[write.end() :]}"
            sql = sql.replace(f'"{write[2]}".', f"{self.table_for(model)}.")
        elif sql.startswith("SAVEPOINT"):
            self._at_savepoint[sql] = dict(self._tables)
        elif sql.startswith("ROLLBACK TO "):  # That drops the tables that were made since.
            self._tables = dict(self._at_savepoint[sql.removeprefix("ROLLBACK TO ")])
        return execute(sql, *arguments)

    def shadow_views(self) -> None:
        for view in sql_views():
            name = view._meta.db_table
            rehearsed = view.definition(self.table_for)
            _rows(f"CREATE TEMP VIEW {name} AS SELECT * FROM {self._schema}.{name} UNION ALL {rehearsed}")

    def table_for(self, model: type[models.Model]) -> str:
        """The table that takes the model's writes."""
        finish_writes()  # One of them may be making it.
        if model not in self._tables:
            name = model._meta.db_table
            self._tables[model] = own = f"rehearsed_{name}" if issubclass(model, Guarded) else name
            stored = f"{self._schema}.{name}"
            self._create_like(model, own)
            if issubclass(model, Guarded):
                unchanged = f" WHERE NOT EXISTS (SELECT 1 FROM {own} WHERE id = t.id)" if model.running else ""
                _rows(f"CREATE TEMP VIEW {name} AS SELECT * FROM {stored} t{unchanged} UNION ALL SELECT * FROM {own}")
            elif not issubclass(model, Sealed):  # Those are read only through views.
                whose = f" WHERE tenant_id = {self._tenant.pk:d}" if issubclass(model, TenantOwned) else ""
                _rows(f"WITH copied AS (SELECT * FROM {stored}{whose}) INSERT INTO {own} SELECT * FROM copied")
        return self._tables[model]

    def copy_to_change(self, model: type[Guarded], ids: Sequence[int]) -> None:
        own, stored = self.table_for(model), f"{self._schema}.{model._meta.db_table}"
        wanted = f"id IN ({', '.join(map(str, ids))}) AND NOT EXISTS (SELECT 1 FROM {own} WHERE id = t.id)"
        _rows(f"INSERT INTO {own} SELECT * FROM {stored} t WHERE {wanted}")

    def _create_like(self, model: type[models.Model], own: str) -> None:
        """Empty, with the same indexes, and numbering its rows after the stored ones."""
        name, numbered = model._meta.db_table, isinstance(model._meta.pk, models.AutoField)
        last = _rows(f"SELECT MAX(id) FROM {self._schema}.{name}")[0][0] if numbered else None
        if engine.is_sqlite():
            definitions = f"SELECT sql FROM main.sqlite_master WHERE tbl_name = '{name}' AND type IN ('table', 'index')"
            for (sql,) in _rows(f"{definitions} AND sql IS NOT NULL ORDER BY type DESC"):
                sql = re.sub("(TABLE|INDEX) ", r"\1 temp.", _FOREIGN_KEY.sub("", sql), count=1)
                _rows(sql.replace(f'"{name}"', f'"{own}"'))
            if last:
                _rows(f"INSERT INTO temp.sqlite_sequence VALUES ('{own}', {last:d})")
        else:
            _rows(f"CREATE TEMP TABLE {own} (LIKE {self._schema}.{name} INCLUDING IDENTITY INCLUDING INDEXES)")
            if last:
                _rows(f"ALTER TABLE {own} ALTER id RESTART WITH {last + 1:d}")


def _rows(sql: str) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []
