"""Accounts, segments, positions, the ledger chain, daily balances and closed periods.

An entry is one row holding both of its lines, so it balances by construction: it debits
`gl` and credits the clearing account, by the same amount.
"""

from typing import Any

from django.db import models

from veritally.chains.models import NanosField, Record
from veritally.core.hashing import entry_body, gl_label
from veritally.tenants.models import TenantOwned

PREPAID = "1400"
PREPAID_CONTRACTS = "1410"
CLEARING = "2000"
ACCRUED = "2100"
PAYABLE = "2200"
UNALLOCATED = "6900"
EXPIRED = "6950"
ROUNDING = "6990"

USAGE_SOURCE = "llm"
ROUNDING_SOURCE = "rounding"
INVOICE_SOURCE = "invoice"


class Account(TenantOwned):
    class Type(models.TextChoices):
        EXPENSE = "expense"
        ASSET = "asset"
        LIABILITY = "liability"

    code = models.CharField(max_length=20)
    name = models.CharField(max_length=100)
    type = models.CharField(max_length=16, choices=Type.choices, default=Type.EXPENSE)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "code"], name="one_account_per_code")]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return gl_label(self.code, self.name)

    def state(self) -> dict[str, Any]:
        """The account as the decision chain records it."""
        return {f"account {self.code}": {"name": self.name, "type": str(self.type)}}


class PrepaidAccount(Record):
    """Which account holds contracts and commitments. A tenant has one such record, from its first use."""

    book = "prepaid_accounts"
    committed = ("seq", "decision", "code")

    code = models.TextField()

    class Meta(Record.Meta):
        app_label = "contracts"  # Contracts write it. It is here because the chart must know which asset is prepaid.


class Segment(TenantOwned):
    """A way of coding spend beside its account, such as department."""

    place = models.PositiveSmallIntegerField(help_text="Of its value in a coding, counted from 1.")
    key = models.CharField(max_length=30)
    name = models.CharField(max_length=100)
    required = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "key"], name="one_segment_per_key"),
            models.UniqueConstraint(fields=["tenant", "place"], name="one_segment_per_place"),
        ]

    def state(self) -> dict[str, Any]:
        return {f"segment {self.key}": {"place": self.place, "name": self.name, "required": self.required}}


class SegmentValue(TenantOwned):
    segment = models.CharField(max_length=30, help_text="Its key.")
    code = models.CharField(max_length=20)
    name = models.CharField(max_length=100)
    erp_name = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "segment", "code"], name="one_value_per_code")]

    @property
    def label(self) -> str:
        return self.code if self.name == self.code else gl_label(self.code, self.name)

    def state(self) -> dict[str, Any]:
        return {f"value {self.segment} {self.code}": {"name": self.name, "erp_name": self.erp_name}}


class Assignment(Record):
    """A line of the people list: from a day on, a principal's or an agent's new spend takes this segment value."""

    book = "people"
    committed = ("seq", "decision", "kind", "name", "key", "segment", "value", "starts")

    kind = models.CharField(max_length=16, help_text="principal or agent.")
    name = models.TextField()
    key = models.BigIntegerField(db_index=True, help_text="A hash of the kind and the name, whatever its letter case.")
    segment = models.CharField(max_length=30, help_text="Its key.")
    value = models.CharField(max_length=20, null=True, help_text="Its code, or null for none.")
    starts = models.CharField(max_length=10, null=True, help_text="The first day, or null for always.")


class Position(Record):
    """One month's spend with one set of dimensions: the unit that is rounded to cents."""

    book = "positions"
    committed = (
        "seq", "decision", "key", "month", "source", "provider", "account", "agent", "principal", "model",
        "policy",
    )  # fmt: skip
    running = ("exact_nanos", "posted_cents", "last_posted")

    key = models.BigIntegerField(db_index=True, help_text="A hash of the dimensions, to find the row by.")
    month = models.CharField(max_length=7)
    source = models.TextField()
    provider = models.TextField()
    account = models.TextField()
    agent = models.TextField(null=True)
    principal = models.TextField(null=True)
    model = models.TextField(null=True)
    policy = models.TextField(null=True)
    exact_nanos = NanosField()
    posted_cents = models.BigIntegerField()
    last_posted = models.DateField(null=True)

    class Meta(Record.Meta):
        indexes = [models.Index(fields=["tenant", "month"], name="position_by_month")]


class Entry(Record):
    book = "ledger"
    chained = True
    posting_date = "ts"
    BODY = ("seq", "ts", "source", "model", "agent", "principal", "policy", "amount_cents", "gl", "attributed")
    committed = (
        "seq", "decision", "ts", "source", "model", "agent", "principal", "policy", "amount_cents", "gl",
        "attributed", "account", "provider", "position", "usage_day", "prev_hash", "hash",
    )  # fmt: skip

    ts = models.DateField("date")
    source = models.TextField()
    model = models.TextField(null=True)
    agent = models.TextField(null=True)
    principal = models.TextField(null=True)
    policy = models.TextField(null=True)
    amount_cents = models.BigIntegerField()
    gl = models.TextField("debit", help_text="The account's label when the entry was posted.")
    attributed = models.BooleanField()
    account = models.TextField()
    provider = models.TextField()
    position = models.BigIntegerField()
    usage_day = models.DateField()
    prev_hash = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)

    class Meta(Record.Meta):
        verbose_name_plural = "entries"
        indexes = [models.Index(fields=["tenant", "ts", "seq"], name="entry_by_date")]

    @property
    def body(self) -> str:
        return entry_body(
            self.seq, self.ts.isoformat(), self.source, self.model, self.agent, self.principal, self.policy,
            self.amount_cents, self.gl, self.attributed,
        )  # fmt: skip


class DailyBalance(TenantOwned):
    """The sums of one account's lines on one day, on both spend chains."""

    posting_date = "day"

    day = models.DateField()
    account = models.TextField()
    debit_cents = models.BigIntegerField()
    credit_cents = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "day", "account"], name="one_balance_per_day")]


class TrueUpBasis(Record):
    """A provider-month's true-up, as approved or at a later invoice. The latest says what late usage it covers."""

    book = "covers"
    committed = ("seq", "decision", "provider", "month", "metered_cents", "shares", "day")

    provider = models.TextField()
    month = models.CharField(max_length=7)
    metered_cents = models.BigIntegerField(help_text="The metered total beyond which usage is offset.")
    shares = models.TextField(help_text="JSON: the true-up's cents by account.")
    day = models.DateField(help_text="The date of its entries, before which no offset is dated.")

    class Meta(Record.Meta):
        db_table = "ledger_cover"
        constraints = [models.UniqueConstraint(fields=["tenant", "seq"], name="ledger_cover_seq")]


class PeriodChange(Record):
    """A close or a reopening. The database refuses postings dated through the latest one's `closed_through`."""

    class Kind(models.TextChoices):
        CLOSE = "close"
        REOPENING = "reopening"

    book = "periods"
    committed = ("seq", "decision", "kind", "month", "closed_through", "record", "reason", "made_by", "made_at")

    kind = models.TextField(choices=Kind.choices)
    month = models.CharField(max_length=7)
    closed_through = models.DateField(null=True)
    record = models.TextField(null=True, help_text="JSON: a close's trial balance, checklist and heads.")
    reason = models.TextField(null=True)
    made_by = models.TextField()
    made_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        pass
