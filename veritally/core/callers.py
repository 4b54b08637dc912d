"""Whether anyone still waits for the answer that is being worked out."""

from collections.abc import Callable
from contextvars import ContextVar

from veritally.core.errors import Unavailable

CALLER_HAS_GONE: ContextVar[Callable[[], bool]] = ContextVar("caller_has_gone", default=lambda: False)


def require_caller() -> None:
    if CALLER_HAS_GONE.get()():
        raise Unavailable("The caller stopped waiting, so nothing was stored.", code="caller_gone")
