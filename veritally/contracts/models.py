"""Contracts as they were agreed."""

from django.db import models

from veritally.chains.models import Record


class ContractVersion(Record):
    """A contract's terms from one month on. It stands while its request is not reversed."""

    book = "contracts"
    committed = (
        "seq", "decision", "contract", "request", "from_month", "name", "provider", "amount_cents", "start", "end",
        "target", "driver", "in_arrears", "seats",
    )  # fmt: skip

    contract = models.BigIntegerField()
    request = models.BigIntegerField()
    from_month = models.CharField(max_length=7, help_text="Earlier months keep the schedule that they had.")
    name = models.TextField()
    provider = models.TextField()
    amount_cents = models.BigIntegerField(help_text="For the whole term, earlier months included.")
    start = models.DateField()
    end = models.DateField()
    target = models.TextField(help_text="The coding that bears it, or that the driver's values complete.")
    driver = models.TextField(null=True)
    in_arrears = models.BooleanField()
    seats = models.BigIntegerField(null=True)

    class Meta(Record.Meta):
        pass
