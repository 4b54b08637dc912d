"""Live requests hand their database connection on."""

import time

import pytest
from django.db import OperationalError, connection

from tests.books import at_once, sql
from veritally.server import connections


def test_a_connection_is_handed_on_unless_it_failed_and_is_closed_soon_after_the_last_request(database, monkeypatch):
    def request(fail=False):
        with connections.kept_connection():
            sql("SELECT 1")
            if fail:
                with pytest.raises(OperationalError), connection.wrap_database_errors:
                    raise connection.Database.OperationalError
            return connection.connection

    monkeypatch.setattr(connections, "KEPT_SECONDS", 2)
    first, second, third = (at_once(lambda fail=fail: request(fail))[0] for fail in (False, True, False))
    assert (second is first, third is first) == (True, False)
    deadline = time.monotonic() + 20
    while connections._idle and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not connections._idle
