"""Reading large books on connections of their own, while the caller works on the rows that have come.

These are threads, since a process with Django in it takes 70 MB. PostgreSQL works in its own processes, and SQLite
lets go of Python's lock while a statement runs, so it is asked for a whole page as one JSON text.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

import orjson
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from veritally.chains import engine
from veritally.chains.models import Guarded
from veritally.chains.processes import cores
from veritally.tenants.models import Tenant

T = TypeVar("T")
Page = Sequence[Sequence[Any]]
_Unpack = Callable[[], Page]

_PAGE, _PAGES_AHEAD, _MOST_THREADS = 4000, 3, 4


class Threads:
    """Each sees what is committed when it asks, and not the caller's snapshot or transaction."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(min(cores() + 1, _MOST_THREADS))
        self._connections: set[BaseDatabaseWrapper] = set()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._pool.submit(self._run, partial(function, *arguments))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for each in self._connections:
            each.close()

    def _run(self, work: Callable[[], T]) -> T:
        if (own := connections[DEFAULT_DB_ALIAS]) not in self._connections:
            own.inc_thread_sharing()
            self._connections.add(own)
            _set_up()
        return work()


def _set_up() -> None:
    engine.spare_memory()
    if not engine.is_sqlite():  # It cannot tell how few rows a page of blocks has, and would plan for them all.
        with connection.cursor() as cursor:
            cursor.execute("SET jit = off; SET enable_hashjoin = off; SET enable_mergejoin = off")


@contextmanager
def threads() -> Iterator[Threads]:
    """Meanwhile the caller's own connection keeps few pages too, as it reads each of them once."""
    with engine.sparing_memory(), closing(Threads()) as started:
        yield started


def pages(
    model: type[Guarded], tenant: Tenant, columns: Sequence[str], after: int, head: int, others: Threads | None = None
) -> Iterator[Page]:
    """The rows that `engine.pages` gives, sooner. The first column is `seq`.

    Rows up to the head never change, so `others` may read them, unless a column is a running total. The caller's own
    connection reads the end of the book, and everything from the first page that is not just as it should be.
    """
    fetch = partial(_fetch, model, tenant, columns)
    starts = range(after, head - _PAGE + 1, _PAGE)
    for unpack in _ahead(others, fetch, starts) if others else map(fetch, starts):
        try:
            page = sorted(unpack(), key=itemgetter(0))
        except orjson.JSONDecodeError:
            break
        if len(page) != _PAGE:
            break
        yield page
        after += _PAGE
    yield from engine.pages(model, tenant, columns, after)


def _ahead(others: Threads, fetch: Callable[[int], _Unpack], starts: range) -> Iterator[_Unpack]:
    asked = (others.submit(fetch, start) for start in starts)
    coming = deque(islice(asked, _PAGES_AHEAD))
    while coming:
        coming.extend(islice(asked, 1))
        yield coming.popleft().result()


def _fetch(model: type[Guarded], tenant: Tenant, columns: Sequence[str], after: int) -> _Unpack:
    """A page waits in the database's own form, which takes a quarter of the memory."""
    last = after + _PAGE
    where = f"t.tenant_id = {tenant.pk:d} AND t.seq <= {last}" + (f" AND t.seq > {after}" if after else "")
    if model.read_from() != model._meta.db_table:
        where += f" AND t.first_seq <= {last}" + (f" AND t.last_seq > {after}" if after else "")
    values, rows = engine.select_list(model, columns), f"FROM {model.read_from()} t WHERE {where}"
    if not engine.is_sqlite():
        cursor = connection.cursor()
        cursor.execute(f"SELECT {values} {rows}")
        return lambda: list(cursor.fetchall())
    # From 3.45, SQLite would take a blob for JSON: x'00' for null. Every blob sorts after all other values.
    any_blob = " OR ".join(f"t.\"{column}\" >= x''" for column in columns)
    row = f"CASE WHEN {any_blob} THEN 'not JSON' ELSE json_array({values}) END"
    text = _first_value(f"SELECT CAST('[' || group_concat({row}) || ']' AS blob) {rows}")
    return partial(orjson.loads, text or b"[]")


def _first_value(sql: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return next(iter(cursor.fetchone() or ()), None)
