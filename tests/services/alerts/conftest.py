from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from django.utils import timezone

from tests.receivers import mailbox, receiver  # noqa: F401


@pytest.fixture
def clock(books, monkeypatch):
    """It stands at noon on Thursday 18 June 2026 until a test moves it."""
    state = SimpleNamespace(now=datetime(2026, 6, 18, 12, tzinfo=UTC))
    monkeypatch.setattr(timezone, "now", lambda: state.now)
    return state
