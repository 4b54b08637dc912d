"""Sending files, booking or discarding their preview, and undoing an import."""

from django.http import HttpResponse

from ledger.periods import Periods
from veritally.background import run_soon
from veritally.core.errors import InvalidInput
from veritally.core.text import counted
from veritally.ingest.files import uploads
from veritally.ingest.history import open_held_rows, voided_by
from veritally.ingest.models import Import, Upload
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

    def shows(self) -> dict[str, str]:
        record = self.reader.of(Import).filter(seq=self.about["seq"]).first()
        if record is None:
            return {}
        later, days = voided_by(self.reader.whole_books, record), record.covered_days
        first_open = Periods(self.tenant).lock().first_open_day
        held = open_held_rows(self.reader.whole_books).filter(decision=record.decision)
        return {
            f"Import {record.seq}": f"taken out by import {later.seq}" if later else "standing",
            "Still held": counted(held.count(), "row"),
            "The entries’ dates": f"{first_open} or later" if days and days[0] < first_open else "the usage days",
            "Approval": "by a second person" if self.tenant.strict else "none needed",
        }

    def save(self) -> HttpResponse:
        seq = self.about["seq"]
        notes = undo_import(self.tenant, self.actor, seq=seq, **self.typed).notes_text
        return self.page.redirect("import", saying=f"Import {seq} is undone. Its file can be imported again. {notes}")
