"""Django's set-up, the marks, and the fixtures that give a test its own database."""

import gc
import os
import shutil
import threading

import django
import hypothesis
import pytest

from tests.environment import HOME, SERVER_URL, isolate

isolate()
django.setup()

from django.conf import settings  # noqa: E402
from django.contrib.auth.hashers import PBKDF2PasswordHasher  # noqa: E402
from django.db import connection, connections  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402

from tests.books import Books  # noqa: E402
from tests.databases import drop_templates, new_database, template_after  # noqa: E402
from tests.outside import TOOLS, serving  # noqa: E402
from veritally.chains import schema  # noqa: E402

setup_test_environment()
# Within an event loop (Playwright's, or an MCP client's) Django would open another connection, which outlives the test.
connections._connections = threading.local()
if not SERVER_URL:  # Only this process skips waiting for the disk. Those that the tests start and kill still wait.
    connection.settings_dict["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
PBKDF2PasswordHasher.iterations = 1
settings.WHITENOISE_AUTOREFRESH = True  # Otherwise each test client lists every static file.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    other = ("sqlite",) if SERVER_URL else ("postgresql",)
    marks = {item: {mark.args for mark in item.iter_markers("only_on")} for item in items}
    if never_run := [item.nodeid for item in items if not marks[item] < {("sqlite",), ("postgresql",)}]:
        raise pytest.UsageError(f"only_on takes either sqlite or postgresql: {never_run}")
    left_out = [item for item in items if other in marks[item]]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if other not in marks[item]]
    # The slowest first, so that the workers end together.
    items.sort(key=lambda item: item.path.parent.name not in ("browser", "system"))


def pytest_collection_finish():
    """What is loaded by now lives to the end, so the collector need not keep going over it."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def pytest_runtest_setup(item):
    for tool in (tool for mark in item.iter_markers("needs") for tool in mark.args):
        if not TOOLS[tool]:
            (pytest.fail if os.environ.get("VERITALLY_TEST_NO_SKIPS") else pytest.skip)(f"{item.name} needs {tool}")


def pytest_sessionfinish():
    drop_templates()


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


def add_default_tenant():
    Books("default")


def start_the_demo():
    with serving("demo"):
        pass


@pytest.fixture
def database(request, tmp_path, monkeypatch):
    """With its tables, and with the tenant of `books` or of `demo` if the test asks for that."""
    tenants = {"books": add_default_tenant, "demo": start_the_demo}
    steps = [step for fixture, step in tenants.items() if fixture in request.fixturenames]
    with new_database(tmp_path, template_after(schema.migrate, *steps)) as home:
        yield home
        monkeypatch.undo()  # The test's changes were made last, so they are undone first.


@pytest.fixture
def first_use(tmp_path, monkeypatch):
    """No data folder, no secret and no tables yet."""
    monkeypatch.delenv("VERITALLY_SECRET_KEY")
    with new_database(tmp_path) as home:
        yield home
        monkeypatch.undo()  # The test's changes were made last, so they are undone first.


@pytest.fixture
def books(database):
    return Books.existing("default")


@pytest.fixture
def demo(database):
    """As the first `veritally demo` left it."""
    return Books.existing("demo")
