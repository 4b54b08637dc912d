"""A tenant's standing order to fetch one provider account's costs."""

from django.db import models
from django.utils import timezone

from veritally.tenants.models import TenantOwned


class Pull(TenantOwned):
    class State(models.TextChoices):
        NEW = "not run yet"
        FINE = "up to date"
        FAILED = "failed"
        WAITING = "waiting for a choice"

    provider = models.TextField()
    feed = models.TextField()
    sealed_key = models.TextField(editable=False)
    since = models.DateField()
    through = models.DateField(null=True, help_text="The last day fetched and booked.")
    state = models.TextField(choices=State.choices, default=State.NEW)
    message = models.TextField(default="")
    failures = models.IntegerField(default=0, help_text="In a row.")
    choice = models.TextField(null=True, help_text="What the next run is to do about the overlap that it waits on.")
    due_at = models.DateTimeField(null=True, default=timezone.now)
    running_until = models.DateTimeField(null=True, help_text="A worker's claim, which lapses if it is killed.")
    ran_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "feed"], name="one_pull_per_feed")]

    def __str__(self) -> str:
        return f"Pull of {self.feed}"

    @property
    def is_running(self) -> bool:
        now = timezone.now()
        return bool((self.running_until and self.running_until > now) or (self.due_at and self.due_at <= now))
