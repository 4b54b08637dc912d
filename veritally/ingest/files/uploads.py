"""Imports from the browser: upload, preview, confirm. The state is in the database, so work can be resumed."""

import json
import logging
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone
from filelock import FileLock, Timeout

from veritally import home
from veritally.chains.outages import DISCONNECTED, OUTAGES, explain_outage
from veritally.core.errors import Forbidden, InvalidInput, Refused, TooLarge, Unavailable, VeritallyError
from veritally.core.text import storable
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.services import import_files
from veritally.ingest.models import Upload
from veritally.ingest.overlap.finding import Choice
from veritally.ingest.result import ImportResult
from veritally.membership.members import actor_in
from veritally.tenants.models import Tenant, User
from veritally.tenants.roles import SCHEDULE, Actor, Power

MAX_FILES = 50
MAX_UPLOAD_BYTES = 2 << 30
MAX_OPEN_UPLOADS = 50
KEPT_FOR = timedelta(hours=24)

logger = logging.getLogger(__name__)


def start_upload(tenant: Tenant, actor: Actor, *, user: User, files: Sequence[tuple[str, Iterable[bytes]]]) -> Upload:
    """Keep the files, each given as its name and its chunks, for `work_on` to preview."""
    actor.require(Power.PREPARE)
    if not files:
        raise InvalidInput("Choose at least one file.")
    if len(files) > MAX_FILES:
        raise TooLarge(f"Import at most {MAX_FILES} files at once.")
    if Upload.of(tenant).filter(state__in=Upload.WORKING + Upload.WAITING).count() >= MAX_OPEN_UPLOADS:
        raise Refused(f"{MAX_OPEN_UPLOADS} uploads are unfinished. Book or discard some first.")
    upload = Upload(tenant=tenant, user=user, names=[storable(name) for name, _ in files])
    upload.folder.parent.mkdir(mode=0o700, exist_ok=True)
    upload.folder.mkdir(mode=0o700)
    try:
        _keep(upload.folder, [chunks for _, chunks in files])
    except OSError:
        shutil.rmtree(upload.folder, ignore_errors=True)
        raise
    upload.save()
    return upload


def _keep(folder: Path, files: Sequence[Iterable[bytes]]) -> None:
    """On disk before the row that names them, or a power cut could leave a shortened file to be booked."""
    for number, chunks in enumerate(files):
        with (folder / str(number)).open("wb") as file:
            file.writelines(chunks)
    for path in (*folder.iterdir(), folder, folder.parent):
        home.sync(path)


def preview_again(upload: Upload, actor: Actor, *, user: User, options: ImportOptions) -> None:
    actor.require(Power.PREPARE)
    _move(upload, Upload.WAITING, state=Upload.State.PREVIEWING, user=user, options=asdict(options), error=None)


def confirm(upload: Upload, actor: Actor, *, user: User) -> None:
    """A second click finds the upload no longer ready, and does nothing."""
    actor.require(Power.PREPARE)
    _move(upload, [Upload.State.READY], state=Upload.State.BOOKING, user=user)


def discard(upload: Upload, actor: Actor) -> None:
    actor.require(Power.PREPARE)
    if _move(upload, Upload.WAITING, state=Upload.State.CANCELLED, error=None, results=[], columns=[]):
        shutil.rmtree(upload.folder, ignore_errors=True)


def work_on(upload_id: str) -> None:
    """Preview or book an upload, unless another worker is at it. A killed worker's lock dies with it."""
    upload = Upload.all_tenants.select_related("tenant").get(pk=upload_id)
    if upload.state not in Upload.WORKING:
        return
    with suppress(Timeout), FileLock(upload.folder / "lock", blocking=False):
        upload.refresh_from_db()
        if upload.state in Upload.WORKING:
            _work(upload)
    if Upload.all_tenants.filter(pk=upload.pk, state__in=[Upload.State.DONE, Upload.State.FAILED]).exists():
        shutil.rmtree(upload.folder, ignore_errors=True)


