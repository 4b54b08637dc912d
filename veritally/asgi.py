"""The ASGI application."""

import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "veritally.settings")
_django = get_asgi_application()

from veritally import scratch  # noqa: E402
from veritally.mcp.endpoint import WithMcp  # noqa: E402
from veritally.server.body_limit import BodyLimit  # noqa: E402 (these need Django set up)
from veritally.server.concurrency import InTurn, WithCaller  # noqa: E402

scratch.start()
application = BodyLimit(WithCaller(WithMcp(InTurn(_django))))
