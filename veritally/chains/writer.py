"""The tenant lock, and appending records under it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from veritally.chains import engine
from veritally.chains.kept_sql import kept_sql
from veritally.chains.models import DECISIONS, Heads, NanosField, Record
from veritally.core.hashing import GENESIS, RecordDigest
from veritally.tenants.models import Tenant

Books = dict[str, dict[str, Any]]


@contextmanager
def tenant_lock(tenant: Tenant) -> Iterator[None]:
    """One transaction in which nobody else writes to this tenant. It may be nested."""
    with transaction.atomic(savepoint=False):
        engine.lock_row(tenant)
        tenant.refresh_from_db()
        yield


@kept_sql
def _heads(tenant: Tenant) -> QuerySet[Any, Any]:
    return Heads.of(tenant).values_list("books")


def read_heads(tenant: Tenant) -> Books:
    for (books,) in _heads(tenant):
        with suppress(TypeError, ValueError):  # An edit may leave anything here, and verification reports it.
            books = json.loads(books)
        return books or {}
    return {}


def head_seq(books: Books, book: str) -> int:
    return int(books.get(book, {}).get("seq", 0))


def head_hash(books: Books, book: str, genesis: str = GENESIS) -> str:
    return str(books.get(book, {}).get("hash", genesis))


@dataclass
class _Run:
    first: int
    digest: RecordDigest


class Writer:
    """Appends the records of one decision, digesting them as it goes. Use it under the tenant lock."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.books = read_heads(tenant)
        self.decision = head_seq(self.books, DECISIONS) + 1
        self.digests: dict[str, RecordDigest] = {}
        """By book, any that is to be worked out in another way than here and now."""
        self._runs: dict[str, _Run] = {}

    def next_seq(self, model: type[Record]) -> int:
        return head_seq(self.books, model.book) + 1

    def last_hash(self, model: type[Record]) -> str:
        return head_hash(self.books, model.book)

    def append(self, model: type[Record], rows: Sequence[engine.Row]) -> None:
        """Store rows of the model's committed columns, then its running ones, numbered from `next_seq`."""
        if not rows:
            return
        first, width = self.next_seq(model), len(model.committed)
        if (rows[0][0], rows[-1][0]) != (first, first + len(rows) - 1):
            raise RuntimeError(f"{model.book}: rows must be numbered densely from {first}")
        engine.insert_rows(model, self.tenant, model.committed + model.running, rows)
        self._digest(model, first).update([row[:width] for row in rows] if model.running else rows)
        self.books[model.book] = {"seq": rows[-1][0]} | ({"hash": rows[-1][width - 1]} if model.chained else {})

    def count_in(self, model: type[Record], count: int) -> RecordDigest:
        """Number the next rows, which are stored already. The caller gives them to the digest."""
        first = self.next_seq(model)
        self.books[model.book] = {"seq": first + count - 1}
        return self._digest(model, first)

    def _digest(self, model: type[Record], first: int) -> RecordDigest:
        if model.book not in self._runs:
            self._runs[model.book] = _Run(first, self.digests.get(model.book) or RecordDigest())
        return self._runs[model.book].digest

    def add(self, model: type[Record], records: Sequence[dict[str, Any]]) -> int:
        """Append records given by column name, and return the first one's seq."""
        first = self.next_seq(model)
        fields = [model._meta.get_field(name) for name in model.committed[2:]]
        self.append(
            model,
            [
                (seq, self.decision, *(_plain(field, record[field.name]) for field in fields))
                for seq, record in enumerate(records, first)
            ],
        )
        return first

    def commits(self) -> dict[str, dict[str, Any]]:
        """For each book written to: the range of records, and their digest."""
        return {
            book: {"first": run.first, "last": head_seq(self.books, book), "sha256": run.digest.hexdigest()}
            for book, run in self._runs.items()
        }

    def save_heads(self) -> None:
        if not Heads.of(self.tenant).update(books=self.books):
            Heads(tenant=self.tenant, books=self.books).save()


def _plain(field: Any, value: Any) -> Any:
    """The value as `engine` reads it back."""
    if isinstance(value, bool):
        return int(value)
    if value is not None and (isinstance(field, NanosField) or isinstance(value, date)):
        return str(value)
    return value
