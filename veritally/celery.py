"""The Celery application, for `celery -A veritally.celery worker` and `beat`."""

import os
from typing import Any

from celery import Celery, signals
from celery.beat import PersistentScheduler

from veritally import heartbeat, scratch

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "veritally.settings")
app = Celery("veritally", include=["veritally.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.beat_scheduler = "veritally.celery:Scheduler"
# With a receiver here, Celery leaves logging as Django's settings have it.
signals.setup_logging.connect(lambda **_: None, weak=False)
signals.worker_init.connect(lambda **_: scratch.start(), weak=False)
signals.worker_ready.connect(lambda **_: heartbeat.keep_touching(heartbeat.WORKER), weak=False)


class Scheduler(PersistentScheduler):  # type: ignore[misc]
    def tick(self, *arguments: Any, **options: Any) -> Any:
        """A task that last ran in the future is due. Celery would wait for that time to come again."""
        for entry in self.schedule.values():
            if entry.last_run_at > (now := entry.default_now()):
                entry.last_run_at = now - entry.schedule.run_every if hasattr(entry.schedule, "run_every") else now
                self._heap = None
        return super().tick(*arguments, **options)

    def apply_async(self, *arguments: Any, **options: Any) -> Any:
        """Only a task that the broker took counts as a sign of life."""
        sent = super().apply_async(*arguments, **options)
        heartbeat.touch(heartbeat.BEAT)
        return sent
