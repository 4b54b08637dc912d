"""Exact usage, the imports that brought it, and the rows that could not be booked."""

import json
import uuid
from pathlib import Path
from typing import Any, ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone

from veritally.blocks.models import Table, by_identity_key, whole_and_in_blocks
from veritally.chains.models import NanosField, Record, SqlView
from veritally.tenants.models import Tenant, TenantOwned, User


class UsageRow(Record):
    """One call or bill line, or a later change to one. A row's true amount is the sum over its identity."""

    class Effect(models.TextChoices):
        CHARGE = "charge"
        RESTATEMENT = "restatement"
        REVERSAL = "reversal"
        REINSTATEMENT = "reinstatement"

    committed = (
        "seq", "decision", "feed", "identity", "bucket", "effect", "original", "position", "day", "at", "nanos",
        "input_tokens", "output_tokens", "item", "detail",
    )  # fmt: skip

    feed = models.TextField()
    identity = models.TextField(null=True)
    bucket = models.BooleanField()
    effect = models.TextField(choices=Effect.choices)
    original = models.BigIntegerField(null=True, help_text="The row that this one reverses or reinstates.")
    position = models.BigIntegerField()
    day = models.DateField()
    at = models.CharField(max_length=24, null=True)
    nanos = NanosField()
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    item = models.TextField(null=True)
    detail = models.TextField(
        null=True, help_text="JSON: token kinds, price and rate, for the whole row as it then stood."
    )

    class Meta(Record.Meta):
        abstract = True

    @property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads(self.detail or "{}"))

    @classmethod
    def of(cls, tenant: Tenant) -> models.QuerySet[Any]:
        """Every row of the book, those in blocks included."""
        return _VIEWS[cls.book].all_tenants.filter(tenant=tenant)

    @classmethod
    def stored_whole(cls, tenant: Tenant) -> models.QuerySet[Any]:
        """All but the new calls of large files."""
        return cls.all_tenants.filter(tenant=tenant)

    @classmethod
    def read_from(cls) -> str:
        return _VIEWS[cls.book]._meta.db_table

    @classmethod
    def numbered(cls, first: int, last: int) -> models.Q:
        return models.Q(seq__range=(first, last), last_seq__gte=first, first_seq__lte=last)


class Usage(UsageRow):
    """What is booked. Its position is one of the ledger's."""

    book = "usage"

    class Meta(UsageRow.Meta):
        verbose_name, verbose_name_plural = "usage row", "usage"
        indexes = [
            models.Index(fields=["identity"], name="usage_by_identity"),
            models.Index(fields=["tenant", "day", "position"], name="usage_by_day"),
        ]


class MeasuredUsage(UsageRow):
    """What a measuring feed saw. It is not in the books, and its position is a MeasuredPosition."""

    book = "measured"

    class Meta(UsageRow.Meta):
        verbose_name, verbose_name_plural = "measured row", "measured usage"
        indexes = [
            models.Index(fields=["identity"], name="measured_by_identity"),
            models.Index(fields=["tenant", "day", "position"], name="measured_by_day"),
        ]


class UsageView(SqlView, UsageRow):
    """A book of usage as it is read: the rows of its own table, and those of its published blocks."""

    whole: ClassVar[type[UsageRow]]

    first_seq = models.BigIntegerField(help_text="Of its block.")
    last_seq = models.BigIntegerField()

    class Meta:
        abstract = True

    @classmethod
    def definition(cls, table: Table) -> str:
        return whole_and_in_blocks(table, cls.whole, cls.book)


class AllUsage(UsageView):
    whole, book = Usage, Usage.book

    class Meta:
        managed = False
        verbose_name, verbose_name_plural = "usage row", "usage"


class AllMeasuredUsage(UsageView):
    whole, book = MeasuredUsage, MeasuredUsage.book

    class Meta:
        managed = False


class KeyedUsage(UsageView):
    """The rows of blocks alone, by the key of their identity."""

    key = models.BigIntegerField()
    of_book = models.TextField()

    class Meta:
        managed = False

    @classmethod
    def definition(cls, table: Table) -> str:
        return by_identity_key(table)


_VIEWS: dict[str, type[UsageView]] = {view.book: view for view in (AllUsage, AllMeasuredUsage)}


