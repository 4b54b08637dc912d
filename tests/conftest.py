"""Every test that asks for `database` gets a fresh one and commits for real: the guards rule out flushing."""

import os
import shutil
import tempfile
import threading
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import django
import hypothesis
import psycopg
import pytest

SERVER_URL = os.environ.get("VERITALLY_TEST_DATABASE_URL")
TEMPLATE = f"veritally_test_{uuid.uuid4().hex}"
HOME = Path(tempfile.mkdtemp(prefix="veritally-test-"))


def database_url(name):
    return urlsplit(SERVER_URL)._replace(path=f"/{name}").geturl() if SERVER_URL else ""


for name in [name for name in os.environ if name.startswith(("VERITALLY_", "CELERY_")) and "_TEST_" not in name]:
    del os.environ[name]
os.environ.update(
    DJANGO_SETTINGS_MODULE="veritally.settings",
    VERITALLY_HOME=str(HOME),
    VERITALLY_SECRET_KEY="only for tests",
    DATABASE_URL=database_url(TEMPLATE),
    # Playwright runs an event loop in the test's thread, which Django would take for async code.
    DJANGO_ALLOW_ASYNC_UNSAFE="1",
)
django.setup()

from django.conf import settings  # noqa: E402
from django.contrib.auth.hashers import PBKDF2PasswordHasher  # noqa: E402
from django.core.cache import cache  # noqa: E402
from django.db import connection, connections  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402

from tests.books import Books  # noqa: E402
from tests.browser.browsing import open_page  # noqa: E402, F401 (a fixture)
from tests.outside import TOOLS  # noqa: E402
from veritally.chains import schema  # noqa: E402

setup_test_environment()
# Within an event loop (Playwright's, or an MCP client's) Django would open another connection, which outlives the test.
connections._connections = threading.local()
PBKDF2PasswordHasher.iterations = 1
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    other = ("sqlite",) if SERVER_URL else ("postgresql",)
    left_out = [item for item in items if any(mark.args == other for mark in item.iter_markers("only_on"))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_runtest_setup(item):
    for tool in (tool for mark in item.iter_markers("needs") for tool in mark.args):
        if not TOOLS[tool]:
            (pytest.fail if os.environ.get("VERITALLY_TEST_NO_SKIPS") else pytest.skip)(f"{item.name} needs {tool}")


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


def on_server(sql):
    with psycopg.connect(SERVER_URL, autocommit=True) as server:
        server.execute(sql)


@pytest.fixture(scope="session")
def template():
    if SERVER_URL:
        on_server(f"CREATE DATABASE {TEMPLATE}")
    schema.migrate()
    connection.close()
    yield
    if SERVER_URL:
        on_server(f"DROP DATABASE {TEMPLATE} WITH (FORCE)")


def use_database(tmp_path, monkeypatch, *, migrated):
    """Point this process, and any that it starts, at a new data folder and database."""
    home, name = tmp_path / "home", f"veritally_test_{uuid.uuid4().hex}"
    if migrated:
        home.mkdir()
    if SERVER_URL:
        on_server(f"CREATE DATABASE {name}" + f" TEMPLATE {TEMPLATE}" * migrated)
    elif migrated:
        shutil.copy(HOME / "veritally.sqlite3", home)
    monkeypatch.setitem(connection.settings_dict, "NAME", name if SERVER_URL else home / "veritally.sqlite3")
    monkeypatch.setattr(settings, "DATA_FOLDER", home)
    monkeypatch.setenv("VERITALLY_HOME", str(home))
    monkeypatch.setenv("DATABASE_URL", database_url(name))
    cache.clear()
    yield home
    connection.close()
    if SERVER_URL:
        on_server(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database(template, tmp_path, monkeypatch):
    yield from use_database(tmp_path, monkeypatch, migrated=True)


@pytest.fixture
def first_use(tmp_path, monkeypatch):
    """No data folder, no secret and no tables yet."""
    monkeypatch.delenv("VERITALLY_SECRET_KEY")
    yield from use_database(tmp_path, monkeypatch, migrated=False)


@pytest.fixture
def books(database):
    return Books("default")
