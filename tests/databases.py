"""Each test's own database, copied from a template. Tests commit for real: the guards rule out flushing."""

import shutil
import uuid
from contextlib import contextmanager
from functools import cache

import psycopg
import pytest
from django.conf import settings
from django.core.cache import cache as django_cache
from django.db import connection
from filelock import FileLock

from tests.environment import HOME, SERVER_URL, TEMPLATES, database_url


@cache
def _server():
    return psycopg.connect(SERVER_URL, autocommit=True)


def _new_name():
    return f"veritally_test_{uuid.uuid4().hex}"


def _create(name, template=None):
    """A database is a name on PostgreSQL, and a path on SQLite."""
    if SERVER_URL:
        quickly = " STRATEGY FILE_COPY" if _server().info.server_version >= 150000 else ""
        _server().execute(f"CREATE DATABASE {name} TEMPLATE {template or 'template1'}{quickly}")
    elif template:
        shutil.copy(template, name)


def _drop(name):
    if SERVER_URL:
        _server().execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def new_database(folder, template=None):
    """Point this process, and any that it starts, at a new data folder and database."""
    home = folder / "home"
    name = _new_name() if SERVER_URL else home / "veritally.sqlite3"
    connection.close()
    if template:
        home.mkdir(exist_ok=True)
    _create(name, template)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(connection.settings_dict, "NAME", name)
        patch.setattr(settings, "DATA_FOLDER", home)
        patch.setenv("VERITALLY_HOME", str(home))
        patch.setenv("DATABASE_URL", database_url(name))
        django_cache.clear()
        try:
            yield home
        finally:
            connection.close()
            _drop(name)


@contextmanager
def _template(*functions):
    """The name of what these functions leave, and whether any worker has kept it yet. The others wait meanwhile."""
    names = [f"{function.__module__}.{function.__qualname__}" for function in functions]
    assert "<" not in str(names), "A template is known by its function's name, so that must be one of a module's own"
    name = f"veritally_test_{uuid.uuid5(uuid.NAMESPACE_URL, f'{TEMPLATES} {names}').hex}"
    path, kept = TEMPLATES / name, TEMPLATES / f"{name}.kept"
    with FileLock(path.with_suffix(".lock")):
        yield name if SERVER_URL else path, kept.exists()
        kept.touch()


def _keep(template):
    connection.ensure_connection()  # On closing, SQLite takes in what a killed process left in its log.
    connection.close()
    _create(template, connection.settings_dict["NAME"])


def template_after(*steps):
    """The database that these functions leave, each going on from the last. It is built once in each run."""
    with _template(*steps) as (template, kept):
        if not kept:
            earlier, folder = template_after(*steps[:-1]) if steps[:-1] else None, HOME / _new_name()
            (folder / "home").mkdir(parents=True)
            with new_database(folder, earlier):
                steps[-1]()
                _keep(template)
    return template


def fill_once(books, fill):
    """`fill(books)` for the first test that asks, and a copy of the database that it left for the rest.

    Only for books as the fixture gives them, and a function that leaves nothing outside the database.
    """
    name = connection.settings_dict["NAME"]
    with _template(fill) as (template, kept):
        if kept:
            connection.close()
            _drop(name)
            _create(name, template)
        else:
            fill(books)
            _keep(template)
    books.tenant.refresh_from_db()
    return books


def drop_templates():
    """They are in the folder of the run's first process, which ends last."""
    for kept in HOME.glob("*.kept"):
        _drop(kept.stem)
