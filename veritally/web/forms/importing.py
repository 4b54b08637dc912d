"""Sending files, booking or discarding their preview, and undoing an import."""

from django.http import HttpResponse

from veritally.background import run_soon
from veritally.core.errors import InvalidInput
from veritally.ingest.files import uploads
from veritally.ingest.models import Upload
from veritally.ingest.undo import undo_import
from veritally.tasks import work_on_upload
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.pages import PageContext


def start_work(page: PageContext, upload: Upload) -> HttpResponse:
    run_soon(work_on_upload, str(upload.pk))
    return page.redirect("upload", upload.pk)


class FilesForm(PageForm):
    actions = ("",)
    replaces = fields.hidden_number()

    def save(self) -> HttpResponse:
        files = [(file.name or "file", file.chunks()) for file in self.request.FILES.getlist("files")]
        upload = uploads.start_upload(self.tenant, self.actor, user=self.page.user, files=files, **self.typed)
        return start_work(self.page, upload)


class BookingForm(PageForm):
    actions = ("confirm", "discard")
    shown_errors = InvalidInput
    preview = fields.hidden()

    def save(self) -> HttpResponse:
        upload = self.about["upload"]
        if self.action == "discard":
            uploads.discard(upload, self.actor)
            return self.page.redirect("import")
        if self.action == "confirm":
            uploads.confirm(upload, self.actor, user=self.page.user, shown=self.typed["preview"])
        return start_work(self.page, upload)


class UndoForm(PageForm):
    actions = ("",)
    reason = fields.reason()

    def save(self) -> HttpResponse:
        seq = self.about["seq"]
        notes = undo_import(self.tenant, self.actor, seq=seq, **self.typed).notes_text
        return self.page.redirect("import", saying=f"Import {seq} is undone. Its file can be imported again. {notes}")
