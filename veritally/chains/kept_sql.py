"""For small queries that every live request makes. The ORM takes ten times longer to write one than it takes to run."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from veritally.chains.engine import Row
from veritally.tenants.models import Tenant


def kept_sql(query: Callable[..., QuerySet[Any, Any]]) -> Callable[..., list[Row]]:
    """Keeps the SQL, never the rows, of a `values_list` that depends only on its tenant's id and its arguments.

    Values come as the driver gives them, so JSON is text.
    """

    @lru_cache(maxsize=1024)
    def written(tenant: Tenant, *arguments: Hashable) -> tuple[str, Any]:
        return query(tenant, *arguments).query.sql_with_params()

    def rows(tenant: Tenant, *arguments: Hashable) -> list[Row]:
        with connection.cursor() as cursor:
            cursor.execute(*written(tenant, *arguments))
            return list(cursor.fetchall())

    return rows
