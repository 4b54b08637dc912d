"""The settings that the tests run under, whatever the shell has."""

import os
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

SERVER_URL = os.environ.get("VERITALLY_TEST_DATABASE_URL")
HOME = Path(tempfile.mkdtemp(prefix="veritally-test-"))
# The workers inherit this from the process that starts them, so they share its templates.
TEMPLATES = Path(os.environ.setdefault("VERITALLY_TEST_TEMPLATES", str(HOME)))


def database_url(name):
    return urlsplit(SERVER_URL)._replace(path=f"/{name}").geturl() if SERVER_URL else ""


def isolate():
    for name in [name for name in os.environ if name.startswith(("VERITALLY_", "CELERY_")) and "_TEST_" not in name]:
        del os.environ[name]
    os.environ.update(
        DJANGO_SETTINGS_MODULE="veritally.settings",
        VERITALLY_HOME=str(HOME),
        VERITALLY_SECRET_KEY="only for tests",
        DATABASE_URL=database_url("veritally_test_never_created"),
        # Playwright runs an event loop in the test's thread, which Django would take for async code.
        DJANGO_ALLOW_ASYNC_UNSAFE="1",
    )
    # The tests start many processes, and each would compile the source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
