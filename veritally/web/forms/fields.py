"""The kinds of field. Their limits are for the browser: the services check what was typed, and word the refusal."""

import re
import secrets
from collections.abc import Iterable
from itertools import zip_longest
from typing import IO, Any

from django import forms
from django.http import QueryDict
from django.utils.html import format_html
from django.utils.safestring import SafeString

from ledger.accounts import Chart
from ledger.models import Account
from veritally.core.codings import NO_VALUE, SEPARATOR, joined
from veritally.core.text import storable
from veritally.ingest.overlap.finding import Choice


class AsTyped(forms.Field):
    """Unlike Django's CharField, it neither strips spaces nor refuses NUL."""

    def __init__(self, label: str, widget: forms.Widget, **options: Any) -> None:
        super().__init__(label=label, widget=widget, required=False, **options)

    def to_python(self, value: Any) -> Any:
        return value if isinstance(value, list) else storable(value or "")


class Number(AsTyped):
    def to_python(self, value: Any) -> int | None:
        return int(value) if re.fullmatch("[0-9]{1,15}", value or "") else None


class Overlap(AsTyped):
    def to_python(self, value: Any) -> Choice | None:
        return next((choice for choice in Choice if choice == value), None)


class Attachment(AsTyped):
    def to_python(self, value: Any) -> tuple[str, IO[bytes]] | None:
        return (value.name or "document", value.open("rb")) if value else None


def text(label: str, *, required: bool = True, hint: str = "", **attributes: Any) -> forms.Field:
    return AsTyped(label, forms.TextInput({"required": required, **attributes}), help_text=hint)


def optional(label: str, placeholder: str, **attributes: Any) -> forms.Field:
    """The placeholder says what leaving it empty means."""
    return text(label, required=False, placeholder=placeholder, **attributes)


def amount(label: str, placeholder: str = "", **options: Any) -> forms.Field:
    """With a placeholder, it may be left empty."""
    options.setdefault("required", not placeholder)
    return text(label, inputmode="decimal", placeholder=placeholder or False, **options)


def day(label: str, *, required: bool = True) -> forms.Field:
    return AsTyped(label, forms.DateInput({"type": "date", "required": required}, format="%Y-%m-%d"))


def reason(label: str = "Reason") -> forms.Field:
    return text(label, maxlength=2000)


def lines(label: str, rows: int, *, hint: str = "", **attributes: Any) -> forms.Field:
    return AsTyped(label, forms.Textarea({"rows": rows, "cols": False, **attributes}), help_text=hint)


def secret(label: str, *, hint: str = "", **attributes: Any) -> forms.Field:
    """Never shown again."""
    return AsTyped(label, forms.PasswordInput({"required": True, **attributes}), help_text=hint)


def choice(label: str, choices: Any = (), **attributes: Any) -> forms.Field:
    return AsTyped(label, forms.Select(attributes, choices))


class CodingWidget(forms.MultiWidget):
    """A list of accounts, and one for each segment. A script may send the whole coding under the field's own name."""

    def __init__(self, chart: Chart, accounts: Iterable[Account], blank: str, unset: str, attributes: Any) -> None:
        lists: dict[str, Any] = {"": forms.Select(attributes, account_choices(blank, accounts))}
        for segment in chart.segments:
            values = [(code, value.label) for code, value in chart.values(segment).items()]
            none = [(NO_VALUE, f"No {segment.name.lower()}")] if unset else []
            choices = [("", f"{segment.name}: {unset or 'none'}"), *values, *none]
            lists[segment.key] = forms.Select({"aria-label": segment.name}, choices)
        super().__init__(lists)
        self._suffixes = [key and f"_{key}" for key in lists]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        return format_html('<span class="coding">{}</span>', super().render(name, value, attrs, renderer))

    def each_from(self, data: QueryDict, name: str) -> list[str]:
        """The codings of a page that has the same lists on several rows."""
        columns = (map(storable, data.getlist(name + suffix)) for suffix in self._suffixes)
        return [joined(*parts) for parts in zip_longest(*columns)]

    def decompress(self, value: Any) -> list[str]:
        return str(value or "").split(SEPARATOR)

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return joined(*super().value_from_datadict(data, files, name))


def coding(
    label: str, chart: Chart, accounts: Iterable[Account], *, blank: str, unset: str = "", **attributes: Any
) -> forms.Field:
    """Set it in `prepare`. With `unset`, which words a segment that is left out ("as it is"), it gives a pattern."""
    return AsTyped(label, CodingWidget(chart, accounts, blank, unset, attributes))


def radios(**choices: tuple[str, str]) -> forms.Field:
    """Each choice has a title, and a sentence that explains it."""
    labelled = [(value, format_html("<strong>{}</strong> {}", *words)) for value, words in choices.items()]
    return AsTyped("", forms.RadioSelect(choices=labelled))


def several() -> forms.Field:
    """A value from each of the page's rows, so the template places the inputs."""
    return AsTyped("", forms.SelectMultiple())


def hidden() -> forms.Field:
    return AsTyped("", forms.HiddenInput())


def hidden_list() -> forms.Field:
    return AsTyped("", forms.MultipleHiddenInput())


def hidden_number() -> forms.Field:
    return Number("", forms.HiddenInput())


def token() -> forms.Field:
    """New each time the page is shown. A double click or a reload sends the same one, and so is known."""
    return AsTyped("", forms.HiddenInput(), initial=lambda: secrets.token_hex(16))


def overlap() -> forms.Field:
    """Asked by parts/overlap.html."""
    return Overlap("", forms.HiddenInput())


def account_choices(blank: str, accounts: Iterable[Account]) -> list[tuple[str, str]]:
    return [("", blank), *((account.code, account.label) for account in accounts)]