def _work(upload: Upload) -> None:
    working, dry_run = [upload.state], upload.state == Upload.State.PREVIEWING

    def finish(results: list[ImportResult], state: Upload.State) -> None:
        _move(upload, working, state=state, results=[result.as_json() for result in results])

    try:
        actor = actor_in(upload.tenant, upload.user)
        if actor is None:
            raise Forbidden(f"{upload.user.email} is no longer a member.")
        overlap = upload.options.get("overlap")
        results = import_files(
            upload.tenant,
            actor,
            files=[(name, upload.folder / str(number)) for number, name in enumerate(upload.names)],
            options=ImportOptions(**upload.options | {"overlap": overlap and Choice(overlap)}),
            dry_run=dry_run,
            progress=_ProgressFile(upload.folder / "progress"),
            # In the import's own transaction, so that it is booked and done, or neither.
            before_commit=lambda results: finish(results, Upload.State.DONE),
        )
        if dry_run:
            finish(results, Upload.State.READY)
    except Exception as error:
        failure = _explained(error)
        if failure.code == DISCONNECTED:  # It stays as it is, and is resumed once the database is back.
            raise
        # A file may hold prompts, so it is kept only while another choice could get it booked.
        hopeless = isinstance(failure, InvalidInput) and not (failure.option or upload.options)
        state = Upload.State.FAILED if hopeless else Upload.State.NEEDS_ATTENTION
        columns = failure.details.get("columns", upload.columns)
        _move(upload, working, state=state, error=failure.as_json()["error"], columns=columns)
    finally:
        (upload.folder / "progress").unlink(missing_ok=True)


def _explained(error: Exception) -> VeritallyError:
    if isinstance(error, VeritallyError):
        return error
    logger.error("An import failed", exc_info=error)
    if isinstance(error, OUTAGES):
        return explain_outage(error, in_detail=False)
    return Unavailable("The import failed, and nothing was booked. The server's log says why.")


def _move(upload: Upload, states: Iterable[str], **changes: Any) -> bool:
    return bool(Upload.all_tenants.filter(pk=upload.pk, state__in=states).update(changed_at=timezone.now(), **changes))


@dataclass
class _ProgressFile:
    """Progress cannot go in the database, where the import's own transaction would hide it."""

    path: Path
    written_at: float = 0

    def __call__(self, step: str, done: int, total: int) -> None:
        if time.monotonic() - self.written_at > 0.25:
            self.written_at = time.monotonic()
            self.path.write_text(json.dumps({"step": step, "percent": 100 * done // max(total, 1)}), "ascii")


def progress_of(upload: Upload) -> dict[str, Any]:
    try:
        return dict(json.loads((upload.folder / "progress").read_bytes()))
    except (OSError, ValueError):  # Not started, or being rewritten.
        return {"step": "Working", "percent": None}


def unfinished_uploads() -> list[UUID]:
    return list(Upload.all_tenants.filter(state__in=Upload.WORKING).values_list("pk", flat=True))


def cancel_open_uploads() -> None:
    """After a restore: a backup leaves out their files, which may hold prompts."""
    Upload.all_tenants.filter(state__in=Upload.WORKING + Upload.WAITING).update(
        state=Upload.State.CANCELLED, error=None, results=[], columns=[]
    )


def clear_old_uploads() -> None:
    """Discard previews that nobody confirmed, and delete every file that no open upload needs."""
    for upload in Upload.all_tenants.filter(state__in=Upload.WAITING, changed_at__lt=timezone.now() - KEPT_FOR):
        discard(upload, SCHEDULE)
    in_between = 2 * settings.LOCK_WAIT_SECONDS  # The time between saving an upload's files and saving its row.
    folders = [path for path in Path(settings.DATA_FOLDER, "uploads").glob("*") if _is_old(path, in_between)]
    needed = {upload.folder for upload in Upload.all_tenants.filter(state__in=Upload.WORKING + Upload.WAITING)}
    for folder in set(folders) - needed:
        shutil.rmtree(folder, ignore_errors=True)
    # A killed process leaves the file that it was sent, or was pulling.
    for path in Path(settings.DATA_FOLDER).glob("incoming-*"):
        if _is_old(path, KEPT_FOR.total_seconds()):
            path.unlink(missing_ok=True)


def _is_old(path: Path, seconds: float) -> bool:
    try:
        return time.time() - path.stat().st_mtime > seconds
    except FileNotFoundError:
        return False
