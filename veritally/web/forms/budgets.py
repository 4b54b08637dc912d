"""Uploading a budget."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse

from veritally.analysis.budget_import import import_budget
from veritally.core.errors import InvalidInput
from veritally.formats.readers.lists import MAX_LIST_BYTES
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class BudgetSheetForm(PageForm):
    actions = ("upload",)
    file = fields.Attachment("CSV or Excel file", forms.FileInput({"required": True}))
    year = fields.optional("Year that the fiscal year starts in", "Only if the months have none")

    def save(self) -> HttpResponse:
        if not self.typed["file"]:
            raise InvalidInput("Choose the budget's file.")
        data = self.typed["file"][1].read(MAX_LIST_BYTES + 1)
        imported = import_budget(self.tenant, self.actor, data=data, year=self.typed["year"])
        response = self.page.redirect("budgets", saying=imported.summary)
        for note in imported.notes:
            messages.success(self.request, note.text)
        return response
