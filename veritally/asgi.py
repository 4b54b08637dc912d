"""The ASGI application."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "veritally.settings")
django.setup(set_prefix=False)

from veritally import scratch  # noqa: E402
from veritally.mcp.endpoint import WithMcp  # noqa: E402
from veritally.server.body_limit import BodyLimit  # noqa: E402 (these need Django set up)
from veritally.server.concurrency import InOneThread, InTurn, WithCaller  # noqa: E402

scratch.start()
application = BodyLimit(WithCaller(WithMcp(InTurn(InOneThread()))))
