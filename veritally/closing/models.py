"""Invoices and their documents, and what was sent to the ERP."""

import json
from typing import Any

from django.db import models

from veritally.chains.models import Record
from veritally.tenants.models import TenantOwned


class Invoice(Record):
    """A provider's bill for one service month, or the voiding of one."""

    book = "invoices"
    attachment = "document_sha256"
    committed = (
        "seq", "decision", "provider", "month", "number", "total_cents", "tax_cents", "credit_cents", "prepaid_cents",
        "document_name", "document_sha256", "voids", "made_by", "made_at",
    )  # fmt: skip

    provider = models.TextField()
    month = models.CharField("service month", max_length=7)
    number = models.TextField()
    total_cents = models.BigIntegerField()
    tax_cents = models.BigIntegerField()
    credit_cents = models.BigIntegerField()
    prepaid_cents = models.BigIntegerField(help_text="What the invoice deducts as paid from prepaid credits.")
    document_name = models.TextField(null=True)
    document_sha256 = models.CharField(max_length=64, null=True)
    voids = models.BigIntegerField(null=True)
    made_by = models.TextField()
    made_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        pass

    @property
    def usage_cents(self) -> int:
        """What it charges before tax, credits and prepaid credits."""
        return self.total_cents + self.prepaid_cents + self.credit_cents - self.tax_cents


class ForeignAmount(Record):
    """An invoice's figures in its own currency. The invoice itself has them in the books'."""

    book = "foreign_amounts"
    committed = (
        "seq", "decision", "invoice", "currency", "total_cents", "tax_cents", "credit_cents", "prepaid_cents", "rate",
        "account",
    )  # fmt: skip

    invoice = models.BigIntegerField()
    currency = models.CharField(max_length=3)
    total_cents = models.BigIntegerField()
    tax_cents = models.BigIntegerField()
    credit_cents = models.BigIntegerField()
    prepaid_cents = models.BigIntegerField()
    rate = models.TextField(help_text="What one unit is worth in the books' currency, as accounts payable booked it.")
    account = models.TextField(help_text="The code of the account for exchange differences.")

    class Meta(Record.Meta):
        pass

    @property
    def usage_cents(self) -> int:
        return self.total_cents + self.prepaid_cents + self.credit_cents - self.tax_cents


class RecurringAccrual(Record):
    """A cost that the month-end run accrues until its invoice comes, or the ending of one."""

    book = "recurring_accruals"
    committed = (
        "seq", "decision", "provider", "account", "amount_cents", "first_month", "last_month", "ends", "made_by",
        "made_at",
    )  # fmt: skip

    provider = models.TextField()
    account = models.TextField(help_text="A coding.")
    amount_cents = models.BigIntegerField()
    first_month = models.CharField(max_length=7)
    last_month = models.CharField(max_length=7, null=True)
    ends = models.BigIntegerField(null=True)
    made_by = models.TextField()
    made_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        pass


class ErpSetup(Record):
    """The ERP settings and the account mapping, as they stood from one change to the next."""

    book = "erp_setups"
    committed = ("seq", "decision", "document")

    document = models.TextField(help_text="JSON.")

    class Meta(Record.Meta):
        pass


class Batch(Record):
    """Summary journals for the ERP, with all that their files are written from. Its seq is its number."""

    book = "batches"
    committed = ("seq", "decision", "content", "made_by", "made_at")

    content = models.TextField(help_text="JSON: the journals, the settings and the chain heads.")
    made_by = models.TextField()
    made_at = models.CharField(max_length=24)

    class Meta(Record.Meta):
        verbose_name_plural = "batches"

    @property
    def contents(self) -> dict[str, Any]:
        return dict(json.loads(self.content))


class BatchWithdrawal(Record):
    """The ERP did not take a batch, so its entries go in the next one."""

    book = "withdrawals"
    committed = ("seq", "decision", "batch", "reason")

    batch = models.BigIntegerField()
    reason = models.TextField()

    class Meta(Record.Meta):
        pass


class Walk(TenantOwned):
    """Someone has asked for everything to be checked in the background. The row goes when that ends."""

    percent = models.PositiveSmallIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant"], name="one_walk_per_tenant")]