class MeasuredPosition(Record):
    """Whose some measured rows of one write and one day are, and the coding that they were given."""

    book = "measured_positions"
    committed = ("seq", "decision", "feed", "month", "day", "provider", "account", "agent", "principal", "model", "own")

    feed = models.TextField()
    month = models.CharField(max_length=7)
    day = models.DateField()
    provider = models.TextField()
    account = models.TextField()
    agent = models.TextField(null=True)
    principal = models.TextField(null=True)
    model = models.TextField(null=True)
    own = models.TextField(null=True, help_text="What the rows themselves said of their coding, to code them again.")

    class Meta(Record.Meta):
        indexes = [models.Index(fields=["tenant", "month"], name="measured_position_by_month")]


class Recoding(Record):
    """A measured position's coding under later rules. The latest one stands."""

    book = "recodings"
    committed = ("seq", "decision", "position", "account")

    position = models.BigIntegerField()
    account = models.TextField()

    class Meta(Record.Meta):
        indexes = [models.Index(fields=["tenant", "position", "seq"], name="recoding_by_position")]


class MeasuringFeed(Record):
    """Says that a feed only measures, for as long as the write that said so is not undone."""

    book = "measuring_feeds"
    committed = ("seq", "decision", "feed")

    feed = models.TextField()

    class Meta(Record.Meta):
        pass


class Import(Record):
    """Anything that can be undone, or its undoing. Live usage is in the decision chain alone."""

    class Kind(models.TextChoices):
        FILE = "file"
        PULL = "pull"
        RETRY = "retry"
        CHOICE = "choice"
        UNDO = "undo"

    book = "imports"
    committed = (
        "seq", "decision", "kind", "name", "sha256", "format", "options", "feed", "days", "overlap", "overlapped",
        "undoes", "result", "made_by", "made_at",
    )  # fmt: skip

    kind = models.TextField(choices=Kind.choices)
    name = models.TextField()
    sha256 = models.CharField(max_length=64, null=True)
    format = models.TextField(null=True)
    options = models.TextField(help_text="JSON: the services chosen or the columns mapped, which are remembered.")
    feed = models.TextField()
    days = models.TextField(help_text="JSON: the days that it covers.")
    overlap = models.TextField(null=True, help_text="The choice made about an overlap.")
    overlapped = models.TextField(help_text="JSON: each other feed that it overlapped, with the choice made.")
    undoes = models.BigIntegerField(null=True, help_text="The decision of the import that this one undoes.")
    """For a corrected file, that of the import that it replaces."""
    result = models.TextField(help_text="JSON: the counts and totals.")
    made_by = models.TextField()
    made_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        pass

    @property
    def replaced_by(self) -> int | None:
        """The number of the corrected file's import, while that is not undone."""
        records = Import.all_tenants.filter(tenant=self.tenant_id)
        undone = records.filter(kind=self.Kind.UNDO).values("undoes")
        later = records.filter(undoes=self.decision).exclude(kind=self.Kind.UNDO).exclude(decision__in=undone)
        return later.values_list("seq", flat=True).first()

    @property
    def covered_days(self) -> list[str]:
        return list(json.loads(self.days))

    @property
    def counts(self) -> dict[str, Any]:
        return dict(json.loads(self.result))


class HeldRow(Record):
    """A charge that waits for a person. It is never booked as zero."""

    class Reason(models.TextChoices):
        CONFLICT = "conflict"
        NO_PRICE = "no price"
        NO_RATE = "no exchange rate"
        NO_ACCOUNT = "no usable account"
        UNREADABLE = "unreadable"
        APPROVAL = "needs approval"

    FIXABLE = (Reason.NO_PRICE, Reason.NO_RATE, Reason.NO_ACCOUNT)
    """Such rows are booked by trying them again."""
    ACCEPTABLE = (Reason.CONFLICT, Reason.APPROVAL)
    """Such rows are booked by accepting them."""

    book = "held"
    committed = (
        "seq", "decision", "feed", "fingerprint", "reason", "message", "lacks", "line", "day", "at", "identity",
        "bucket", "provider", "model", "agent", "principal", "gl", "currency", "nanos", "input_tokens",
        "output_tokens", "item", "rows", "detail",
    )  # fmt: skip

    feed = models.TextField()
    fingerprint = models.CharField(max_length=32, null=True, db_index=True)
    reason = models.TextField(choices=Reason.choices)
    message = models.TextField()
    lacks = models.TextField(
        null=True, help_text="The tier without a price, currency without a rate, or kind of conflict."
    )
    line = models.BigIntegerField()
    day = models.DateField()
    at = models.CharField(max_length=24, null=True)
    identity = models.TextField(null=True)
    bucket = models.BooleanField()
    provider = models.TextField()
    model = models.TextField(null=True)
    agent = models.TextField(null=True)
    principal = models.TextField(null=True)
    gl = models.TextField(null=True)
    currency = models.CharField(max_length=3)
    nanos = NanosField(null=True)
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    item = models.TextField(null=True)
    rows = models.BigIntegerField()
    detail = models.TextField(null=True, help_text="JSON for facts that only some sources have.")

    class Meta(Record.Meta):
        indexes = [
            models.Index(fields=["identity"], name="held_by_identity"),
            models.Index(fields=["tenant", "feed", "day"], name="held_by_day"),
        ]


