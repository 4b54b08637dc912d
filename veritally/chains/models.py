"""The bases of every append-only table, and each tenant's heads."""

import hashlib
from collections.abc import Callable
from typing import ClassVar

from django.apps import apps
from django.db import models

from veritally.tenants.models import Tenant, TenantOwned

DECISIONS = "decisions"


class NanosField(models.BigIntegerField):
    """Billionths. They can pass 2^53, so rows carry them as decimal strings and digests hash them so."""


class Guarded(TenantOwned):
    """Rows numbered per tenant, which the database refuses to change or delete."""

    running: ClassVar[tuple[str, ...]] = ()
    """Totals that may change. Verification works them out again instead of hashing them."""

    # A database foreign key nearly doubles the time of a bulk load, and (tenant, seq) is already indexed.
    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="+", db_constraint=False, db_index=False)
    seq = models.BigIntegerField()

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["tenant", "seq"], name="%(app_label)s_%(class)s_seq")]

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {self.seq}".capitalize()

    @classmethod
    def read_from(cls) -> str:
        """The table, or the view, that has all of its rows."""
        return cls._meta.db_table

    @classmethod
    def numbered(cls, first: int, last: int) -> models.Q:
        """The rows from one seq to another, in a form that the database finds quickly."""
        return models.Q(seq__range=(first, last))


class AppendOnly(Guarded):
    """A book: guarded rows that are numbered densely, and go into the evidence."""

    book: ClassVar[str]
    """The table's name in heads and in decision rows."""

    class Meta(Guarded.Meta):
        abstract = True


class Record(AppendOnly):
    """A row whose every fact is committed by the digest in the decision row that wrote it."""

    committed: ClassVar[tuple[str, ...]]
    """The digest's columns, in order. Part of the stored format: never edit a released list."""
    chained: ClassVar[bool] = False
    """Whether the rows also form a hash chain, with `hash` as the last committed column."""
    attachment: ClassVar[str | None] = None
    """The committed column, if any, that holds the SHA-256 of a Document."""

    decision = models.BigIntegerField()

    class Meta(AppendOnly.Meta):
        abstract = True


class Sealed(models.Model):
    """Rows that are stored ahead of their decision row. Once published, the database refuses to change them."""

    is_published: ClassVar[str]
    """SQL, about the row `OLD`."""

    class Meta:
        abstract = True


class SqlView(models.Model):
    """An unmanaged model, whose view is made around `migrate`. To change one, add a migration, even an empty one."""

    class Meta:
        abstract = True

    @classmethod
    def definition(cls, table: Callable[[type[models.Model]], str]) -> str:
        """Its SELECT, with each table named by `table`."""
        raise NotImplementedError


class Document(TenantOwned):
    """A file whose hash a record commits."""

    sha256 = models.CharField(max_length=64)
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "sha256"], name="one_document_per_hash")]

    @classmethod
    def intact(cls, tenant: Tenant, sha256: str) -> bytes | None:
        """The file, unless it was changed or removed."""
        content = cls.of(tenant).filter(sha256=sha256).values_list("content", flat=True).first()
        matches = isinstance(content, bytes | memoryview) and hashlib.sha256(content).hexdigest() == sha256
        return bytes(content) if content and matches else None


class Heads(TenantOwned):
    """Where each of a tenant's books ends: `{book: {"seq": n, "hash": h}}`."""

    books = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant"], name="one_heads_row_per_tenant")]


def guarded_models() -> list[type[Guarded]]:
    return [model for model in apps.get_models() if issubclass(model, Guarded) and model._meta.managed]


def sql_views() -> list[type[SqlView]]:
    return [model for model in apps.get_models() if issubclass(model, SqlView)]


def append_only_models() -> list[type[AppendOnly]]:
    return [model for model in guarded_models() if issubclass(model, AppendOnly)]


def record_models() -> list[type[Record]]:
    return [model for model in guarded_models() if issubclass(model, Record)]
