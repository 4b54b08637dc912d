"""Creating and migrating the database on first use."""

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from veritally.chains.engine import migration_lock


def migrate(*, always: bool = False) -> None:
    """Run pending migrations. With none pending a removed guard stays removed, for verification to report."""
    with FileLock(settings.DATA_FOLDER / "migrate.lock", mode=0o600), migration_lock():
        executor = MigrationExecutor(connection)
        if always or executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