class HeldRowResolution(Record):
    """A held row leaving the queue."""

    class Kind(models.TextChoices):
        BOOKED = "booked"
        DISMISSED = "dismissed"
        REPLACED = "replaced"

    book = "settlements"
    committed = ("seq", "decision", "held", "kind")

    held = models.BigIntegerField()
    kind = models.TextField(choices=Kind.choices)

    class Meta(Record.Meta):
        db_table = "ingest_settlement"
        constraints = [models.UniqueConstraint(fields=["tenant", "seq"], name="ingest_settlement_seq")]
        indexes = [models.Index(fields=["tenant", "held"], name="settlement_by_held_row")]


class ReferenceTotal(Record):
    """A day's total from a file that is kept only for reconciling. It is not in the books."""

    book = "references"
    committed = ("seq", "decision", "feed", "day", "provider", "model", "currency", "nanos", "rows")

    feed = models.TextField()
    day = models.DateField()
    provider = models.TextField()
    model = models.TextField(null=True)
    currency = models.CharField(max_length=3)
    nanos = NanosField(null=True, help_text="None for the rows that have no price.")
    rows = models.BigIntegerField()

    class Meta(Record.Meta):
        pass


class FeedDay(TenantOwned):
    """An index of the usage: on which days a feed has had a provider's spend. It holds no figure."""

    feed = models.TextField()
    day = models.DateField()
    provider = models.TextField()
    buckets = models.BooleanField()
    live = models.BooleanField(help_text="Whether it was sent as it happened, and so was not checked for an overlap.")
    standing = models.BooleanField(help_text="False once all of it is reversed.")
    received_at = models.CharField(max_length=24)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "day", "feed", "provider", "buckets", "live"], name="one_row_per_feed_day"
            )
        ]


class CountedSpan(TenantOwned):
    """Where a counted call stands in its trace, so that a span around it adds nothing when it arrives later."""

    decision = models.BigIntegerField()
    feed = models.TextField()
    trace = models.TextField(db_index=True)
    placement = models.TextField(help_text="JSON.")


class KeptPart(TenantOwned):
    """A piece of what was read from files that wait for approval. Their request holds the digest of the whole."""

    request = models.BigIntegerField()
    number = models.IntegerField()
    body = models.BinaryField(help_text="JSON, deflated.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "request", "number"], name="one_part_per_number")]


class Upload(TenantOwned):
    """Files dropped on the import page, on their way through preview to the books."""

    class State(models.TextChoices):
        PREVIEWING = "previewing"
        READY = "ready"
        NEEDS_ATTENTION = "needs attention"
        BOOKING = "booking"
        DONE = "done"
        CANCELLED = "cancelled"
        FAILED = "failed"

    WORKING = (State.PREVIEWING, State.BOOKING)
    WAITING = (State.READY, State.NEEDS_ATTENTION)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, models.PROTECT, related_name="+", help_text="Who last acted on it.")
    state = models.CharField(max_length=16, choices=State.choices, default=State.PREVIEWING, db_index=True)
    names = models.JSONField()
    options = models.JSONField(default=dict)
    results = models.JSONField(default=list)
    error = models.JSONField(null=True)
    columns = models.JSONField(default=list, help_text="The header of a file whose columns need mapping.")
    changed_at = models.DateTimeField(default=timezone.now)

    @property
    def folder(self) -> Path:
        return Path(settings.DATA_FOLDER, "uploads", self.id.hex)
