"""A decision row that was sent to be timestamped, and its receipt."""

from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from veritally.anchors.blocks import Header
from veritally.chains.models import Guarded
from veritally.core.days import minute_text
from veritally.tenants.models import TenantOwned

CLOCK_SLACK = timedelta(days=1)
"""How far a stamp or a block may seem to precede its row. A block's time can be hours off, and so can a server's."""


class Anchor(TenantOwned):
    """No decision row records it, or every stamp would make a new head to stamp. The receipt is its own proof."""

    class State(models.TextChoices):
        PENDING = "pending"
        ATTESTED = "attested"
        CONFIRMED = "confirmed"

    decision = models.BigIntegerField(help_text="The row that was the head. It stands for every row before it.")
    row_hash = models.CharField(max_length=64)
    receipt = models.BinaryField(help_text="An OpenTimestamps file whose digest is the row's hash.")
    calendars = models.JSONField(help_text="Those that took the stamp.")
    state = models.TextField(choices=State.choices, default=State.PENDING)
    height = models.BigIntegerField(null=True, help_text="The block that the receipt leads to.")
    header = models.CharField(max_length=160, null=True, help_text="That block's header in hex, once confirmed.")
    note = models.TextField(default="", help_text="What went wrong at the last attempt to take it further.")
    stamped_at = models.DateTimeField(default=timezone.now)
    tried_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "decision", "row_hash"], name="one_anchor_per_head")]

    def __str__(self) -> str:
        return f"Anchor of decision row {self.decision}"

    @property
    def block(self) -> Header | None:
        return Header.from_hex(self.header) if self.header else None

    @property
    def existed_by(self) -> datetime | None:
        return block.time if (block := self.block) else None

    @property
    def file_name(self) -> str:
        return f"row-{self.decision}-{self.row_hash[:12]}.ots"


class Stamp(Guarded):
    """That decision row `seq` was given an anchor. An anchor's row changes as it matures, so this one is guarded."""

    row_hash = models.CharField(max_length=64)
    stamped_at = models.DateTimeField()

    class Meta(Guarded.Meta):
        pass


class StampFailure(TenantOwned):
    """The last attempt to stamp the head, for as long as none has succeeded since."""

    failed_at = models.DateTimeField()
    cause = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant"], name="one_stamp_failure_per_tenant")]

    def __str__(self) -> str:
        return f"The last stamp failed {minute_text(self.failed_at)}. {self.cause}"
