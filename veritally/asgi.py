"""The ASGI application."""

import os

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "veritally.settings")
_django = get_asgi_application()

from veritally.mcp.endpoint import WithMcp  # noqa: E402
from veritally.server.body_limit import BodyLimit  # noqa: E402 (these need Django set up)

application = BodyLimit(WithMcp(_django))
