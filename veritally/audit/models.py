"""The latest verification of each tenant, kept so that pages need not repeat it."""

from django.db import models

from veritally.tenants.models import TenantOwned


class LastCheck(TenantOwned):
    """A convenience, never evidence: a full verification does not read it."""

    report = models.JSONField(help_text="The body of GET /v1/verify.")
    books = models.JSONField(help_text="Where each book ended.")
    checked_at = models.DateTimeField()
    walked_at = models.DateTimeField(help_text="When everything was last checked from the start.")
    guards = models.TextField(default="", help_text="The mark of the database's guards before that walk.")
    progress = models.JSONField(null=True, help_text="How far the background walk has come on its way round.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant"], name="one_last_check_per_tenant")]
