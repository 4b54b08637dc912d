"""backup and restore."""

import os
import sys
from pathlib import Path

import click

from veritally.audit.status import State, chain_status
from veritally.backup import encryption, restoring, saving
from veritally.chains import schema
from veritally.cli.context import Context, command
from veritally.core.text import counted, printable
from veritally.tenants.models import Tenant

_PASSPHRASE = "VERITALLY_BACKUP_PASSPHRASE"
_passphrase_option = click.option(
    "--passphrase-stdin", is_flag=True, help=f"Read the passphrase from standard input, instead of {_PASSPHRASE}."
)


def _passphrase(from_stdin: bool, *, needed: bool, is_new: bool) -> str | None:
    """Never from an argument, which other users of the machine can see."""
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    if _PASSPHRASE in os.environ:  # Even if it is empty: a script that meant to encrypt must not write a plain file.
        return os.environ[_PASSPHRASE]
    if needed and (is_new or sys.stdin.isatty()):
        return str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=is_new, err=True))
    return None


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--encrypt", is_flag=True, help="Encrypt it, asking for a passphrase unless one is given.")
@_passphrase_option
@command(tenant=False, migrated=False)
def backup(context: Context, path: Path, encrypt: bool, passphrase_stdin: bool) -> None:
    """Write every tenant's books, the users, the keys and the secret to one new file. Veritally may keep running."""
    saving.require_writable_books(path)
    schema.migrate()
    passphrase = _passphrase(passphrase_stdin, needed=encrypt, is_new=True)
    statuses = {tenant.slug: chain_status(tenant) for tenant in Tenant.objects.all()}
    manifest = saving.back_up(path, passphrase)
    for slug in (slug for slug, status in statuses.items() if status.state == State.BROKEN):
        click.echo(
            printable(f"Warning: {slug} fails verification. Keep earlier backups. {statuses[slug].summary}"), err=True
        )
    advice = (
        "Nobody can restore it without its passphrase." if passphrase else "It holds the secret, so keep it private."
    )
    context.answer(
        {"path": str(path), "made_at": manifest.made_at, "rows": manifest.rows, "bytes": path.stat().st_size}
        | {"encrypted": bool(passphrase)},
        printable(f"Backed up {counted(manifest.rows, 'row')} to {path}. {advice}"),
        *(printable(f"{slug}: {status}") for slug, status in statuses.items()),
    )


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--keep-broken", is_flag=True, help="Restore books that do not verify, and exit 1.")
@_passphrase_option
@command(tenant=False, migrated=False)
def restore(context: Context, path: Path, keep_broken: bool, passphrase_stdin: bool) -> None:
    """Restore a backup into an empty database, SQLite or PostgreSQL, and verify it."""
    passphrase = _passphrase(passphrase_stdin, needed=encryption.is_encrypted(path), is_new=False)
    manifest, statuses = restoring.restore(path, passphrase=passphrase, keep_broken=keep_broken)
    valid = all(status.state == State.VERIFIED for status in statuses.values())
    tenants = {slug: status.report for slug, status in statuses.items()}
    context.answer(
        {"made_at": manifest.made_at, "rows": manifest.rows, "valid": valid, "tenants": tenants},
        printable(f"Restored {counted(manifest.rows, 'row')}, as they were at {manifest.made_at}."),
        *(printable(f"{slug}: {status}") for slug, status in statuses.items()),
    )
    sys.exit(0 if valid else 1)


COMMANDS = (backup, restore)
