"""The Celery application, for `celery -A veritally.celery worker` and `beat`."""

import os

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "veritally.settings")
app = Celery("veritally", include=["veritally.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
# With a receiver here, Celery leaves logging as Django's settings have it.
signals.setup_logging.connect(lambda **_: None, weak=False)
