"""The form under a file's preview: what its columns hold, which rows count, and the answer to its question."""

from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpResponse

from veritally.core.errors import InvalidInput
from veritally.core.patterns import literal, matches
from veritally.formats.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST
from veritally.formats.detect import FORMATS
from veritally.formats.mapping import fields_read
from veritally.ingest.files import uploads
from veritally.ingest.files.options import EVERY_SHEET, UNITS_OF, ImportOptions, lines_in
from veritally.ingest.files.preview import FilePreview
from veritally.ingest.overlap.finding import Choice
from veritally.web.forms.base import PageForm
from veritally.web.forms.importing import start_work

CORRECTS, MEASURE = "corrects", "measure"

_COLUMNS = {
    "date": "Date", "cost": "Cost", "currency": "Currency", "provider": "Provider", "model": "Model", "agent": "Agent",
    "principal": "Principal", "id": "Unique id", "input_tokens": "Input tokens", "output_tokens": "Output tokens",
}  # fmt: skip
_MORE_COLUMNS = {
    "month": "Month, instead of a date", "price": "Price, instead of a cost", "quantity": "Quantity, times the price",
    "credit": "Credit, taken off the cost",
    "gl": "Account", "service": "Service, to choose among", "cached_tokens": "Cached tokens, within input",
    "cache_write_tokens": "Cache writes, within input", "service_tier": "Tier, such as batch",
}  # fmt: skip
# Each option that is chosen from a list: its label, what no choice means, and the choices.
_READING = {
    "format": ("Format", "As the file shows", {name: format.title for name, format in FORMATS.items()}),
    "date_order": (
        "Dates such as 01/02/2026",
        "As the file shows",
        {DAY_FIRST: "Day first", MONTH_FIRST: "Month first", YEAR_FIRST: "Year first"},
    ),
    "decimal_mark": (
        "Amounts such as 1,234",
        "As the file shows",
        {".": "Decimal point: 1,234.50", ",": "Decimal comma: 1.234,50"},
    ),
    "encoding": ("Text encoding", "UTF-8", {"cp1252": "Windows (Western)", "utf-16": "Unicode text (UTF-16)"}),
}
_AS_TYPED = (*_READING, "feed", "date", "month")
_OF_THE_TABLE = ("mapping", "constants", "units", "month_columns", "only", "without")
FIELD_LABELS = {field: label.partition(",")[0] for field, label in (_COLUMNS | _MORE_COLUMNS).items()}


def _choice(label: str, blank: str, choices: dict[str, str], initial: object) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=[("", blank), *choices.items()], initial=initial, required=False)


def _text(label: str, initial: object, max_length: int = 500, **attributes: str) -> forms.CharField:
    widget = forms.TextInput(attributes)
    return forms.CharField(label=label, initial=initial, max_length=max_length, widget=widget, required=False)


