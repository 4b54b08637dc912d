"""Adding, moving and removing allocations, and uploading drivers."""

from itertools import zip_longest

from django import forms
from django.contrib import messages
from django.http import HttpResponse

from adjustments.splits import MAX_TARGETS
from ledger.accounts import Chart
from ledger.models import UNALLOCATED
from veritally.allocations import drivers, standing
from veritally.core.dimensions import DIMENSIONS
from veritally.core.errors import InvalidInput
from veritally.formats.readers.lists import MAX_LIST_BYTES
from veritally.ingest.measuring.totals import measuring_feeds
from veritally.reports.names import value_named
from veritally.web.filters import whole
from veritally.web.forms import fields
from veritally.web.forms.base import PageForm


class _AllocationsForm(PageForm):
    """About the `month` that the page shows."""

    def done(self, saying: str) -> HttpResponse:
        return self.page.redirect("allocations", saying=saying, filters=whole(self.about["month"]))


class MoveAllocationForm(_AllocationsForm):
    """About the allocations that the page has `listed`."""

    actions = ("up", "down", "remove")
    name = fields.hidden()
    place = fields.hidden_number()

    def shows(self) -> dict[str, str]:
        listed = standing.allocations(self.reader.whole_books) if self.is_bound else self.about["listed"]
        place = self.fields["place"].to_python(self.value_of("place")) or 0
        near = enumerate(listed[max(place - 2, 0) : place + 1], max(place - 1, 1))
        return {f"Allocation {at}": f"{each.name} ({each.selecting}: {each.splitting})" for at, each in near}

    def save(self) -> HttpResponse:
        name, place = self.typed["name"], self.typed["place"] or 0
        if self.action == "remove":
            standing.remove_allocation(self.tenant, self.actor, name=name)
            return self.done("The allocation is removed. What it has moved stays moved.")
        standing.move_allocation(self.tenant, self.actor, name=name, place=place + (-1 if self.action == "up" else 1))
        return self.done("The order is changed.")


class AllocationForm(_AllocationsForm):
    actions = ("add", "more")
    name = fields.text("Name", maxlength=100)
    split = fields.radios(
        percent=("Percentages.", "Under 100% in all, the rest stays."),
        driver=("A driver.", "A table by month, such as headcount."),
        feed=("A measuring feed.", "The bill is the cost, and a gateway's log says whose it was."),
    )
    share = fields.several()
    driver = fields.choice("Driver")
    feed = fields.text("Feed", required=False, list="measuring-feeds", autocomplete="off")
    whole_feed = forms.BooleanField(label="Use all that it measured, whatever the provider", required=False)
    first_month = fields.optional("First month", "Any, or such as 2026-09")
    last_month = fields.optional("Last month", "Any")

    def prepare(self) -> None:
        self.chart = chart = Chart(self.tenant)
        accounts = chart.bearers()
        self.fields["source"] = fields.coding(
            "From", chart, accounts, blank="Choose an account", unset="any", required=True
        )
        self.fields["driven_to"] = fields.choice("To the account", fields.account_choices("The same", accounts))
        for name in DIMENSIONS:
            self.fields[name] = fields.optional(name.capitalize(), "Any", list=f"known-{name}", autocomplete="off")
        names, self.feeds = drivers.driver_names(self.reader.whole_books), measuring_feeds(self.reader.whole_books)
        self.offer("driver", [(name, name) for name in names] or [("", "Upload one below first")])
        self.initial.update(source=UNALLOCATED, split="percent", feed=next(iter(self.feeds), ""))

    def _lists(self, number: int) -> fields.CodingWidget:
        blank = "Another account" if number > 1 else "Choose an account"
        return fields.CodingWidget(
            self.chart, self.chart.bearers(), blank, "as it is", {"aria-label": f"Account {number}"}
        )

    def _targets(self) -> list[tuple[str, str]]:
        codings, shares = self._lists(1).each_from(self.request.POST, "to"), self.request.POST.getlist("share")
        return [(to, share.strip()) for to, share in zip_longest(codings, shares, fillvalue="")]

    @property
    def rows(self) -> list[tuple[str, str]]:
        """Each target's lists and its share: two at first, and one more when it is asked for."""
        rows = self._targets() if self.was_sent else []
        rows += [("", "")] * max(2 - len(rows), self.request.POST.get("action") == "more")
        return [(self._lists(at).render("to", to), share) for at, (to, share) in enumerate(rows[:MAX_TARGETS], 1)]

    def save(self) -> HttpResponse | None:
        if self.action == "more":
            return None
        typed, split = self.typed, self.typed["split"]
        if split in ("driver", "feed") and not typed[split].strip():
            raise InvalidInput(f"Name the {split} to split by.")
        allocation = standing.Allocation(
            typed["name"],
            typed["source"],
            {name: value_named(name, text) for name in DIMENSIONS if (text := typed[name].strip())},
            self._to(),
            typed["driver"] if split == "driver" else None,
            typed["feed"] if split == "feed" else None,
            typed["whole_feed"] and split == "feed",
            typed["first_month"].strip(),
            typed["last_month"].strip(),
        )
        standing.add_allocation(self.tenant, self.actor, allocation=allocation)
        return self.done("The allocation is added. The month-end run posts what it moves.")

    def _to(self) -> list[str]:
        if (split := self.typed["split"]) in ("driver", "feed"):
            return [self.typed["driven_to"]] if split == "driver" and self.typed["driven_to"] else []
        targets = self._targets()
        if lone := next((share for to, share in targets if share and not to), None):
            raise InvalidInput(f"Choose an account for the share of {lone.removesuffix('%')}%.")
        return [f"{to}={share.removesuffix('%')}%" if share else to for to, share in targets if to]


class DriverForm(_AllocationsForm):
    actions = ("driver",)
    name = fields.text("Driver's name", maxlength=100, placeholder="headcount", list="drivers", autocomplete="off")
    file = fields.Attachment("CSV or Excel file", forms.FileInput({"required": True}))

    def save(self) -> HttpResponse:
        if not self.typed["file"]:
            raise InvalidInput("Choose the driver's file.")
        data = self.typed["file"][1].read(MAX_LIST_BYTES + 1)
        imported = drivers.import_driver(self.tenant, self.actor, name=self.typed["name"], data=data)
        response = self.done(imported.summary)
        for note in imported.notes:
            messages.success(self.request, note.text)
        return response
