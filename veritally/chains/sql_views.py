"""The database's views. Like the guards they are made around `migrate`, since a view stops its tables being altered."""

from django.db import connection

from veritally.chains.models import sql_views


def create_views() -> None:
    with connection.cursor() as cursor:
        present = set(connection.introspection.table_names(cursor, include_views=True))
        for view in sql_views():
            if view._meta.db_table not in present:
                definition = view.definition(lambda model: model._meta.db_table)
                cursor.execute(f"CREATE VIEW {view._meta.db_table} AS {definition}")


def drop_views() -> None:
    with connection.cursor() as cursor:
        for view in sql_views():
            cursor.execute(f"DROP VIEW IF EXISTS {view._meta.db_table}")
