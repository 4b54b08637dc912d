"""The database's views. Like the guards they are made around `migrate`, since a view stops its tables being altered."""

from django.db import connection, models

from veritally.chains.models import sql_views


def create_views() -> None:
    """Those that are missing, unless the database is at a migration that lacks their tables."""
    read = set[str]()

    def table(model: type[models.Model]) -> str:
        read.add(model._meta.db_table)
        return model._meta.db_table

    definitions = {view._meta.db_table: view.definition(table) for view in sql_views()}
    with connection.cursor() as cursor:
        present = set(connection.introspection.table_names(cursor, include_views=True))
        for name in definitions.keys() - present if read <= present else ():
            cursor.execute(f"CREATE VIEW {name} AS {definitions[name]}")


def drop_views() -> None:
    with connection.cursor() as cursor:
        for view in sql_views():
            cursor.execute(f"DROP VIEW IF EXISTS {view._meta.db_table}")