class ReadingForm(PageForm):
    """A field that is not posted keeps its value, so a page need not show them all."""

    actions = ("preview", "afresh")
    shown_errors = InvalidInput

    def prepare(self) -> None:
        """It is about a file's `preview`, its `number`, and `found`: its result, or the details of its refusal."""
        preview: FilePreview = self.about["preview"]
        found: dict[str, Any] = self.about["found"]
        self.preview, self.found, self.auto_id = preview, found, f"file-{self.about['number']}-%s"
        self.given = given = ImportOptions.stored(preview.given)
        self.read_with = options = ImportOptions.stored(preview.options)
        columns = {title: title for title in preview.columns if title}
        sheets = {name: name for name in preview.sheets} | {EVERY_SHEET: "All sheets"}
        self._filters = [(wanted, *each) for wanted in ("only", "without") for each in getattr(options, wanted)]
        self.fields |= {name: _choice(*listed, getattr(given, name)) for name, listed in _READING.items()}
        self.fields |= {
            f"map-{field}": _choice(label, "–", columns, preview.fields.get(field))
            for field, label in (_COLUMNS | _MORE_COLUMNS).items()
        }
        self.fields |= {
            f"unit-{what}": _choice(
                label, "As the title says", {u: u.capitalize() for u in UNITS_OF[what]}, options.units.get(what)
            )
            for what, label in (("cost", "Amounts are in"), ("tokens", "Tokens are in"))
        }
        self.fields |= {
            "sheet": _choice("Sheet", "Choose…", sheets, self._sheet_shown),
            "feed": _text("Feed, for a second account", given.feed, 100, placeholder="The format’s own"),
            "date": _text("The day of rows that carry none", given.date, type="date"),
            "month": _text("Month, if no dates", given.month, placeholder="2026-06"),
            "set-provider": _text("Provider, if none", options.constants.get("provider")),
            "set-currency": _text("Currency, if none", options.constants.get("currency"), 20),
            "month_columns": forms.BooleanField(
                label="Each month has a column of its own", required=False,
                initial=options.month_columns or found.get("option") == "month_columns",
            ),
            "skip_line": _text("Other lines to leave out", self._lines_not_shown(), 20_000, placeholder="120, 134-136"),
            "replaces": forms.BooleanField(initial=bool(given.replaces), required=False),
            "overlap": _choice("", "", dict.fromkeys([*Choice, CORRECTS, MEASURE, *self._sent_with], ""), None),
            "measure": forms.BooleanField(initial=self._is_measured, required=False),
            "answer": forms.IntegerField(required=False, min_value=0, max_value=len(found.get("answers", ())) - 1),
        }  # fmt: skip
        for place, (wanted, title, pattern) in enumerate([*self._filters, ("only", "", "")]):
            kinds = [("only", "is"), ("without", "is not")]
            self.fields[f"filter-{place}"] = _choice(
                "Book only rows where", "–", columns | {title: title} if title else columns, title
            )
            self.fields[f"filter-{place}-kind"] = forms.ChoiceField(
                label="Match", choices=kinds, initial=wanted, required=False
            )
            self.fields[f"filter-{place}-value"] = _text("Value (* is any text)", pattern)

    @property
    def _is_measured(self) -> bool:
        return bool(self.given.measure or self.found.get("measured"))

    @property
    def _sent_with(self) -> dict[str, str]:
        """The other files of the upload that it overlaps, by the answer that has one of them measured."""
        return {f"{MEASURE} {each['part']}": each["part"] for each in self.found.get("sent_with", ())}

    @property
    def _sheet_shown(self) -> str | None:
        if self.found.get("question") == "sheet":
            return None
        return EVERY_SHEET if self.preview.key != self.preview.file_key else self.preview.sheet

    def _lines_not_shown(self) -> str:
        shown = {row.line for row in self.preview.rows}
        return ", ".join(str(line) for line in self.given.skip_lines if line not in shown)

    @property
    def groups(self) -> dict[str, list[Any]]:
        names = {
            "columns": [f"map-{field}" for field in _COLUMNS],
            "more_columns": [f"map-{field}" for field in _MORE_COLUMNS],
            "whole": ["set-provider", "set-currency", "month", "unit-cost", "unit-tokens"],
            "reading": [*_READING, "feed"],
            "filters": [name for name in self.fields if name.startswith("filter-")],
        }
        return {group: [self[name] for name in listed] for group, listed in names.items()}

    def repeats(self, sent: PageForm) -> bool:
        """The view shows the posted form itself, which has its fields' errors."""
        return False

    def is_valid(self) -> bool:
        return self.action == "afresh" or super().is_valid()

    def save(self) -> HttpResponse:
        afresh = ImportOptions(sheet=self.given.sheet, replaces=self.given.replaces, afresh=True)
        upload, options = self.about["upload"], afresh if self.action == "afresh" else self.options()
        part = self.preview.key if options.sheet == self.given.sheet else self.preview.file_key
        if self.action == "preview" and (other := self._sent_with.get(self.cleaned_data["overlap"])):
            part, options = other, replace(uploads.options_of(upload, other), measure=True, overlap=None)
        uploads.preview_again(upload, self.actor, user=self.page.user, part=part, options=options)
        return start_work(self.page, upload)

    def options(self) -> ImportOptions:
        """Call it once the form is valid."""
        posted = {name: value for name, value in self.cleaned_data.items() if name in self.data}
        answer = [] if posted.get("answer") is None else self.found["answers"][posted["answer"]]["options"]
        typed: dict[str, Any] = {name: posted[name] or None for name in _AS_TYPED if name in posted}
        options = replace(self.given, **typed)
        sheet = posted.get("sheet") or dict(answer).get("sheet")
        if sheet and sheet != self._sheet_shown:  # The rest was about another sheet.
            offered = (each["options"] for each in self.found.get("answers", ()) if ["sheet", sheet] in each["options"])
            kept = {name: getattr(options, name) for name in (*_READING, "feed", "replaces", "measure")}
            return ImportOptions(sheet=sheet, **kept).given(next(offered, ()))
        if "part" in self.data:
            corrects = posted.get("overlap") == CORRECTS or self.cleaned_data["replaces"]
            replaces = options.replaces or self.found.get("corrects", {}).get("import")
            options = replace(options, replaces=replaces if corrects else None)
            if self.cleaned_data["measure"] != self._is_measured:
                options = replace(options, measure=self.cleaned_data["measure"])
        if posted.get("overlap") == MEASURE:
            options = replace(options, measure=True)
        if "overlap" in posted:
            options = replace(options, overlap=next((each for each in Choice if each == posted["overlap"]), None))
        if "rows" in self.data:
            ticked = lines_in(" ".join([*self.data.getlist("skip"), posted.get("skip_line", "")]))  # type: ignore[attr-defined]
            options = replace(options, skip_lines=sorted(set(ticked)))
        return self._with_services(self._with_table(options, posted)).given(answer)

    def _with_table(self, options: ImportOptions, posted: dict[str, Any]) -> ImportOptions:
        """Once anything is changed, the form holds the whole mapping, and nothing remembered may add to it."""
        before = self.read_with
        unasked = fields_read(self.preview.columns, {})
        unasked |= {field: title for field, title in self.preview.fields.items() if self.preview.is_known}
        mapping = dict(before.mapping) | {
            field: posted[name]
            for field in FIELD_LABELS
            if (name := f"map-{field}") in posted
            and (posted[name] != unasked.get(field, "") or field in before.mapping)
        }
        table: dict[str, Any] = {name: getattr(before, name) for name in _OF_THE_TABLE} | {"mapping": mapping}
        for held_in, prefix in (("constants", "set-"), ("units", "unit-")):
            typed = {name.removeprefix(prefix): value for name, value in posted.items() if name.startswith(prefix)}
            table[held_in] = {name: value for name, value in (table[held_in] | typed).items() if value}
        if "unit-cost" in posted:
            table["month_columns"] = self.cleaned_data["month_columns"]
        if "filter-0" in posted:
            rows = [
                [self.cleaned_data[f"filter-{n}{part}"] for part in ("-kind", "", "-value")]
                for n in range(len(self._filters) + 1)
            ]
            table |= {kind: [each for its, *each in rows if its == kind and each[0]] for kind in ("only", "without")}
        if all((table[name] or None) == (getattr(before, name) or None) for name in _OF_THE_TABLE):
            return options
        answers = {
            name: getattr(before, name)
            for name in ("currency_from", "total_rows", "ignore_total", "refunds", "fill_down")
        }
        listed = [service["name"] for service in self.found.get("services", ())]
        services = {
            each: wanted for each, wanted in before.services.items() if any(matches(each, name) for name in listed)
        }
        return replace(options, **table, **answers, services=services, feed=options.feed or before.feed, afresh=True)

    def _with_services(self, options: ImportOptions) -> ImportOptions:
        """Each service whose tick was changed."""
        ticked = set(self.data.getlist("service"))  # type: ignore[attr-defined]
        booked = {service["name"]: service["booked_rows"] > 0 for service in self.found.get("services", ())}
        changed = [name for name in booked if (name in ticked) != booked[name] and "services" in self.data]
        return options.given(
            ("include_service" if name in ticked else "exclude_service", literal(name)) for name in changed
        )
