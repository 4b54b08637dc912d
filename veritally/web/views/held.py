"""The held queue: each kind of held row beside its fix."""

from functools import partial
from typing import Any

from django.db.models import OuterRef, Subquery
from django.http import HttpResponse

from ledger.segments import suggested_code
from veritally.ingest.held import services as held
from veritally.ingest.history import open_held_rows
from veritally.ingest.models import HeldRow, Import
from veritally.tenants.roles import Permission
from veritally.web.forms.base import submit
from veritally.web.forms.prices import HeldPriceForm, HeldRateForm, HeldRowsForm, RetryHeldForm
from veritally.web.forms.segments import HeldValueForm
from veritally.web.pager import oldest_first
from veritally.web.pages import PageContext, tenant_page

PAGE_ROWS = 200
MAX_FIXES = 20


@tenant_page(post=Permission.PREPARE)
def held_page(page: PageContext) -> HttpResponse:
    if done := submit(page, HeldPriceForm, HeldRateForm, HeldValueForm, RetryHeldForm, HeldRowsForm):
        return done
    rows_form = HeldRowsForm(page)
    # Before the list is read: a row that arrives in between must not count as shown.
    rows_form.read_facts_now()
    waiting = open_held_rows(page.reader.whole_books)
    source = page.reader.of(Import).filter(decision=OuterRef("decision"))
    listed = waiting.annotate(file=Subquery(source.values("name")), imported=Subquery(source.values("seq")))
    pager = oldest_first(page, listed, PAGE_ROWS, partial(page.url, "held"))
    unpriced = held.held_groups(page.reader.whole_books, HeldRow.Reason.NO_PRICE, "provider", "model", "lacks")[
        :MAX_FIXES
    ]
    return page.render(
        "pages/held.html",
        "held",
        unpriced=[
            (group, HeldPriceForm(page, group=group))
            for group in unpriced
            if (group["tokens_in"] or group["tokens_out"]) and page.actor.can(Permission.PREPARE)
        ],
        unconverted=[
            (group, HeldRateForm(page, currency=group["lacks"], starts=group["first"]))
            for group in held.held_groups(page.reader.whole_books, HeldRow.Reason.NO_RATE, "lacks")[:MAX_FIXES]
        ],
        homeless=[
            (group, _value_form(page, group)) for group in held.unusable_codings(page.reader.whole_books, MAX_FIXES)
        ],
        retryable=waiting.filter(reason__in=HeldRow.FIXABLE).exists(),
        conflicts=any(row.reason in HeldRow.ACCEPTABLE for row in pager.rows),
        rows=pager.rows,
        count=waiting.count(),
        pager=pager,
        retry_form=RetryHeldForm(page),
        rows_form=rows_form,
    )


def _value_form(page: PageContext, group: dict[str, Any]) -> HeldValueForm | None:
    details = group["error"].details if "error" in group else {}
    if not (details.get("value") and page.actor.can(Permission.MANAGE)):
        return None
    text = details["value"]
    return HeldValueForm(page, segment=details["segment"], written=text, code=suggested_code(text), name=text)
