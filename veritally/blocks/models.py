"""Usage in blocks: rows that are stored before their numbers are known, and published by giving them those.

A usage row commits its seq, its decision row and its position, and all three depend on what other writers do first.
So a block's rows hold none of them. Publishing notes the first seq and the decision on the block, and a position for
each of its callers. Views put these together with the usage that was stored whole, and show nothing unpublished.
"""

from collections.abc import Callable

from django.db import models

from veritally.chains.models import Sealed
from veritally.tenants.models import TenantOwned

SPAN = 8192
"""A block's rows, and its callers, have ids from its own id times this."""

_IS_PUBLISHED = "EXISTS (SELECT 1 FROM blocks_block WHERE id = OLD.{} / " + f"{SPAN} AND decision IS NOT NULL)"


class Block(Sealed, TenantOwned):
    """New calls of one day and one feed."""

    is_published = "OLD.decision IS NOT NULL"

    load = models.BigIntegerField(help_text="The claim that its import holds for as long as it runs.")
    book = models.TextField()
    feed = models.TextField()
    day = models.DateField()
    abandoned = models.BooleanField(default=False, help_text="Set before its rows are deleted.")
    decision = models.BigIntegerField(null=True)
    first_seq = models.BigIntegerField(null=True)
    last_seq = models.BigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "day"], name="block_by_day"),
            models.Index(fields=["tenant", "last_seq"], name="block_by_seq"),
            models.Index(fields=["load"], name="unpublished_blocks", condition=models.Q(decision=None)),
        ]


class Row(Sealed):
    is_published = _IS_PUBLISHED.format("id")

    id = models.BigAutoField(primary_key=True)
    caller = models.BigIntegerField(help_text="The id of its Caller.")
    identity = models.TextField(null=True)
    at = models.CharField(max_length=24, null=True)
    nanos = models.BigIntegerField()
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    item = models.TextField(null=True)
    detail = models.TextField(null=True)


class Caller(Sealed):
    """The position of those rows of a block that have the same provider, model, agent, principal and `gl`."""

    is_published = _IS_PUBLISHED.format("id")

    position = models.BigIntegerField()


class IdentityKey(Sealed):
    """Finds a row by a 64-bit hash of its identity. They are added in order, which an index on the rows cannot be."""

    is_published = _IS_PUBLISHED.format("row")

    key = models.BigIntegerField(db_index=True)
    row = models.BigIntegerField()


Table = Callable[[type[models.Model]], str]

_STORED = "id, tenant_id, seq, decision, feed, identity, bucket, effect, original, position, day, at, nanos"
_OPTIONAL = ("input_tokens", "output_tokens", "item", "detail")
# SQLite narrows the arms of a union only if their columns have the same types, and joins in the order of CROSS JOIN.
_OF_A_BLOCK = f"""
    CAST(-r.id AS bigint) AS id, b.tenant_id, CAST(b.first_seq + r.id - b.id * {SPAN} AS bigint) AS seq, b.decision,
    b.feed, r.identity, CAST(0 AS bool) AS bucket, CAST('charge' AS text) AS effect, CAST(NULL AS bigint) AS original,
    c.position, b.day, r.at, r.nanos, r.{", r.".join(_OPTIONAL)}, b.first_seq, b.last_seq"""


def whole_and_in_blocks(table: Table, whole: type[models.Model], book: str) -> str:
    """Every row of a book of usage. A row that was stored whole counts as a block of one."""
    return f"""
        SELECT {_STORED}, {", ".join(_OPTIONAL)}, seq AS first_seq, seq AS last_seq FROM {table(whole)}
        UNION ALL SELECT {_OF_A_BLOCK} FROM {table(Block)} b CROSS JOIN {table(Row)} r CROSS JOIN {table(Caller)} c
        WHERE b.book = '{book}' AND b.decision IS NOT NULL AND c.id = r.caller
            AND r.id BETWEEN b.id * {SPAN} AND b.id * {SPAN} + b.last_seq - b.first_seq"""


def by_identity_key(table: Table) -> str:
    """Outer joins make PostgreSQL start from the key. An unpublished row has no tenant here."""
    return f"""
        SELECT {_OF_A_BLOCK}, b.book AS of_book, k.key FROM {table(IdentityKey)} k
        LEFT JOIN {table(Block)} b ON b.id = k.row / {SPAN} AND b.decision IS NOT NULL
        LEFT JOIN {table(Row)} r ON r.id = k.row LEFT JOIN {table(Caller)} c ON c.id = r.caller"""
