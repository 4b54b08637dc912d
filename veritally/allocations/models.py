"""Drivers' figures, and the changes that make up a tenant's list of allocations."""

from django.db import models

from veritally.chains.models import Record


class DriverMonth(Record):
    """One month's figures of a driver. The latest record of a month stands."""

    book = "drivers"
    committed = ("seq", "decision", "name", "month", "weights", "made_by")

    name = models.TextField()
    month = models.CharField(max_length=7)
    weights = models.TextField(help_text="JSON: pairs of a pattern and its weight in billionths.")
    made_by = models.TextField()

    class Meta(Record.Meta):
        pass


class AllocationChange(Record):
    class Kind(models.TextChoices):
        ADD = "add"
        MOVE = "move"
        REMOVE = "remove"

    book = "allocations"
    committed = ("seq", "decision", "kind", "number", "terms", "place", "made_by")

    kind = models.TextField(choices=Kind.choices)
    number = models.BigIntegerField(help_text="Names the allocation's step in every run.")
    terms = models.TextField(null=True, help_text="JSON: the allocation that is added.")
    place = models.BigIntegerField(null=True, help_text="Where it is moved to, counted from 1.")
    made_by = models.TextField()

    class Meta(Record.Meta):
        pass
