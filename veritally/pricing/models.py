"""A tenant's dated prices, discounts and exchange rates."""

import json
from decimal import Decimal
from functools import cached_property

from django.db import models

from veritally.chains.models import Record


class Term(Record):
    """It applies from `starts` until a later one for the same thing starts. Booked usage keeps the term it got."""

    class Kind(models.TextChoices):
        PRICE = "price"
        DISCOUNT = "discount"
        RATE = "rate"
        WITHDRAWAL = "withdrawal"

    book = "terms"
    committed = (
        "seq", "decision", "kind", "starts", "provider", "model", "tier", "currency", "into", "figures", "withdraws",
        "made_by",
    )  # fmt: skip

    kind = models.TextField(choices=Kind.choices)
    starts = models.DateField()
    provider = models.TextField(null=True, help_text="None for any.")
    model = models.TextField(null=True, help_text="A pattern. None for any.")
    tier = models.TextField(null=True, help_text="None for the standard tier.")
    currency = models.CharField(max_length=3, null=True)
    into = models.CharField(max_length=3, null=True, help_text="The currency that a rate converts into.")
    figures = models.TextField(help_text="JSON: a price for each kind of token, the `percent` or the `rate`.")
    withdraws = models.BigIntegerField(null=True)
    made_by = models.TextField()

    class Meta(Record.Meta):
        pass

    @cached_property
    def values(self) -> dict[str, Decimal]:
        return {name: Decimal(text) for name, text in json.loads(self.figures).items()}
