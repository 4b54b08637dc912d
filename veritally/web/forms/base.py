"""The base of every form that is posted, and the one way in which a page takes one."""

import json
import pkgutil
from importlib import import_module
from typing import Any, ClassVar

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from adjustments.guarding import may_wait
from veritally.core.errors import InvalidInput, Refused, VeritallyError
from veritally.core.text import storable
from veritally.web.forms import fields
from veritally.web.forms.sendings import Sending
from veritally.web.pages import PageContext

_CARRIED = ("shown", "prefilled", "month_shown")


class PostedForm(forms.Form):
    """Fields, the buttons that send them, and a `save` that calls a service."""

    actions: ClassVar[tuple[str, ...]]
    """What its buttons send as `action`. A button without a name sends the empty one."""
    shown_errors: ClassVar[type[VeritallyError]] = VeritallyError
    """Any other error takes the place of the page."""

    def __init__(self, request: HttpRequest, *, posted: bool = False, **about: Any) -> None:
        """`about` is what the page shows: the fields' first values, and whatever else the form is about."""
        data, files = (request.POST, request.FILES) if posted else (None, None)
        super().__init__(data, files, initial=dict(about), auto_id=False, label_suffix="")
        self.request, self.about = request, about
        self.action = self.data.get("action", "")
        self.error: VeritallyError | None = None
        self.prepare()

    def prepare(self) -> None:
        """Set the fields, choices and first values that depend on the books."""

    def offer(self, name: str, choices: Any) -> None:
        self.fields[name].widget.choices = list(choices)

    def style(self, name: str, attributes: dict[str, Any]) -> None:
        self.fields[name].widget.attrs.update(attributes)

    @property
    def typed(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name not in _CARRIED}

    def save(self) -> HttpResponse | None:
        """Do it, and say where to go. With None the page is shown again, as for a preview."""
        raise NotImplementedError

    def save_as_shown(self) -> HttpResponse | None:
        return self.save()

    def submit(self) -> HttpResponse | None:
        """Every posted form passes through here, so a check on all of them belongs here."""
        try:
            if not self.is_valid():
                raise InvalidInput("A choice cannot be used. Check the form below.")
            return self.save_as_shown()
        except self.shown_errors as error:
            self.error = error
            return None


class PageForm(PostedForm):
    """A form on a tenant's page. If it was just sent, it shows what was typed; its hidden fields are always fresh."""

    row_fields: ClassVar[tuple[str, ...]] = ()
    """Where a page has one such form for each row, the hidden fields that tell them apart."""
    keeps_typed: ClassVar[bool] = True
    """False where a field also shows how things stand, such as a member's role."""
    changed: ClassVar[str] = "This changed while the page was open"
    shown = fields.hidden()
    prefilled = fields.hidden()
    month_shown = fields.hidden()

    def __init__(self, page: PageContext, *, posted: bool = False, **about: Any) -> None:
        self.page, self.tenant, self.actor, self.reader = page, page.tenant, page.actor, page.reader
        super().__init__(page.request, posted=posted, **page.about | about)
        for field in self.fields.values():
            field.label = field.label and field.label.replace("{currency}", self.tenant.currency)
        self.initial["month_shown"] = page.about.get("month")
        if type(self).shows is not PageForm.shows:
            self.initial["shown"] = lambda: json.dumps(self.shows())
            filled = {name: _text(self.initial[name]).strip() for name in self._visible() if name in self.initial}
            self.initial["prefilled"] = json.dumps(filled) if filled else None
        self.was_sent = False
        if (sent := page.sent) and self.repeats(sent):
            self.was_sent = True
            self.initial.update({name: sent[name].data for name in self._visible() if sent.was_typed(name)})

    def _visible(self) -> list[str]:
        return [name for name, field in self.fields.items() if not field.widget.is_hidden]

    def was_typed(self, name: str) -> bool:
        """A field that was left as the page filled it follows the books, so that sending it again undoes nothing."""
        if name not in self.fields or self.fields[name].widget.value_omitted_from_data(self.data, {}, name):
            return False
        return (_carried(self.data.get("prefilled", "")) or {}).get(name) != _text(self[name].data).strip()

    def value_of(self, name: str) -> str:
        """A field's value as it was sent or, before that, as the page sets it."""
        return storable(_text((self.data if self.is_bound else self.initial).get(name)))

    def shows(self) -> dict[str, str]:
        """What a person relies on in sending it, by label and in their words, as the books have it now.

        The page carries this. If any of it that `matters` differs when the form comes back, nothing is stored.
        """
        return {}

    def read_facts_now(self) -> None:
        """Otherwise they are read as the page is rendered."""
        self.initial["shown"] = json.dumps(self.shows())

    def matters(self, label: str) -> bool:
        """Whether a fact bears on what was typed, or on the button that was pressed."""
        return True

    def save_as_shown(self) -> HttpResponse | None:
        if not self.data.get("shown"):  # A script was shown no page.
            return self.save()
        with may_wait(self.reader.whole_books):
            sending = Sending(self.request)
            if address := sending.led_to:
                return self.save_again(address)
            if changes := self._changes():
                message = f"{self.changed}, so nothing was stored. {' '.join(changes)}"
                raise Refused(f"{message} Check it, and send it again if it is still right.", code="page_changed")
            if isinstance(response := self.save(), HttpResponseRedirect):
                sending.remember(response.url)
            return response

    def save_again(self, address: str) -> HttpResponse | None:
        """Answer the second sending of a form that has taken effect."""
        messages.success(self.request, "That was sent twice, and took effect once.")
        return HttpResponseRedirect(address)

    def _changes(self) -> list[str]:
        if (before := _carried(self.data["shown"])) is None:
            raise InvalidInput("The form came back damaged. Check it, and send it again.")
        now = self.shows()
        return [
            f"{label}: {before.get(label) or 'nothing'} became {now.get(label) or 'nothing'}."
            for label in before | now
            if before.get(label, "") != now.get(label, "") and self.matters(label)
        ]

    def repeats(self, sent: "PageForm") -> bool:
        same_row = (str(self.initial.get(name) or "") == sent.data.get(name, "") for name in self.row_fields)
        return self.keeps_typed and type(sent) is type(self) and all(same_row)


def _text(value: object) -> str:
    return "" if value is None or value is False else str(value).replace("\r\n", "\n")


def _carried(text: str) -> dict[str, str] | None:
    try:
        return {storable(str(label)): storable(str(value)) for label, value in dict(json.loads(text)).items()}
    except (ValueError, TypeError, RecursionError):
        return None


def submit(page: PageContext, *offered: type[PageForm], unknown: str = "", **about: Any) -> HttpResponse | None:
    """Run the form that was posted, if any. With None the view goes on, and its page shows the error.

    An action that no form has is refused with the message `unknown`. Without one, the last form takes it.
    Every form on the page is `about` the same things, and carries the month if that is one of them.
    """
    page.about = about
    if not page.posted:
        return None
    chosen = next((form for form in offered if page.request.POST.get("action", "") in form.actions), None)
    if unknown and not chosen:
        page.error = InvalidInput(unknown)
        return None
    page.sent = form = (chosen or offered[-1])(page, posted=True)
    response = form.submit()
    page.error = form.error
    return response


def all_forms() -> list[type[PostedForm]]:
    """Every form that a page can send, which is each class that names its actions."""
    package = import_module("veritally.web.forms")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
    found = [PostedForm]
    for form in found:
        found += form.__subclasses__()
    return [form for form in found if "actions" in vars(form)]
