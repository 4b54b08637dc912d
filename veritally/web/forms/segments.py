"""Segments, their values and the people list."""

from django import forms
from django.http import HttpResponse

from adjustments import settings
from ledger import people_lists, segments
from ledger.accounts import Chart
from veritally.core.errors import InvalidInput
from veritally.core.text import counted, quoted
from veritally.formats.readers.lists import MAX_LIST_BYTES
from veritally.ingest.held.services import retry_held
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm
from veritally.web.forms.prices import RetryHeldForm, held_outcome

_WITHOUT_A_VALUE = {"": "Is booked without one", "yes": "Waits on Unallocated (required)"}


class _NamedSegmentForm(PageForm):
    name = fields.text("Name", maxlength=100, placeholder="Department")
    required = fields.choice("New spend with no value", _WITHOUT_A_VALUE)


class SegmentForm(_NamedSegmentForm):
    actions = ("create",)
    key = fields.optional("Column in files", "As the name", maxlength=30)

    def save(self) -> HttpResponse:
        name, required = self.typed["name"], bool(self.typed["required"])
        key = self.typed["key"].strip() or name
        segment = settings.create_segment(self.tenant, self.actor, key=key, name=name, required=required)
        return self.page.redirect("segments", saying=f"{segment.name} is created. Add its values.")


class ChangeSegmentForm(_NamedSegmentForm):
    actions = ("change",)
    row_fields = ("key",)
    key = fields.hidden()

    def shows(self) -> dict[str, str]:
        segment = Chart(self.tenant).segment(self.value_of("key"))
        return {"The segment's name": segment.name, "Required": "yes" if segment.required else "no"}

    def save(self) -> HttpResponse:
        key, name, required = (self.typed[each] for each in ("key", "name", "required"))
        settings.change_segment(self.tenant, self.actor, key=key, name=name, required=bool(required))
        return self.page.redirect("segments", saying="Saved. Spend that is already booked stays where it is.")


class ValuesForm(PageForm):
    actions = ("add",)
    row_fields = ("segment",)
    segment = fields.hidden()
    pasted = fields.lines(
        "Add values",
        3,
        hint="One a line: code, name, and its name in the ERP if that differs. Or paste a spreadsheet’s columns.",
        placeholder="ENG, Engineering\nSALES, Sales",
        required=True,
    )

    def save(self) -> HttpResponse:
        values = segments.pasted_values(self.typed["pasted"])
        added = segments.add_values(self.tenant, self.actor, segment=self.typed["segment"], values=values)
        return self.page.redirect("segments", saying=f"Added {counted(len(added), 'value')}.")


class ChangeValueForm(PageForm):
    actions = ("rename",)
    row_fields = ("segment", "code")
    segment, code = fields.hidden(), fields.hidden()
    name = fields.text("Name", maxlength=100, autofocus=True)
    erp_name = fields.optional("In the ERP", "The same", maxlength=200)

    def shows(self) -> dict[str, str]:
        chart = Chart(self.tenant)
        value = chart.value(chart.segment(self.value_of("segment")), self.value_of("code"))
        return {"The value's name": value.name, "Its name in the ERP": value.erp_name}

    def save(self) -> HttpResponse:
        value = settings.change_value(self.tenant, self.actor, **self.typed)
        return self.page.redirect("segments", saying=f"Saved {value.label}.")


class PeopleForm(PageForm):
    actions = ("people",)
    file = fields.Attachment("CSV or Excel file", forms.FileInput({"required": True, "accept": ".csv,.tsv,.txt,.xlsx"}))

    def save(self) -> HttpResponse:
        if not self.typed["file"]:
            raise InvalidInput("Choose the file that holds the list.")
        done = people_lists.import_people(self.tenant, self.actor, data=self.typed["file"][1].read(MAX_LIST_BYTES + 1))
        return self.page.redirect("segments", saying=" ".join([done.sentence, *(note.text for note in done.notes)]))


class HeldValueForm(RetryHeldForm):
    """Adds the value that held rows name, and books them."""

    actions = ("value",)
    row_fields = ("segment", "written")
    segment, written = fields.hidden(), fields.hidden()
    code = fields.text("Code", maxlength=20)
    name = fields.text("Name", maxlength=100)

    def save(self) -> HttpResponse:
        typed = {name: self.typed[name] for name in ("segment", "code", "name")}
        written = self.typed["written"]
        if written.casefold() not in (typed["code"].strip().casefold(), typed["name"].strip().casefold()):
            raise InvalidInput(f"Keep {quoted(written)} as its code or its name, since the rows name it so.")
        added = f"Added {segments.add_value(self.tenant, self.actor, **typed).label}."
        if self.tenant.strict:
            return self.page.redirect("held", saying=f"{added} Now try the rows again, which takes a second person.")
        result = retry_held(self.tenant, self.actor, leave_overlaps=True)
        return self.page.redirect("held", saying=f"{added} {held_outcome(self.page, result)}")
