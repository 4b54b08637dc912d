"""Restoring a backup into an empty database. It commits whole and verified, or not at all."""

import base64
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
from django.apps import apps
from django.apps.registry import Apps
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, DataError, IntegrityError, connection, connections, models
from django.db.migrations.executor import MigrationExecutor

from veritally import home
from veritally.audit.status import State, Status, verify_now
from veritally.backup.encryption import decrypt, is_encrypted
from veritally.backup.layout import FORMAT, MANIFEST, Manifest, member_of, stored_fields, stored_models
from veritally.chains import engine, loading, schema
from veritally.chains.privileges import require_owner
from veritally.core.errors import InvalidInput, Refused
from veritally.core.text import printable, storable
from veritally.ingest.files.uploads import cancel_open_uploads
from veritally.tenants.models import Tenant, User

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, NotImplementedError, TypeError, ValueError, ValidationError,
    DataError, IntegrityError,
)  # fmt: skip
_AS_WRITTEN = (models.CharField, models.TextField, models.IntegerField, models.BooleanField, models.JSONField)


def restore(
    path: Path, *, passphrase: str | None = None, keep_broken: bool = False
) -> tuple[Manifest, dict[str, Status]]:
    """Gives the backup's manifest, and each tenant's status after a full walk."""
    with _opened(path, passphrase) as archive, schema.changing_tables(), loading.rebuilding():
        with _reading(path):
            manifest = _manifest_of(archive)
        _check_secret(manifest)
        require_owner("Run `veritally restore`")
        _clear_unused_tables()
        tables = stored_models(_build_tables(manifest))
        with _reading(path):
            if tables.keys() != manifest.tables.keys():
                raise ValueError("its tables are not those that its migrations make")
            for table, model in tables.items():
                columns = manifest.tables[table]["columns"]
                loading.fill_table(model, columns, _rows(archive, model, **manifest.tables[table]))
            connection.check_constraints()
        schema.run_migrations()
        cancel_open_uploads()
        statuses = {tenant.slug: verify_now(tenant) for tenant in Tenant.objects.all()}
        for slug, status in statuses.items():
            if status.state != State.VERIFIED and not keep_broken:
                raise Refused(
                    f"Nothing was restored, as the books of {printable(slug)} do not verify. "
                    f"{status.problems[0]['message']} --keep-broken restores them as they are.",
                    code="not_valid",
                )
        if not os.environ.get("VERITALLY_SECRET_KEY"):
            home.keep_secret_key(settings.DATA_FOLDER, manifest.secret_key)
    return manifest, statuses


@contextmanager
def _opened(path: Path, passphrase: str | None) -> Iterator[zipfile.ZipFile]:
    """An encrypted backup is opened into a file without a name, in the private data folder."""
    with tempfile.TemporaryFile(dir=settings.DATA_FOLDER) as plain:
        if encrypted := is_encrypted(path):
            if passphrase is None:
                message = f"{path} is encrypted. Give its passphrase."
                raise InvalidInput(message, code="passphrase_needed", option="passphrase_stdin")
            decrypt(path, passphrase, plain)
        with _reading(path):
            archive = zipfile.ZipFile(plain if encrypted else path)
        with archive:
            yield archive


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:200]
        raise InvalidInput(
            f"{path} is damaged, or is not a Veritally backup ({cause}). Nothing was restored."
        ) from None


def _manifest_of(archive: zipfile.ZipFile) -> Manifest:
    fields = orjson.loads(archive.read(MANIFEST))
    known = MigrationExecutor(connection).loader.graph.nodes
    if fields["format"] > FORMAT or any(tuple(migration) not in known for migration in fields["migrations"]):
        raise Refused(f"This backup is of a later Veritally, {fields['version']}. Restore it with that or a newer one.")
    return Manifest(**fields)


def _check_secret(manifest: Manifest) -> None:
    if (os.environ.get("VERITALLY_SECRET_KEY") or manifest.secret_key) != manifest.secret_key:
        raise Refused(
            "VERITALLY_SECRET_KEY is not the secret that this backup was made under, so its providers' admin keys "
            "could not be read. Set it to that secret, or unset it to use the one in the backup."
        )


def _clear_unused_tables() -> None:
    """Tables that a first command created, and that hold no books yet, may be of another version than the backup."""
    executor, present = MigrationExecutor(connection), connection.introspection.table_names()
    in_use = any(model._meta.db_table in present and model._base_manager.exists() for model in (Tenant, User))
    if in_use or executor.loader.applied_migrations.keys() - executor.loader.graph.nodes.keys():
        raise Refused(
            "This database already holds books, and a restore never overwrites any. "
            "Point VERITALLY_HOME at a new folder, or DATABASE_URL at an empty database.",
            code="not_empty",
        )
    if executor.loader.applied_migrations:
        loading.drop_tables(stored_models(apps))
        executor.recorder.flush()


def _build_tables(manifest: Manifest) -> Apps:
    """Create the tables as they were when the backup was made, without guards, and give their models."""
    executor = MigrationExecutor(connection)
    whole = executor.migration_plan(executor.loader.graph.leaf_nodes())
    plan = [step for step in whole if [step[0].app_label, step[0].name] in manifest.migrations]
    return executor.migrate([], plan).apps


def _rows(archive: zipfile.ZipFile, model: type[models.Model], columns: list[str], rows: int) -> Iterator[list[Any]]:
    table, fields = model._meta.db_table, stored_fields(model)
    if sorted(columns) != sorted(fields):
        raise ValueError(f"the columns of {table} are not those that its migrations make")
    readers = [(index, read) for index, column in enumerate(columns) if (read := _reader(fields[column]))]
    takes_nul, count = engine.is_sqlite(), 0
    with archive.open(member_of(table)) as member:
        for line in member:
            row = orjson.loads(line)
            if len(row) != len(columns):
                raise ValueError(f"a row of {table} has the wrong length")
            if not takes_nul and b"\\u0000" in line:  # Never in the books, but a failed sign-in keeps what was typed.
                row = [storable(value) if isinstance(value, str) else value for value in row]
            for index, read in readers:
                row[index] = None if row[index] is None else read(row[index])
            count += 1
            yield row
    if count != rows:
        raise ValueError(f"{table} has {count:,} rows, not {rows:,}")


def _reader(field: models.Field) -> Callable[[Any], Any] | None:
    """What turns a value in the file into the one that this database stores, if they differ."""
    if isinstance(field, models.ForeignKey):
        return _reader(field.target_field)
    if isinstance(field, models.BinaryField):
        return base64.b64decode
    if isinstance(field, _AS_WRITTEN) or type(field) is models.DateField:
        return None
    database = connections[DEFAULT_DB_ALIAS]
    return lambda value: field.get_db_prep_save(field.to_python(value), database)
