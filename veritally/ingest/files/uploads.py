"""Imports from the browser: upload, preview, confirm. The state is in the database, so work can be resumed."""

import json
import logging
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from django.conf import settings
from django.utils import timezone
from filelock import FileLock, Timeout

from veritally import home, scratch
from veritally.chains.outages import DISCONNECTED, OUTAGES, explain_outage
from veritally.core.clock import horizon, is_recent
from veritally.core.errors import Forbidden, InvalidInput, Refused, TooLarge, Unavailable, VeritallyError, Waiting
from veritally.core.text import storable
from veritally.ingest.files.kept import forget_decided
from veritally.ingest.files.options import ImportOptions
from veritally.ingest.files.preview import FilePreview
from veritally.ingest.files.questions import QUESTION
from veritally.ingest.files.services import CHANGED, changed_since_preview, import_files, preview_digest
from veritally.ingest.models import Upload
from veritally.ingest.result import ImportResult
from veritally.membership.members import actor_in
from veritally.tenants.models import Tenant, User
from veritally.tenants.roles import SCHEDULE, Actor, Permission

MAX_FILES = 50
MAX_UPLOAD_BYTES = 2 << 30
MAX_OPEN_UPLOADS = 50
KEPT_FOR = timedelta(hours=24)

_OWN = "files"
"""The key in an upload's options under which each file has its own."""
_PREVIEWS = "previews.json"

logger = logging.getLogger(__name__)


def start_upload(
    tenant: Tenant,
    actor: Actor,
    *,
    user: User,
    files: Sequence[tuple[str, Iterable[bytes]]],
    replaces: int | None = None,
) -> Upload:
    """Keep the files, each given as its name and its chunks, for `work_on` to preview."""
    actor.require(Permission.PREPARE)
    if not files:
        raise InvalidInput("Choose at least one file.")
    if len(files) > MAX_FILES:
        raise TooLarge(f"Import at most {MAX_FILES} files at once.")
    if Upload.of(tenant).filter(state__in=Upload.WORKING + Upload.WAITING).count() >= MAX_OPEN_UPLOADS:
        raise Refused(f"{MAX_OPEN_UPLOADS} uploads are unfinished. Book or discard some first.")
    upload = Upload(tenant=tenant, user=user, names=[storable(name) for name, _ in files])
    upload.options = {"replaces": replaces} if replaces else {}
    upload.folder.parent.mkdir(mode=0o700, exist_ok=True)
    _keep(upload.folder, [chunks for _, chunks in files])
    upload.save()
    return upload


def _keep(folder: Path, files: Sequence[Iterable[bytes]]) -> None:
    """On disk before the row that names them, or a power cut could leave a shortened file to be booked."""
    with scratch.folder() as unfinished:
        for number, chunks in enumerate(files):
            with (unfinished / str(number)).open("wb") as file:
                file.writelines(chunks)
            home.sync(unfinished / str(number))
        home.put_in_place(unfinished, folder)


def preview_again(upload: Upload, actor: Actor, *, user: User, part: str, options: ImportOptions) -> None:
    """Read one of its files, or one member or sheet of that, with other options."""
    actor.require(Permission.PREPARE)
    others = {key: each for key, each in upload.options.get(_OWN, {}).items() if not key.startswith(f"{part}#")}
    stored = upload.options | {_OWN: others | {part: asdict(options)}}
    _move(upload, Upload.WAITING, state=Upload.State.PREVIEWING, user=user, options=stored, error=None)


def confirm(upload: Upload, actor: Actor, *, user: User, shown: str | None = None) -> None:
    """`shown` is the digest of the preview that was read. A second click finds the upload no longer ready."""
    actor.require(Permission.PREPARE)
    if shown and shown != preview_digest(upload.results):
        _move(upload, [Upload.State.READY], error=changed_since_preview().as_json()["error"])
    else:
        _move(upload, [Upload.State.READY], since=upload.changed_at, state=Upload.State.BOOKING, user=user, error=None)


def options_of(upload: Upload, part: str = "") -> ImportOptions:
    shared = {name: value for name, value in upload.options.items() if name != _OWN}
    return ImportOptions.stored(upload.options.get(_OWN, {}).get(part, shared))


def previews_of(upload: Upload) -> list[FilePreview]:
    try:
        return list(map(FilePreview.stored, json.loads((upload.folder / _PREVIEWS).read_bytes())))
    except (OSError, ValueError):  # It has ended, or is being previewed again.
        return []


