"""backup and restore."""

import sys
from pathlib import Path

import click

from veritally.audit.status import State, chain_status
from veritally.backup import restoring, saving
from veritally.cli.context import Context, command
from veritally.core.text import counted, printable
from veritally.tenants.models import Tenant


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@command(tenant=False)
def backup(context: Context, path: Path) -> None:
    """Write every tenant's books, the users, the keys and the secret to one new file. Veritally may keep running."""
    statuses = {tenant.slug: chain_status(tenant) for tenant in Tenant.objects.all()}
    manifest = saving.back_up(path)
    for slug in (slug for slug, status in statuses.items() if status.state == State.BROKEN):
        click.echo(
            printable(f"Warning: {slug} fails verification. Keep earlier backups. {statuses[slug].summary}"), err=True
        )
    context.answer(
        {"path": str(path), "made_at": manifest.made_at, "rows": manifest.rows, "bytes": path.stat().st_size},
        printable(f"Backed up {counted(manifest.rows, 'row')} to {path}. It holds the secret, so keep it private."),
        *(printable(f"{slug}: {status}") for slug, status in statuses.items()),
    )


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--keep-broken", is_flag=True, help="Restore books that do not verify, and exit 1.")
@command(tenant=False, migrated=False)
def restore(context: Context, path: Path, keep_broken: bool) -> None:
    """Restore a backup into an empty database, SQLite or PostgreSQL, and verify it."""
    manifest, statuses = restoring.restore(path, keep_broken=keep_broken)
    valid = all(status.state == State.VERIFIED for status in statuses.values())
    tenants = {slug: status.report for slug, status in statuses.items()}
    context.answer(
        {"made_at": manifest.made_at, "rows": manifest.rows, "valid": valid, "tenants": tenants},
        printable(f"Restored {counted(manifest.rows, 'row')}, as they were at {manifest.made_at}."),
        *(printable(f"{slug}: {status}") for slug, status in statuses.items()),
    )
    sys.exit(0 if valid else 1)


COMMANDS = (backup, restore)
