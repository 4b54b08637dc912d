"""The log: as text or as one JSON object a line, and without secrets in either."""

import json
import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

logger = logging.getLogger("veritally.requests")

# What comes before a secret: a one-time link's route, a URL's user, a header, or the prefix of a key.
_SECRETS = re.compile(
    r"(/setup/|/link/)(?!<)[^\s'\"]+|(://[^\s:/@]*:)[^\s/]+(?=@)|(Bearer |password=|\bvt_|\bsk-)[^\s'\"`]+"
)


def without_secrets(text: str) -> str:
    hidden = _SECRETS.sub(lambda found: f"{found[found.lastindex or 0]}[hidden]", text)
    return hidden.replace(settings.SECRET_KEY, "[hidden]")


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


class JsonFormatter(logging.Formatter):
    """Of the extras that a library attaches, such as a whole request, none is written."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": without_secrets(record.getMessage()),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["exception"] = without_secrets(self.formatException(record.exc_info))
        return json.dumps(line)


@dataclass
class LogRequests:
    """A line names the route and never the address, which may hold a one-time link or a search."""

    get_response: Callable[[HttpRequest], HttpResponseBase]

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        started = time.perf_counter()
        response = self.get_response(request)
        if logger.isEnabledFor(logging.INFO):
            facts = {
                "method": request.method,
                "route": request.resolver_match and f"/{request.resolver_match.route}",
                "status": response.status_code,
                "milliseconds": round(1000 * (time.perf_counter() - started)),
                "client": request.META.get("REMOTE_ADDR"),
            }
            logger.info("%(method)s %(route)s %(status)s in %(milliseconds)s ms", facts, extra={"facts": facts})
        return response