def discard(upload: Upload, actor: Actor) -> None:
    actor.require(Permission.PREPARE)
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
    working = [upload.state]
    try:
        with suppress(Waiting):  # The upload is done, and its results name the request.
            _import(upload)
    except Exception as error:
        failure = _explained(error)
        if failure.code == DISCONNECTED:  # It stays as it is, and is resumed once the database is back.
            raise
        if failure.code == CHANGED:
            _move(upload, working, state=Upload.State.PREVIEWING, error=failure.as_json()["error"])
            upload.refresh_from_db()
            _work(upload)
            return
        state = Upload.State.NEEDS_ATTENTION if _is_worth_keeping(upload, failure) else Upload.State.FAILED
        _move(upload, working, state=state, error=failure.as_json()["error"], results=[])
    finally:
        (upload.folder / "progress").unlink(missing_ok=True)


def _is_worth_keeping(upload: Upload, failure: VeritallyError) -> bool:
    """A file may hold prompts, so it is kept only while another choice could get it booked."""
    if not isinstance(failure, InvalidInput) or failure.code == QUESTION or upload.options:
        return True
    if failure.option == "skip_line":  # A program's log is better exported again than kept for a day.
        return not any(preview.may_hold_prompts for preview in previews_of(upload))
    return failure.option is not None


def _import(upload: Upload) -> None:
    working, dry_run, previews = [upload.state], upload.state == Upload.State.PREVIEWING, list[FilePreview]()

    def finish(results: list[ImportResult], state: Upload.State) -> None:
        _move(upload, working, state=state, results=[result.as_json() for result in results])

    actor = actor_in(upload.tenant, upload.user)
    if actor is None:
        raise Forbidden(f"{upload.user.email} is no longer a member.")
    try:
        results = import_files(
            upload.tenant,
            actor,
            files=[(name, upload.folder / str(number)) for number, name in enumerate(upload.names)],
            options=options_of(upload),
            own_options={part: options_of(upload, part) for part in upload.options.get(_OWN, ())},
            dry_run=dry_run,
            expect=preview_digest(upload.results) if upload.results and not dry_run else None,
            progress=_ProgressFile(upload.folder / "progress"),
            on_preview=previews.append,
            # In the import's own transaction, so that it is booked and done, or neither.
            before_commit=lambda results: finish(results, Upload.State.DONE),
        )
    finally:
        with suppress(OSError):  # The page does without the rows.
            (upload.folder / _PREVIEWS).write_text(json.dumps(list(map(asdict, previews))), "ascii")
    if dry_run:
        finish(results, Upload.State.READY)


def _explained(error: Exception) -> VeritallyError:
    if isinstance(error, VeritallyError):
        return error
    logger.error("An import failed", exc_info=error)
    if isinstance(error, OUTAGES):
        return explain_outage(error, in_detail=False)
    return Unavailable("The import failed, and nothing was booked. The server's log says why.")


def _move(upload: Upload, states: Iterable[str], since: datetime | None = None, **changes: Any) -> bool:
    """With `since`, only if nothing else has changed it since then."""
    this = Upload.all_tenants.filter(pk=upload.pk, state__in=states, **{"changed_at": since} if since else {})
    return bool(this.update(changed_at=timezone.now(), **changes))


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
    """Discard previews that nobody confirmed, and delete every file that no open upload or request needs."""
    now = timezone.now()
    for upload in Upload.all_tenants.filter(state__in=Upload.WAITING).exclude(
        changed_at__range=(now - KEPT_FOR, horizon(now))
    ):
        discard(upload, SCHEDULE)
    forget_decided()
    in_between = 2 * settings.LOCK_WAIT_SECONDS  # The time between saving an upload's files and saving its row.
    folders = [path for path in Path(settings.DATA_FOLDER, "uploads").glob("*") if _is_old(path, in_between)]
    needed = {upload.folder for upload in Upload.all_tenants.filter(state__in=Upload.WORKING + Upload.WAITING)}
    for folder in set(folders) - needed:
        shutil.rmtree(folder, ignore_errors=True)
    # A refused form keeps its document under such a name.
    for path in Path(settings.DATA_FOLDER).glob("incoming-*"):
        if _is_old(path, KEPT_FOR.total_seconds()):
            path.unlink(missing_ok=True)


def _is_old(path: Path, seconds: float) -> bool:
    try:
        return not is_recent(
            datetime.fromtimestamp(path.stat().st_mtime, UTC), timedelta(seconds=seconds), timezone.now()
        )
    except FileNotFoundError:
        return False
