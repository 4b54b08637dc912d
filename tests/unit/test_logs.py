"""The server's log."""

import logging

import pytest
from django.conf import settings

from veritally.server.logs import JsonFormatter, TextFormatter


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()], ids=["text", "json"])
def test_the_log_hides_secrets_in_messages_and_tracebacks(formatter):
    said = (
        "/setup/HIDE:me /link/HIDE postgresql://app:HIDE@db/books redis://:HIDE@cache password=HIDE Bearer HIDE "
        f"vt_0123abcd_HIDE sk-admin-HIDE {settings.SECRET_KEY} but not the rest"
    )
    error = ValueError(said)
    line = formatter.format(logging.LogRecord("x", logging.ERROR, "", 0, "%s", (said,), (ValueError, error, None)))
    assert ("HIDE" in line, settings.SECRET_KEY in line) == (False, False)
    assert line.count("but not the rest") == line.count("@db/books") == 2
