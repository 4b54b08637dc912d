"""Creating and migrating the database on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from filelock import FileLock

from veritally.chains.engine import migration_lock
from veritally.chains.privileges import require_owner
from veritally.core.errors import Refused


@contextmanager
def changing_tables() -> Iterator[None]:
    """One process at a time, on this machine and on any that shares the database."""
    with FileLock(settings.DATA_FOLDER / "migrate.lock", mode=0o600), migration_lock():
        yield


def migrate(*, always: bool = False) -> None:
    """Run pending migrations. With none pending a removed guard stays removed, for verification to report."""
    with changing_tables():
        if not always and _has_just_these_migrations():
            return
        executor = MigrationExecutor(connection)
        known = executor.loader.graph.nodes
        labels = {app for app, _ in known}
        if any(key not in known and key[0] in labels for key in executor.loader.applied_migrations):
            raise Refused("A later Veritally has migrated this database. Install that, or restore an earlier backup.")
        pending = executor.migration_plan(executor.loader.graph.leaf_nodes())
        if always or pending:
            require_owner("Migrations are pending. " * bool(pending) + "Run `veritally migrate`")
            run_migrations()


def _has_just_these_migrations() -> bool:
    """By the names of their files, since every command asks, and loading them takes a tenth of its start."""
    files = {
        (app.label, file.stem) for app in apps.get_app_configs() for file in Path(app.path).glob("migrations/[!_]*.py")
    }
    return bool(files) and files == set(MigrationRecorder(connection).applied_migrations())


def run_migrations() -> None:
    call_command("migrate", verbosity=0, skip_checks=True)
