"""Writing a backup: every table as it was at one moment, while writers carry on."""

import base64
import os
import shlex
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import orjson
from cryptography.fernet import InvalidToken
from django.apps import apps
from django.conf import settings
from django.db import connection, models
from django.db.migrations.recorder import MigrationRecorder
from django.db.models.functions import Cast
from django.utils import timezone

from veritally import home, scratch
from veritally.alerts.models import Channel
from veritally.backup.encryption import encrypting
from veritally.backup.layout import FORMAT, MANIFEST, Manifest, member_of, stored_fields, stored_models
from veritally.chains import engine
from veritally.core.days import instant_text
from veritally.core.errors import InvalidInput, Refused
from veritally.membership.second_factor import factor_sealer
from veritally.pulls.models import Pull
from veritally.pulls.sealing import unseal
from veritally.tenants.models import SecondFactor, Tenant

_ROWS_IN_MEMORY = 200


def back_up(path: Path, passphrase: str | None = None) -> Manifest:
    """The file is its owner's alone, and takes its name only once it is whole and on disk."""
    if os.path.lexists(path):
        raise Refused(f"{path} already exists. Give a backup a new name.", code="exists")
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise Refused(f"You cannot write to the folder {path.parent}. Put the backup in another.")
    if not Tenant.objects.exists():
        raise Refused("There are no books here to back up. Check VERITALLY_HOME and DATABASE_URL.")
    _require_own_secret()
    with scratch.path_in(path.parent) as unfinished:
        with (
            home.private_file(unfinished).open("wb") as file,
            nullcontext(file) if passphrase is None else encrypting(file, passphrase) as target,
        ):
            manifest = _write(target)
        home.put_in_place(unfinished, path)
    return manifest


def require_writable_books(path: Path) -> None:
    """Even to read, SQLite keeps files beside the database, through which it learns of other processes' writes."""
    database = Path(connection.settings_dict["NAME"])
    if not engine.is_sqlite() or all(os.access(each, os.W_OK) for each in (database, database.parent) if each.exists()):
        return
    folder, target = shlex.quote(str(database.parent)), shlex.quote(str(path))
    named = f"DATABASE_URL={shlex.quote(f'sqlite:///books-copy/{database.name}')}"
    setting = named if os.environ.get("DATABASE_URL") else "VERITALLY_HOME=books-copy"
    raise Refused(
        f"The books in {database.parent} are read-only, and SQLite must write there even to read them. Back up as "
        "a user who may write there. Or stop any Veritally that uses them, and back up a copy, which you can then "
        f"delete: mkdir -m 700 books-copy && cp -R {folder}/* books-copy && chmod -R u+w books-copy && "
        f"{setting} veritally backup {target}",
        code="read_only",
    )


def _require_own_secret() -> None:
    """Run from another data folder, the backup would hold a secret that opens nothing that is stored encrypted."""
    openers = list(_openers())
    for opener in openers:
        with suppress(Refused, InvalidToken):
            opener()
            return
    if openers:
        raise Refused(
            "The secret here opens none of the stored admin keys, alert channels or second factors. Back up with the "
            "server's VERITALLY_HOME or VERITALLY_SECRET_KEY or, if the secret was changed, set those up again."
        )


def _openers() -> Iterator[Callable[[], object]]:
    for pull in Pull.all_tenants.select_related("tenant"):
        yield partial(unseal, pull.tenant, pull.sealed_key)
    for channel in Channel.all_tenants.filter(removed=False).select_related("tenant"):
        yield partial(unseal, channel.tenant, channel.sealed_address)
    for factor in SecondFactor.objects.select_related("user"):
        yield partial(factor_sealer(factor.user).decrypt, factor.sealed_key)


def _write(file: IO[bytes]) -> Manifest:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, engine.snapshot():
        migrations = sorted(map(list, MigrationRecorder(connection).applied_migrations()))
        made_at, tables = instant_text(timezone.now()), {}
        for table, model in stored_models(apps).items():
            with archive.open(member_of(table), "w", force_zip64=True) as member:
                tables[table] = {"columns": list(stored_fields(model)), "rows": _write_rows(model, member)}
        manifest = Manifest(FORMAT, version("veritally"), made_at, migrations, tables, settings.SECRET_KEY)
        archive.writestr(MANIFEST, orjson.dumps(asdict(manifest), option=orjson.OPT_INDENT_2))
    return manifest


def _write_rows(model: type[models.Model], member: IO[bytes]) -> int:
    fields = stored_fields(model).values()
    selected = [
        Cast(field.attname, models.TextField()) if isinstance(field, models.JSONField) else field.attname
        for field in fields
    ]
    has_documents = any(isinstance(field, models.BinaryField) for field in fields)
    rows = model._base_manager.order_by("pk").values_list(*selected)
    count = 0
    for row in rows.iterator(1 if has_documents else _ROWS_IN_MEMORY):
        member.write(orjson.dumps(row, _as_text, orjson.OPT_APPEND_NEWLINE))
        count += 1
    return count


def _as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)
